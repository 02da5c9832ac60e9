// The kernel of examples/support/dot.rs: adds the dot product of two chunks to a sum.
struct Args {
    const volatile float *a, *b;
    double* sum;
    size_t len;
    // How many times the product is computed, to simulate a heavier kernel. Only the last result is used.
    size_t rounds;
};

extern "C" __global__ void dot(const Args args) {
    const size_t first = size_t(blockIdx.x) * blockDim.x + threadIdx.x, stride = size_t(gridDim.x) * blockDim.x;
    double thread_sum = 0;
    for (size_t round = 0; round < args.rounds; ++round) {
        thread_sum = 0;
#pragma unroll 4
        for (size_t index = first; index < args.len; index += stride) thread_sum += args.a[index] * args.b[index];
    }
    for (int half = warpSize / 2; half > 0; half /= 2) thread_sum += __shfl_down_sync(~0u, thread_sum, half);
    if (threadIdx.x % warpSize == 0) atomicAdd(args.sum, thread_sum);
}
