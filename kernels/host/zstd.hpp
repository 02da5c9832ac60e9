// Runs the passes of the zstd kernel on the CPU, as src/load/gpu/zstd/kernel.rs launches them on a GPU.
#pragma once
#include <array>
#include <cassert>
#include <vector>

#include "cuda.hpp"
#include "../zstd.cuh"
#include "streams.hpp"

// Whether the chunk gave its bytes. `variant` chooses the order in which threads run, the input's alignment, and
// the size of spans. Most of those sizes are tiny, so that each block of a short frame is a span.
inline bool zstd_on_cpu(const StreamsDescription& chunk, const u8* stored, u8* out, u32 variant) {
    using namespace zstd;
    constexpr u32 LOADS_SPAN_BYTES = 128 << 10;
    const bool backwards = variant % 2;
    const u32 misalignment = variant / 2 % 16;
    const u32 least_span_bytes = std::array{LOADS_SPAN_BYTES, 300000u, 20000u, 1000u, 300u}[variant % 5];
    const u32 span_bytes = max(least_span_bytes, chunk.output_len / 64);
    const u32 thread_blocks_per_span = 1 + variant % 3 / 2;

    Job job = {};
    job.input_len = chunk.input_len;
    job.output_len = chunk.output_len;
    job.blosc_streams = chunk.blosc_streams;
    job.bit_planes_width = chunk.bit_planes_width;
    const zstd::Chunk sizes = {job, span_bytes};
    const u32 spans = sizes.span_count();

    // No more is allocated than the passes may touch, and they may rely on no contents.
    std::vector<u8> input((misalignment + job.input_len + 15) / 16 * 16, 0xa5);
    std::vector<u8> output((job.output_len + 15) / 16 * 16, 0xa5);
    const size_t marker_bytes = sizeof(u16) * (max(job.output_len, span_bytes) - span_bytes);
    const size_t record_bytes = (spans + 1) * sizeof(zstd::Span) + sizes.max_blocks() * sizeof(Block) +
                                sizes.max_sequences() * sizeof(Sequence);
    const size_t workspace_len = sizes.bit_plane_bytes() + record_bytes + marker_bytes;
    assert(span_bytes < LOADS_SPAN_BYTES || workspace_len <= chunk.workspace_len);
    std::vector<u8> workspace(workspace_len, 0xa5);
    std::copy_n(stored, job.input_len, input.data() + misalignment);
    job.input = input.data() + misalignment;
    job.output = output.data();
    job.workspace = workspace.data();

    const Launch launch = {&job, 1, spans, span_bytes, thread_blocks_per_span};
    const auto run = [&](void (*pass)(Launch), u32 thread_blocks, u32 threads) {
        fibers::run_grid([&] { pass(launch); }, thread_blocks, threads, backwards);
    };
    run(zstd_walk, 1, LANES);
    run(zstd_sequences, spans * thread_blocks_per_span, LANES);
    run(zstd_link, 1, LANES);
    run(zstd_literals, spans * thread_blocks_per_span, HUFFMAN_STREAMS * LANES);
    run(zstd_emit, spans, THREADS);
    const u32 parts = divide_up_to_at_least_1(span_bytes, MARKERS_PER_THREAD * THREADS);
    for (u32 span = 1; span < spans; span++) {
        fibers::run_grid([&] { zstd_resolve(launch, span); }, parts, THREADS, backwards);
    }
    run(zstd_verify, 1, LANES);
    run(zstd_bit_planes, 1, THREADS);
    std::copy_n(output.data(), job.output_len, out);
    return job.status == DECOMPRESSED;
}
