// Replaces markers with the bytes that they stand for.
//
// A match can copy from the 32 KiB before a span, its window, which another thread block is still emitting. Such
// a byte is emitted as a marker: a 16-bit cell that says how far before the span the byte lies. Matches copy
// markers like bytes, so a marker can turn up anywhere in the span. A cell's low byte is in the output, and its
// high byte is in the workspace.
#pragma once
#include "output.cuh"

constexpr u32 WINDOW_BYTES = 32768;

// The offset from which a span's bytes are in the window of the next span.
__device__ inline u32 window_start(const Chunk& chunk) { return max(chunk.span_bytes, WINDOW_BYTES) - WINDOW_BYTES; }

// Resolves the 16 cells at `offset`, and returns their bytes. The window before the span must be resolved.
__device__ inline Bytes16 resolve_strip(const Span& span, u32 offset) {
    const Bytes16 low = Bytes16::at(span.bytes + offset), high = Bytes16::at(span.markers + offset);
    if ((high.words[0] & high.words[1] & high.words[2] & high.words[3]) == ~0u) return low;
    Bytes16 resolved = {};
#pragma unroll
    for (u32 i = 0; i < STRIP_CELLS; i++) {
        const u32 cell = high.byte(i) << 8 | low.byte(i);
        const u32 byte = cell >= LITERAL ? low.byte(i) : *(span.bytes - 1 - (cell - FIRST_MARKER));
        resolved.words[i / 4] |= byte << 8 * (i % 4);
    }
    Bytes16::at(span.bytes + offset) = resolved;
    return resolved;
}

// Each window needs the one before it, so this is the only serial work on the output. Every thread calls this.
__device__ inline void resolve_windows(const Chunk& chunk) {
    for (u32 index = 1; index < chunk.span_count(); index++) {
        const Span span = chunk.span(index);
        const u32 first = window_start(chunk) + STRIP_CELLS * threadIdx.x;
        for (u32 offset = first; offset < span.len; offset += STRIP_CELLS * blockDim.x) resolve_strip(span, offset);
        __syncthreads();
    }
}

// The final 16 bytes at `offset`, once all windows are resolved.
__device__ inline Bytes16 finish_strip(const Chunk& chunk, const Span& span, u32 offset) {
    const bool may_have_markers = span.markers && offset < window_start(chunk);
    return may_have_markers ? resolve_strip(span, offset) : Bytes16::at(span.bytes + offset);
}
