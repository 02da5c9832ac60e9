// Repeats a pattern of eight bytes. The driver's own fills stop at four.
//
// Each thread stores 16 bytes at a time, which the start of an allocation is aligned for.
#pragma once
#include "types.cuh"

// `GROUP_BYTES` in src/device/array/fill.rs.
constexpr u64 FILL_GROUP_BYTES = 32768;

// `FillKernel` in src/device/array/fill.rs.
struct FillArgs {
    u8* target;
    u64 bytes;
    u64 pattern;
};
static_assert(sizeof(FillArgs) == 24);

extern "C" __global__ void __launch_bounds__(THREADS) fill(const FillArgs args) {
    const u64 start = blockIdx.x * FILL_GROUP_BYTES, end = min(start + FILL_GROUP_BYTES, args.bytes);
    u64 at = start + 16 * threadIdx.x;
    for (; at + 16 <= end; at += 16 * THREADS) {
        *reinterpret_cast<ulonglong2*>(args.target + at) = {args.pattern, args.pattern};
    }
    for (; at < end; ++at) args.target[at] = u8(args.pattern >> 8 * (at % 8));
}
