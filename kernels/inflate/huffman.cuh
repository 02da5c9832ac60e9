// Canonical Huffman codes (RFC 1951, 3.2.2), built by a whole thread block.
#pragma once
#include "bits.cuh"

constexpr u32 LONGEST_CODEWORD = 15;
constexpr u32 MOST_SYMBOLS = 288;

// What building a code needs for a moment.
struct Census {
    static constexpr u32 WORDS = MOST_SYMBOLS / 32;
    // For each length, a bit for each symbol that has it.
    u32 members[LONGEST_CODEWORD + 1][WORDS];
    u16 count[LONGEST_CODEWORD + 1];
    // How many symbols have shorter codewords.
    u16 shorter[LONGEST_CODEWORD + 1];

    // How many of the symbols below `symbol` have this length.
    __device__ u32 rank(u32 length, u32 symbol) const {
        u32 rank = 0;
        for (u32 word = 0; word < symbol / 32; word++) rank += __popc(members[length][word]);
        return symbol % 32 ? rank + __popc(low_bits(members[length][symbol / 32], symbol % 32)) : rank;
    }
};

// An entry's low 5 bits count the bits of its codeword and the extra bits after that.
__device__ inline u32 width(u32 entry) { return entry & 31; }

// The value of the last `extra` of those, where `bits` start with the codeword.
__device__ inline u32 extra_value(u32 bits, u32 entry, u32 extra) {
    return low_bits(bits, width(entry)) >> (width(entry) - extra) % 32;
}

// Maps the next bits to an entry: the symbol's `Alphabet::meaning`, plus the length of its codeword.
// Any bits at all are some codeword.
template <typename Alphabet>
class Code {
    static constexpr u32 TABLE_BITS = Alphabet::TABLE_BITS;
    // Codewords are compared as fractions of this, first bit highest.
    static constexpr u32 WHOLE = 1 << LONGEST_CODEWORD;

    // Zero where the codeword is longer than the index.
    u16 table[1 << TABLE_BITS];
    // Entries in the order of their codewords.
    u16 sorted[Alphabet::SYMBOLS];
    // For each length: the fraction at which its codewords end, and what to add to one for its place
    // in `sorted`.
    u16 end[LONGEST_CODEWORD + 1];
    short to_place[LONGEST_CODEWORD + 1];

    // The codeword has at least `length` bits, and `length` becomes how many.
    __device__ u32 search(u32 fraction, u32& length) const {
        while (fraction >= end[length]) length++;
        return sorted[to_place[length] + int(fraction >> (LONGEST_CODEWORD - length))];
    }

    // One thread's work. Says whether the lengths make a code.
    __device__ bool lay_out(Census& census) {
        u32 used = 0, symbols = 0;
        for (u32 length = 1; length <= LONGEST_CODEWORD; length++) {
            census.shorter[length] = symbols;
            to_place[length] = symbols - (used >> (LONGEST_CODEWORD - length));
            symbols += census.count[length];
            used += census.count[length] << (LONGEST_CODEWORD - length);
            end[length] = used;
        }
        if (used == WHOLE) return true;
        // The RFC allows no codeword, or a single one of one bit. As in libdeflate, either bit then
        // stands for that symbol, or for symbol 0.
        if (symbols > 1 || symbols != census.count[1]) return false;
        u32 only = 0;
        for (u32 word = 0; word < Census::WORDS; word++) {
            if (census.members[1][word]) only = 32 * word + __popc(census.members[1][word] - 1);
        }
        sorted[0] = sorted[1] = Alphabet::meaning(only) + 1;
        end[1] = WHOLE;
        return true;
    }

public:
    __device__ u32 entry(u32 bits) const {
        const u32 entry = table[low_bits(bits, TABLE_BITS)];
        if (__builtin_expect(entry != 0, 1) || TABLE_BITS >= Alphabet::LONGEST) return entry;
        u32 length = TABLE_BITS + 1;
        return search(__brev(bits) >> (32 - LONGEST_CODEWORD), length);
    }

    // Every thread calls this, and learns whether the lengths make a code. It starts and ends with a
    // barrier.
    __device__ bool build(const u8* lengths, u32 symbols, Census& census) {
        const u32 thread = threadIdx.x;
        __syncthreads();
        if (thread < (LONGEST_CODEWORD + 1) * Census::WORDS) census.members[thread / Census::WORDS][thread % Census::WORDS] = 0;
        __syncthreads();
        for (u32 symbol = thread; symbol < symbols; symbol += THREADS) {
            if (lengths[symbol]) atomicOr(&census.members[lengths[symbol]][symbol / 32], 1u << symbol % 32);
        }
        __syncthreads();
        if (thread <= LONGEST_CODEWORD) census.count[thread] = census.rank(thread, MOST_SYMBOLS);
        __syncthreads();
        if (__syncthreads_or(thread == 0 && !lay_out(census))) return false;

        for (u32 symbol = thread; symbol < symbols; symbol += THREADS) {
            const u32 length = lengths[symbol];
            if (length) sorted[census.shorter[length] + census.rank(length, symbol)] = Alphabet::meaning(symbol) + length;
        }
        __syncthreads();
        u32 length = 1;
        for (u32 prefix = thread; prefix < 1 << TABLE_BITS; prefix += THREADS) {
            const u32 entry = search(prefix << (LONGEST_CODEWORD - TABLE_BITS), length);
            table[__brev(prefix) >> (32 - TABLE_BITS)] = length <= TABLE_BITS ? entry : 0;
        }
        __syncthreads();
        return true;
    }
};
