// What the lanes of one warp do together. Every lane makes each call.
#pragma once
#include "types.cuh"

constexpr u32 LANES = 32;
constexpr u32 ALL_LANES = 0xffffffff;

__device__ inline u32 lane() { return threadIdx.x % LANES; }

// The sum over this lane and the lanes before it.
__device__ inline u32 sum_up_to_lane(u32 value) {
    for (u32 delta = 1; delta < LANES; delta *= 2) {
        const u32 lower_lane = __shfl_up_sync(ALL_LANES, value, delta);
        if (lane() >= delta) value += lower_lane;
    }
    return value;
}

__device__ inline u32 from_last_lane(u32 value) { return __shfl_sync(ALL_LANES, value, LANES - 1); }
