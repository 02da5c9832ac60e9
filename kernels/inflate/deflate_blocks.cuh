// Decodes the deflate blocks of a stream (RFC 1951, 3.2.3), each with all threads of the thread block.
//
// Where a token starts is known only from the token before it. But Huffman codes self-synchronise: a decoder
// that starts at a wrong bit soon reaches a true token boundary, typically within 100 bits. So the bits ahead
// are cut into one segment for each thread, and each thread decodes its segment speculatively. Then each
// thread restarts from where the previous thread really ended, until nothing changes. The first thread's
// start is known, so the result is exact. A code that never synchronises costs one round for each thread,
// which is the speed of a serial decoder.
#pragma once
#include "output.cuh"

// The result for one chunk. Must match the numbering in src/load/gpu/kernel.rs.
enum Status : u32 { UNTOUCHED, INFLATED, BAD_STREAM, WRONG_SIZE, BAD_FLETCHER32, TOO_MANY_DEFLATE_BLOCKS };

// Bounds on the length of a segment. Shorter segments take more rounds to synchronise. With longer ones,
// fewer threads have tokens for the part of the output that the cell ring holds.
constexpr u32 MIN_SEGMENT_BITS = 128, MAX_SEGMENT_BITS = 384;

// A thread block's shared memory.
struct SharedMemory {
    CellRing cells;
    TokenDecoder tokens;
    ThreadBlockScan scan;
    // The bit position at which each thread's last token ends, with `ENDS_DEFLATE_BLOCK` set if that token
    // ended the deflate block.
    u32 segment_ends[THREADS];
};

// Every thread has a private copy and makes every call, and all threads get the same results.
class DeflateDecoder {
    static constexpr u32 ENDS_DEFLATE_BLOCK = 1u << 31;

    const Input& input;
    Output& output;
    SharedMemory& shared;
    // The length of the last Huffman-coded deflate block, which predicts the length of the next.
    u32 previous_length_bits = ENDS_DEFLATE_BLOCK;

    // One thread's tokens: the bit position of the first, and the number of bytes that they produce.
    struct Segment {
        u32 start, bytes;
    };

    // Decodes the tokens that start before `limit` to count their output. Returns this thread's entry of
    // `segment_ends`.
    __device__ u32 measure(Segment& segment, u32 limit) const {
        BitReader bits(input, segment.start);
        segment.bytes = 0;
        u32 length = 1;
        while (bits.position < limit && length) {
            length = shared.tokens.next(bits).length;
            segment.bytes += length;
        }
        return bits.position | (length ? 0 : ENDS_DEFLATE_BLOCK);
    }

    // Finds this thread's segment among the next `THREADS * segment_bits` bits, and advances `position` past
    // all segments.
    __device__ Segment synchronise_segments(u32 segment_bits, bool& has_ended) {
        const u32 thread = threadIdx.x;
        Segment segment = {position + thread * segment_bits, 0};
        const u32 limit = min(segment.start + segment_bits, input.end);
        u32 end = 0, first_key;
        bool must_restart = true;
        do {
            if (must_restart) {
                end = measure(segment, limit) | (limit == input.end ? ENDS_DEFLATE_BLOCK : 0);
                shared.segment_ends[thread] = end;
            }
            __syncthreads();
            const u32 previous_end = thread ? shared.segment_ends[thread - 1] : position;
            must_restart = previous_end < ENDS_DEFLATE_BLOCK && previous_end != segment.start;
            if (must_restart) segment.start = previous_end;
            // Find the first thread that either must restart (an even key) or is the last with tokens (an odd
            // key). In the second case, all segments that matter are exact.
            const bool is_last = end >= ENDS_DEFLATE_BLOCK || thread == THREADS - 1;
            first_key = shared.scan.minimum(must_restart ? 2 * thread : is_last ? 2 * thread + 1 : ~0u);
        } while (first_key % 2 == 0);
        has_ended = shared.segment_ends[first_key / 2] >= ENDS_DEFLATE_BLOCK;
        position = shared.segment_ends[first_key / 2] & ~ENDS_DEFLATE_BLOCK;
        if (thread > first_key / 2) segment.bytes = 0;
        return segment;
    }

