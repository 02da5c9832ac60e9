// Sums and minima over a thread block. Every thread makes each call, and each call is a barrier.
#pragma once
#include "../types.cuh"

class Group {
    static constexpr u32 LANES = 32, WARPS = THREADS / LANES;
    u32 of_warp[WARPS];

    // Returns the result over this warp's lanes up to this one, and leaves each warp's in `of_warp`.
    template <typename Combine>
    __device__ u32 scan_warps(u32 value, Combine combine) {
        const u32 lane = threadIdx.x % LANES;
        for (u32 reach = 1; reach < LANES; reach *= 2) {
            const u32 below = __shfl_up_sync(~0u, value, reach);
            if (lane >= reach) value = combine(value, below);
        }
        __syncthreads();
        if (lane == LANES - 1) of_warp[threadIdx.x / LANES] = value;
        __syncthreads();
        return value;
    }

public:
    struct Sums {
        u32 before, all;
    };

    __device__ Sums sum(u32 value) {
        Sums sums = {scan_warps(value, [](u32 a, u32 b) { return a + b; }) - value, 0};
        for (u32 warp = 0; warp < WARPS; warp++) {
            if (warp < threadIdx.x / LANES) sums.before += of_warp[warp];
            sums.all += of_warp[warp];
        }
        return sums;
    }

    __device__ u32 least(u32 value) {
        scan_warps(value, [](u32 a, u32 b) { return min(a, b); });
        for (u32 warp = 0; warp < WARPS; warp++) value = min(value, of_warp[warp]);
        return value;
    }
};
