// Runs the LZ4 kernel on the CPU, as src/load/gpu/lz4.rs launches it on a GPU.
#pragma once
#include <vector>

#include "cuda.hpp"
#include "../lz4.cuh"
#include "streams.hpp"

// Whether the chunk gave its bytes. `variant` chooses the order in which threads run, and the input's alignment.
inline bool lz4_on_cpu(const StreamsDescription& chunk, const u8* stored, u8* out, u32 variant) {
    const bool backwards = variant % 2;
    const u32 misalignment = variant / 2 % 4;
    // No more is allocated than the kernel may touch, and it may rely on no contents.
    std::vector<u8> input((misalignment + chunk.input_len + 3) / 4 * 4, 0xa5);
    std::vector<u8> output(chunk.output_len, 0xa5), workspace(chunk.workspace_len, 0xa5);
    std::copy_n(stored, chunk.input_len, input.data() + misalignment);
    lz4::Job job = {input.data() + misalignment, output.data(), workspace.data(), chunk.input_len, chunk.output_len,
                    chunk.blosc_streams, chunk.bit_planes_width, 0, 0};
    fibers::run_grid([&] { lz4_decompress({&job}); }, 1, lz4::WARPS * LANES, backwards);
    std::copy(output.begin(), output.end(), out);
    return job.finished_streams == max(chunk.blosc_streams, 1u);
}
