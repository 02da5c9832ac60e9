// What the lanes of one warp do together. Every lane makes each call.
#pragma once
#include "types.cuh"

constexpr u32 LANES = 32;

// The sum over this lane and the lanes before it.
__device__ inline u32 sum_up_to_lane(u32 value) {
    for (u32 delta = 1; delta < LANES; delta *= 2) {
        const u32 lower_lane = __shfl_up_sync(~0u, value, delta);
        if (threadIdx.x % LANES >= delta) value += lower_lane;
    }
    return value;
}
