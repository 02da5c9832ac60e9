// The kernel of examples/climatology.rs: adds one frame to each cell's sum and count.
struct Cell {
    double sum, count;
};

struct Args {
    const float* frame;
    Cell* cells;
    size_t len;
};

extern "C" __global__ void accumulate(const Args args) {
    const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index >= args.len || isnan(args.frame[index])) return;
    args.cells[index].sum += args.frame[index];
    args.cells[index].count += 1;
}
