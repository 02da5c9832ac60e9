// Adds consecutive frames to the weighted sum, and to the sum of weights, of each point.
//
// A thread takes one point through all frames of the launch, so the additions follow the order of the frames,
// however these are divided between launches. Arithmetic is written with intrinsics because nvcc would otherwise
// fuse multiplies and adds. The host version in src/ops/point_sums/kernel.rs gives the same bits.
#pragma once
#include "types.cuh"

namespace point_sums {

// These must match src/ops/point_sums/kernel.rs.
constexpr u32 MAX_STRETCHES = 120;

// Consecutive frames that have one weight, and belong to one group.
struct Stretch {
    double* sums;      // a sum for each point, and then a weight for each point
    u32* has_missing;  // set to 1 if a value is missing
    double weight;
    u32 frames;
    u32 starts_group;  // whether the sums are yet to be initialised
};

struct Args {
    Stretch stretches[MAX_STRETCHES];
    const void* values;
    u64 frame_len;
    u64 frame_stride;  // in elements; 0 for a static channel
    u32 stretch_count;
    DType dtype;
};
static_assert(sizeof(Args) == 3872);

template <typename Float>
__device__ void add_frames(const Args& args, u64 point) {
    const Float* values = static_cast<const Float*>(args.values) + point;
    for (u32 number = 0; number < args.stretch_count; number++) {
        const Stretch stretch = args.stretches[number];
        double sum = stretch.starts_group ? 0 : stretch.sums[point];
        double weight = stretch.starts_group ? 0 : stretch.sums[args.frame_len + point];
        bool has_missing = false;
#pragma unroll 8
        for (u32 frame = 0; frame < stretch.frames; frame++) {
            const double value = values[frame * args.frame_stride];
            const bool is_missing = isnan(value);
            sum = __dadd_rn(sum, is_missing ? 0 : __dmul_rn(stretch.weight, value));
            weight = __dadd_rn(weight, is_missing ? 0 : stretch.weight);
            has_missing |= is_missing;
        }
        values += stretch.frames * args.frame_stride;
        stretch.sums[point] = sum;
        stretch.sums[args.frame_len + point] = weight;
        if (has_missing) *stretch.has_missing = 1;
    }
}

}  // namespace point_sums

extern "C" __global__ void __launch_bounds__(THREADS) point_sums_add(const point_sums::Args args) {
    const u64 point = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (point >= args.frame_len) return;
    if (args.dtype == F32) point_sums::add_frames<float>(args, point);
    else point_sums::add_frames<double>(args, point);
}
