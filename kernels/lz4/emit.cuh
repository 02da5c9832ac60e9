// Writes a batch of short sequences, 256 bytes of output at a time.
//
// Each byte is a literal, a copy of earlier output, or a copy of another of those 256 bytes. The first two
// kinds are loaded all at once. The third is a pointer, and each round replaces every pointer by what it points
// to. That halves the chains of pointers, so eight rounds are enough.
#pragma once
#include "parse.cuh"

namespace lz4 {

constexpr u32 ROWS = 8;
constexpr u32 EMITTED_BYTES = ROWS * LANES;
// A cell below this is a byte. Any other is this plus the position of the cell that it copies.
constexpr u32 POINTER = 256;

struct EmitMemory {
    Placement sequences[LANES];
    // A bit for each of the 256 bytes at which a sequence starts.
    u32 starts[ROWS];
    u16 cells[EMITTED_BYTES];
};

__device__ inline void resolve_pointers(u32 (&cells)[ROWS], EmitMemory& memory) {
    while (true) {
        u32 all_bits = 0;
#pragma unroll
        for (u32 row = 0; row < ROWS; row++) all_bits |= cells[row];
        if (__ballot_sync(ALL_LANES, all_bits >= POINTER) == 0) return;
#pragma unroll
        for (u32 row = 0; row < ROWS; row++) memory.cells[row * LANES + lane()] = cells[row];
        __syncwarp();
#pragma unroll
        for (u32 row = 0; row < ROWS; row++) {
            if (cells[row] >= POINTER) cells[row] = memory.cells[cells[row] - POINTER];
        }
        __syncwarp();
    }
}

// Writes the batch's output from `first` on, as far as 256 bytes reach.
__device__ inline void emit_bytes(const Stream& stream, const Batch& batch, u32 first, EmitMemory& memory) {
    const bool is_active = lane() < batch.count;
    const u32 own_start = batch.own.output_start - first;
    if (lane() < ROWS) memory.starts[lane()] = 0;
    __syncwarp();
    if (is_active && own_start < EMITTED_BYTES) atomicOr(&memory.starts[own_start / LANES], 1u << own_start % LANES);
    u32 started = __popc(__ballot_sync(ALL_LANES, is_active && batch.own.output_start < first));
    __syncwarp();

    u32 cells[ROWS];
#pragma unroll
    for (u32 row = 0; row < ROWS; row++) {
        const u32 position = first + row * LANES + lane(), starts = memory.starts[row];
        const Placement sequence = memory.sequences[started + __popc(starts << (LANES - 1 - lane())) - 1];
        started += __popc(starts);

        const bool is_literal = position < sequence.match_start;
        // A match that overlaps itself repeats the bytes before it.
        u32 in_match = position - sequence.match_start;
        if (!is_literal && in_match >= sequence.offset) in_match %= sequence.offset;
        const u32 source = sequence.match_start - sequence.offset + in_match;
        const bool is_pointer = !is_literal && source >= first;
        const u8* const bytes = is_literal ? stream.input : stream.output;
        const u32 index = is_literal ? sequence.literals + position - sequence.output_start : source;
        cells[row] = position >= batch.output_end ? 0 : is_pointer ? POINTER + source - first : bytes[index];
    }
    resolve_pointers(cells, memory);
#pragma unroll
    for (u32 row = 0; row < ROWS; row++) {
        const u32 position = first + row * LANES + lane();
        if (position < batch.output_end) stream.output[position] = cells[row];
    }
    // Later matches read these bytes.
    __syncwarp();
}

__device__ inline void emit_batch(const Stream& stream, const Batch& batch, u32 output_start, EmitMemory& memory) {
    memory.sequences[lane()] = batch.own;
    for (u32 first = output_start; first < batch.output_end; first += EMITTED_BYTES) {
        emit_bytes(stream, batch, first, memory);
    }
}

}  // namespace lz4
