// Draws one plane of a frame as the numbers of colours, taking the nearest point for each pixel.
//
// Signed strides turn the plane any way up. src/ops/colour.rs gives the same bytes.
#pragma once
#include "types.cuh"

// `Args` in src/ops/colour.rs.
struct ColourArgs {
    const void* values;
    u8* pixels;
    i64 origin, stride[2];
    u64 points[2], size[2];  // across, and then down
    double low, per_unit, sentinel;
    u32 colours;
    DType dtype;
};
static_assert(sizeof(ColourArgs) == 104);

extern "C" __global__ void __launch_bounds__(THREADS) colour(const ColourArgs args) {
    const u64 pixel = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (pixel >= args.size[0] * args.size[1]) return;
    const u64 place[2] = {pixel % args.size[0], pixel / args.size[0]};
    i64 at = args.origin;
    for (int axis = 0; axis < 2; axis++) {
        at += i64((2 * place[axis] + 1) * args.points[axis] / (2 * args.size[axis])) * args.stride[axis];
    }
    const double value = args.dtype == F32 ? double(static_cast<const float*>(args.values)[at])
                                           : static_cast<const double*>(args.values)[at];
    const double shade = __dmul_rn(__dsub_rn(value, args.low), args.per_unit);
    const bool missing = isnan(value) || value == args.sentinel;
    args.pixels[pixel] = missing ? args.colours : u32(fmin(fmax(shade, 0.0), args.colours - 1.0));
}
