// Gives each block what it needs of the blocks before it: its place in the output, and its repeat offsets.
#pragma once
#include "job.cuh"

namespace zstd {

// On one thread. It also groups the blocks into spans. Returns whether all lengths are as they should be.
__device__ inline bool link_blocks(const Chunk& chunk) {
    Block* const blocks = chunk.blocks();
    Span* const spans = chunk.spans();
    const u32 block_count = chunk.job.block_count, span_count = chunk.span_count();
    const u32 output_len = chunk.job.output_len;

    RepeatOffsets offsets = RepeatOffsets::at_frame_start();
    u32 position = 0, frame_start = 0, span = 0;
    for (u32 index = 0; index < block_count; index++) {
        const Block block = blocks[index];
        if (block.starts_frame) {
            offsets = RepeatOffsets::at_frame_start();
            frame_start = position;
        }
        for (; span < span_count && span * chunk.span_bytes <= position; span++) spans[span] = {index, position, 0, 0};
        blocks[index].output_start = position;
        blocks[index].frame_start = frame_start;
        blocks[index].offsets = offsets;
        offsets = offsets.then(block.offsets);

        if (block.output_len > output_len - position) return false;
        position += block.output_len;
        if (block.frame_len != NONE && block.frame_len != position - frame_start) return false;
        if (block.stream_end != NONE && block.stream_end != position) return false;
    }
    for (; span <= span_count; span++) spans[span] = {block_count, position, 0, 0};
    return position == output_len;
}

}  // namespace zstd
