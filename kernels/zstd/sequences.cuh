// Decodes the sequences of one block, with a warp.
//
// Each sequence's three states follow from the last one's, and they do not self-synchronise. So one lane follows
// the states, and does nothing else: it stores each sequence's table entries and bit position, 32 at a time. Then
// each lane reads the lengths and the offset of one sequence, and scans add up the lengths and pass on the
// repeat offsets.
#pragma once
#include "sequence_tables.cuh"

namespace zstd {

// Every lane has a private copy and makes every call.
class SequenceDecoder {
    // A sequence has at most 31 + 16 + 16 extra bits, and 9 + 8 + 9 bits of states.
    static constexpr u32 MAX_SEQUENCE_BITS = 89;
    static constexpr u32 WINDOW_ROWS = 3, WINDOW_WORDS = WINDOW_ROWS * LANES;
    static_assert(WINDOW_WORDS >= LANES * MAX_SEQUENCE_BITS / 32 + 3);

    // All that is needed to read one sequence.
    struct alignas(16) SequenceStart {
        FseEntry literal_length, offset, match_length;
        u32 position;  // in the window
    };

public:
    struct SharedMemory {
        SequenceTables tables;
        // The bit stream from the word in which a batch starts, in the order in which it is read.
        u32 window[WINDOW_WORDS];
        SequenceStart starts[LANES];
    };

private:
    // A code's table and its state, which only the first lane keeps up to date.
    struct State {
        const FseEntry* const table;
        FseEntry entry;

        __device__ State(SequenceTables& tables, Code code, BitReader& reader)
            : table(tables.table(code)), entry(table[reader.read(tables.distributions[code].accuracy_log)]) {}

        __device__ void advance(u32& bits) { entry = table[entry.next_state(bits)]; }
    };

    SharedMemory& shared;
    BitReader reader;
    // In the order in which the stream has their first states.
    State literal_length, offset, match_length;
    u32 literals_end = 0, output_end = 0;
    RepeatOffsets offsets = RepeatOffsets::unchanged();
    // This lane's words of the next batch's window. They are loaded while the batch before it is read.
    u32 next_window[WINDOW_ROWS];

    __device__ void load_next_window() {
#pragma unroll
        for (u32 row = 0; row < WINDOW_ROWS; row++) {
            next_window[row] = reader.stream.unit(reader.position / 32 + row * LANES + lane());
        }
    }

    __device__ u32 peek_window(u32 position) const {
        return __funnelshift_l(shared.window[position / 32 + 1], shared.window[position / 32], position);
    }

    // Finds the starts of the next 32 sequences, even if the block has fewer. Returns the position after them.
    __device__ u32 follow_states(u32 position) {
#pragma unroll 8
        for (SequenceStart& start : shared.starts) {
            start = {literal_length.entry, offset.entry, match_length.entry, position};
            // Each dot product adds counts of bits to the position: first the extra bits, and then all.
            const u32 sums = literal_length.entry.fields + offset.entry.fields + match_length.entry.fields;
            u32 bits = peek_window(__dp4a(sums, 0x0100u, position));
            position = __dp4a(sums, 0x0101u, position);
            literal_length.advance(bits);
            match_length.advance(bits);
            offset.advance(bits);
        }
        return position;
    }

    __device__ u32 read_value(Code code, FseEntry entry, u32& position) const {
        const u32 extra = top_bits(peek_window(position), entry.extra_bits());
        position += entry.extra_bits();
        return CODE_DEFINITIONS[code].baselines[entry.symbol()] + extra;
    }

    // Decodes up to 32 of the `left` sequences into `sequences`. Returns whether they are sound.
    __device__ bool decode_batch(const Block& block, u32 left, Sequence* sequences) {
        const u32 first_word = reader.position / 32;
#pragma unroll
        for (u32 row = 0; row < WINDOW_ROWS; row++) shared.window[row * LANES + lane()] = next_window[row];
        __syncwarp();
        u32 position = reader.position % 32;
        if (lane() == 0) position = follow_states(position);
        __syncwarp();
        reader.position = 32 * first_word + __shfl_sync(ALL_LANES, position, 0);
        load_next_window();

        const bool is_active = lane() < left;
        SequenceStart start = shared.starts[lane()];
        const u32 offset_value = read_value(OFFSET, start.offset, start.position);
        const u32 match_len = read_value(MATCH_LENGTH, start.match_length, start.position);
        const u32 literal_len = read_value(LITERAL_LENGTH, start.literal_length, start.position);
        __syncwarp();

        const u32 own_literals_end = literals_end + sum_up_to_lane(is_active ? literal_len : 0);
        const u32 own_output_end = output_end + sum_up_to_lane(is_active ? literal_len + match_len : 0);
        const RepeatOffsets change =
            is_active ? RepeatOffsets::after_sequence(offset_value, literal_len > 0) : RepeatOffsets::unchanged();
        const RepeatOffsets own_offsets = offsets.then(change.composed_up_to_lane());
        if (is_active) sequences[lane()] = Sequence(own_literals_end, own_output_end, own_offsets.first);
        literals_end = from_last_lane(own_literals_end);
        output_end = from_last_lane(own_output_end);
        offsets = own_offsets.of_last_lane();

        // The last sequence has no bits of states, and ends the stream.
        const bool misses_end = lane() + 1 == left && 32 * first_word + start.position != reader.stream.end;
        const bool is_too_far = is_active && offset_value > MAX_OFFSET + 3;
        return !__ballot_sync(ALL_LANES, misses_end || is_too_far) && literals_end <= block.literals.len &&
               output_len(block) <= block.max_output_len;
    }

    __device__ u32 output_len(const Block& block) const { return output_end + block.literals.len - literals_end; }

public:
    // The block's tables have been built.
    __device__ SequenceDecoder(const BackwardStream<u32>& stream, SharedMemory& shared)
        : shared(shared), reader(stream), literal_length(shared.tables, LITERAL_LENGTH, reader),
          offset(shared.tables, OFFSET, reader), match_length(shared.tables, MATCH_LENGTH, reader) {}

    // Returns the block's `output_len`.
    __device__ u32 decode(const Block& block, Sequence* sequences) {
        load_next_window();
        for (u32 first = 0; first < block.sequence_count; first += LANES) {
            if (!decode_batch(block, block.sequence_count - first, sequences + first)) return NONE;
        }
        return output_len(block);
    }

    __device__ RepeatOffsets last_offsets() const { return offsets; }
};

// Every lane calls this.
__device__ inline void decode_sequences(const Chunk& chunk, Block& block, SequenceDecoder::SharedMemory& shared) {
    if (block.sequence_count == 0) return;
    const Section bits = build_sequence_tables(chunk, block, shared.tables);
    if (BackwardStream<u32>::has_padding(chunk.job.input, bits)) {
        SequenceDecoder decoder({chunk.job.input, bits}, shared);
        const u32 output_len = decoder.decode(Block(block), chunk.sequences() + block.first_sequence);
        if (lane() == 0) {
            block.output_len = output_len;
            block.offsets = decoder.last_offsets();
        }
    } else if (lane() == 0) {
        block.output_len = NONE;
    }
    __syncwarp();
}

}  // namespace zstd
