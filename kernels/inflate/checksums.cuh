// Adler-32 (RFC 1950) and HDF5's Fletcher-32. Each consists of a plain sum and a sum weighted by the distance
// from the end, so threads can add up any bytes in any order.
#pragma once
#include "thread_block_scan.cuh"

struct alignas(16) Bytes16 {
    u32 words[4];
};

// One thread's partial Adler-32 sums.
class Adler32 {
    static constexpr u32 MODULUS = 65521;
    u64 plain_sum = 0, weighted_sum = 0;

public:
    // `bytes_to_end` counts the bytes from the first one that is added to the end of the output.
    __device__ void add(u8 byte, u32 bytes_to_end) {
        plain_sum += byte;
        weighted_sum += u64(byte) * bytes_to_end;
    }

    __device__ void add(const Bytes16& bytes, u32 bytes_to_end) {
        u32 sum = 0, offset_weighted = 0;
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            sum = __dp4a(bytes.words[i], 0x01010101u, sum);
            offset_weighted = __dp4a(bytes.words[i], 0x03020100u + 0x04040404u * i, offset_weighted);
        }
        plain_sum += sum;
        weighted_sum += u64(sum) * bytes_to_end - offset_weighted;
    }

    // Every thread calls this, once all `len` bytes are added.
    __device__ u32 total(u32 len, ThreadBlockScan& scan) const {
        const u32 low = (1 + scan.sum(plain_sum % MODULUS).total) % MODULUS;
        return (len + scan.sum(weighted_sum % MODULUS).total) % MODULUS << 16 | low;
    }
};

// Whether the last 4 of `len` bytes are the Fletcher-32 of the rest, after unshuffling into elements of
// `width` bytes. `len` is at least 4. Every thread calls this.
__device__ inline bool verify_fletcher32(const u8* bytes, u32 len, u32 width, ThreadBlockScan& scan) {
    constexpr u32 MODULUS = 65535;
    const u32 plane_stride = len / width, data_len = len - 4, words = (data_len + 1) / 2;
    // Bytes beyond the last whole element were not shuffled.
    const auto byte = [=](u32 index) -> u32 {
        return index >= plane_stride * width ? bytes[index] : bytes[index % width * plane_stride + index / width];
    };
    u64 plain_sum = 0, weighted_sum = 0;
#pragma unroll 4
    for (u32 index = threadIdx.x; index < words; index += THREADS) {
        const u32 word = byte(2 * index) << 8 | (2 * index + 1 < data_len ? byte(2 * index + 1) : 0);
        plain_sum += word;
        weighted_sum += word * ((words - index) % MODULUS);
    }
    // In ones' complement, only the sum of zeros is zero.
    const bool is_zero = !__syncthreads_or(plain_sum != 0);
    const auto total = [&](u64 partial_sum) {
        const u32 sum = scan.sum(partial_sum % MODULUS).total % MODULUS;
        return sum || is_zero ? sum : MODULUS;
    };
    const u32 low = total(plain_sum), expected = total(weighted_sum) << 16 | low;
    u32 stored = 0;
    for (u32 i = 0; i < 4; i++) stored |= byte(data_len + i) << 8 * i;
    // HDF5 before 1.6.3 swapped the bytes of each half.
    return stored == expected || stored == __byte_perm(expected, 0, 0x2301);
}
