// Searches a stretch, bit by bit, for the first thing that looks like the header of a deflate block.
//
// Random bits almost never spell three complete Huffman codes, or two stored deflate blocks in a row. The search
// may miss a header or find a false one: link.cuh adopts a stretch only where the stream really arrives. Fixed
// codes have no header to recognise, so the stretch before them goes on through them.
#pragma once
#include "block_header.cuh"
#include "job.cuh"

// The code for the codeword lengths, in one thread's registers. It is slow to decode, and needs no tables.
class RegisterCode {
    static constexpr u32 MAX_BITS = CodewordLengths::MAX_BITS;
    // For each of the 3 bits of a length, the set of symbols whose length has that bit.
    u32 length_bits[3] = {};

public:
    // `lengths` has 3 bits for each symbol, in the order of the header.
    __device__ static bool is_complete(u64 lengths) {
        u32 used = 0;
#pragma unroll
        for (u32 i = 0; i < CodewordLengths::SYMBOLS; i += 4) {
            // Four lengths become four nibbles, and each picks its share of the code space: 0, 64, 32, ... 1.
            const u32 four = lengths >> 3 * i, pairs = (four & 0x3f) | (four << 2 & 0x3f00);
            const u32 nibbles = (pairs & 0x0707) | (pairs << 1 & 0x7070);
            used = __dp4a(__byte_perm(0x10204000, 0x01020408, nibbles), 0x01010101u, used);
        }
        return used == 1 << MAX_BITS;
    }

    // The code must be complete.
    __device__ explicit RegisterCode(u64 lengths) {
#pragma unroll
        for (u32 i = 0; i < 3 * CodewordLengths::SYMBOLS; i++) {
            length_bits[i % 3] |= (u32(lengths >> i) & 1) << CodewordLengths::symbol_at(i / 3);
        }
    }

    __device__ u32 entry(u32 bits) const {
        // The codeword so far, counted from the first codeword of its length.
        u32 index = 0;
        for (u32 length = 1;; length++, bits >>= 1) {
            u32 symbols = ~0u;
#pragma unroll
            for (u32 i = 0; i < 3; i++) symbols &= length >> i & 1 ? length_bits[i] : ~length_bits[i];
            index = 2 * index + (bits & 1);
            if (index < u32(__popc(symbols))) {
                for (; index; index--) symbols &= symbols - 1;
                return CodewordLengths::entry_for(__ffs(symbols) - 1) + length;
            }
            index -= __popc(symbols);
        }
    }
};

// Whether a header's other two codes are complete too. Its code for the codeword lengths must be.
__device__ inline bool has_complete_codes(const Input& input, const DynamicHeader& header) {
    constexpr u32 CODE_SPACE = 1 << MAX_CODEWORD_BITS;
    u32 literal_space = 0, distance_space = 0;
    const auto add_lengths = [&](u32 first, u32 repeats, u32 length) {
        const u32 literals = min(first + repeats, header.literal_count) - min(first, header.literal_count);
        const u32 codeword_space = length ? CODE_SPACE >> length : 0;
        literal_space += literals * codeword_space;
        distance_space += (repeats - literals) * codeword_space;
        return literal_space <= CODE_SPACE && distance_space <= CODE_SPACE;
    };
    const bool is_read = header.read_lengths(input, RegisterCode(header.header_lengths), add_lengths) != 0;
    // A deflate block with few matches may have one distance codeword, or none.
    return is_read && literal_space == CODE_SPACE && distance_space % (CODE_SPACE / 2) == 0;
}

__device__ inline bool looks_like_stored_block(const Input& input, u32 position) {
    const BlockHeader header = read_stored_header(input, position);
    return header.is_valid && read_stored_header(input, header.stored_end()).is_valid;
}

// Every thread has a private copy and makes every call.
class BlockSearch {
    // One thread screens this many positions at a time: those whose first 17 bits lie in 64.
    static constexpr u32 POSITIONS_PER_THREAD = 48;
    // About one position in 3000 passes the screen, so a batch has some 25 candidates.
    static constexpr u32 BATCH_POSITIONS = 72 << 10;

public:
    // Must match the launch in src/load/gpu/kernel.rs.
    static constexpr u32 SEARCH_THREADS = 128;

