// Decodes deflate blocks with one warp and without output, to learn where their tokens start and how many bytes
// they produce.
//
// Where a token starts is known only from the token before it. But Huffman codes self-synchronise: a decoder
// that starts at a wrong bit reaches a true token boundary after a while, on real fields after 100 to 6000 bits.
// So each lane takes a run of segments, and decodes it from a guessed start. Then each lane starts again where
// the previous lane really ended, and stops as soon as it meets its own earlier path. That repeats until nothing
// changes. The first lane's start is known, so the result is exact. A code that never synchronises costs one
// round for each lane, which is the speed of a serial decoder. One sweep does this for 32 runs.
#pragma once
#include "block_header.cuh"
#include "job.cuh"
#include "sums.cuh"

// Every lane has a private copy and makes every call, and all lanes get the same results.
class Measurer {
    // The warp then covers 32 KiB in one sweep, which is more than most of zlib's deflate blocks.
    static constexpr u32 MAX_RUN_SEGMENTS = 32;
    // The words in which a token of one segment can lie.
    static constexpr u32 STAGED_WORDS = SEGMENT_BITS / 32 + 2;

    struct alignas(4) Segment {
        u16 first_token;  // in bits from the start of the segment
        u16 bytes;        // at most 128 matches of 258
    };

public:
    struct SharedMemory {
        TokenDecoder tokens;
        Segment segments[MAX_RUN_SEGMENTS][LANES];
        // The lanes read far apart, so each copies its segment here rather than miss the cache at every token.
        u32 staged[STAGED_WORDS][LANES];
    };

private:
    // One lane's path through its segments.
    struct Run {
        u32 first_segment, max_segments;
        u32 segments = 0;         // those that the path has reached
        u32 end = 0;              // the bit position after its last token
        bool ends_block = false;  // whether that token ends the deflate block
    };

    const Input input;
    Checkpoint* const checkpoints;
    const u32 output_len;
    // No deflate block may end after this bit position. The checkpoints from there on are another warp's.
    const u32 limit;
    SharedMemory& shared;
    // The length of the last Huffman-coded deflate block, which predicts the length of the next.
    u32 previous_length_bits = LANES * MAX_RUN_SEGMENTS * SEGMENT_BITS;
    // The first segment that has no checkpoint yet.
    u32 next_checkpoint = 0;

    // Decodes the tokens that start in a segment, from `offset` on. Moves `offset` past them.
    __device__ u32 count_bytes(u32 segment, u32& offset, bool& ends_block) const {
        const u32 lane = threadIdx.x;
#pragma unroll
        for (u32 i = 0; i < STAGED_WORDS; i++) shared.staged[i][lane] = input.word(segment * (SEGMENT_BITS / 32) + i);
        const auto staged_word = [&](u32 index) { return shared.staged[index][lane]; };
        u32 bytes = 0;
        Token token;
        do {
            token = shared.tokens.next(peek64_with(staged_word, offset), SEGMENT_BITS - offset);
            offset += token.bits;
            bytes += token.length;
        } while (offset < SEGMENT_BITS && token.length);
        ends_block = token.length == 0;
        return bytes;
    }

    // Decodes the run from `position`, which is in its first segment, until the new path meets the old one.
    __device__ void decode_run(Run& run, u32 position) const {
        bool ends_block = false;
        u32 index = 0;
        for (; index < run.max_segments && position < limit && !ends_block; index++) {
            Segment& segment = shared.segments[index][threadIdx.x];
            const u32 first_token = position % SEGMENT_BITS;
            if (index < run.segments && segment.first_token == first_token) return;
            u32 offset = first_token;
            segment = {u16(first_token), u16(count_bytes(run.first_segment + index, offset, ends_block))};
            position += offset - first_token;
        }
        run.segments = index;
        run.end = position;
        run.ends_block = ends_block;
    }

    // Finds the true path of each lane's run. Returns the last lane that has tokens of this deflate block.
    __device__ u32 synchronise(Run& run, u32 position) const {
        const u32 lane = threadIdx.x;
        u32 start = lane ? run.first_segment * SEGMENT_BITS : position;
        for (bool must_decode = true;;) {
            if (must_decode) decode_run(run, start);
            const bool is_last = run.ends_block || run.end >= limit || lane == LANES - 1;
            const u32 last_lane = __ffs(__ballot_sync(~0u, is_last)) - 1;
            const u32 previous_end = __shfl_up_sync(~0u, run.end, 1);
            must_decode = lane != 0 && lane <= last_lane && previous_end != start;
            if (!__ballot_sync(~0u, must_decode)) return last_lane;
            if (must_decode) start = previous_end;
        }
    }

