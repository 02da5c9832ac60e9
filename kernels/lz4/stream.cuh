// One LZ4 stream, which one warp decompresses.
#pragma once
#include "../warp.cuh"

namespace lz4 {

// Both lengths are far below 2^31, so the sum of two positions does not wrap.
struct Stream {
    const u8* input;
    u8* output;
    u32 input_len, output_len;

    // Zero beyond the end.
    __device__ u32 input_byte(u32 position) const { return position < input_len ? __ldg(input + position) : 0; }
};

}  // namespace lz4
