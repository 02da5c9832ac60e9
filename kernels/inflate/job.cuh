// What a launch is told about each chunk, and what its passes leave for each other. The layouts and the sizes
// must match src/load/gpu/job.rs.
#pragma once
#include "../bytes16.cuh"
#include "../job_parts.cuh"
#include "input.cuh"

// The result for one chunk.
enum Status : u32 { UNTOUCHED, INFLATED, BAD_STREAM, WRONG_SIZE, BAD_FLETCHER32, TOO_SLOW };

// Whether a chunk has a Fletcher-32 checksum, and whether that ends the compressed or the inflated bytes.
enum Fletcher32Position : u32 { NO_FLETCHER32, ENDS_INPUT, ENDS_OUTPUT };

// Both checksums consist of a plain sum and a sum weighted by the distance from the end.
struct ChecksumSums {
    u32 plain, weighted;
};

// One chunk to inflate.
struct InflateJob {
    const u8* input;
    u8* output;     // aligned to 16, with room for `wanted_len` rounded up to 16
    u8* workspace;  // aligned to 16: markers, then stretches, then checkpoints
    u32 input_len;  // below 511 MiB, so that a position in bits fits 32 bits with a margin
    u32 output_len;  // below 2 GiB
    u32 wanted_len;  // if less than `output_len`, inflating stops there and verifies no checksum
    Fletcher32Position fletcher32_position;
    u32 shuffle_width;  // the element size if the output is shuffled, or else 1
    u32 first_stretch, first_span;  // among those of the launch

    // These start as zero.
    Status status;
    u32 checkpoint_count, stored_adler32;
    u32 has_bad_distance;  // separate from `status`, because other thread blocks read `status` during emit
    ChecksumSums adler32_sums, fletcher32_sums;
    u32 unused;
};
static_assert(sizeof(InflateJob) == 88);

// A segment is this many bits of input, and has one checkpoint.
constexpr u32 SEGMENT_BITS = 256;

// The number of segments that start before a bit position.
__device__ inline u32 segments_before(u32 position) { return (position + SEGMENT_BITS - 1) / SEGMENT_BITS; }

// A place from which decoding can start:
// - for a segment that starts among the tokens of a deflate block, the segment's first token;
// - for any other segment, the header of the deflate block that it starts in or just before.
// `produced` never falls from one checkpoint to the next.
struct Checkpoint {
    u32 header;    // the bit position of the deflate block
    u32 position;  // the bit position of the token, or `header`
    u32 produced;  // the bytes of output before `position`
};

// How far a walk over whole deflate blocks has come.
struct Progress {
    u32 position, produced, deflate_blocks;
    u32 has_ended;  // whether the stream's last deflate block is behind it
};

constexpr u32 NOT_FOUND = ~0u;

// The deflate blocks from the first that was found in a stretch, up to the first that was found in a later one.
struct Stretch {
    u32 start;  // a bit position, or `NOT_FOUND`
    Progress end;
    u32 output_start;  // zero unless the stretch is adopted
};

// The part of a chunk's output that one thread block emits.
struct Span {
    u32 start, len;
    u8* bytes;
    u8* markers;  // null in the first span, which has no output before it
};

// A job, with what follows from it.
struct Chunk {
    static constexpr u32 HEADER_BYTES = 2, CHECKSUM_BYTES = 4;

    InflateJob& job;
    const u32 stretch_bytes, span_bytes;

    __device__ u32 stretch_count() const { return divide_up_to_at_least_1(job.input_len, stretch_bytes); }
    __device__ u32 span_count() const { return divide_up_to_at_least_1(job.wanted_len, span_bytes); }
    __device__ bool is_wanted_whole() const { return job.wanted_len == job.output_len; }
    __device__ bool is_emitted() const { return job.status == INFLATED && !job.has_bad_distance; }

    __device__ u32 marker_bytes() const { return (max(job.wanted_len, span_bytes) - span_bytes + 15) / 16 * 16; }
    __device__ Stretch* stretches() const { return reinterpret_cast<Stretch*>(job.workspace + marker_bytes()); }
    __device__ Checkpoint* checkpoints() const { return reinterpret_cast<Checkpoint*>(stretches() + stretch_count()); }

    __device__ Span span(u32 index) const {
        const u32 start = index * span_bytes;
        u8* markers = index ? job.workspace + (start - span_bytes) : nullptr;
        return {start, min(job.wanted_len - start, span_bytes), job.output + start, markers};
    }

    __device__ u32 stream_len() const {
        return job.input_len - (job.fletcher32_position == ENDS_INPUT ? min(job.input_len, CHECKSUM_BYTES) : 0);
    }

    __device__ bool has_zlib_header() const {
        constexpr u32 DEFLATE = 8, MAX_WINDOW_CODE = 7, HAS_DICTIONARY = 1 << 5;
        if (stream_len() < HEADER_BYTES + CHECKSUM_BYTES) return false;
        const u32 method = job.input[0], flags = job.input[1];
        return (method << 8 | flags) % 31 == 0 && method % 16 == DEFLATE && method / 16 <= MAX_WINDOW_CODE &&
               !(flags & HAS_DICTIONARY);
    }

    // These three need a zlib header.
    __device__ Input input() const { return Input(job.input, stream_len()); }
    __device__ u32 blocks_start() const { return input().start + 8 * HEADER_BYTES; }
    __device__ u32 blocks_limit() const { return input().end - 8 * CHECKSUM_BYTES; }
};

// The argument of every pass.
struct InflateLaunch {
    InflateJob* jobs;
    u32 job_count, stretch_count, span_count;
    u32 stretch_bytes;
    u32 span_bytes;  // a multiple of 16, which cuts no chunk into more than 65536 spans
    u32 unused;

    __device__ Chunk chunk(u32 index) const { return {jobs[index], stretch_bytes, span_bytes}; }

    __device__ Chunk chunk_of_stretch(u32 stretch) const {
        return chunk(job_of_part(jobs, job_count, &InflateJob::first_stretch, stretch, stretch_count));
    }

    __device__ Chunk chunk_of_span(u32 span) const {
        return chunk(job_of_part(jobs, job_count, &InflateJob::first_span, span, span_count));
    }
};
