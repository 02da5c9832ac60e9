// Fills memory with an 8-byte pattern. The driver's memset takes patterns of at most 4 bytes.
//
// Each thread stores 16 bytes at a time. The target is the start of an allocation, so it is aligned for that.
#pragma once
#include "types.cuh"

// Must match the launch in src/runtime/array/fill.rs.
constexpr u64 FILL_BYTES_PER_THREAD_BLOCK = 32768;

// Must match the layout in src/runtime/array/fill.rs.
struct FillArgs {
    u8* target;
    u64 bytes;
    u64 pattern;
};
static_assert(sizeof(FillArgs) == 24);

extern "C" __global__ void __launch_bounds__(THREADS) fill(const FillArgs args) {
    const u64 start = blockIdx.x * FILL_BYTES_PER_THREAD_BLOCK;
    const u64 end = min(start + FILL_BYTES_PER_THREAD_BLOCK, args.bytes);
    u64 offset = start + 16 * threadIdx.x;
    for (; offset + 16 <= end; offset += 16 * THREADS) {
        *reinterpret_cast<ulonglong2*>(args.target + offset) = {args.pattern, args.pattern};
    }
    for (; offset < end; ++offset) args.target[offset] = u8(args.pattern >> 8 * (offset % 8));
}
