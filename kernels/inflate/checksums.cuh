// Adler-32 (RFC 1950) and HDF5's Fletcher-32. Each consists of a plain sum and a sum weighted by the distance
// from the end, so threads can add up any bytes in any order.
#pragma once
#include "job.cuh"
#include "sums.cuh"

// Adds every thread's sums to a chunk's, modulo `MODULUS`. A sum that is not zero never becomes zero, because
// Fletcher-32 tells zero from `MODULUS`. Every thread calls this.
template <u32 MODULUS>
__device__ void add_sums(u64 plain, u64 weighted, ChecksumSums& sums, ThreadBlockSum& sum) {
    const auto fold = [](u64 value) { return value ? u32((value - 1) % MODULUS) + 1 : 0; };
    const u32 plain_total = fold(sum.of(fold(plain))), weighted_total = fold(sum.of(fold(weighted)));
    if (threadIdx.x == 0) {
        atomicAdd(&sums.plain, plain_total);
        atomicAdd(&sums.weighted, weighted_total);
    }
}

// One thread's part of an Adler-32.
class Adler32 {
    static constexpr u32 MODULUS = 65521;
    const u32 len;
    u64 plain_sum = 0, weighted_sum = 0;

public:
    __device__ explicit Adler32(u32 len) : len(len) {}

    // Adds the 16 bytes at `index`, or as many of them as come before the end.
    __device__ void add(const Bytes16& bytes, u32 index) {
        const u32 bytes_to_end = len - index;
        u32 sum = 0, offset_weighted = 0;
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            const u32 count = max(bytes_to_end, 4 * i) - 4 * i;
            const u32 word = count < 4 ? low_bits(bytes.words[i], 8 * count) : bytes.words[i];
            sum = __dp4a(word, 0x01010101u, sum);
            offset_weighted = __dp4a(word, 0x03020100u + 0x04040404u * i, offset_weighted);
        }
        plain_sum += sum;
        weighted_sum += u64(sum) * bytes_to_end - offset_weighted;
    }

    // Every thread calls this.
    __device__ void add_to(ChecksumSums& sums, ThreadBlockSum& sum) const {
        add_sums<MODULUS>(plain_sum, weighted_sum, sums, sum);
    }

    __device__ static bool matches(const InflateJob& job) {
        const u32 low = (1 + job.adler32_sums.plain) % MODULUS;
        const u32 high = (job.output_len % MODULUS + job.adler32_sums.weighted) % MODULUS;
        return (high << 16 | low) == job.stored_adler32;
    }
};

// The bytes that a chunk's Fletcher-32 covers, followed by the 4 bytes of the checksum.
class Fletcher32 {
    static constexpr u32 MODULUS = 65535;
    ChecksumSums& sums;
    const u8* bytes;
    u32 len, width;

    // A byte as it was before the shuffle. Bytes beyond the last whole element were not shuffled.
    __device__ u32 byte(u32 index) const {
        const u32 plane_stride = len / width;
        return index >= plane_stride * width ? bytes[index] : bytes[index % width * plane_stride + index / width];
    }

public:
    __device__ static bool is_verified(const Chunk& chunk) {
        const Fletcher32Position position = chunk.job.fletcher32_position;
        return chunk.is_wanted_whole() && (position == ENDS_INPUT || (position == ENDS_OUTPUT && chunk.is_emitted()));
    }

    __device__ explicit Fletcher32(InflateJob& job) : sums(job.fletcher32_sums) {
        const bool ends_input = job.fletcher32_position == ENDS_INPUT;
        bytes = ends_input ? job.input : job.output;
        len = ends_input ? job.input_len : job.output_len;
        width = ends_input ? 1 : job.shuffle_width;
    }

    // Adds one of `shares` equal parts to the chunk's sums. Every thread calls this.
    __device__ void add_share(u32 share, u32 shares, ThreadBlockSum& sum) const {
        const u32 data_len = max(len, 4u) - 4, words = (data_len + 1) / 2;
        const u32 share_words = divide_up_to_at_least_1(words, shares), end = min((share + 1) * share_words, words);
        u64 plain_sum = 0, weighted_sum = 0;
#pragma unroll 4
        for (u32 index = share * share_words + threadIdx.x; index < end; index += THREADS) {
            const u32 word = byte(2 * index) << 8 | (2 * index + 1 < data_len ? byte(2 * index + 1) : 0);
            plain_sum += word;
            weighted_sum += word * ((words - index) % MODULUS);
        }
        add_sums<MODULUS>(plain_sum, weighted_sum, sums, sum);
    }

    // Whether the stored checksum is that of the sums, once all shares are added.
    __device__ bool matches() const {
        if (len < 4) return false;
        // In ones' complement, only the sum of zeros is zero.
        const auto half = [&](u32 sum) { return sum % MODULUS || sums.plain == 0 ? sum % MODULUS : MODULUS; };
        const u32 expected = half(sums.weighted) << 16 | half(sums.plain);
        u32 stored = 0;
        for (u32 i = 0; i < 4; i++) stored |= byte(len - 4 + i) << 8 * i;
        // HDF5 before 1.6.3 swapped the bytes of each half.
        return stored == expected || stored == __byte_perm(expected, 0, 0x2301);
    }
};