    // Decodes the segments once more, now into the output, as much at a time as the cell ring holds.
    __device__ Status emit(Segment segment) {
        const ThreadBlockScan::Sums sums = shared.scan.sum(segment.bytes);
        if (sums.total > output.len - produced) return WRONG_SIZE;
        u32 out_position = produced + sums.prefix, value = 0;
        const u32 end = out_position + segment.bytes;
        produced += sums.total;
        while (true) {
            const u32 ring_end = output.ring_end(), stop = min(end, ring_end);
            bool has_bad_distance = false;
            if (out_position < stop) {
                BitReader bits(input, segment.start);
                do {
                    const Token token = shared.tokens.next(bits);
                    value = token.value;
                    has_bad_distance |= value < LITERAL && value > out_position;
                    output.put(out_position, min(out_position + token.length, ring_end), value);
                    out_position += token.length;
                } while (out_position < stop);
                segment.start = bits.position;
            }
            if (__syncthreads_or(has_bad_distance)) return BAD_STREAM;
            output.write_up_to(min(produced, ring_end));
            if (produced <= ring_end) return INFLATED;
            // One thread's last match may have crossed the end of the ring. Put the rest of it now.
            if (value && out_position > ring_end) output.put(ring_end, out_position, value);
            value = 0;
        }
    }

    __device__ Status decode_huffman() {
        const u32 start = position;
        for (bool has_ended = false; !has_ended;) {
            // Threads beyond the end of the deflate block do wasted work, so aim just past its predicted end.
            const u32 bits_done = position - start;
            const u32 predicted_bits = previous_length_bits + previous_length_bits / 8;
            const u32 bits_ahead =
                min(bits_done < predicted_bits ? predicted_bits - bits_done : bits_done / 2, input.end - position);
            const u32 sweeps = bits_ahead / (THREADS * MAX_SEGMENT_BITS) + 1;
            const u32 segment_bits = max(bits_ahead / sweeps / THREADS + 1, MIN_SEGMENT_BITS);
            const Segment segment = synchronise_segments(segment_bits, has_ended);
            // The Adler-32 trailer must follow, so no valid deflate block reaches the end of the input.
            if (position >= input.end) return BAD_STREAM;
            if (const Status status = emit(segment); status != INFLATED) return status;
        }
        previous_length_bits = position - start;
        return INFLATED;
    }

    __device__ Status decode_stored() {
        position = (position + 7) / 8 * 8 + 32;
        if (position > input.end) return BAD_STREAM;
        const u32 lengths = BitReader(input, position - 32).peek(), len = lengths & 0xffff;
        if (len != ~lengths >> 16 || len > (input.end - position) / 8) return BAD_STREAM;
        if (len > output.len - produced) return WRONG_SIZE;
        for (const u32 end = produced + len; produced < end;) {
            const u32 count = min(end, output.ring_end()) - produced;
            output.put_literals(produced, input.bytes(position), count);
            produced += count;
            position += 8 * count;
            __syncthreads();
            output.write_up_to(produced);
        }
        return INFLATED;
    }

public:
    u32 position, produced = 0;

    __device__ DeflateDecoder(const Input& input, u32 position, Output& output, SharedMemory& shared)
        : input(input), output(output), shared(shared), position(position) {}

    __device__ Status decode_all() {
        enum DeflateBlockType : u32 { STORED, FIXED, DYNAMIC };
        // Each deflate block takes microseconds, so millions of empty ones would occupy the GPU for minutes.
        u32 deflate_blocks_left = 1024 + output.len / 64;
        for (bool is_last = false; !is_last;) {
            if (deflate_blocks_left-- == 0) return TOO_MANY_DEFLATE_BLOCKS;
            const u32 header = BitReader(input, position).take(3), type = header >> 1;
            is_last = header & 1;
            position += 3;
            if (type == FIXED) shared.tokens.set_fixed();
            if (type > DYNAMIC || (type == DYNAMIC && !shared.tokens.read_dynamic(input, position))) return BAD_STREAM;
            if (position >= input.end) return BAD_STREAM;
            const Status status = type == STORED ? decode_stored() : decode_huffman();
            if (status != INFLATED) return status;
        }
        return INFLATED;
    }
};
