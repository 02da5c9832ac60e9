// A frame's checksum, which is the low half of the XXH64 of its output with a seed of zero.
//
// XXH64 has four accumulators, and each is a chain that cannot be split. So a warp takes a frame: all lanes load
// and multiply the input, and four of them run the chains.
#pragma once
#include "job.cuh"

namespace zstd {

class Xxh64 {
    static constexpr u64 PRIME_1 = 0x9e3779b185ebca87, PRIME_2 = 0xc2b2ae3d27d4eb4f, PRIME_3 = 0x165667b19e3779f9,
                         PRIME_4 = 0x85ebca77c2b2ae63, PRIME_5 = 0x27d4eb2f165667c5;
    static constexpr u32 ACCUMULATORS = 4, STRIPE_BYTES = 8 * ACCUMULATORS;
    static constexpr u32 ROWS = 16, BATCH_WORDS = ROWS * LANES;

public:
    struct SharedMemory {
        u64 products[BATCH_WORDS];
        u64 accumulators[ACCUMULATORS];
    };

private:
    __device__ static u64 rotate_left(u64 value, u32 bits) { return value << bits | value >> (64 - bits); }

    __device__ static u64 accumulate(u64 accumulator, u64 product) {
        return rotate_left(accumulator + product, 31) * PRIME_1;
    }

    // From the aligned words that hold the four bytes.
    __device__ static u32 load32(const u8* bytes) {
        const u32 misalignment = reinterpret_cast<u64>(bytes) % 4;
        const u32* const words = reinterpret_cast<const u32*>(bytes - misalignment);
        return __funnelshift_r(words[0], words[misalignment != 0], 8 * misalignment);
    }

    __device__ static u64 load64(const u8* bytes) { return load32(bytes) | u64(load32(bytes + 4)) << 32; }

    __device__ static u64 hash_stripes(const u8* bytes, u32 stripes, SharedMemory& shared) {
        const u32 words = ACCUMULATORS * stripes;
        u64 accumulator = lane() == 0 ? PRIME_1 + PRIME_2 : lane() == 1 ? PRIME_2 : lane() == 2 ? 0 : -PRIME_1;
        for (u32 first = 0; first < words; first += BATCH_WORDS) {
            u64 loaded[ROWS];
#pragma unroll
            for (u32 row = 0; row < ROWS; row++) {
                loaded[row] = load64(bytes + 8 * min(first + row * LANES + lane(), words - 1));
            }
#pragma unroll
            for (u32 row = 0; row < ROWS; row++) shared.products[row * LANES + lane()] = loaded[row] * PRIME_2;
            __syncwarp();
            const u32 count = lane() < ACCUMULATORS ? min(words - first, u32(BATCH_WORDS)) : 0;
#pragma unroll 16
            for (u32 word = lane(); word < count; word += ACCUMULATORS) {
                accumulator = accumulate(accumulator, shared.products[word]);
            }
            __syncwarp();
        }
        if (lane() < ACCUMULATORS) shared.accumulators[lane()] = accumulator;
        __syncwarp();
        const u64* const all = shared.accumulators;
        u64 hash = rotate_left(all[0], 1) + rotate_left(all[1], 7) + rotate_left(all[2], 12) + rotate_left(all[3], 18);
        for (const u64 merged : shared.accumulators) {
            hash = (hash ^ accumulate(0, merged * PRIME_2)) * PRIME_1 + PRIME_4;
        }
        return hash;
    }

public:
    // Every lane calls this.
    __device__ static u64 of(const u8* bytes, u32 len, SharedMemory& shared) {
        u64 hash = len + (len < STRIPE_BYTES ? PRIME_5 : hash_stripes(bytes, len / STRIPE_BYTES, shared));
        u32 position = len - len % STRIPE_BYTES;
        for (; position + 8 <= len; position += 8) {
            hash = rotate_left(hash ^ accumulate(0, load64(bytes + position) * PRIME_2), 27) * PRIME_1 + PRIME_4;
        }
        for (; position + 4 <= len; position += 4) {
            hash = rotate_left(hash ^ load32(bytes + position) * PRIME_1, 23) * PRIME_2 + PRIME_3;
        }
        for (; position < len; position++) hash = rotate_left(hash ^ bytes[position] * PRIME_5, 11) * PRIME_1;
        hash = (hash ^ hash >> 33) * PRIME_2;
        hash = (hash ^ hash >> 29) * PRIME_3;
        return hash ^ hash >> 32;
    }
};

// Every lane calls this.
__device__ inline bool checksums_match(const Chunk& chunk, Xxh64::SharedMemory& shared) {
    for (u32 index = 0; chunk.job.has_checksums && index < chunk.job.block_count; index++) {
        const Block& block = chunk.blocks()[index];
        if (block.checksum_position == NONE) continue;
        const u32 frame_len = block.output_start + block.output_len - block.frame_start;
        const u32 stored = ByteReader(chunk.job.input, {block.checksum_position, chunk.job.input_len}).peek(4);
        if (stored != u32(Xxh64::of(chunk.output() + block.frame_start, frame_len, shared))) return false;
    }
    return true;
}

}  // namespace zstd
