// What the host programs of the LZ4 kernel and of the zstd kernel share.
#pragma once
#include <cstdio>
#include <vector>

#include "../types.cuh"

// What a chunk or a Blosc block is said to hold.
struct StreamsDescription {
    u32 input_len, output_len, blosc_streams, bit_planes_width;
    u32 workspace_len;  // what a load gives the job
};

// Returns whether the chunk gave its bytes.
using StreamsKernel = bool (*)(const StreamsDescription& chunk, const u8* stored, u8* out, u32 variant);

// For each chunk, reads a `StreamsDescription` and then the input from stdin. Writes to stdout a byte that says
// whether the chunk gave its output, and if so, that output. Returns the program's exit status.
inline int decompress_stdin(StreamsKernel kernel) {
    StreamsDescription chunk;
    for (u32 number = 0; std::fread(&chunk, sizeof chunk, 1, stdin) == 1; number++) {
        // One byte more, so that neither is ever null.
        std::vector<u8> input(chunk.input_len + 1), output(chunk.output_len + 1);
        if (std::fread(input.data(), 1, chunk.input_len, stdin) != chunk.input_len) return 1;
        const bool is_whole = kernel(chunk, input.data(), output.data(), number);
        std::putchar(is_whole);
        if (is_whole) std::fwrite(output.data(), 1, chunk.output_len, stdout);
    }
    return std::fflush(stdout) != 0;
}
