// A sum over a thread block. Every thread makes each call.
#pragma once
#include "../warp.cuh"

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
