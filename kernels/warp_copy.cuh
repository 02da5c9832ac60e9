// Copies of any length by one warp. Each ends by making its bytes visible to all lanes.
#pragma once
#include "warp.cuh"

// Each lane loads this many values before it stores them, so that the loads overlap.
constexpr u32 LOADS_IN_FLIGHT = 8;

// Stores `load(index)` at each index of `target` below `count`.
template <typename T, typename Load>
__device__ void fill_with(T* target, u32 count, Load load) {
    for (u32 first = lane(); first < count; first += LOADS_IN_FLIGHT * LANES) {
        T values[LOADS_IN_FLIGHT];
#pragma unroll
        for (u32 row = 0; row < LOADS_IN_FLIGHT; row++) {
            if (first + row * LANES < count) values[row] = load(first + row * LANES);
        }
#pragma unroll
        for (u32 row = 0; row < LOADS_IN_FLIGHT; row++) {
            if (first + row * LANES < count) target[first + row * LANES] = values[row];
        }
    }
}

// Stores whole words where it can. Each is cut from the two aligned words of the source that hold its bytes.
// The kernel must not write the source.
__device__ inline void copy_bytes(u8* target, const u8* source, u32 len) {
    const u32 head = min(len, u32(-reinterpret_cast<u64>(target) % 4));
    const u32 words = (len - head) / 4, tail = head + 4 * words;
    if (lane() < head) target[lane()] = __ldg(source + lane());
    if (tail + lane() < len) target[tail + lane()] = __ldg(source + tail + lane());
    if (words > 0) {
        const u32 misalignment = reinterpret_cast<u64>(source + head) % 4;
        const u32* const aligned = reinterpret_cast<const u32*>(source + head - misalignment);
        fill_with(reinterpret_cast<u32*>(target + head), words, [&](u32 word) {
            const u32 low = __ldg(aligned + word), high = __ldg(aligned + word + (misalignment != 0));
            return __funnelshift_r(low, high, 8 * misalignment);
        });
    }
    __syncwarp();
}

// Repeats the `offset` bytes before `target`.
__device__ inline void copy_match(u8* target, u32 offset, u32 len) {
    const u8* const source = target - offset;
    fill_with(target, len, [&](u32 index) { return source[index < offset ? index : index % offset]; });
    __syncwarp();
}
