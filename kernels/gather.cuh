// Copies byte ranges, such as the frames of a window, to their positions in a batch.
//
// The table of copies is passed in the kernel's arguments, so a window costs one launch and no upload. Each
// range is copied in the widest words that its alignment allows.
#pragma once
#include "types.cuh"

// Both must match the launch in src/ops/gather.rs.
constexpr u64 GATHER_BYTES_PER_THREAD_BLOCK = 32768;
constexpr u32 GATHER_MAX_COPIES = 64;

// One byte range to copy. Must match the layout in src/ops/gather.rs.
struct GatherCopy {
    u64 source, target, bytes, first_thread_block;
};

// Must match the layout in src/ops/gather.rs.
struct GatherArgs {
    GatherCopy copies[GATHER_MAX_COPIES];
    u64 count;
};
static_assert(sizeof(GatherArgs) == 2056);

template <typename Word>
__device__ void copy_words(u64 source, u64 target, u32 bytes) {
    for (u32 i = threadIdx.x; i < bytes / sizeof(Word); i += THREADS) {
        reinterpret_cast<Word*>(target)[i] = reinterpret_cast<const Word*>(source)[i];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) gather(const GatherArgs args) {
    u32 index = 0;
    while (index + 1 < args.count && args.copies[index + 1].first_thread_block <= blockIdx.x) index++;
    const GatherCopy copy = args.copies[index];
    const u64 offset = (blockIdx.x - copy.first_thread_block) * GATHER_BYTES_PER_THREAD_BLOCK;
    const u64 source = copy.source + offset, target = copy.target + offset;
    const u32 bytes = min(GATHER_BYTES_PER_THREAD_BLOCK, copy.bytes - offset);
    const u64 alignment = source | target | bytes;
    if (alignment % 16 == 0) return copy_words<uint4>(source, target, bytes);
    if (alignment % 4 == 0) return copy_words<u32>(source, target, bytes);
    if (alignment % 2 == 0) return copy_words<u16>(source, target, bytes);
    copy_words<u8>(source, target, bytes);
}
