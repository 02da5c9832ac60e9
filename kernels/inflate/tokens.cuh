// The two Huffman codes of a deflate block, and the tokens (literals and matches) that they encode (RFC 1951,
// 3.2.5 to 3.2.7).
#pragma once
#include "huffman.cuh"

// The literal/length alphabet. Above its low 5 bits, an entry has 3 bits for the number of extra bits, and 8
// for the literal byte or the base length minus 3.
struct LiteralsAndLengths {
    static constexpr u32 SYMBOLS = 288, MAX_BITS = 15, TABLE_BITS = 11;
    // A length has at most 5 extra bits, so these two counts mark the other kinds of symbol.
    static constexpr u32 BYTE = 6, END_OF_BLOCK = 7;

    __device__ static u32 entry_for(u32 symbol) {
        if (symbol < 256) return symbol << 8 | BYTE << 5;
        if (symbol == 256) return END_OF_BLOCK << 5;
        if (symbol >= 285) return 255 << 8;
        const u32 length_code = symbol - 257, extra = length_code < 8 ? 0 : length_code / 4 - 1;
        return (length_code < 8 ? length_code : (4 + length_code % 4) << extra) << 8 | extra << 5 | extra;
    }
};

// The distance alphabet. Above its low 5 bits, an entry has 4 bits for the number of extra bits, and then the
// leading bits of the distance minus 1.
struct Distances {
    static constexpr u32 SYMBOLS = 32, MAX_BITS = 15, TABLE_BITS = 10;

    __device__ static u32 entry_for(u32 symbol) {
        symbol = min(symbol, 29u);
        const u32 extra = symbol < 4 ? 0 : symbol / 2 - 1;
        return (symbol < 4 ? symbol : 2 + symbol % 2) << 9 | extra << 5 | extra;
    }
};

// The alphabet in which a deflate block's header gives the codeword lengths of the other two. Above its low 5
// bits, an entry has 3 bits for the number of extra bits, and then the symbol.
struct CodewordLengths {
    static constexpr u32 SYMBOLS = 19, MAX_BITS = 7, TABLE_BITS = 7;
    static constexpr u32 REPEAT = 16, FEW_ZEROS = 17, MANY_ZEROS = 18;

    __device__ static u32 entry_for(u32 symbol) {
        const u32 extra = symbol == REPEAT ? 2 : symbol == FEW_ZEROS ? 3 : symbol == MANY_ZEROS ? 7 : 0;
        return symbol << 8 | extra << 5 | extra;
    }
};

// A token's `value` is a distance, from 1 to 32768, or a byte with these bits set.
constexpr u32 LITERAL = 0xff00;

struct Token {
    // Bytes of output. Zero ends the deflate block.
    u32 length;
    u32 value;
};

class TokenDecoder {
    // The longest repeat of a non-zero codeword length.
    static constexpr u32 MAX_REPEATS = 6;

    HuffmanCode<LiteralsAndLengths> literals;
    HuffmanCode<Distances> distances;
    HuffmanCode<CodewordLengths> header;
    LengthHistogram histogram;
    u8 header_lengths[CodewordLengths::SYMBOLS];
    // Padded, so that a final repeat that is too long stays in bounds.
    u8 lengths[LiteralsAndLengths::SYMBOLS + Distances::SYMBOLS + MAX_REPEATS];
    u32 header_end;

    __device__ bool build(u32 literal_count, u32 distance_count) {
        return literals.build(lengths, literal_count, histogram) &&
               distances.build(lengths + literal_count, distance_count, histogram);
    }

    // Runs on one thread, since each codeword's position depends on the one before. `lengths` must be zeroed
    // first.
    __device__ bool read_lengths(BitReader bits, u32 count) {
        using Symbols = CodewordLengths;
        if (header.entry(bits.peek()) >> 8 == Symbols::REPEAT) return false;
        u32 filled = 0;
        for (u32 length = 0; filled < count;) {
            const u32 next_bits = bits.peek(), entry = header.entry(next_bits), symbol = entry >> 8;
            bits.skip(entry_bits(entry));
            const u32 min_repeats = symbol < Symbols::REPEAT ? 1 : symbol == Symbols::MANY_ZEROS ? 11 : 3;
            const u32 repeats = min_repeats + extra_value(next_bits, entry, entry >> 5 & 7);
            length = symbol < Symbols::REPEAT ? symbol : symbol == Symbols::REPEAT ? length : 0;
#pragma unroll
            for (u32 i = 0; i < MAX_REPEATS; i++) {
                if (i < repeats) lengths[filled + i] = length;
            }
            filled += repeats;
        }
        header_end = bits.position;
        return filled == count;
    }

public:
    // Builds the fixed codes. Every thread calls this.
    __device__ void set_fixed() {
        for (u32 index = threadIdx.x; index < sizeof lengths; index += THREADS) {
            lengths[index] = index < 144 ? 8 : index < 256 ? 9 : index < 280 ? 7 : index < 288 ? 8 : 5;
        }
        build(LiteralsAndLengths::SYMBOLS, Distances::SYMBOLS);
    }

    // Builds the codes from a dynamic deflate block's header, and moves `position` past it. Returns whether
    // the header is valid. Every thread calls this.
    __device__ bool read_dynamic(const Input& input, u32& position) {
        BitReader bits(input, position);
        const u32 literal_count = 257 + bits.take(5);
        const u32 distance_count = 1 + bits.take(5);
        const u32 header_count = 4 + bits.take(4);
        if (const u32 thread = threadIdx.x; thread < CodewordLengths::SYMBOLS) {
            // The order is 16, 17, 18, 0, and then outwards from 8: 8, 7, 9, 6, ... 1, 15.
            const u32 symbol = thread < 4 ? (16 + thread) % 19 : thread % 2 ? 8 - (thread - 3) / 2 : 6 + thread / 2;
            header_lengths[symbol] = thread < header_count ? BitReader(input, bits.position + 3 * thread).take(3) : 0;
        }
        for (u32 index = threadIdx.x; index < sizeof lengths; index += THREADS) lengths[index] = 0;
        if (!header.build(header_lengths, CodewordLengths::SYMBOLS, histogram)) return false;
        const u32 count = literal_count + distance_count;
        if (__syncthreads_or(threadIdx.x == 0 &&
                             !read_lengths(BitReader(input, bits.position + 3 * header_count), count))) {
            return false;
        }
        position = header_end;
        return build(literal_count, distance_count);
    }

    // Decodes one token. A distance is looked up even after a literal, which costs less than the warp
    // divergence of a branch.
    __device__ Token next(BitReader& bits) const {
        const u32 next_bits = bits.peek();
        const u32 length_entry = literals.entry(next_bits), kind = length_entry >> 5 & 7;
        bits.skip(entry_bits(length_entry));
        const u32 distance_bits = bits.peek();
        const u32 distance_entry = distances.entry(distance_bits), extra = distance_entry >> 5 & 15;
        const bool is_match = kind < LiteralsAndLengths::BYTE;
        bits.skip(is_match ? entry_bits(distance_entry) : 0);

        const u32 length = 3 + (length_entry >> 8) + extra_value(next_bits, length_entry, kind);
        const u32 distance = 1 + (distance_entry >> 9 << extra) + extra_value(distance_bits, distance_entry, extra);
        return {is_match ? length : kind == LiteralsAndLengths::BYTE,
                is_match ? distance : LITERAL | length_entry >> 8};
    }
};
