// Builds the table that decodes a block's literals, from the description of its tree (RFC 8878, 4.2.1).
#pragma once
#include "fse.cuh"

namespace zstd {

// In shared memory.
class HuffmanTable {
    static constexpr u32 MAX_BITS = 11, SYMBOLS = 256;
    static constexpr u32 MAX_WEIGHTS_ACCURACY_LOG = 6;

public:
    struct alignas(2) Entry {
        u8 symbol, bits;
    };

    // The length of the longest codeword, or 0 if the tree is not sound.
    u32 max_bits;
    // For each value of the stream's next `max_bits`.
    Entry entries[1 << MAX_BITS];

private:
    // A symbol of weight W has 2^(W - 1) entries, or none if W is 0.
    u8 weights[SYMBOLS];
    u16 first_entries[SYMBOLS];
    u32 symbol_count;
    u32 entries_by_weight[MAX_BITS + 1], next_entry_by_weight[MAX_BITS + 1];
    Distribution distribution;
    FseEntry weight_table[1 << MAX_WEIGHTS_ACCURACY_LOG];

    __device__ static u32 entry_count(u32 weight) { return (1 << weight) / 2; }

    // Two states take turns, until one needs more bits than are left. Returns the number of weights, or 0.
    __device__ u32 read_compressed_weights(ByteReader description) {
        if (!distribution.read(description, MAX_WEIGHTS_ACCURACY_LOG, MAX_BITS + 1)) return 0;
        distribution.build_table(weight_table, [](u32) { return 0; });
        const Section bits = description.take_rest();
        if (!BackwardStream<u32>::has_padding(description.input, bits)) return 0;

        BitReader reader({description.input, bits});
        const u32 accuracy_log = distribution.accuracy_log;
        FseEntry current = weight_table[reader.read(accuracy_log)];
        FseEntry other = weight_table[reader.read(accuracy_log)];
        if (reader.has_overrun()) return 0;
        for (u32 count = 0; count + 2 < SYMBOLS;) {
            weights[count++] = current.symbol();
            const u32 state = current.stem() << current.state_bits() | reader.read(current.state_bits());
            current = other;
            other = weight_table[state];
            if (reader.has_overrun()) {
                weights[count++] = current.symbol();
                return count;
            }
        }
        return 0;
    }

    // Reads the weights of all symbols but the last. Returns their number, or 0.
    __device__ u32 read_weights(ByteReader description) {
        const u32 header = description.read(1);
        if (header < 128) return read_compressed_weights(description);
        const u32 count = header - 127;
        for (u32 symbol = 0; symbol < count; symbol++) {
            weights[symbol] = description.peek(1, symbol / 2) >> (symbol % 2 ? 0 : 4) & 15;
        }
        return count;
    }

    // Gives each symbol its entries, in the order of the weights and then of the symbols. Returns `max_bits`.
    __device__ u32 place_symbols(u32 stated_weights) {
        for (u32& count : entries_by_weight) count = 0;
        u32 total = 0;
        for (u32 symbol = 0; symbol < stated_weights; symbol++) {
            const u32 weight = weights[symbol];
            if (weight > MAX_BITS) return 0;
            entries_by_weight[weight] += entry_count(weight);
            total += entry_count(weight);
        }
        if (total == 0 || total >= 1 << MAX_BITS) return 0;

        // The last symbol fills the table up to a power of two.
        const u32 bits = highest_bit(total) + 1, rest = (1 << bits) - total, last_weight = highest_bit(rest) + 1;
        weights[stated_weights] = last_weight;
        symbol_count = stated_weights + 1;
        entries_by_weight[last_weight] += rest;
        const bool has_longest_codewords = entries_by_weight[1] > 0;
        if (rest != entry_count(last_weight) || !has_longest_codewords) return 0;

        for (u32 weight = 0, first_entry = 0; weight <= MAX_BITS; first_entry += entries_by_weight[weight++]) {
            next_entry_by_weight[weight] = first_entry;
        }
        for (u32 symbol = 0; symbol <= stated_weights; symbol++) {
            const u32 weight = weights[symbol];
            first_entries[symbol] = next_entry_by_weight[weight];
            next_entry_by_weight[weight] += entry_count(weight);
        }
        return bits;
    }

public:
    // Every thread calls this. It starts and ends with a barrier.
    __device__ void build(const u8* input, Section tree) {
        __syncthreads();
        if (threadIdx.x == 0) max_bits = place_symbols(read_weights({input, tree}));
        __syncthreads();
        for (u32 symbol = threadIdx.x; max_bits > 0 && symbol < symbol_count; symbol += blockDim.x) {
            const Entry entry = {u8(symbol), u8(max_bits + 1 - weights[symbol])};
            const u32 first = first_entries[symbol], end = first + entry_count(weights[symbol]);
            for (u32 index = first; index < end; index++) entries[index] = entry;
        }
        __syncthreads();
    }
};

}  // namespace zstd
