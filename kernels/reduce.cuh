// Minimum, maximum, sum and count of missing values, for each segment of each frame.
//
// Each thread block reduces one segment, and the host combines a frame's segments. No atomics are used, so
// the order of additions is fixed. The host version in src/ops/reduce.rs follows the same order and gives the
// same bits.
#pragma once
#include "types.cuh"

// Elements in a segment. Must match the launch in src/ops/reduce.rs.
constexpr u64 REDUCE_SEGMENT = 32768;

// The result for part of a frame. Must match the layout in src/ops/reduce.rs.
struct Partial {
    double min, max, sum;
    u64 missing;
};

// Must match the layout in src/ops/reduce.rs.
struct ReduceArgs {
    const void* values;
    Partial* partials;
    u64 frame_len;
    double sentinel;
    u32 segments_per_frame;
    DType dtype;
};
static_assert(sizeof(ReduceArgs) == 40);

// Reduces this thread's elements of a segment.
template <typename Float>
__device__ Partial reduce_in_thread(const Float* segment, u32 len, Float sentinel) {
    Float low = INFINITY, high = -INFINITY;
    double sum = 0;
    u32 missing = 0;
#pragma unroll 8
    for (u32 i = threadIdx.x; i < len; i += THREADS) {
        const Float value = segment[i] == sentinel ? Float(NAN) : segment[i];
        low = value < low ? value : low;
        high = value > high ? value : high;
        sum += isnan(value) ? Float(0) : value;
        missing += isnan(value);
    }
    return {low, high, sum, missing};
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const ReduceArgs args) {
    __shared__ Partial per_thread[THREADS];
    const u64 offset_in_frame = blockIdx.x % args.segments_per_frame * REDUCE_SEGMENT;
    const u64 start = blockIdx.x / args.segments_per_frame * args.frame_len + offset_in_frame;
    const u32 len = min(REDUCE_SEGMENT, args.frame_len - offset_in_frame);
    Partial& partial = per_thread[threadIdx.x];
    partial = args.dtype == F32
                  ? reduce_in_thread(static_cast<const float*>(args.values) + start, len, float(args.sentinel))
                  : reduce_in_thread(static_cast<const double*>(args.values) + start, len, args.sentinel);
    for (u32 half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) {
            const Partial other = per_thread[threadIdx.x + half];
            partial.min = other.min < partial.min ? other.min : partial.min;
            partial.max = other.max > partial.max ? other.max : partial.max;
            partial.sum += other.sum;
            partial.missing += other.missing;
        }
    }
    if (threadIdx.x == 0) args.partials[blockIdx.x] = partial;
}
