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
    const size_t at = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (at >= args.len || isnan(args.frame[at])) return;
    args.cells[at].sum += args.frame[at];
    args.cells[at].count += 1;
}
