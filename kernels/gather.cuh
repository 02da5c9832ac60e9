// Copies stretches of bytes, such as the frames of a window, to their places in a batch.
//
// The table travels in the launch's arguments, so a window costs one launch and no upload. Each
// stretch moves in the widest words that its alignment allows.
#pragma once
#include "types.cuh"

// `GROUP_BYTES` and `COPIES` in src/ops/gather.rs.
constexpr u64 GATHER_GROUP_BYTES = 32768;
constexpr u32 GATHER_COPIES = 64;

// `Stretch` in src/ops/gather.rs.
struct Stretch {
    u64 source, target, bytes, first_group;
};

// `Args` in src/ops/gather.rs.
struct GatherArgs {
    Stretch copies[GATHER_COPIES];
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
    u32 own = 0;
    while (own + 1 < args.count && args.copies[own + 1].first_group <= blockIdx.x) own++;
    const Stretch copy = args.copies[own];
    const u64 done = (blockIdx.x - copy.first_group) * GATHER_GROUP_BYTES;
    const u64 source = copy.source + done, target = copy.target + done;
    const u32 bytes = min(GATHER_GROUP_BYTES, copy.bytes - done);
    const u64 alignment = source | target | bytes;
    if (alignment % 16 == 0) return copy_words<uint4>(source, target, bytes);
    if (alignment % 4 == 0) return copy_words<u32>(source, target, bytes);
    if (alignment % 2 == 0) return copy_words<u16>(source, target, bytes);
    copy_words<u8>(source, target, bytes);
}
