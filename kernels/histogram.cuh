// Counts the values of each frame in evenly spaced bins.
//
// A thread block counts one segment of a frame in shared memory, and adds what is not zero to the frame's
// counters. The counts are integers, so the order of the atomics does not matter, and the host version in
// src/ops/histogram.rs gives the same.
#pragma once
#include "values.cuh"

// These must match src/ops/histogram.rs.
constexpr u64 HISTOGRAM_SEGMENT = 32768;
constexpr u32 HISTOGRAM_MAX_BINS = 4096;
// The counters that come before a frame's bins.
enum HistogramCounter : u32 { COUNT_MISSING, COUNT_BELOW, COUNT_ABOVE, COUNT_FIRST_BIN };

// Must match the layout in src/ops/histogram.rs.
struct HistogramArgs {
    Values values;
    u64* counters;
    u64 frame_len;
    double low, high, bins_per_unit;
    u32 bins, segments_per_frame;
};
static_assert(sizeof(HistogramArgs) == 96);

// One thread block for each frame.
extern "C" __global__ void __launch_bounds__(THREADS) histogram_clear(const HistogramArgs args) {
    const u32 count = COUNT_FIRST_BIN + args.bins;
    for (u32 i = threadIdx.x; i < count; i += THREADS) args.counters[u64(blockIdx.x) * count + i] = 0;
}

__device__ inline u32 counter_of(const HistogramArgs& args, double value) {
    if (isnan(value)) return COUNT_MISSING;
    if (value < args.low) return COUNT_BELOW;
    if (value > args.high) return COUNT_ABOVE;
    return COUNT_FIRST_BIN + min(u32(__dmul_rn(__dsub_rn(value, args.low), args.bins_per_unit)), args.bins - 1);
}

extern "C" __global__ void __launch_bounds__(THREADS) histogram_count(const HistogramArgs args) {
    __shared__ u32 of_segment[COUNT_FIRST_BIN + HISTOGRAM_MAX_BINS];
    const u32 count = COUNT_FIRST_BIN + args.bins;
    const u64 frame = blockIdx.x / args.segments_per_frame;
    const u64 offset_in_frame = blockIdx.x % args.segments_per_frame * HISTOGRAM_SEGMENT;
    const u64 start = frame * args.frame_len + offset_in_frame;
    const u32 len = min(HISTOGRAM_SEGMENT, args.frame_len - offset_in_frame);

    for (u32 i = threadIdx.x; i < count; i += THREADS) of_segment[i] = 0;
    __syncthreads();
    for (u32 i = threadIdx.x; i < len; i += THREADS) {
        atomicAdd(&of_segment[counter_of(args, read_value(args.values, start + i))], 1u);
    }
    __syncthreads();
    for (u32 i = threadIdx.x; i < count; i += THREADS) {
        if (of_segment[i]) atomicAdd(&args.counters[frame * count + i], u64(of_segment[i]));
    }
}
