// The moments, extremes and missing count of each segment of each plane, and the moments of its tendency.
//
// A warp takes one segment, so that a plane of a few kB keeps no thread block waiting. One launch serves a list
// of tasks, which may be of different channels. The host merges the segments.
//
// Sums are of distances from the segment's first value that has a weight, so a large mean costs no precision.
// No atomics are used, and arithmetic is written with intrinsics because nvcc would otherwise fuse multiplies and
// adds. The host version in src/ops/statistics/on_host.rs follows the same order and gives the same bits.
#pragma once
#include "types.cuh"

namespace statistics {

// These must match src/ops/statistics/task.rs.
constexpr u32 SEGMENT_LEN = 4096;
constexpr u32 LANES = 32;
constexpr u32 MAX_TASKS = 64;

constexpr u32 ALL_LANES = 0xffffffff;

// Must match the layouts in src/dataset/statistics/moments.rs.
struct Moments {
    double weight, centre, squares;
};

struct PlaneSummary {
    Moments values, tendency;
    double min, max;
    u64 missing;
};
static_assert(sizeof(PlaneSummary) == 72);

// Consecutive planes of one channel. Must match the layout in src/ops/statistics/task.rs.
struct Task {
    const void* values;
    const void* earlier;    // what is subtracted from the values for the tendency, or null
    const double* weights;  // one for each point of a plane, or null
    void* target;           // a summary for each segment, or a copy of the values
    u64 plane_len;
    u32 first_segment;  // the number in the launch of the task's first segment
    u32 segments_per_plane;
};

struct Args {
    Task tasks[MAX_TASKS];
    u32 task_count, segment_count;
    DType dtype;
    u32 padding;
};
static_assert(sizeof(Args) == 3088);

struct Segment {
    Task task;
    u32 number;  // within the task
    u32 len;
    u64 start, start_in_plane;
};

// Finds this warp's segment. Returns false if the warp has none.
__device__ __forceinline__ bool find_segment(const Args& args, Segment& segment) {
    const u32 warp = blockIdx.x * (THREADS / LANES) + threadIdx.x / LANES;
    if (warp >= args.segment_count) return false;
    u32 index = 0;
    while (index + 1 < args.task_count && args.tasks[index + 1].first_segment <= warp) index++;
    const Task task = segment.task = args.tasks[index];
    segment.number = warp - task.first_segment;
    segment.start_in_plane = u64(segment.number % task.segments_per_plane) * SEGMENT_LEN;
    segment.start = segment.number / task.segments_per_plane * task.plane_len + segment.start_in_plane;
    segment.len = min(u64(SEGMENT_LEN), task.plane_len - segment.start_in_plane);
    return true;
}

// The first value that is not missing and has a weight, or 0.
template <typename ValueAt, typename WeightAt>
__device__ double find_shift(u32 len, ValueAt value_at, WeightAt weight_at) {
    for (u32 row = 0; row < len; row += LANES) {
        const u32 i = row + threadIdx.x % LANES;
        const double value = i < len && weight_at(i) > 0 ? value_at(i) : double(NAN);
        const u32 counting_lanes = __ballot_sync(ALL_LANES, !isnan(value));
        if (counting_lanes) return __shfl_sync(ALL_LANES, value, __ffs(counting_lanes) - 1);
    }
    return 0;
}

// Summarises a segment, but for its tendency. Only the first lane gets the result.
template <typename ValueAt, typename WeightAt>
__device__ PlaneSummary summarise(u32 len, ValueAt value_at, WeightAt weight_at) {
    const double shift = find_shift(len, value_at, weight_at);
    double weight = 0, sum = 0, squares = 0, low = INFINITY, high = -INFINITY;
    u32 missing = 0;
#pragma unroll 8
    for (u32 i = threadIdx.x % LANES; i < len; i += LANES) {
        const double value = value_at(i), given_weight = weight_at(i);
        const bool counts = !isnan(value) & (given_weight > 0);
        const double point_weight = counts ? given_weight : 0;
        const double distance = counts ? __dsub_rn(value, shift) : 0;
        const double weighted = __dmul_rn(point_weight, distance);
        weight = __dadd_rn(weight, point_weight);
        sum = __dadd_rn(sum, weighted);
        squares = __dadd_rn(squares, __dmul_rn(weighted, distance));
        low = value < low ? value : low;
        high = value > high ? value : high;
        missing += isnan(value);
    }
#pragma unroll
    for (u32 half = LANES / 2; half > 0; half /= 2) {
        weight = __dadd_rn(weight, __shfl_down_sync(ALL_LANES, weight, half));
        sum = __dadd_rn(sum, __shfl_down_sync(ALL_LANES, sum, half));
        squares = __dadd_rn(squares, __shfl_down_sync(ALL_LANES, squares, half));
        const double other_low = __shfl_down_sync(ALL_LANES, low, half);
        const double other_high = __shfl_down_sync(ALL_LANES, high, half);
        low = other_low < low ? other_low : low;
        high = other_high > high ? other_high : high;
        missing += __shfl_down_sync(ALL_LANES, missing, half);
    }
    PlaneSummary summary = {{}, {}, low, high, missing};
    if (weight > 0) {
        const double mean_distance = __ddiv_rn(sum, weight);
        const double centred = __dsub_rn(squares, __dmul_rn(sum, mean_distance));
        summary.values = {weight, __dadd_rn(shift, mean_distance), centred < 0 ? 0 : centred};
    }
    return summary;
}

template <typename Float, typename WeightAt>
__device__ void sum_weighted(const Segment& segment, WeightAt weight_at) {
    const Float* values = static_cast<const Float*>(segment.task.values) + segment.start;
    PlaneSummary summary = summarise(segment.len, [=](u32 i) { return double(values[i]); }, weight_at);
    if (segment.task.earlier) {
        const Float* earlier = static_cast<const Float*>(segment.task.earlier) + segment.start;
        const auto difference_at = [=](u32 i) { return __dsub_rn(values[i], earlier[i]); };
        summary.tendency = summarise(segment.len, difference_at, weight_at).values;
    }
    if (threadIdx.x % LANES == 0) static_cast<PlaneSummary*>(segment.task.target)[segment.number] = summary;
}

template <typename Float>
__device__ void sum_segment(const Segment& segment) {
    if (!segment.task.weights) return sum_weighted<Float>(segment, [](u32) { return 1.0; });
    const double* weights = segment.task.weights + segment.start_in_plane;
    sum_weighted<Float>(segment, [=](u32 i) { return weights[i]; });
}

template <typename Bits>
__device__ void copy_segment(const Segment& segment) {
    const Bits* values = static_cast<const Bits*>(segment.task.values) + segment.start;
    Bits* target = static_cast<Bits*>(segment.task.target) + segment.start;
    // Loading several elements before the first is stored lets their loads overlap.
    constexpr u32 IN_FLIGHT = 8;
    for (u32 first = threadIdx.x % LANES; first < segment.len; first += IN_FLIGHT * LANES) {
        Bits loaded[IN_FLIGHT];
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; i++) loaded[i] = values[min(first + i * LANES, segment.len - 1)];
#pragma unroll
        for (u32 i = 0; i < IN_FLIGHT; i++) {
            if (first + i * LANES < segment.len) target[first + i * LANES] = loaded[i];
        }
    }
}

}  // namespace statistics

extern "C" __global__ void __launch_bounds__(THREADS) statistics_sum(const statistics::Args args) {
    statistics::Segment segment;
    if (!statistics::find_segment(args, segment)) return;
    if (args.dtype == F32) statistics::sum_segment<float>(segment);
    else statistics::sum_segment<double>(segment);
}

// Copies frames that later frames are compared with.
extern "C" __global__ void __launch_bounds__(THREADS) statistics_keep(const statistics::Args args) {
    statistics::Segment segment;
    if (!statistics::find_segment(args, segment)) return;
    if (args.dtype == F32) statistics::copy_segment<u32>(segment);
    else statistics::copy_segment<u64>(segment);
}
