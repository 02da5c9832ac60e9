// Joins a chunk's stretches into one walk over its deflate blocks, from the stream's start to its end.
#pragma once
#include "measure.cuh"

// Adopts each stretch that starts exactly where the walk has arrived, and measures any other deflate block
// itself. Afterwards each segment that the walk has passed has a true checkpoint. Every lane calls this.
__device__ inline Status link_stretches(const Chunk& chunk, Measurer::SharedMemory& shared) {
    if (!chunk.has_zlib_header()) return BAD_STREAM;
    InflateJob& job = chunk.job;
    // Every lane reads the status before the first lane can go on to write it.
    if (__syncthreads_or(job.status == TOO_SLOW)) return TOO_SLOW;
    Stretch* stretches = chunk.stretches();
    Measurer measurer(chunk, chunk.blocks_limit(), shared);
    const u32 output_len = job.output_len;
    const u32 enough_bytes = chunk.is_wanted_whole() ? ~0u : job.wanted_len;
    Progress walk = {chunk.blocks_start(), 0, 0, false};
    if (threadIdx.x == 0) chunk.checkpoints()[0] = {walk.position, walk.position, 0};

    while (!walk.has_ended && walk.produced < enough_bytes) {
        Stretch& stretch = stretches[walk.position / (8 * chunk.stretch_bytes)];
        if (stretch.start != walk.position || stretch.end.deflate_blocks == 0) {
            if (const Status status = measurer.measure_block(walk); status != INFLATED) return status;
            continue;
        }
        const Progress end = stretch.end;
        if (threadIdx.x == 0) stretch.output_start = walk.produced;
        walk = {end.position, walk.produced + end.produced, walk.deflate_blocks + end.deflate_blocks, end.has_ended};
        if (walk.produced > output_len) return WRONG_SIZE;
        if (walk.deflate_blocks > measurer.max_deflate_blocks()) return TOO_SLOW;
    }
    if (threadIdx.x == 0) {
        job.checkpoint_count = segments_before(walk.position);
        job.stored_adler32 = __byte_perm(chunk.input().peek((walk.position + 7) / 8 * 8), 0, 0x0123);
    }
    return walk.produced < job.wanted_len ? WRONG_SIZE : INFLATED;
}

// A stretch counts its output from zero. This adds the output before it, if the stretch was adopted.
__device__ inline void place_checkpoints(const Chunk& chunk, u32 index) {
    const Stretch stretch = chunk.stretches()[index];
    if (stretch.output_start == 0) return;
    Checkpoint* checkpoints = chunk.checkpoints();
    const u32 end = segments_before(stretch.end.position);
    for (u32 number = segments_before(stretch.start) + threadIdx.x; number < end; number += THREADS) {
        checkpoints[number].produced += stretch.output_start;
    }
}
