// Prefix sums and minima over a thread block. Every thread makes each call, and each call is a barrier.
#pragma once
#include "../types.cuh"

class ThreadBlockScan {
    static constexpr u32 LANES = 32, WARPS = THREADS / LANES;
    u32 warp_totals[WARPS];

    // Returns the inclusive scan over this warp's lanes, and stores each warp's total in `warp_totals`.
    template <typename Combine>
    __device__ u32 scan_warps(u32 value, Combine combine) {
        const u32 lane = threadIdx.x % LANES;
        for (u32 delta = 1; delta < LANES; delta *= 2) {
            const u32 lower_lane = __shfl_up_sync(~0u, value, delta);
            if (lane >= delta) value = combine(value, lower_lane);
        }
        __syncthreads();
        if (lane == LANES - 1) warp_totals[threadIdx.x / LANES] = value;
        __syncthreads();
        return value;
    }

public:
    struct Sums {
        u32 prefix;  // over the threads before this one
        u32 total;
    };

    __device__ Sums sum(u32 value) {
        Sums sums = {scan_warps(value, [](u32 a, u32 b) { return a + b; }) - value, 0};
        for (u32 warp = 0; warp < WARPS; warp++) {
            if (warp < threadIdx.x / LANES) sums.prefix += warp_totals[warp];
            sums.total += warp_totals[warp];
        }
        return sums;
    }

    __device__ u32 minimum(u32 value) {
        scan_warps(value, [](u32 a, u32 b) { return min(a, b); });
        for (u32 warp = 0; warp < WARPS; warp++) value = min(value, warp_totals[warp]);
        return value;
    }
};
