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
    static constexpr u32 SYMBOLS = 32, MAX_BITS = 15, TABLE_BITS = 9;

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

    // A header lists the symbols in this order: 16, 17, 18, 0, and then outwards from 8: 8, 7, 9, 6, ... 1, 15.
    __device__ static constexpr u32 symbol_at(u32 index) {
        return index < 4 ? (16 + index) % 19 : index % 2 ? 8 - (index - 3) / 2 : 6 + index / 2;
    }
};

// The header of a dynamic deflate block, after its first three bits.
struct DynamicHeader {
    u32 literal_count, distance_count;
    // The codeword lengths of `CodewordLengths`, 3 bits each, in the order of `symbol_at`.
    u64 header_lengths;
    // The bit position of the other codeword lengths.
    u32 lengths_start;

    __device__ DynamicHeader(const Input& input, u32 position) {
        const u32 counts = input.peek(position), header_bits = 3 * (4 + (counts >> 10 & 15));
        literal_count = 257 + (counts & 31);
        distance_count = 1 + (counts >> 5 & 31);
        header_lengths = input.peek64(position + 14) & ((1ull << header_bits) - 1);
        lengths_start = position + 14 + header_bits;
    }

    // Calls `add(first, repeats, length)` for each run of equal codeword lengths, while that returns true. Returns
    // the bit position after the header, or zero if the header is not valid.
    template <typename Code, typename Add>
    __device__ u32 read_lengths(const Input& input, const Code& code, Add add) const {
        using Symbols = CodewordLengths;
        // A codeword with its extra bits.
        constexpr u32 MAX_ENTRY_BITS = 14;
        if (code.entry(input.peek(lengths_start)) >> 8 == Symbols::REPEAT) return 0;
        const u32 count = literal_count + distance_count;
        u32 position = lengths_start, filled = 0, length = 0;
        while (filled < count) {
            u64 bits = input.peek64(position);
            for (const u32 last = position + 64 - MAX_ENTRY_BITS; position <= last && filled < count;) {
                const u32 entry = code.entry(u32(bits)), symbol = entry >> 8;
                // One thread runs this loop while the others wait, so the usual case has a short path of its own.
                if (__builtin_expect(symbol < Symbols::REPEAT, 1)) {
                    length = symbol;
                    if (!add(filled++, 1, length)) return 0;
                } else {
                    const u32 min_repeats = symbol == Symbols::MANY_ZEROS ? 11 : 3;
                    const u32 repeats = min_repeats + extra_value(u32(bits), entry, entry >> 5 & 7);
                    if (symbol != Symbols::REPEAT) length = 0;
                    if (!add(filled, repeats, length)) return 0;
                    filled += repeats;
                }
                bits >>= entry_bits(entry);
                position += entry_bits(entry);
            }
        }
        return filled == count ? position : 0;
    }
};

// A token's values are distances, from 1 to 32768, or bytes with these bits set.
constexpr u32 LITERAL = 0xff00;

// A match, one or two literals, or the end of the deflate block.
struct Token {
    u32 bits;    // of input
    u32 length;  // bytes of output; zero ends the deflate block
    u32 first_value, last_value;  // these differ only for two literals
};

class TokenDecoder {
    // The longest repeat of a non-zero codeword length.
    static constexpr u32 MAX_REPEATS = 6;

    HuffmanCode<LiteralsAndLengths> literals;
    HuffmanCode<Distances> distances;
    HuffmanCode<CodewordLengths> header_code;
    LengthHistogram histogram;
    u8 header_lengths[CodewordLengths::SYMBOLS];
    // Padded, so that a final repeat that is too long stays in bounds.
    u8 lengths[LiteralsAndLengths::SYMBOLS + Distances::SYMBOLS + MAX_REPEATS];
    u32 header_end;

    __device__ bool build(u32 literal_count, u32 distance_count) {
        return literals.build(lengths, literal_count, histogram) &&
               distances.build(lengths + literal_count, distance_count, histogram);
    }

public:
    // Builds the fixed codes. Every thread calls this.
    __device__ void set_fixed() {
        for (u32 index = threadIdx.x; index < sizeof lengths; index += blockDim.x) {
            lengths[index] = index < 144 ? 8 : index < 256 ? 9 : index < 280 ? 7 : index < 288 ? 8 : 5;
        }
        build(LiteralsAndLengths::SYMBOLS, Distances::SYMBOLS);
    }

    // Builds the codes from a dynamic deflate block's header, and moves `position` past it. Returns whether
    // the header is valid. Every thread calls this.
    __device__ bool read_dynamic(const Input& input, u32& position) {
        const DynamicHeader header(input, position);
        if (const u32 thread = threadIdx.x; thread < CodewordLengths::SYMBOLS) {
            header_lengths[CodewordLengths::symbol_at(thread)] = header.header_lengths >> 3 * thread & 7;
        }
        for (u32 index = threadIdx.x; index < sizeof lengths; index += blockDim.x) lengths[index] = 0;
        if (!header_code.build(header_lengths, CodewordLengths::SYMBOLS, histogram)) return false;
        // One thread reads the lengths, since each codeword's position depends on the one before.
        if (threadIdx.x == 0) {
            header_end = header.read_lengths(input, header_code, [&](u32 first, u32 repeats, u32 length) {
#pragma unroll
                for (u32 i = 0; i < MAX_REPEATS; i++) {
                    if (i < repeats) lengths[first + i] = length;
                }
                return true;
            });
        }
        __syncthreads();
        position = header_end;
        return position && build(header.literal_count, header.distance_count);
    }

    // Decodes the token with which `bits` starts. The lanes that have a match need a second lookup, for the
    // distance, so the other lanes use theirs for a second literal, if that starts within `bits_left`.
    __device__ Token next(u64 bits, u32 bits_left) const {
        constexpr u32 BYTE = LiteralsAndLengths::BYTE;
        const u32 first = literals.entry(u32(bits)), kind = first >> 5 & 7;
        const bool is_match = kind < BYTE;
        const u32 second_bits = u32(bits >> entry_bits(first));
        u32 second = is_match ? distances.short_entry(second_bits) : literals.short_entry(second_bits);
        if (__builtin_expect(is_match && second == 0, 0)) second = distances.long_entry(second_bits);
        const bool is_pair = kind == BYTE && (second >> 5 & 7) == BYTE && entry_bits(first) < bits_left;

        const u32 length = 3 + (first >> 8) + extra_value(u32(bits), first, kind);
        const u32 extra = second >> 5 & 15;
        const u32 distance = 1 + (second >> 9 << extra) + extra_value(second_bits, second, extra);
        const u32 first_value = is_match ? distance : LITERAL | first >> 8;
        return {entry_bits(first) + (is_match || is_pair ? entry_bits(second) : 0),
                is_match ? length : u32(kind == BYTE) + is_pair, first_value,
                is_pair ? LITERAL | second >> 8 : first_value};
    }
};
