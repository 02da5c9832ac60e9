// Reads the bits of a zlib stream from any position. Deflate packs bits from the low end of each byte.
#pragma once
#include "../types.cuh"

// The 64 bits from `position` on, where `word` gives the word at an index.
template <typename Word>
__device__ u64 peek64_with(Word word, u32 position) {
    const u32 low = word(position / 32), middle = word(position / 32 + 1), high = word(position / 32 + 2);
    return u64(__funnelshift_r(middle, high, position)) << 32 | __funnelshift_r(low, middle, position);
}

// The compressed input, as the aligned words that hold it. Positions count bits from the start of the first
// word.
struct Input {
    const u32* words;
    u32 last_word;
    u32 start, end;

    // `len` is at least 1.
    __device__ Input(const u8* bytes, u32 len) {
        const u32 misalignment = reinterpret_cast<u64>(bytes) % 4;
        words = reinterpret_cast<const u32*>(bytes - misalignment);
        last_word = (misalignment + len - 1) / 4;
        start = 8 * misalignment;
        end = 8 * (misalignment + len);
    }

    // Reads past the end repeat the last word, so a decoder can check its position afterwards instead of
    // before each read.
    __device__ u32 word(u32 index) const { return __ldg(words + min(index, last_word)); }

    __device__ u64 peek64(u32 position) const {
        return peek64_with([&](u32 index) { return word(index); }, position);
    }

    __device__ u32 peek(u32 position) const { return u32(peek64(position)); }

    __device__ const u8* bytes(u32 position) const { return reinterpret_cast<const u8*>(words) + position / 8; }
};

__device__ inline u32 low_bits(u32 bits, u32 count) { return bits & ~(~0u << count); }
