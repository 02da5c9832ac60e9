// One LZ4 stream, and what the lanes of its warp do together.
#pragma once
#include "../types.cuh"

namespace lz4 {

constexpr u32 LANES = 32;
constexpr u32 ALL_LANES = 0xffffffff;

// Both lengths are far below 2^31, so the sum of two positions does not wrap.
struct Stream {
    const u8* input;
    u8* output;
    u32 input_len, output_len;

    // Zero beyond the end.
    __device__ u32 input_byte(u32 position) const { return position < input_len ? __ldg(input + position) : 0; }
};

__device__ inline u32 lane() { return threadIdx.x % LANES; }

// The sum of the values of this lane and of all below it.
__device__ inline u32 running_sum(u32 value) {
#pragma unroll
    for (u32 distance = 1; distance < LANES; distance *= 2) {
        const u32 below = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane() >= distance) value += below;
    }
    return value;
}

}  // namespace lz4