    // Measures the next `LANES * run_segments` segments of the deflate block at `header`, or the rest of it.
    // Returns whether the deflate block has ended.
    __device__ bool sweep(u32 header, u32 run_segments, u32& position, u32& produced) {
        const u32 lane = threadIdx.x;
        Run run = {position / SEGMENT_BITS + lane * run_segments, run_segments};
        const u32 last_lane = synchronise(run, position);
        const u32 segments = lane <= last_lane ? run.segments : 0;
        u32 bytes = 0;
        for (u32 index = 0; index < segments; index++) bytes += shared.segments[index][lane].bytes;
        const u32 bytes_up_to_lane = sum_up_to_lane(bytes);

        u32 lane_produced = produced + bytes_up_to_lane - bytes;
        for (u32 index = 0; index < segments; index++) {
            const Segment segment = shared.segments[index][lane];
            const u32 number = run.first_segment + index;
            // The segment in which the header ends has its checkpoint already.
            if (number >= next_checkpoint) {
                checkpoints[number] = {header, number * SEGMENT_BITS + segment.first_token, lane_produced};
            }
            lane_produced += segment.bytes;
        }
        next_checkpoint = __shfl_sync(~0u, run.first_segment + segments, last_lane);
        position = __shfl_sync(~0u, run.end, last_lane);
        produced += __shfl_sync(~0u, bytes_up_to_lane, last_lane);
        return __shfl_sync(~0u, u32(run.ends_block), last_lane);
    }

    // Points the missing checkpoints of the segments that start before `end` at the deflate block at `header`.
    __device__ void fill_checkpoints(u32 end, u32 header, u32 produced) {
        for (u32 number = next_checkpoint + threadIdx.x; number < segments_before(end); number += LANES) {
            checkpoints[number] = {header, header, produced};
        }
        next_checkpoint = segments_before(end);
    }

    __device__ Status measure_tokens(u32 header, u32& position, u32& produced) {
        const u32 start = position;
        for (bool has_ended = false; !has_ended;) {
            if (position >= limit) return BAD_STREAM;
            // Lanes beyond the end of the deflate block do wasted work, so aim just past its predicted end.
            const u32 bits_done = position - start;
            const u32 predicted_bits = previous_length_bits + previous_length_bits / 16;
            const u32 bits_ahead =
                min(bits_done < predicted_bits ? predicted_bits - bits_done : bits_done / 2, limit - position);
            const u32 run_segments = min(bits_ahead / (LANES * SEGMENT_BITS) + 1, MAX_RUN_SEGMENTS);
            has_ended = sweep(header, run_segments, position, produced);
            if (produced > output_len) return WRONG_SIZE;
        }
        previous_length_bits = position - start;
        return INFLATED;
    }

public:
    __device__ Measurer(const Chunk& chunk, u32 limit, SharedMemory& shared)
        : input(chunk.input()), checkpoints(chunk.checkpoints()), output_len(chunk.job.output_len), limit(limit),
          shared(shared) {}

    // Each deflate block takes microseconds, so millions of empty ones would occupy the GPU for minutes.
    __device__ u32 max_deflate_blocks() const { return 1024 + min(output_len / 64, 1u << 17); }

    // Measures the deflate block at `progress`, and moves `progress` past it unless it fails.
    __device__ Status measure_block(Progress& progress) {
        if (progress.deflate_blocks >= max_deflate_blocks()) return TOO_SLOW;
        const u32 start = progress.position;
        const BlockHeader header = read_block_header(input, start, shared.tokens);
        u32 position = header.stored_end(), produced = progress.produced + header.stored_bytes;
        if (!header.is_valid || position > limit) return BAD_STREAM;
        if (produced > output_len) return WRONG_SIZE;
        next_checkpoint = segments_before(start);
        fill_checkpoints(position, start, progress.produced);
        if (!header.is_stored) {
            if (const Status status = measure_tokens(start, position, produced); status != INFLATED) return status;
        }
        const u32 next = header.is_last ? position : canonical_block_start(input, position);
        if (next > limit) return BAD_STREAM;
        fill_checkpoints(next, next, produced);
        progress = {next, produced, progress.deflate_blocks + 1, header.is_last};
        return INFLATED;
    }
};

// Measures from the stretch's start to the next start that was found. It stops early at a deflate block that
// fails, and leaves link.cuh to find out whether the stream or a guess was wrong. Every lane calls this.
__device__ inline void measure_stretch(const Chunk& chunk, u32 index, Measurer::SharedMemory& shared) {
    Stretch* stretches = chunk.stretches();
    if (stretches[index].start == NOT_FOUND) return;
    u32 limit = NOT_FOUND;
    for (u32 next = index + 1; next < chunk.stretch_count() && limit == NOT_FOUND; next++) {
        limit = stretches[next].start;
    }
    limit = min(limit, chunk.blocks_limit());
    // One warp is slower than a core. Beyond this, too few such chunks fit the GPU to make up for that.
    constexpr u32 MAX_BITS_FOR_ONE_WARP = 8 * (8 << 20);
    if (limit - stretches[index].start > MAX_BITS_FOR_ONE_WARP) {
        chunk.job.status = TOO_SLOW;
        return;
    }

    Measurer measurer(chunk, limit, shared);
    Progress progress = {stretches[index].start, 0, 0, false};
    while (!progress.has_ended && progress.position < limit && measurer.measure_block(progress) == INFLATED) {}
    if (threadIdx.x == 0) stretches[index].end = progress;
}
