// A block's two codes, and the literals and matches that they spell (RFC 1951, 3.2.5 to 3.2.7).
#pragma once
#include "huffman.cuh"

// Above the width: 3 bits for the number of extra bits, and 8 for the byte or the least length less 3.
struct LiteralsAndLengths {
    static constexpr u32 SYMBOLS = 288, LONGEST = 15, TABLE_BITS = 11;
    // No length has so many extra bits.
    static constexpr u32 BYTE = 6, END_OF_BLOCK = 7;

    __device__ static u32 meaning(u32 symbol) {
        if (symbol < 256) return symbol << 8 | BYTE << 5;
        if (symbol == 256) return END_OF_BLOCK << 5;
        if (symbol >= 285) return 255 << 8;
        const u32 step = symbol - 257, extra = step < 8 ? 0 : step / 4 - 1;
        return (step < 8 ? step : (4 + step % 4) << extra) << 8 | extra << 5 | extra;
    }
};

// Above the width: 4 bits for the number of extra bits, and the leading bits of the distance less 1.
struct Distances {
    static constexpr u32 SYMBOLS = 32, LONGEST = 15, TABLE_BITS = 10;

    __device__ static u32 meaning(u32 symbol) {
        symbol = min(symbol, 29u);
        const u32 extra = symbol < 4 ? 0 : symbol / 2 - 1;
        return (symbol < 4 ? symbol : 2 + symbol % 2) << 9 | extra << 5 | extra;
    }
};

// The code in which a block's header gives the lengths of the other two. Above the width: 3 bits for
// the number of extra bits, and the symbol.
struct CodewordLengths {
    static constexpr u32 SYMBOLS = 19, LONGEST = 7, TABLE_BITS = 7;
    static constexpr u32 REPEAT = 16, FEW_ZEROS = 17, MANY_ZEROS = 18;

    __device__ static u32 meaning(u32 symbol) {
        const u32 extra = symbol == REPEAT ? 2 : symbol == FEW_ZEROS ? 3 : symbol == MANY_ZEROS ? 7 : 0;
        return symbol << 8 | extra << 5 | extra;
    }
};

// A token's `value` is a distance, from 1 to 32768, or a byte with these bits set.
constexpr u32 LITERAL = 0xff00;

struct Token {
    // Bytes of output. Zero ends the block.
    u32 length;
    u32 value;
};

class Codes {
    // Of a length other than zero.
    static constexpr u32 MOST_REPEATS = 6;

    Code<LiteralsAndLengths> literals;
    Code<Distances> distances;
    Code<CodewordLengths> header;
    Census census;
    u8 header_lengths[CodewordLengths::SYMBOLS];
    // With room for a last repeat that is too long.
    u8 lengths[LiteralsAndLengths::SYMBOLS + Distances::SYMBOLS + MOST_REPEATS];
    u32 header_end;

    __device__ bool build(u32 literal_count, u32 distance_count) {
        return literals.build(lengths, literal_count, census) &&
               distances.build(lengths + literal_count, distance_count, census);
    }

    // One thread's work, since each codeword here depends on the one before. `lengths` start as zeros.
    __device__ bool read_lengths(Bits bits, u32 count) {
        using Symbols = CodewordLengths;
        if (header.entry(bits.peek()) >> 8 == Symbols::REPEAT) return false;
        u32 filled = 0;
        for (u32 length = 0; filled < count;) {
            const u32 ahead = bits.peek(), entry = header.entry(ahead), symbol = entry >> 8;
            bits.skip(width(entry));
            const u32 least = symbol < Symbols::REPEAT ? 1 : symbol == Symbols::MANY_ZEROS ? 11 : 3;
            const u32 repeats = least + extra_value(ahead, entry, entry >> 5 & 7);
            length = symbol < Symbols::REPEAT ? symbol : symbol == Symbols::REPEAT ? length : 0;
#pragma unroll
            for (u32 i = 0; i < MOST_REPEATS; i++) {
                if (i < repeats) lengths[filled + i] = length;
            }
            filled += repeats;
        }
        header_end = bits.position;
        return filled == count;
    }

public:
    // Every thread calls these two.
    __device__ void set_fixed() {
        for (u32 at = threadIdx.x; at < sizeof lengths; at += THREADS) {
            lengths[at] = at < 144 ? 8 : at < 256 ? 9 : at < 280 ? 7 : at < 288 ? 8 : 5;
        }
        build(LiteralsAndLengths::SYMBOLS, Distances::SYMBOLS);
    }

    // Moves `position` past a dynamic block's header, if that is valid.
    __device__ bool read(const Input& input, u32& position) {
        Bits bits(input, position);
        const u32 literal_count = 257 + bits.take(5), distance_count = 1 + bits.take(5), listed = 4 + bits.take(4);
        if (const u32 place = threadIdx.x; place < CodewordLengths::SYMBOLS) {
            // The order is 16, 17, 18, 0, and then outwards from 8: 8, 7, 9, 6, ... 1, 15.
            const u32 symbol = place < 4 ? (16 + place) % 19 : place % 2 ? 8 - (place - 3) / 2 : 6 + place / 2;
            header_lengths[symbol] = place < listed ? Bits(input, bits.position + 3 * place).take(3) : 0;
        }
        for (u32 at = threadIdx.x; at < sizeof lengths; at += THREADS) lengths[at] = 0;
        if (!header.build(header_lengths, CodewordLengths::SYMBOLS, census)) return false;
        const u32 count = literal_count + distance_count;
        if (__syncthreads_or(threadIdx.x == 0 && !read_lengths(Bits(input, bits.position + 3 * listed), count))) return false;
        position = header_end;
        return build(literal_count, distance_count);
    }

    // A branch would hold a warp up for longer than looking for a distance that is not there.
    __device__ Token next(Bits& bits) const {
        const u32 ahead = bits.peek(), first = literals.entry(ahead), kind = first >> 5 & 7;
        bits.skip(width(first));
        const u32 beyond = bits.peek(), second = distances.entry(beyond), extra = second >> 5 & 15;
        const bool is_match = kind < LiteralsAndLengths::BYTE;
        bits.skip(is_match ? width(second) : 0);

        const u32 length = 3 + (first >> 8) + extra_value(ahead, first, kind);
        const u32 distance = 1 + (second >> 9 << extra) + extra_value(beyond, second, extra);
        return {is_match ? length : kind == LiteralsAndLengths::BYTE, is_match ? distance : LITERAL | first >> 8};
    }
};
