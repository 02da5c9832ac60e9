// Minimum, maximum, sum and count of missing values, for each segment of each frame.
//
// Each thread block reduces one segment, and the host combines a frame's segments. No atomics are used, so
// the order of additions is fixed. The host version in src/ops/reduce.rs follows the same order and gives the
// same bits.
#pragma once
#include "values.cuh"

// Elements in a segment. Must match the launch in src/ops/reduce.rs.
constexpr u64 REDUCE_SEGMENT = 32768;

// The result for part of a frame. Must match the layout in src/ops/reduce.rs.
struct Partial {
    double min, max, sum;
    u64 missing;
};

// Must match the layout in src/ops/reduce.rs.
struct ReduceArgs {
    Values values;
    Partial* partials;
    u64 frame_len;
    u32 segments_per_frame, padding;
};
static_assert(sizeof(ReduceArgs) == 72);

// Reduces this thread's elements of a segment. `value_at` gives NaN for a missing value.
template <typename Float, typename ValueAt>
__device__ Partial reduce_in_thread(u32 len, ValueAt value_at) {
    Float low = INFINITY, high = -INFINITY;
    double sum = 0;
    u32 missing = 0;
#pragma unroll 8
    for (u32 i = threadIdx.x; i < len; i += THREADS) {
        const Float value = value_at(i);
        low = value < low ? value : low;
        high = value > high ? value : high;
        sum += isnan(value) ? Float(0) : value;
        missing += isnan(value);
    }
    return {low, high, sum, missing};
}

template <typename Float>
__device__ Partial reduce_floats(const Values& values, u64 start, u32 len) {
    const Float* segment = static_cast<const Float*>(values.elements) + start;
    const Float sentinel = values.sentinel;
    return reduce_in_thread<Float>(len, [=](u32 i) { return segment[i] == sentinel ? Float(NAN) : segment[i]; });
}

// `in_thread` takes the index of the segment's first element, and its length.
template <typename InThread>
__device__ __forceinline__ void reduce_segment(const ReduceArgs& args, InThread in_thread) {
    __shared__ Partial per_thread[THREADS];
    const u64 offset_in_frame = blockIdx.x % args.segments_per_frame * REDUCE_SEGMENT;
    const u64 start = blockIdx.x / args.segments_per_frame * args.frame_len + offset_in_frame;
    const u32 len = min(REDUCE_SEGMENT, args.frame_len - offset_in_frame);
    Partial& partial = per_thread[threadIdx.x];
    partial = in_thread(start, len);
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

// For f32 and f64.
extern "C" __global__ void __launch_bounds__(THREADS) reduce(const ReduceArgs args) {
    reduce_segment(args, [&](u64 start, u32 len) {
        return args.values.dtype == F32 ? reduce_floats<float>(args.values, start, len)
                                        : reduce_floats<double>(args.values, start, len);
    });
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce_any_type(const ReduceArgs args) {
    reduce_segment(args, [&](u64 start, u32 len) {
        return reduce_in_thread<double>(len, [&](u32 i) { return read_value(args.values, start + i); });
    });
}
