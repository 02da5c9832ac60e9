// Renders one plane of a frame as palette indices, with nearest-neighbour sampling.
//
// Signed strides let the plane be flipped or transposed. The host version in src/ops/colour.rs gives the same
// bytes.
#pragma once
#include "types.cuh"

// Must match the layout in src/ops/colour.rs.
struct ColourArgs {
    const void* values;
    u8* pixels;
    i64 origin, stride[2];
    u64 points[2], size[2];  // of the grid and of the image: horizontal, then vertical
    double low, per_unit, sentinel;
    u32 colours;
    DType dtype;
};
static_assert(sizeof(ColourArgs) == 104);

extern "C" __global__ void __launch_bounds__(THREADS) colour(const ColourArgs args) {
    const u64 pixel = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (pixel >= args.size[0] * args.size[1]) return;
    const u64 pixel_xy[2] = {pixel % args.size[0], pixel / args.size[0]};
    i64 index = args.origin;
    for (int axis = 0; axis < 2; axis++) {
        index += i64((2 * pixel_xy[axis] + 1) * args.points[axis] / (2 * args.size[axis])) * args.stride[axis];
    }
    const double value = args.dtype == F32 ? double(static_cast<const float*>(args.values)[index])
                                           : static_cast<const double*>(args.values)[index];
    const double shade = __dmul_rn(__dsub_rn(value, args.low), args.per_unit);
    const bool is_missing = isnan(value) || value == args.sentinel;
    args.pixels[pixel] = is_missing ? args.colours : u32(fmin(fmax(shade, 0.0), args.colours - 1.0));
}
