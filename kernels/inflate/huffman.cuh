// Canonical Huffman codes (RFC 1951, 3.2.2), built by a whole thread block of any size.
#pragma once
#include "input.cuh"

constexpr u32 MAX_CODEWORD_BITS = 15;
constexpr u32 MAX_SYMBOLS = 288;

// Scratch space for building a code: the symbols, grouped by the length of their codewords.
struct LengthHistogram {
    static constexpr u32 WORDS = MAX_SYMBOLS / 32;
    // For each length, a bit set of the symbols with that length.
    u32 symbols_of_length[MAX_CODEWORD_BITS + 1][WORDS];
    u16 count[MAX_CODEWORD_BITS + 1];
    // For each length, the number of symbols with shorter codewords.
    u16 shorter[MAX_CODEWORD_BITS + 1];

    // The number of symbols below `symbol` whose codewords have this length.
    __device__ u32 count_below(u32 length, u32 symbol) const {
        u32 total = 0;
        for (u32 word = 0; word < symbol / 32; word++) total += __popc(symbols_of_length[length][word]);
        return symbol % 32 ? total + __popc(low_bits(symbols_of_length[length][symbol / 32], symbol % 32)) : total;
    }
};

// The number of input bits that a table entry consumes: its codeword and the extra bits after it. An entry
// stores this in its low 5 bits.
__device__ inline u32 entry_bits(u32 entry) { return entry & 31; }

// The value of an entry's extra bits, where `bits` starts with the entry's codeword.
__device__ inline u32 extra_value(u32 bits, u32 entry, u32 extra_bits) {
    return low_bits(bits, entry_bits(entry)) >> (entry_bits(entry) - extra_bits) % 32;
}

// Maps the next input bits to a table entry: `Alphabet::entry_for(symbol)` plus the length of the codeword.
// Every bit pattern decodes to some symbol.
template <typename Alphabet>
class HuffmanCode {
    static constexpr u32 TABLE_BITS = Alphabet::TABLE_BITS;
    // Codewords are compared left-aligned to `MAX_CODEWORD_BITS`, first bit highest, so all are below this.
    static constexpr u32 CODE_SPACE = 1 << MAX_CODEWORD_BITS;

    // The fast lookup table. Zero where the codeword is longer than `TABLE_BITS`.
    u16 table[1 << TABLE_BITS];
    // Entries in the order of their codewords.
    u16 sorted[Alphabet::SYMBOLS];
    // For each length: the aligned code at which its codewords end, and the offset from a codeword to its
    // index in `sorted`.
    u16 end[MAX_CODEWORD_BITS + 1];
    short sorted_offset[MAX_CODEWORD_BITS + 1];

    // Finds the entry of a codeword that has at least `length` bits, and sets `length` to its true length.
    __device__ u32 search(u32 aligned_code, u32& length) const {
        while (aligned_code >= end[length]) length++;
        return sorted[sorted_offset[length] + int(aligned_code >> (MAX_CODEWORD_BITS - length))];
    }

    // Runs on one thread. Returns whether the lengths form a valid code.
    __device__ bool assign_code_ranges(LengthHistogram& histogram) {
        u32 used = 0, symbols = 0;
        for (u32 length = 1; length <= MAX_CODEWORD_BITS; length++) {
            histogram.shorter[length] = symbols;
            sorted_offset[length] = symbols - (used >> (MAX_CODEWORD_BITS - length));
            symbols += histogram.count[length];
            used += histogram.count[length] << (MAX_CODEWORD_BITS - length);
            end[length] = used;
        }
        if (used == CODE_SPACE) return true;
        // The RFC allows no codeword, or a single one of one bit. As in libdeflate, either bit then
        // stands for that symbol, or for symbol 0.
        if (symbols > 1 || symbols != histogram.count[1]) return false;
        u32 only_symbol = 0;
        for (u32 word = 0; word < LengthHistogram::WORDS; word++) {
            const u32 bit_set = histogram.symbols_of_length[1][word];
            if (bit_set) only_symbol = 32 * word + __popc(bit_set - 1);
        }
        sorted[0] = sorted[1] = Alphabet::entry_for(only_symbol) + 1;
        end[1] = CODE_SPACE;
        return true;
    }

public:
    // Zero if the codeword is longer than `TABLE_BITS`.
    __device__ u32 short_entry(u32 bits) const { return table[low_bits(bits, TABLE_BITS)]; }

    __device__ u32 long_entry(u32 bits) const {
        u32 length = TABLE_BITS + 1;
        return search(__brev(bits) >> (32 - MAX_CODEWORD_BITS), length);
    }

    __device__ u32 entry(u32 bits) const {
        const u32 entry = short_entry(bits);
        return __builtin_expect(entry != 0, 1) || TABLE_BITS >= Alphabet::MAX_BITS ? entry : long_entry(bits);
    }

    // Builds the tables, and returns whether the lengths form a valid code. Every thread calls this. It
    // starts and ends with a barrier.
    __device__ bool build(const u8* lengths, u32 symbols, LengthHistogram& histogram) {
        const u32 thread = threadIdx.x;
        __syncthreads();
        if (thread <= MAX_CODEWORD_BITS) {
            for (u32& bit_set : histogram.symbols_of_length[thread]) bit_set = 0;
        }
        __syncthreads();
        for (u32 symbol = thread; symbol < symbols; symbol += blockDim.x) {
            if (lengths[symbol]) {
                atomicOr(&histogram.symbols_of_length[lengths[symbol]][symbol / 32], 1u << symbol % 32);
            }
        }
        __syncthreads();
        if (thread <= MAX_CODEWORD_BITS) histogram.count[thread] = histogram.count_below(thread, MAX_SYMBOLS);
        __syncthreads();
        if (__syncthreads_or(thread == 0 && !assign_code_ranges(histogram))) return false;

        for (u32 symbol = thread; symbol < symbols; symbol += blockDim.x) {
            const u32 length = lengths[symbol];
            if (length) {
                sorted[histogram.shorter[length] + histogram.count_below(length, symbol)] =
                    Alphabet::entry_for(symbol) + length;
            }
        }
        __syncthreads();
        u32 length = 1;
        for (u32 prefix = thread; prefix < 1 << TABLE_BITS; prefix += blockDim.x) {
            const u32 entry = search(prefix << (MAX_CODEWORD_BITS - TABLE_BITS), length);
            table[__brev(prefix) >> (32 - TABLE_BITS)] = length <= TABLE_BITS ? entry : 0;
        }
        __syncthreads();
        return true;
    }
};
