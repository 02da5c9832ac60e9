// Reads the bits of a zlib stream from any position. Deflate packs bits from the low end of each byte.
#pragma once
#include "../types.cuh"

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

    __device__ const u8* bytes(u32 position) const { return reinterpret_cast<const u8*>(words) + position / 8; }
};

__device__ inline u32 low_bits(u32 bits, u32 count) { return bits & ~(~0u << count); }

// Prefetches one word ahead, so that the latency of a load is hidden behind the decoding of a token.
class BitReader {
    const Input& input;
    u32 low, high, prefetched;

public:
    u32 position;

    __device__ BitReader(const Input& input, u32 position) : input(input), position(position) {
        low = input.word(position / 32);
        high = input.word(position / 32 + 1);
        prefetched = input.word(position / 32 + 2);
    }

    // The next 32 bits.
    __device__ u32 peek() const { return __funnelshift_r(low, high, position); }

    // `count` is less than 32, here and in `take`. Loading on every call is cheaper than a branch.
    __device__ void skip(u32 count) {
        const bool crosses_word = position % 32 + count >= 32;
        position += count;
        low = crosses_word ? high : low;
        high = crosses_word ? prefetched : high;
        prefetched = input.word(position / 32 + 2);
    }

    __device__ u32 take(u32 count) {
        const u32 bits = low_bits(peek(), count);
        skip(count);
        return bits;
    }
};
