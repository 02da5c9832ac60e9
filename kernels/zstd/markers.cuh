// Markers, which stand for the bytes that a span copies from the spans before it.
//
// Those bytes are still being emitted by other thread blocks. So a span's output consists of 24-bit values: a byte,
// or a marker that says how far before the span the byte lies. Matches copy markers like bytes. A value's low byte
// is in the output, and its high 16 bits are in the workspace.
#pragma once
#include "job.cuh"

namespace zstd {

// The marker for the byte just before the span. Each byte further back adds 1.
constexpr u32 FIRST_MARKER = 256;
static_assert(FIRST_MARKER + MAX_OFFSET <= 1 << 24);

// Must match src/load/gpu/zstd/kernel.rs.
constexpr u32 MARKERS_PER_THREAD = 8;

// Replaces a span's markers with their bytes, once the earlier spans have none. A thread block takes
// each of `parts`.
__device__ inline void resolve_markers(const Chunk& chunk, const Span span, u32 part, u32 parts) {
    constexpr u32 PART_BYTES = MARKERS_PER_THREAD * THREADS;
    u8* const output = chunk.output();
    const u32 own_start = span.marked_start + part * PART_BYTES + threadIdx.x;
    for (u32 first = own_start; first < span.marked_end; first += parts * PART_BYTES) {
        // Each step is taken for all values before the next, so that the loads overlap.
        const u16* const highs = chunk.marker_highs_from(first);
        u32 values[MARKERS_PER_THREAD];
        u8 bytes[MARKERS_PER_THREAD];
#pragma unroll
        for (u32 i = 0; i < MARKERS_PER_THREAD; i++) {
            const u32 position = first + i * THREADS;
            values[i] = position < span.marked_end ? highs[i * THREADS] << 8 | output[position] : 0;
        }
#pragma unroll
        for (u32 i = 0; i < MARKERS_PER_THREAD; i++) {
            bytes[i] = values[i] >= FIRST_MARKER ? output[span.start - 1 - (values[i] - FIRST_MARKER)] : 0;
        }
#pragma unroll
        for (u32 i = 0; i < MARKERS_PER_THREAD; i++) {
            if (values[i] >= FIRST_MARKER) output[first + i * THREADS] = bytes[i];
        }
    }
}

}  // namespace zstd
