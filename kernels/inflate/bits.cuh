// A stream's bits, from any position. Deflate packs them from the low end of each byte.
#pragma once
#include "../types.cuh"

// A stream as the aligned words that hold it. Positions are bits from the start of the first word.
struct Input {
    const u32* words;
    u32 last_word;
    u32 start, end;

    // `len` is at least 1.
    __device__ Input(const u8* bytes, u32 len) {
        const u32 skew = reinterpret_cast<u64>(bytes) % 4;
        words = reinterpret_cast<const u32*>(bytes - skew);
        last_word = (skew + len - 1) / 4;
        start = 8 * skew;
        end = 8 * (skew + len);
    }

    // The last word repeats for ever, so a reader need only check where it has got to afterwards.
    __device__ u32 word(u32 index) const { return __ldg(words + min(index, last_word)); }

    __device__ const u8* bytes(u32 position) const { return reinterpret_cast<const u8*>(words) + position / 8; }
};

__device__ inline u32 low_bits(u32 bits, u32 count) { return bits & ~(~0u << count); }

// Holds a word more than it needs, so that a load has a token's time to arrive.
class Bits {
    const Input& input;
    u32 low, high, next;

public:
    u32 position;

    __device__ Bits(const Input& input, u32 position) : input(input), position(position) {
        low = input.word(position / 32);
        high = input.word(position / 32 + 1);
        next = input.word(position / 32 + 2);
    }

    // The next 32 bits.
    __device__ u32 peek() const { return __funnelshift_r(low, high, position); }

    // `count` is less than 32, here and in `take`. To load every time is cheaper than to branch.
    __device__ void skip(u32 count) {
        const bool moves_on = position % 32 + count >= 32;
        position += count;
        low = moves_on ? high : low;
        high = moves_on ? next : high;
        next = input.word(position / 32 + 2);
    }

    __device__ u32 take(u32 count) {
        const u32 bits = low_bits(peek(), count);
        skip(count);
        return bits;
    }
};
