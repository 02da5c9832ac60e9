// Executes the sequences of one span, a page of 4096 bytes at a time, with a thread block.
//
// A block's literals lie at the end of its own output. So every byte is a copy from the output: a literal from
// further on, and a match from further back. A run is a sequence's literals or its match, and all bytes of a run
// are copied over the same distance, its shift. For each page:
//
//   1. each thread notes the runs of some sequences, at the cells where they start;
//   2. each cell finds its run, and loads its byte, or becomes a marker or a pointer to a cell of the same page;
//   3. pointer jumping resolves the pointers, and the page is written.
#pragma once
#include "../pointer_jumping.cuh"
#include "markers.cuh"

namespace zstd {

// Every thread has a private copy and makes every call. Positions count from the start of the chunk's output.
class Emitter {
    // A warp has a strip of consecutive cells, in rows of one cell for each lane.
    static constexpr u32 STRIP_CELLS = CELLS_PER_THREAD * LANES;
    // Set in a cell that is no pointer. The bits below it are a byte or a marker.
    static constexpr u32 HAS_VALUE = 1 << 24;

    struct Page {
        u32 start, len;
    };

public:
    struct SharedMemory {
        // In step 1 and 2, the shift of the run that starts at each cell. In step 3, the cells.
        u32 cells[PAGE_CELLS];
        // A bit for each cell at which a run starts. A run starts anew in each strip.
        alignas(16) u32 run_starts[PAGE_CELLS / LANES];
        // The sequence that has the page's last byte.
        u32 last_sequence;
    };

private:
    const Chunk& chunk;
    SharedMemory& shared;
    u8* const output;
    u16* const marker_highs;
    const u32 span_start;
    // The output in this range has high bits in the workspace. The range grows with each page that has a marker.
    u32 marked_start = 0, marked_len = 0;

    __device__ static u32 first_own_cell() { return threadIdx.x / LANES * STRIP_CELLS + lane(); }

    __device__ void note_run(Page page, u32 start, u32 end, u32 shift) {
        const u32 end_cell = min(max(end, page.start) - page.start, page.len);
        for (u32 cell = max(start, page.start) - page.start; cell < end_cell; cell = (cell | (STRIP_CELLS - 1)) + 1) {
            shared.cells[cell] = shift;
            atomicOr(&shared.run_starts[cell / LANES], 1u << cell % LANES);
        }
    }

    __device__ void note_runs(const Block& block, const Sequence* sequences, u32 first_sequence, Page page) {
        const u32 page_end = page.start + page.len;
        const u32 literals_start = block.output_start + block.output_len - block.literals.len;
        for (u32 index = first_sequence + threadIdx.x; index < block.sequence_count; index += THREADS) {
            const Sequence before = index > 0 ? sequences[index - 1] : Sequence(0, 0, 0), own = sequences[index];
            const u32 start = block.output_start + before.output_end(), end = block.output_start + own.output_end();
            if (start >= page_end) break;
            const u32 match_start = start + own.literals_end() - before.literals_end();
            const u32 offset = block.offsets.resolve(own.offset());
            const bool is_sound = offset > 0 && offset <= match_start - block.frame_start;
            if (!is_sound) chunk.job.is_damaged = true;
            note_run(page, start, match_start, literals_start + before.literals_end() - start);
            note_run(page, match_start, end, is_sound ? -offset : 0);
            if (end >= page_end) shared.last_sequence = index;
        }
    }

    // Returns whether any of the cells is a marker.
    __device__ bool load_cells(Page page, u32 (&cells)[CELLS_PER_THREAD]) const {
        const u32 first_row = first_own_cell() / LANES, lanes_up_to_own = ALL_LANES >> (LANES - 1 - lane());
        u32 last_run_start = first_row * LANES, all_values = 0;
#pragma unroll
        for (u32 row = 0; row < CELLS_PER_THREAD; row++) {
            const u32 row_start = (first_row + row) * LANES, cell = row_start + lane();
            const u32 starts = shared.run_starts[first_row + row], starts_up_to_own = starts & lanes_up_to_own;
            const u32 run_start = starts_up_to_own ? row_start + highest_bit(starts_up_to_own) : last_run_start;
            if (starts) last_run_start = row_start + highest_bit(starts);

            // Selections rather than branches let all loads be in flight together.
            const bool is_in_page = cell < page.len;
            const int shift = is_in_page ? shared.cells[run_start] : 0;
            const u32 source = page.start + cell + shift;
            const bool is_pointer = shift < 0 && source >= page.start;
            const bool is_loaded = is_in_page && !is_pointer && source >= span_start;
            const u32 low = is_loaded ? output[source] : 0;
            const u32 high = is_loaded && source - marked_start < marked_len ? marker_highs[source - chunk.span_bytes] : 0;
            const u32 value = source < span_start ? FIRST_MARKER + (span_start - 1 - source) : high << 8 | low;
            all_values |= value;
            cells[row] = is_pointer ? cell + shift : HAS_VALUE | value;
        }
        return all_values >= FIRST_MARKER;
    }

    // Extends the marked range to the end of `page`, and clears the high bits of any output before the page.
    __device__ void extend_marked_range(Page page) {
        if (marked_len == 0) marked_start = page.start;
        for (u32 position = marked_start + marked_len + threadIdx.x; position < page.start; position += THREADS) {
            marker_highs[position - chunk.span_bytes] = 0;
        }
        marked_len = page.start + page.len - marked_start;
    }

    __device__ void write_cells(Page page, const u32 (&cells)[CELLS_PER_THREAD], bool has_markers) const {
#pragma unroll
        for (u32 row = 0; row < CELLS_PER_THREAD; row++) {
            const u32 cell = first_own_cell() + row * LANES, position = page.start + cell;
            if (cell < page.len) output[position] = cells[row];
            if (cell < page.len && has_markers) marker_highs[position - chunk.span_bytes] = cells[row] >> 8;
        }
    }

    __device__ void clear_run_starts() {
        if (threadIdx.x < PAGE_CELLS / LANES) shared.run_starts[threadIdx.x] = 0;
    }

    // The literals after the last sequence are in their place already.
    __device__ void emit_block(const Block& block) {
        const Sequence* const sequences = chunk.sequences() + block.first_sequence;
        const u32 end = block.output_start + sequences[block.sequence_count - 1].output_end();
        u32 first_sequence = 0;
        for (u32 start = block.output_start; start < end; start += PAGE_CELLS) {
            const Page page = {start, min(end - start, PAGE_CELLS)};
            note_runs(block, sequences, first_sequence, page);
            __syncthreads();
            first_sequence = shared.last_sequence;
            u32 cells[CELLS_PER_THREAD];
            const bool has_markers = __syncthreads_or(load_cells(page, cells));
            clear_run_starts();
            jump_pointers<LANES>(cells, shared.cells, first_own_cell());
            if (has_markers) extend_marked_range(page);
            write_cells(page, cells, has_markers);
        }
    }

public:
    __device__ Emitter(const Chunk& chunk, u32 span_start, SharedMemory& shared)
        : chunk(chunk), shared(shared), output(chunk.output()), marker_highs(chunk.marker_highs()),
          span_start(span_start) {}

    __device__ void emit_span(Span& span, u32 end_block) {
        clear_run_starts();
        __syncthreads();
        for (u32 index = span.first_block; index < end_block; index++) {
            const Block& block = chunk.blocks()[index];
            if (block.sequence_count > 0) emit_block(block);
        }
        if (threadIdx.x == 0) {
            span.marked_start = marked_start;
            span.marked_end = marked_start + marked_len;
        }
    }
};

}  // namespace zstd