    struct SharedMemory {
        u32 first_header;
        // Dynamic headers that have passed the screen. Those beyond the array are not followed up.
        u32 candidate_count, candidates[SEARCH_THREADS];
    };

private:
    const Input input;
    SharedMemory& shared;

    // Applies the cheap tests to the positions from `first`, which starts a byte.
    __device__ void screen(u32 first) const {
        const u64 bits = input.peek64(first);
        // Bit i of each mask speaks of position i. The last deflate block of a stream is not worth finding.
        constexpr u32 LITERAL_COUNT_FIELD = 3, DISTANCE_COUNT_FIELD = 8;
        // The positions 3 bits before a byte: see `canonical_block_start`.
        constexpr u64 STORED_STARTS = 0x2020202020202020;
        const auto count_exceeds_29 = [&](u32 field) {
            return bits >> (field + 1) & bits >> (field + 2) & bits >> (field + 3) & bits >> (field + 4);
        };
        const u64 starts_with_two_zeros = ~bits & ~bits >> 1 & ((1ull << POSITIONS_PER_THREAD) - 1);
        const u64 has_bad_count = count_exceeds_29(LITERAL_COUNT_FIELD) | count_exceeds_29(DISTANCE_COUNT_FIELD);
        // A compressor's header gives at least 12 of the 19 lengths, which sets its 17th bit.
        u64 dynamic = starts_with_two_zeros & bits >> 2 & ~has_bad_count & bits >> 16;
        u64 stored = starts_with_two_zeros & ~bits >> 2 & STORED_STARTS;

        for (; dynamic; dynamic &= dynamic - 1) {
            const u32 position = first + __ffsll(dynamic) - 1;
            if (!RegisterCode::is_complete(DynamicHeader(input, position + BLOCK_START_BITS).header_lengths)) continue;
            const u32 index = atomicAdd(&shared.candidate_count, 1);
            if (index < SEARCH_THREADS) shared.candidates[index] = position;
        }
        for (; stored; stored &= stored - 1) {
            const u32 position = first + __ffsll(stored) - 1;
            if (looks_like_stored_block(input, position)) atomicMin(&shared.first_header, position);
        }
    }

    // Screens all positions first, so that the slow tests of the candidates run side by side.
    __device__ u32 search_batch(u32 start, u32 end) const {
        if (threadIdx.x == 0) {
            shared.first_header = NOT_FOUND;
            shared.candidate_count = 0;
        }
        __syncthreads();
        constexpr u32 STRIDE = SEARCH_THREADS * POSITIONS_PER_THREAD;
        for (u32 first = start + threadIdx.x * POSITIONS_PER_THREAD; first < end; first += STRIDE) screen(first);
        __syncthreads();
        if (threadIdx.x < shared.candidate_count) {
            const u32 position = shared.candidates[threadIdx.x];
            const DynamicHeader header(input, position + BLOCK_START_BITS);
            if (has_complete_codes(input, header)) atomicMin(&shared.first_header, position);
        }
        __syncthreads();
        const u32 first_header = shared.first_header;
        __syncthreads();
        return first_header < end ? first_header : NOT_FOUND;
    }

public:
    __device__ BlockSearch(const Input& input, SharedMemory& shared) : input(input), shared(shared) {}

    // The first header from `start`, which starts a byte, up to `end`; or `NOT_FOUND`.
    __device__ u32 find_between(u32 start, u32 end) const {
        u32 found = NOT_FOUND;
        for (; start < end && found == NOT_FOUND; start += BATCH_POSITIONS) {
            found = search_batch(start, min(start + BATCH_POSITIONS, end));
        }
        return found;
    }
};

// Returns a bit position within the stretch, or `NOT_FOUND`. Every thread calls this.
__device__ inline u32 find_first_block(const Chunk& chunk, u32 stretch, BlockSearch::SharedMemory& shared) {
    if (!chunk.has_zlib_header()) return NOT_FOUND;
    if (stretch == 0) return chunk.blocks_start();
    const u32 start = 8 * stretch * chunk.stretch_bytes;
    const u32 end = min(start + 8 * chunk.stretch_bytes, chunk.blocks_limit());
    return BlockSearch(chunk.input(), shared).find_between(start, end);
}
