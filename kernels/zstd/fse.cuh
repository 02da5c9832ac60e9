// Tables of finite state entropy (RFC 8878, 4.1), which code the sequences and the weights of a Huffman tree.
// One thread reads a table's description and builds it.
#pragma once
#include "bits.cuh"

namespace zstd {

// The entry of a state. The bits of the next state are the entry's stem, followed by `state_bits` of the stream.
//
// The two counts of bits have a byte each, so the sum of some entries has the sums of their counts.
struct FseEntry {
    u32 fields;

    __device__ static FseEntry of(u32 state_bits, u32 extra_bits, u32 symbol, u32 stem) {
        return {state_bits | extra_bits << 8 | symbol << 16 | stem << 22};
    }

    __device__ u32 state_bits() const { return fields & 0xff; }
    // The bits of the stream that are added to the symbol's value.
    __device__ u32 extra_bits() const { return fields >> 8 & 0xff; }
    __device__ u32 symbol() const { return fields >> 16 & 0x3f; }
    __device__ u32 stem() const { return fields >> 22; }

    // Takes the state's bits from the top of `bits`. A funnel shift reads only the low bits of `fields`.
    __device__ u32 next_state(u32& bits) const {
        const u32 state = __funnelshift_l(bits, stem(), fields);
        bits = __funnelshift_l(0, bits, fields);
        return state;
    }
};

// How many states each symbol has.
struct Distribution {
    static constexpr u32 MAX_SYMBOLS = 53;
    // Such a symbol has one state, at the end of the table.
    static constexpr int LESS_THAN_ONE = -1;

    u32 accuracy_log, symbol_count;
    short counts[MAX_SYMBOLS];

    // Moves `reader` past a description. Returns whether that is sound, and within the two limits.
    __device__ bool read(ByteReader& reader, u32 max_accuracy_log, u32 max_symbols) {
        u32 position = 0;
        const auto peek_bits = [&](u32 count) { return low_bits(reader.peek(3, position / 8) >> position % 8, count); };
        accuracy_log = 5 + peek_bits(4);
        position += 4;
        if (accuracy_log > max_accuracy_log) return false;

        u32 symbol = 0, states_left = 1 << accuracy_log;
        while (states_left > 0) {
            if (symbol >= max_symbols) return false;
            // A value is a count plus 1. The smallest values take one bit less than the others.
            const u32 max_value = states_left + 1, short_bits = highest_bit(max_value);
            const u32 short_values = (2 << short_bits) - 1 - max_value;
            const u32 bits = peek_bits(short_bits + 1), short_value = low_bits(bits, short_bits);
            const bool is_short = short_value < short_values;
            const u32 value = is_short || bits == short_value ? short_value : bits - short_values;
            position += short_bits + !is_short;
            counts[symbol++] = int(value) - 1;
            states_left -= value == 0 ? 1 : value - 1;

            // A count of zero is followed by the number of further zeros, in steps of up to 3.
            for (u32 zeros = 3; value == 1 && zeros == 3; position += 2) {
                zeros = peek_bits(2);
                if (symbol + zeros > max_symbols) return false;
                for (u32 i = 0; i < zeros; i++) counts[symbol++] = 0;
            }
        }
        symbol_count = symbol;
        reader.take((position + 7) / 8);
        return !reader.has_overrun();
    }

    // Fills `table`, and uses up the counts. `extra_bits_of` takes a symbol.
    template <typename ExtraBits>
    __device__ void build_table(FseEntry* table, ExtraBits extra_bits_of) {
        const u32 log = accuracy_log, size = 1 << log, symbols = symbol_count;
        const auto entry_of = [&](u32 symbol) { return FseEntry::of(0, extra_bits_of(symbol), symbol, 0); };
        u32 spread_end = size;
        for (u32 symbol = 0; symbol < symbols; symbol++) {
            if (counts[symbol] == LESS_THAN_ONE) table[--spread_end] = entry_of(symbol);
        }

        const u32 step = size / 2 + size / 8 + 3;
        u32 index = 0;
        for (u32 symbol = 0; symbol < symbols; symbol++) {
            const FseEntry entry = entry_of(symbol);
            for (int left = counts[symbol]; left > 0; left--) {
                table[index] = entry;
                do index = (index + step) & (size - 1);
                while (index >= spread_end);
            }
            if (counts[symbol] == LESS_THAN_ONE) counts[symbol] = 1;
        }

        // A symbol's states are numbered from its count on. The bits after a number's highest are its stem.
        for (index = 0; index < size; index++) {
            const u32 number = counts[table[index].symbol()]++, stem_bits = highest_bit(number);
            table[index].fields |= FseEntry::of(log - stem_bits, 0, 0, low_bits(number, stem_bits)).fields;
        }
    }
};

}  // namespace zstd
