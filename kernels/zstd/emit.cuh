// Executes the sequences of one span, a page of 4096 bytes at a time, with a thread block.
//
// A block's literals lie at the end of its own output. So every byte is a copy from the output: a literal from
// further on, and a match from further back. A run is a sequence's literals or its match, and all bytes of a run
// are copied over the same distance, its shift. For each page:
//
//   1. each thread puts the runs of some sequences in the cells where they start;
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
    // A cell is a byte, a marker, or a pointer, which is negative.
    static constexpr int FIRST_POINTER = -int(PAGE_CELLS);

    struct Page {
        u32 start, len;
    };

    // What is needed of a block, in registers.
    struct BlockSequences {
        const Sequence* sequences;
        u32 count;
        u32 output_start, literals_start, frame_start;
        RepeatOffsets offsets;
    };

public:
    struct SharedMemory {
        // In step 1 and 2, the shift of the run that starts at each cell. In step 3, the cells.
        int cells[PAGE_CELLS];
        // A bit for each cell at which a run starts. A run starts anew in each strip.
        alignas(16) u32 run_starts[PAGE_CELLS / LANES];
        // The sequence that has the page's last byte.
        u32 last_sequence;
    };

private:
    const Chunk& chunk;
    SharedMemory& shared;
    u8* const output;
    const u32 span_start;
    // The output in this range has high bits in the workspace. The range grows with each page that has a marker.
    u32 marked_start = 0, marked_len = 0;
    u16* marked_highs = nullptr;

    __device__ static u32 first_own_cell() { return threadIdx.x / LANES * STRIP_CELLS + lane(); }

    __device__ void put_run(Page page, u32 start, u32 end, u32 shift) {
        const u32 end_cell = min(max(end, page.start) - page.start, page.len);
        for (u32 cell = max(start, page.start) - page.start; cell < end_cell; cell = (cell | (STRIP_CELLS - 1)) + 1) {
            shared.cells[cell] = shift;
            atomicOr(&shared.run_starts[cell / LANES], 1u << cell % LANES);
        }
    }

    __device__ void put_runs(const BlockSequences& block, u32 first_sequence, Page page) {
        const u32 page_end = page.start + page.len;
        for (u32 index = first_sequence + threadIdx.x; index < block.count; index += THREADS) {
            const Sequence before = index > 0 ? block.sequences[index - 1] : Sequence(0, 0, 0);
            const Sequence own = block.sequences[index];
            const u32 start = block.output_start + before.output_end(), end = block.output_start + own.output_end();
            if (start >= page_end) break;
            const u32 match_start = start + own.literals_end() - before.literals_end();
            const u32 offset = block.offsets.resolve(own.offset());
            const bool is_sound = offset > 0 && offset <= match_start - block.frame_start;
            if (!is_sound) atomicOr(&chunk.job.is_damaged, 1);
            put_run(page, start, match_start, block.literals_start + before.literals_end() - start);
            put_run(page, match_start, end, is_sound ? -offset : 0);
            if (end >= page_end) shared.last_sequence = index;
        }
        // Cells beyond the page's end repeat the page, so that they load nothing.
        if (threadIdx.x == 0) put_run({page.start, PAGE_CELLS}, page_end, page.start + PAGE_CELLS, -page.len);
    }

    // Puts each run again in the first cell of each further row that it reaches. A lane takes a row.
    __device__ void continue_runs_in_rows() {
        const u32 first_row = first_own_cell() / LANES, row = first_row + lane();
        const bool has_row = lane() < CELLS_PER_THREAD;
        const u32 starts = has_row ? shared.run_starts[row] : 0;
        const u32 earlier_rows_with_starts = low_bits(__ballot_sync(ALL_LANES, starts != 0), lane());
        if (has_row && starts % 2 == 0) {
            const u32 start_row = first_row + highest_bit(earlier_rows_with_starts);
            shared.cells[row * LANES] = shared.cells[start_row * LANES + highest_bit(shared.run_starts[start_row])];
        }
        __syncwarp();
    }

    // Returns whether any of the cells is a marker.
    template <bool MAY_HAVE_MARKERS>
    __device__ bool load_cells(Page page, int (&cells)[CELLS_PER_THREAD]) const {
        const u32 first_row = first_own_cell() / LANES, lanes_up_to_own = ALL_LANES >> (LANES - 1 - lane());
        const u32* const starts = shared.run_starts + first_row;
        const int* const shifts = shared.cells + first_row * LANES;
        const u32 own_start = page.start + first_own_cell();
        u32 highs[CELLS_PER_THREAD];
        // Nothing in this loop uses what it loads from the output, so that the loads overlap.
#pragma unroll
        for (u32 row = 0; row < CELLS_PER_THREAD; row++) {
            const int shift = (shifts + row * LANES)[highest_bit((starts[row] | 1) & lanes_up_to_own)];
            const u32 source = own_start + shift + row * LANES;
            const bool is_pointer = shift < 0 && source >= page.start;
            const bool is_marker = MAY_HAVE_MARKERS && source < span_start;
            const int marker = FIRST_MARKER + span_start - 1 - source;
            cells[row] = is_marker ? marker : FIRST_POINTER + int(source - page.start);
            if (!is_pointer && !is_marker) cells[row] = output[source];
            const bool has_high_bits = MAY_HAVE_MARKERS && source - marked_start < marked_len;
            highs[row] = has_high_bits ? marked_highs[source - marked_start] : 0;
        }
        int highest = 0;
#pragma unroll
        for (u32 row = 0; row < CELLS_PER_THREAD; row++) {
            cells[row] += highs[row] << 8;
            highest = max(highest, cells[row]);
        }
        return MAY_HAVE_MARKERS && highest >= int(FIRST_MARKER);
    }

    // Extends the marked range to the end of `page`, and clears the high bits of any output before the page.
    __device__ void extend_marked_range(Page page) {
        if (marked_len == 0) {
            marked_start = page.start;
            marked_highs = chunk.marker_highs_from(marked_start);
        }
#pragma unroll 1
        for (u32 index = marked_len + threadIdx.x; index < page.start - marked_start; index += THREADS) {
            marked_highs[index] = 0;
        }
        marked_len = page.start + page.len - marked_start;
    }

    __device__ void write_cells(Page page, const int (&cells)[CELLS_PER_THREAD], bool has_markers) const {
        const int cells_left = page.len - first_own_cell();
        u8* const bytes = output + page.start + first_own_cell();
#pragma unroll
        for (u32 row = 0; row < CELLS_PER_THREAD; row++) {
            if (int(row * LANES) < cells_left) bytes[row * LANES] = cells[row];
        }
        if (!has_markers) return;
        u16* const highs = marked_highs + (page.start - marked_start) + first_own_cell();
#pragma unroll
        for (u32 row = 0; row < CELLS_PER_THREAD; row++) {
            if (int(row * LANES) < cells_left) highs[row * LANES] = cells[row] >> 8;
        }
    }

    __device__ void clear_run_starts() {
        if (threadIdx.x < PAGE_CELLS / LANES) shared.run_starts[threadIdx.x] = 0;
    }

    // The literals after the last sequence are in their place already.
    __device__ void emit_block(const BlockSequences block) {
        const u32 end = block.output_start + block.sequences[block.count - 1].output_end();
        const bool may_have_markers = block.frame_start < span_start;
        u32 first_sequence = 0;
        for (u32 start = block.output_start; start < end; start += PAGE_CELLS) {
            const Page page = {start, min(end - start, PAGE_CELLS)};
            put_runs(block, first_sequence, page);
            __syncthreads();
            first_sequence = shared.last_sequence;
            continue_runs_in_rows();
            int cells[CELLS_PER_THREAD];
            const bool has_markers =
                __syncthreads_or(may_have_markers ? load_cells<true>(page, cells) : load_cells<false>(page, cells));
            clear_run_starts();
            jump_pointers<LANES, FIRST_POINTER>(cells, shared.cells, first_own_cell());
            if (has_markers) extend_marked_range(page);
            write_cells(page, cells, has_markers);
        }
    }

public:
    __device__ Emitter(const Chunk& chunk, u32 span_start, SharedMemory& shared)
        : chunk(chunk), shared(shared), output(chunk.output()), span_start(span_start) {}

    __device__ void emit_span(Span& span, u32 end_block) {
        clear_run_starts();
        __syncthreads();
        for (u32 index = span.first_block; index < end_block; index++) {
            const Block& block = chunk.blocks()[index];
            if (block.sequence_count == 0) continue;
            emit_block({chunk.sequences() + block.first_sequence, block.sequence_count, block.output_start,
                        block.literals_start(), block.frame_start, block.offsets});
        }
        if (threadIdx.x == 0) {
            span.marked_start = marked_start;
            span.marked_end = marked_start + marked_len;
        }
    }
};

}  // namespace zstd
