// The kernel of examples/support/dot.rs: adds the dot product of two chunks to a sum.
struct Args {
    const volatile float *a, *b;
    double* sum;
    size_t len;
    // How often it is worked out, to stand for a heavier kernel. The last counts.
    size_t rounds;
};

extern "C" __global__ void dot(const Args args) {
    const size_t first = size_t(blockIdx.x) * blockDim.x + threadIdx.x, stride = size_t(gridDim.x) * blockDim.x;
    double own = 0;
    for (size_t round = 0; round < args.rounds; ++round) {
        own = 0;
#pragma unroll 4
        for (size_t at = first; at < args.len; at += stride) own += args.a[at] * args.b[at];
    }
    for (int half = warpSize / 2; half > 0; half /= 2) own += __shfl_down_sync(~0u, own, half);
    if (threadIdx.x % warpSize == 0) atomicAdd(args.sum, own);
}
