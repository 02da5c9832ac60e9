// Writes planes whose values follow from each point's latitude and longitude, such as the sun's zenith angle.
//
// The host works out all sines and cosines: those of the grid once, and those of the time for each plane. What
// is left are products and sums, which are not fused, so that the host version gives the same bits.
#pragma once
#include "types.cuh"

// Both must match the launch in src/ops/forcing.rs.
constexpr u64 FORCING_SEGMENT = 4096;
constexpr u32 FORCING_MAX_PLANES = 60;

// The structs must match their layouts in src/ops/forcing.rs, which gives the formula.
struct Harmonic {
    double sin, cos, constant;
};

struct ForcingPlane {
    u64 target;
    u32 first_row, first_column;
    Harmonic latitude, longitude;
};

struct AngleTable {
    const double2* sin_cos;
    u64 row_stride, column_stride;
};

struct ForcingArgs {
    AngleTable latitudes, longitudes;
    u64 rows, columns, grid_rows, grid_columns, sentinel;
    DType dtype;
    u32 segments_per_plane;
    ForcingPlane planes[FORCING_MAX_PLANES];
};
static_assert(sizeof(ForcingArgs) == 3936);

__device__ inline double multiply_add(double a, double b, double c) { return __dadd_rn(__dmul_rn(a, b), c); }

__device__ inline void store_forcing(const ForcingArgs& args, u64 target, u64 index, double value) {
    const bool is_missing = isnan(value);
    const u32 single = __float_as_uint(float(value));
    if (args.dtype == F64) {
        reinterpret_cast<u64*>(target)[index] = is_missing ? args.sentinel : __double_as_longlong(value);
    } else if (args.dtype == F32) {
        reinterpret_cast<u32*>(target)[index] = is_missing ? args.sentinel : single;
    } else {
        u16 half = (single + 0x7fff + (single >> 16 & 1)) >> 16;  // to the nearest bfloat16, ties to even
        if (args.dtype == F16) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(float(value)));
        reinterpret_cast<u16*>(target)[index] = is_missing ? args.sentinel : half;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) forcing(const ForcingArgs args) {
    const ForcingPlane plane = args.planes[blockIdx.x / args.segments_per_plane];
    const u64 start = blockIdx.x % args.segments_per_plane * FORCING_SEGMENT;
    const u64 end = min(start + FORCING_SEGMENT, args.rows * args.columns);
    for (u64 index = start + threadIdx.x; index < end; index += THREADS) {
        const u64 row = (plane.first_row + index / args.columns) % args.grid_rows;
        const u64 column = (plane.first_column + index % args.columns) % args.grid_columns;
        const auto sin_cos = [&](const AngleTable& table) {
            return table.sin_cos[row * table.row_stride + column * table.column_stride];
        };
        const double2 latitude = sin_cos(args.latitudes);
        const double2 longitude = sin_cos(args.longitudes);
        double zonal = multiply_add(plane.longitude.cos, longitude.y, plane.longitude.constant);
        zonal = multiply_add(plane.longitude.sin, longitude.x, zonal);
        const double amplitude = multiply_add(plane.latitude.cos, latitude.y, plane.latitude.constant);
        store_forcing(args, plane.target, index, multiply_add(plane.latitude.sin, latitude.x, __dmul_rn(amplitude, zonal)));
    }
}
