// Runs the passes of the inflate kernel on the CPU, as src/load/gpu/kernel.rs launches them on a GPU.
#pragma once
#include <array>
#include <vector>

#include "cuda.hpp"
#include "../inflate.cuh"

// What a chunk is said to hold.
struct ChunkDescription {
    u32 input_len, output_len, wanted_len;
    Fletcher32Position fletcher32_position;
    u32 width;
};

struct Outcome {
    Status status;
    u32 adopted_stretches;  // not counting the first
};

// Inflates one chunk into `wanted`. `variant` chooses the order in which threads run, the input's alignment, and
// the sizes of stretches and spans. Most of those sizes are tiny, so that short streams have many of both.
inline Outcome inflate_on_cpu(const ChunkDescription& chunk, const u8* stored, u8* wanted, u32 variant) {
    const bool backwards = variant % 2;
    const u32 misalignment = variant / 2 % 4;
    const u32 stretch_bytes = std::array{64u << 10, 4096u, 700u}[variant % 3];
    const u32 span_bytes = std::array{128u << 10, 40000u, 32768u, 20000u, 1008u}[variant % 5];

    InflateJob job = {};
    job.input_len = chunk.input_len;
    job.output_len = chunk.output_len;
    job.wanted_len = chunk.wanted_len;
    job.fletcher32_position = chunk.fletcher32_position;
    job.shuffle_width = chunk.width;
    const Chunk sizes = {job, stretch_bytes, span_bytes};
    const u32 stretches = sizes.stretch_count(), spans = sizes.span_count();

    // No more is allocated than the passes may touch, and they may rely on no contents.
    std::vector<u8> input((misalignment + job.input_len + 3) / 4 * 4, 0xa5);
    std::vector<u8> output((job.wanted_len + 15) / 16 * 16, 0xa5);
    const size_t checkpoint_bytes = segments_before(8 * job.input_len) * sizeof(Checkpoint);
    std::vector<u8> workspace(sizes.marker_bytes() + stretches * sizeof(Stretch) + checkpoint_bytes, 0xa5);
    std::copy_n(stored, job.input_len, input.data() + misalignment);
    job.input = input.data() + misalignment;
    job.output = output.data();
    job.workspace = workspace.data();

    const InflateLaunch launch = {&job, 1, stretches, spans, stretch_bytes, span_bytes, 0};
    const auto run = [&](void (*pass)(InflateLaunch), u32 thread_blocks, u32 threads) {
        fibers::run_grid([&] { pass(launch); }, thread_blocks, threads, backwards);
    };
    run(inflate_find, stretches, BlockSearch::SEARCH_THREADS);
    run(inflate_measure, stretches, LANES);
    run(inflate_link, 1, LANES);
    run(inflate_place, stretches, THREADS);
    run(inflate_emit, spans, THREADS);
    run(inflate_windows, 1, 2 * LANES);
    run(inflate_finish, spans, THREADS);
    run(inflate_fletcher, spans, THREADS);
    run(inflate_verify, 1, THREADS);
    std::copy_n(output.data(), job.wanted_len, wanted);
    const auto is_adopted = [](const Stretch& stretch) { return stretch.output_start != 0; };
    return {job.status, u32(std::count_if(sizes.stretches(), sizes.stretches() + stretches, is_adopted))};
}
