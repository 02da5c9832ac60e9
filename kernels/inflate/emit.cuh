// Decodes the tokens of one span into the output. Each thread takes one segment, and the segment's checkpoint
// says where its first token starts and where the bytes go. The stream has been measured, so it is known to be
// sound except for its distances.
#pragma once
#include "block_header.cuh"
#include "output.cuh"

// Every thread has a private copy and makes every call.
class Emitter {
    // Where a thread is. `offset` counts from the span's start, and is negative before it.
    struct Cursor {
        u32 position;
        int offset;
        bool has_tokens;  // whether its segment has more
        bool ends_block;  // whether its last token ended the deflate block
    };

public:
    struct SharedMemory {
        CellRing cells;
        TokenDecoder tokens;
        // The cursor of the last thread that has a segment.
        Cursor last_cursor;
    };

private:
    InflateJob& job;
    const Input input;
    const Checkpoint* const checkpoints;
    const u32 checkpoint_count;
    const u32 span_start;
    const int span_len;
    SharedMemory& shared;
    Output output;

    // The last checkpoint that is not after the span's start.
    __device__ Checkpoint first_checkpoint() const {
        u32 low = 0, high = span_start ? checkpoint_count - 1 : 0;
        while (low < high) {
            const u32 middle = (low + high + 1) / 2;
            if (checkpoints[middle].produced <= span_start) {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        return checkpoints[low];
    }

    __device__ bool is_in_block(u32 segment, u32 header) const {
        return segment < checkpoint_count && checkpoints[segment].header == header;
    }

    // Puts this thread's tokens, up to the bit position `limit` or the offset `stop`. Returns the last value put.
    __device__ u32 put_tokens(Cursor& cursor, u32 limit, int stop) {
        u32 last_value = 0;
        while (cursor.has_tokens && cursor.offset < stop) {
            const Token token = shared.tokens.next(input.peek64(cursor.position), limit - cursor.position);
            const int start = max(cursor.offset, 0), end = cursor.offset + int(token.length);
            last_value = token.last_value;
            if (end > start) {
                output.put(start, min(end, stop), cursor.offset < 0 ? last_value : token.first_value, last_value);
            }
            cursor.position += token.bits;
            cursor.offset = end;
            cursor.ends_block = token.length == 0;
            cursor.has_tokens = cursor.position < limit && !cursor.ends_block;
        }
        return last_value;
    }

    // Emits one segment for each thread, as much at a time as the cell ring holds. Moves `position` and `offset`
    // past them, and returns whether the deflate block or the span has ended.
    __device__ bool sweep(u32 header, u32& position, int& offset) {
        const u32 segment = position / SEGMENT_BITS + threadIdx.x;
        Cursor cursor = {position, offset, threadIdx.x == 0, false};
        if (threadIdx.x && is_in_block(segment, header)) {
            cursor = {checkpoints[segment].position, int(checkpoints[segment].produced - span_start), true, false};
        }
        const bool is_last = cursor.has_tokens && (threadIdx.x == THREADS - 1 || !is_in_block(segment + 1, header));
        while (true) {
            const int stop = output.ring_end();
            const u32 last_value = put_tokens(cursor, (segment + 1) * SEGMENT_BITS, stop);
            if (is_last) shared.last_cursor = cursor;
            __syncthreads();
            const Cursor last = shared.last_cursor;
            const bool is_done = !last.has_tokens && last.offset <= stop;
            position = last.position;
            offset = is_done ? last.offset : stop;
            output.write_up_to(max(offset, 0));
            if (offset == span_len) return true;
            if (is_done) return last.ends_block;
            // One thread's last token may have crossed the end of the ring. Put the rest of it now.
            if (last_value && cursor.offset > stop) output.put(stop, cursor.offset, last_value, last_value);
        }
    }

    __device__ void emit_stored(const BlockHeader& header, int& offset) {
        const int block_start = offset, end = min(offset + int(header.stored_bytes), span_len);
        for (offset = min(max(offset, 0), end); offset < end;) {
            const int count = min(end, int(output.ring_end())) - offset;
            output.put_literals(offset, input.bytes(header.body) + (offset - block_start), count);
            offset += count;
            __syncthreads();
            output.write_up_to(offset);
        }
    }

public:
    __device__ Emitter(const Chunk& chunk, const Span& span, SharedMemory& shared)
        : job(chunk.job), input(chunk.input()), checkpoints(chunk.checkpoints()),
          checkpoint_count(job.checkpoint_count), span_start(span.start), span_len(span.len), shared(shared),
          output(shared.cells, span) {}

    __device__ void emit_span() {
        const Checkpoint checkpoint = first_checkpoint();
        u32 block_start = checkpoint.header, position = checkpoint.position;
        for (int offset = checkpoint.produced - span_start; offset < span_len; block_start = position) {
            const BlockHeader header = read_block_header(input, block_start, shared.tokens);
            position = max(position, header.stored_end());
            if (header.is_stored) {
                emit_stored(header, offset);
            } else {
                while (!sweep(block_start, position, offset)) {}
            }
        }
        output.finish();
        if (output.has_bad_distance()) job.has_bad_distance = true;
    }
};
