// What a launch is told about each chunk, and what its passes leave for each other. The layouts and the sizes
// must match src/load/gpu/zstd/job.rs. A "block" in this folder is a block of a zstd frame.
#pragma once
#include "../job_parts.cuh"
#include "bits.cuh"
#include "repeat_offsets.cuh"

namespace zstd {

constexpr u32 MAX_BLOCK_BYTES = 128 << 10;
// The window of levels up to 19, and the largest that RFC 8878 asks a decoder to support.
constexpr u32 MAX_OFFSET = 8 << 20;
constexpr u32 NONE = ~0u;

// How far a chunk has come. Only passes with one thread block for each chunk change it, so that all threads of
// another pass read the same.
enum Status : u32 { UNTOUCHED, WALKED, LINKED, DECOMPRESSED };

// One chunk or Blosc block to decompress.
struct Job {
    const u8* input;
    u8* output;            // aligned to 16, with room for `output_len` rounded up to 16
    u8* workspace;         // aligned to 16
    u32 input_len;         // below 511 MiB
    u32 output_len;        // below 2 GiB
    u32 blosc_streams;     // each after its stored length; or 0, for frames and nothing else
    u32 bit_planes_width;  // the number of byte planes that the frames hold as bit planes, or 0
    u32 first_span;        // among those of the launch
    u32 job_by_length;     // for the resolve pass: in job N, the number of the launch's Nth longest job

    // These start as zero.
    Status status;
    u32 block_count, has_checksums, is_damaged;
};
static_assert(sizeof(Job) == 64);

enum LiteralsKind : u32 { RAW, RLE, ONE_HUFFMAN_STREAM, FOUR_HUFFMAN_STREAMS };

struct Literals {
    LiteralsKind kind;
    u32 len;
    Section stored;  // without the tree
    Section tree;    // in this block, or in an earlier one
};

// The three codes of a sequence, in the order of their tables.
enum Code : u32 { LITERAL_LENGTH, OFFSET, MATCH_LENGTH, CODES };

enum TableMode : u32 { PREDEFINED_TABLE, RLE_TABLE, DESCRIBED_TABLE, REPEATED_TABLE };

__device__ inline TableMode table_mode(u32 modes, u32 code) { return TableMode(modes >> (6 - 2 * code) & 3); }

// A raw block or an RLE block is one that has only literals.
struct Block {
    // These are set by the walk.
    Literals literals;
    u32 sequence_count, first_sequence;
    Section sequences;        // from the byte of modes on
    u32 table_blocks[CODES];  // for each code, the block that describes its table
    u32 max_output_len;
    u32 starts_frame;
    u32 frame_len, checksum_position;  // in a frame's last block, if the frame has them; or else `NONE`
    u32 stream_end;                    // where the output must end, in the last block of a stream; or else `NONE`

    // Decoding the sequences adds the matches to `output_len`, or sets it to `NONE`. It leaves the offsets
    // after the block, in terms of those before it. Linking replaces them with those before it.
    u32 output_len;
    RepeatOffsets offsets;

    // These are set by linking.
    u32 output_start, frame_start;

    // Where the literals lie in the output until the sequences are executed.
    __device__ u32 literals_start() const { return output_start + output_len - literals.len; }
};
static_assert(sizeof(Block) == 96);

// A sequence, with the sums of the lengths from its block's start up to its own end.
class Sequence {
    static constexpr u32 SUM_BITS = 18;
    u64 bits;

public:
    Sequence() = default;
    __device__ Sequence(u32 literals_end, u32 output_end, u32 offset)
        : bits(literals_end | u64(output_end) << SUM_BITS | u64(offset) << 2 * SUM_BITS) {
        static_assert(2 * SUM_BITS + OFFSET_BITS == 64);
    }

    __device__ u32 literals_end() const { return low_bits(bits, SUM_BITS); }
    __device__ u32 output_end() const { return low_bits(bits >> SUM_BITS, SUM_BITS); }
    // It may be symbolic.
    __device__ u32 offset() const { return i64(bits) >> 2 * SUM_BITS; }
};

// The blocks that one thread block emits: those that start in one stretch of `span_bytes` of the output.
struct Span {
    u32 first_block, start;
    u32 marked_start, marked_end;  // no output outside of this range is a marker
};

// A job, with the parts of its workspace.
struct Chunk {
    Job& job;
    const u32 span_bytes;

    __device__ u32 span_count() const { return divide_up_to_at_least_1(job.output_len, span_bytes); }
    // libzstd's blocks average tens of kilobytes, and a Blosc block has up to 16 streams.
    __device__ u32 max_blocks() const { return 16 + job.output_len / 2048; }
    // Enough where each 32-bit value is a match of its own.
    __device__ u32 max_sequences() const { return 16 + job.output_len / 4; }

    __device__ u64 bit_plane_bytes() const { return job.bit_planes_width ? (job.output_len + 15) / 16 * 16 : 0; }
    // Where the frames are decompressed to.
    __device__ u8* output() const { return job.bit_planes_width ? job.workspace : job.output; }
    // There is one more than `span_count()`, at which the last span ends.
    __device__ Span* spans() const { return reinterpret_cast<Span*>(job.workspace + bit_plane_bytes()); }
    __device__ Block* blocks() const { return reinterpret_cast<Block*>(spans() + span_count() + 1); }
    __device__ Sequence* sequences() const { return reinterpret_cast<Sequence*>(blocks() + max_blocks()); }

    // The high bits for each byte of the output from `position` on, which is in a span other than the first.
    __device__ u16* marker_highs_from(u32 position) const {
        return reinterpret_cast<u16*>(sequences() + max_sequences()) + (position - span_bytes);
    }
};

// The argument of every pass.
struct Launch {
    Job* jobs;
    u32 job_count, span_count;
    u32 span_bytes;
    u32 thread_blocks_per_span;  // in the passes that decode blocks

    __device__ Chunk chunk(u32 index) const { return {jobs[index], span_bytes}; }

    __device__ Chunk chunk_of_span(u32 span) const {
        return chunk(job_of_part(jobs, job_count, &Job::first_span, span, span_count));
    }

    // Calls `decode(chunk, block)` for this thread block's part of the blocks of a chunk that has `status`.
    template <typename Decode>
    __device__ void for_own_blocks(Status status, Decode decode) const {
        const Chunk chunk = chunk_of_span(blockIdx.x / thread_blocks_per_span);
        if (chunk.job.status != status) return;
        const u32 first = blockIdx.x - chunk.job.first_span * thread_blocks_per_span;
        const u32 stride = chunk.span_count() * thread_blocks_per_span;
        for (u32 index = first; index < chunk.job.block_count; index += stride) decode(chunk, chunk.blocks()[index]);
    }
};

}  // namespace zstd
