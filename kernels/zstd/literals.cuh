// Writes the literals of one block to the end of its place in the output, with a warp for each Huffman stream.
// A block without sequences is then complete.
//
// Each lane takes a segment of the stream. It does not know where its first codeword starts, but Huffman codes
// self-synchronise: a lane that starts a little early has nearly always found the true codewords by then. The
// lanes count their symbols, and any that did not start where the lane before it ended counts again. A running
// sum then places the symbols, and the lanes decode once more to write them.
#pragma once
#include "../bytes16.cuh"
#include "../warp_copy.cuh"
#include "huffman.cuh"
#include "job.cuh"

namespace zstd {

constexpr u32 HUFFMAN_STREAMS = 4;

// Writes one lane's consecutive bytes, 16 at a time where they are aligned.
class ByteWriter {
    u8* const aligned_start;
    const u32 start;
    u32 end;
    // The last 16 bytes that were pushed.
    Bytes16 recent = {};

    __device__ void shift_in(u32 byte) {
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            recent.words[i] = __funnelshift_r(recent.words[i], i < 3 ? recent.words[i + 1] : byte, 8);
        }
    }

    // Writes those of the last 16 bytes that lie at `first` or after it.
    __device__ void write_bytes_from(u32 first) const {
#pragma unroll
        for (u32 i = 0; i < 16; i++) {
            if (end + i >= first + 16) aligned_start[end + i - 16] = recent.byte(i);
        }
    }

public:
    __device__ explicit ByteWriter(u8* target)
        : aligned_start(target - reinterpret_cast<u64>(target) % 16), start(target - aligned_start), end(start) {}

    __device__ void push(u32 byte) {
        shift_in(byte);
        if (++end % 16 != 0) return;
        if (end == 16) {
            write_bytes_from(start);
        } else {
            Bytes16::at(aligned_start + end - 16) = recent;
        }
    }

    __device__ void finish() const { write_bytes_from(max(start, end / 16 * 16)); }
};

// Every lane has a private copy and makes every call.
class HuffmanStream {
    using Stream = BackwardStream<Bytes16>;
    // How far before its segment a lane starts.
    static constexpr u32 RUN_UP_BITS = 768;

    const Stream stream;
    const HuffmanTable& table;

    // Calls `take(symbol)` for the codewords from `position` on that start before `limit`. Returns where they end.
    // The loops go by the words of the stream, so that the innermost never has to load any.
    template <typename Take>
    __device__ u32 decode(u32 position, u32 limit, Take take) const {
        const u32 unused_bits = 32 - table.max_bits;
        u32 unit_index = position / Stream::UNIT_BITS;
        Bytes16 unit = stream.unit(unit_index), next_unit = stream.unit(unit_index + 1);
        for (; position < limit; unit_index++) {
            const Bytes16 prefetched = stream.unit(unit_index + 2);
#pragma unroll
            for (u32 word = 0; word < 4; word++) {
                const u32 high = unit.words[3 - word], low = word < 3 ? unit.words[2 - word] : next_unit.words[3];
                const u32 word_limit = min(unit_index * Stream::UNIT_BITS + 32 * (word + 1), limit);
                while (position < word_limit) {
                    const u32 bits = __funnelshift_l(low, high, position);
                    const HuffmanTable::Entry entry = table.entries[bits >> unused_bits];
                    position += entry.bits;
                    take(entry.symbol);
                }
            }
            unit = next_unit;
            next_unit = prefetched;
        }
        return position;
    }

    // Where the first codeword at or after `boundary` probably starts.
    __device__ u32 guess_start(u32 boundary) const {
        const u32 run_up = max(boundary, stream.start + RUN_UP_BITS) - RUN_UP_BITS;
        // A code whose codewords all have one length never synchronises, but starts at multiples of that length.
        return decode(run_up - (run_up - stream.start) % table.max_bits, boundary, [](u32) {});
    }

public:
    __device__ HuffmanStream(const Stream& stream, const HuffmanTable& table) : stream(stream), table(table) {}

    // Returns whether the stream holds exactly `len` symbols. If not, it writes nothing.
    __device__ bool decode_to(u8* target, u32 len) const {
        const u32 segment_bits = divide_up_to_at_least_1(stream.end, LANES * Stream::UNIT_BITS) * Stream::UNIT_BITS;
        const u32 limit = min((lane() + 1) * segment_bits, stream.end);
        u32 start = guess_start(min(lane() * segment_bits, stream.end)), end = 0, count = 0;
        // The first lane's start is true, so each round puts at least one more lane right.
        for (bool must_count = true; __ballot_sync(ALL_LANES, must_count);) {
            if (must_count) {
                count = 0;
                end = decode(start, limit, [&](u32) { count++; });
            }
            const u32 end_before = __shfl_up_sync(ALL_LANES, end, 1);
            must_count = lane() > 0 && end_before != start;
            if (must_count) start = end_before;
        }
        const u32 output_end = sum_up_to_lane(count);
        if (from_last_lane(output_end) != len || from_last_lane(end) != stream.end) return false;

        ByteWriter writer(target + output_end - count);
        decode(start, limit, [&](u32 symbol) { writer.push(symbol); });
        writer.finish();
        return true;
    }
};

// Stream `number` of four. The first three have their lengths in a table, and the last has the rest.
__device__ inline Section huffman_stream_of_four(const u8* input, Section stored, u32 number) {
    constexpr u32 LENGTH_BYTES = 2;
    ByteReader streams(input, stored);
    ByteReader lengths(input, streams.take(LENGTH_BYTES * (HUFFMAN_STREAMS - 1)));
    for (u32 earlier = 0; earlier < number; earlier++) streams.take(lengths.read(LENGTH_BYTES));
    return lengths.has_more() ? streams.take(lengths.read(LENGTH_BYTES)) : streams.take_rest();
}

// Every thread of four warps calls this. Returns whether this warp's part is sound.
__device__ inline bool write_literals(const Chunk& chunk, const Block& block, HuffmanTable& table) {
    const u8* const input = chunk.job.input;
    const Literals literals = block.literals;
    const u32 warp = threadIdx.x / LANES, parts = literals.kind == ONE_HUFFMAN_STREAM ? 1 : HUFFMAN_STREAMS;
    const u32 part_len = (literals.len + parts - 1) / parts;
    const u32 first = min(warp * part_len, literals.len), len = min(part_len, literals.len - first);
    u8* const target = chunk.output() + block.literals_start() + first;

    if (literals.kind == RAW) {
        copy_bytes(target, input + literals.stored.start + first, len);
        return true;
    }
    if (literals.kind == RLE) {
        const u8 byte = input[literals.stored.start];
        fill_with(target, len, [&](u32) { return byte; });
        return true;
    }
    table.build(input, literals.tree);
    if (warp >= parts) return true;
    const Section stored = parts == 1 ? literals.stored : huffman_stream_of_four(input, literals.stored, warp);
    return table.max_bits > 0 && BackwardStream<Bytes16>::has_padding(input, stored) &&
           HuffmanStream({input, stored}, table).decode_to(target, len);
}

}  // namespace zstd
