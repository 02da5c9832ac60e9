// Minimum, maximum, sum and count of missing values, for each segment of each frame.
//
// A thread block takes one segment; the host joins a frame's segments. No atomics are used, so the
// order of additions is fixed, and src/ops/reduce.rs follows it to give the same bits.
#pragma once
#include "types.cuh"

// `SEGMENT` in src/ops/reduce.rs.
constexpr u64 REDUCE_SEGMENT = 32768;

// `Partial` in src/ops/reduce.rs.
struct Partial {
    double min, max, sum;
    u64 missing;
};

// `Args` in src/ops/reduce.rs.
struct ReduceArgs {
    const void* values;
    Partial* partials;
    u64 frame_len;
    double sentinel;
    u32 segments_per_frame;
    DType dtype;
};
static_assert(sizeof(ReduceArgs) == 40);

template <typename Float>
__device__ Partial reduce_lane(const Float* segment, u32 len, Float sentinel) {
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
    __shared__ Partial lanes[THREADS];
    const u64 within = blockIdx.x % args.segments_per_frame * REDUCE_SEGMENT;
    const u64 start = blockIdx.x / args.segments_per_frame * args.frame_len + within;
    const u32 len = min(REDUCE_SEGMENT, args.frame_len - within);
    Partial& own = lanes[threadIdx.x];
    own = args.dtype == F32 ? reduce_lane(static_cast<const float*>(args.values) + start, len, float(args.sentinel))
                            : reduce_lane(static_cast<const double*>(args.values) + start, len, args.sentinel);
    for (u32 half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) {
            const Partial other = lanes[threadIdx.x + half];
            own.min = other.min < own.min ? other.min : own.min;
            own.max = other.max > own.max ? other.max : own.max;
            own.sum += other.sum;
            own.missing += other.missing;
        }
    }
    if (threadIdx.x == 0) args.partials[blockIdx.x] = own;
}
