// Decompresses LZ4 streams: those of a Blosc block, or the one of a chunk. One thread block takes a job, and
// each of its warps takes a stream. The decode kernel then undoes the byte shuffle, as it does for deflate.
//
// A stream is a chain of sequences, each of some literals and a match. A warp that followed the chain one
// sequence at a time would wait for memory twice in each, so it works on 32 short sequences at once:
//
//   lz4/parse.cuh   finds them. All lanes first parse every position of a window as if a sequence started
//                   there, which leaves only a walk through shared memory in series.
//   lz4/emit.cuh    writes them, a byte to a lane. Matches that copy each other are resolved in shared memory.
//   warp_copy.cuh   writes a long sequence, or a stream that is stored as it is.
//
// Any bytes are safe: nothing is read beyond the aligned words around the input, or written beyond the output.
// The kernel only says whether a stream gave its bytes. If not, the CPU decompresses it and names the fault.
#pragma once
#include "bit_planes.cuh"
#include "lz4/emit.cuh"
#include "lz4/parse.cuh"
#include "warp_copy.cuh"

namespace lz4 {

// Must match the launch in src/load/gpu/lz4.rs. A Blosc block of 32-bit floats has four streams.
constexpr u32 WARPS = 4;
constexpr u32 LENGTH_BYTES = 4;

// Must match `Lz4Job` in src/load/gpu/lz4.rs.
struct Job {
    const u8* input;
    u8* output;
    u8* workspace;  // as long as the output, if there are bit planes
    u32 input_len, output_len;
    u32 blosc_streams;     // each after its stored length; or 0, for one stream after its decompressed length
    u32 bit_planes_width;  // the number of byte planes that the streams hold as bit planes, or 0
    u32 finished_streams;
    u32 unused;
};
static_assert(sizeof(Job) == 48);

struct Launch {
    Job* jobs;
};

struct WarpMemory {
    ParseMemory parse;
    EmitMemory emit;
};

// Whether the stream gives exactly its output. All lanes return the same.
__device__ inline bool decompress(const Stream& stream, WarpMemory& memory) {
    u32 input_position = 0, output_position = 0;
    while (true) {
        const Batch batch = parse_batch(stream, input_position, output_position, memory.parse);
        if (batch.count > 0) {
            if (!batch.is_valid) return false;
            emit_batch(stream, batch, output_position, memory.emit);
            input_position = batch.input_end;
            output_position = batch.output_end;
            continue;
        }
        const LongSequence sequence = parse_long_sequence(stream, input_position, output_position);
        if (!sequence.is_valid) return false;
        copy_bytes(stream.output + output_position, stream.input + sequence.literals, sequence.literal_len);
        output_position += sequence.literal_len;
        if (sequence.match_len == 0) return output_position == stream.output_len;
        copy_match(stream.output + output_position, sequence.offset, sequence.match_len);
        output_position += sequence.match_len;
        input_position = sequence.input_end;
    }
}

__device__ inline u32 load_length(const u8* bytes) {
    return __ldg(bytes) | __ldg(bytes + 1) << 8 | __ldg(bytes + 2) << 16 | u32(__ldg(bytes + 3)) << 24;
}

// Fills `output` from stream `number` of the job.
__device__ inline bool run_stream(const Job& job, u32 number, u8* output, u32 output_len, WarpMemory& memory) {
    const u8* input = job.input;
    u32 left = job.input_len, stored_len = 0;
    for (u32 passed = 0; passed <= number; passed++) {
        if (left - stored_len < LENGTH_BYTES) return false;
        input += stored_len + LENGTH_BYTES;
        left -= stored_len + LENGTH_BYTES;
        stored_len = load_length(input - LENGTH_BYTES);
        if (job.blosc_streams == 0) {
            return stored_len == output_len && decompress({input, output, left, output_len}, memory);
        }
        if (stored_len > left) return false;
    }
    if (stored_len != output_len) return decompress({input, output, stored_len, output_len}, memory);
    copy_bytes(output, input, output_len);
    return true;
}

}  // namespace lz4

extern "C" __global__ void __launch_bounds__(lz4::WARPS * LANES) lz4_decompress(const lz4::Launch launch) {
    using namespace lz4;
    __shared__ WarpMemory memory[WARPS];
    Job& job = launch.jobs[blockIdx.x];
    const u32 streams = max(job.blosc_streams, 1u), stream_len = job.output_len / streams;
    const u32 warp = threadIdx.x / LANES;
    u8* const outputs = job.bit_planes_width ? job.workspace : job.output;
    for (u32 number = warp; number < streams; number += WARPS) {
        const bool is_whole = run_stream(job, number, outputs + number * stream_len, stream_len, memory[warp]);
        if (is_whole && lane() == 0) atomicAdd(&job.finished_streams, 1);
    }
    if (job.bit_planes_width) {
        __syncthreads();
        join_bit_planes(job.workspace, job.output, job.output_len, job.bit_planes_width);
    }
}
