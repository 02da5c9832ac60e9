// Decompresses and verifies zstd frames (RFC 8878): those of a chunk, or those of a Blosc block.
//
// A frame is a chain of blocks of up to 128 KiB of output. Each has literals, which are usually Huffman coded,
// and sequences, each of which takes some literals and adds a match. The passes below run in this order, each as
// one launch over all chunks, and all blocks of a frame are decoded at the same time.
//
//   walk        lists the blocks from their headers, and notes which tables each takes from earlier ones
//   sequences   decodes each block's sequences, with symbols for the repeat offsets of earlier blocks
//   link        gives each block its place in the output and its repeat offsets, and groups blocks into spans
//   literals    writes each block's literals to the end of its place
//   emit        executes each span's sequences, with markers for bytes that it copies from earlier spans
//   resolve     replaces the markers of one span of each chunk, so it runs once for each span but the first
//   verify      compares the checksums
//   bit_planes  undoes Blosc's bit shuffle
//
// The price is memory: the workspace has room for the sequences and for the markers, which is about four times
// the output.
//
// Any input is safe. The passes read only the aligned 16 bytes that hold some of the input, write only the output
// and the workspace, and end in a time that is bounded by the two lengths. They accept nothing that libzstd
// refuses. They refuse a dictionary, a match from beyond `MAX_OFFSET`, more sequences than the workspace holds,
// and more blocks or skippable frames than it has room for blocks. The CPU gives the verdict on whatever is
// refused. host/ runs the passes on a CPU.
#pragma once
#include "bit_planes.cuh"
#include "zstd/checksum.cuh"
#include "zstd/emit.cuh"
#include "zstd/link.cuh"
#include "zstd/literals.cuh"
#include "zstd/sequences.cuh"
#include "zstd/walk.cuh"

// A warp for each chunk, of which one lane works. Chunks in the lanes of one warp would take turns.
extern "C" __global__ void __launch_bounds__(LANES) zstd_walk(const zstd::Launch launch) {
    const zstd::Chunk chunk = launch.chunk(blockIdx.x);
    if (lane() == 0 && zstd::Walker(chunk).walk()) chunk.job.status = zstd::WALKED;
}

// `thread_blocks_per_span` warps for each span, each in a thread block of its own. The bounds leave registers for 32
// warps on a multiprocessor. They say 16 pairs, because sm_75 holds no more than 16 thread blocks.
extern "C" __global__ void __launch_bounds__(2 * LANES, 16) zstd_sequences(const zstd::Launch launch) {
    __shared__ zstd::SequenceDecoder::SharedMemory shared;
    launch.for_own_blocks(zstd::WALKED, [&](const zstd::Chunk& chunk, zstd::Block& block) {
        zstd::decode_sequences(chunk, block, shared);
    });
}

// A warp for each chunk, of which one lane works.
extern "C" __global__ void __launch_bounds__(LANES) zstd_link(const zstd::Launch launch) {
    const zstd::Chunk chunk = launch.chunk(blockIdx.x);
    if (lane() == 0 && chunk.job.status == zstd::WALKED && zstd::link_blocks(chunk)) chunk.job.status = zstd::LINKED;
}

// `thread_blocks_per_span` thread blocks for each span.
extern "C" __global__ void __launch_bounds__(zstd::HUFFMAN_STREAMS * LANES) zstd_literals(const zstd::Launch launch) {
    __shared__ zstd::HuffmanTable table;
    launch.for_own_blocks(zstd::LINKED, [&](const zstd::Chunk& chunk, const zstd::Block& block) {
        if (!zstd::write_literals(chunk, block, table)) atomicOr(&chunk.job.is_damaged, 1);
    });
}

// A thread block for each span.
extern "C" __global__ void __launch_bounds__(THREADS, 4) zstd_emit(const zstd::Launch launch) {
    __shared__ zstd::Emitter::SharedMemory shared;
    const zstd::Chunk chunk = launch.chunk_of_span(blockIdx.x);
    if (chunk.job.status != zstd::LINKED) return;
    zstd::Span* const span = chunk.spans() + (blockIdx.x - chunk.job.first_span);
    zstd::Emitter(chunk, span->start, shared).emit_span(*span, span[1].first_block);
}

// For each chunk that has span number `span`, as many thread blocks as cover `span_bytes`.
extern "C" __global__ void __launch_bounds__(THREADS) zstd_resolve(const zstd::Launch launch, const u32 span) {
    const u32 parts = divide_up_to_at_least_1(launch.span_bytes, zstd::MARKERS_PER_THREAD * THREADS);
    const zstd::Chunk chunk = launch.chunk(launch.jobs[blockIdx.x / parts].job_by_length);
    if (chunk.job.status != zstd::LINKED) return;
    zstd::resolve_markers(chunk, chunk.spans()[span], blockIdx.x % parts, parts);
}

// A warp for each chunk.
extern "C" __global__ void __launch_bounds__(LANES) zstd_verify(const zstd::Launch launch) {
    __shared__ zstd::Xxh64::SharedMemory shared;
    const zstd::Chunk chunk = launch.chunk(blockIdx.x);
    const bool is_whole =
        chunk.job.status == zstd::LINKED && !chunk.job.is_damaged && zstd::checksums_match(chunk, shared);
    __syncwarp();
    if (lane() == 0 && is_whole) chunk.job.status = zstd::DECOMPRESSED;
}

// A thread block for each chunk.
extern "C" __global__ void __launch_bounds__(THREADS) zstd_bit_planes(const zstd::Launch launch) {
    const zstd::Job& job = launch.jobs[blockIdx.x];
    if (job.status != zstd::DECOMPRESSED || job.bit_planes_width == 0) return;
    join_bit_planes(job.workspace, job.output, job.output_len, job.bit_planes_width);
}
