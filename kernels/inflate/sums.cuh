// Sums over a warp and over a thread block. Every thread makes each call.
#pragma once
#include "../types.cuh"

constexpr u32 LANES = 32;

// The sum over this lane and the lanes before it.
__device__ inline u32 sum_up_to_lane(u32 value) {
    for (u32 delta = 1; delta < LANES; delta *= 2) {
        const u32 lower_lane = __shfl_up_sync(~0u, value, delta);
        if (threadIdx.x % LANES >= delta) value += lower_lane;
    }
    return value;
}

class ThreadBlockSum {
    u32 warp_totals[THREADS / LANES];

public:
    // This is a barrier.
    __device__ u32 of(u32 value) {
        value = sum_up_to_lane(value);
        __syncthreads();
        if (threadIdx.x % LANES == LANES - 1) warp_totals[threadIdx.x / LANES] = value;
        __syncthreads();
        u32 total = 0;
        for (const u32 warp_total : warp_totals) total += warp_total;
        return total;
    }
};
