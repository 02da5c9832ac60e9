// Adler-32 (RFC 1950) and HDF5's Fletcher-32. Each is a plain sum, and a sum weighted by the distance
// from the end, so threads can take any bytes in any order.
#pragma once
#include "group.cuh"

struct alignas(16) Sixteen {
    u32 words[4];
};

// One thread's share.
class Adler32 {
    static constexpr u32 MODULUS = 65521;
    u64 plain = 0, weighted = 0;

public:
    // `left` counts the bytes from this one, or the first of these, to the end.
    __device__ void add(u8 byte, u32 left) {
        plain += byte;
        weighted += u64(byte) * left;
    }

    __device__ void add(const Sixteen& bytes, u32 left) {
        u32 sum = 0, by_place = 0;
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            sum = __dp4a(bytes.words[i], 0x01010101u, sum);
            by_place = __dp4a(bytes.words[i], 0x03020100u + 0x04040404u * i, by_place);
        }
        plain += sum;
        weighted += u64(sum) * left - by_place;
    }

    // Every thread calls this, once all `len` bytes are added.
    __device__ u32 total(u32 len, Group& group) const {
        const u32 low = (1 + group.sum(plain % MODULUS).all) % MODULUS;
        return (len + group.sum(weighted % MODULUS).all) % MODULUS << 16 | low;
    }
};

// Whether `len` bytes, at least 4, end in the Fletcher-32 of the others, once they are unshuffled into
// elements of `width` bytes. Every thread calls this.
__device__ inline bool fletcher32_holds(const u8* bytes, u32 len, u32 width, Group& group) {
    constexpr u32 MODULUS = 65535;
    const u32 plane = len / width, data_len = len - 4, words = (data_len + 1) / 2;
    // Bytes beyond the last whole element were not shuffled.
    const auto byte = [=](u32 at) -> u32 {
        return at >= plane * width ? bytes[at] : bytes[at % width * plane + at / width];
    };
    u64 plain = 0, weighted = 0;
#pragma unroll 4
    for (u32 at = threadIdx.x; at < words; at += THREADS) {
        const u32 word = byte(2 * at) << 8 | (2 * at + 1 < data_len ? byte(2 * at + 1) : 0);
        plain += word;
        weighted += word * ((words - at) % MODULUS);
    }
    // In ones' complement, only the sum of zeros is zero.
    const bool is_zero = !__syncthreads_or(plain != 0);
    const auto fold = [&](u64 share) {
        const u32 sum = group.sum(share % MODULUS).all % MODULUS;
        return sum || is_zero ? sum : MODULUS;
    };
    const u32 low = fold(plain), expected = fold(weighted) << 16 | low;
    u32 stored = 0;
    for (u32 i = 0; i < 4; i++) stored |= byte(data_len + i) << 8 * i;
    // HDF5 before 1.6.3 swapped the bytes of each half.
    return stored == expected || stored == __byte_perm(expected, 0, 0x2301);
}
