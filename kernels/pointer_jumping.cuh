// Resolves matches that copy other matches, for a page of output at a time.
//
// Each byte of the page has a cell. A cell below `PAGE_CELLS` is a pointer: the index of the cell that it copies.
// In each round, every pointer takes over the contents of that cell. This halves all chains of pointers, so a
// page needs at most twelve rounds.
#pragma once
#include "types.cuh"

constexpr u32 CELLS_PER_THREAD = 16;
constexpr u32 PAGE_CELLS = CELLS_PER_THREAD * THREADS;

// Leaves no pointer in `cells`, or in `page` in shared memory. Every thread calls this, with the cells that lie
// `STRIDE` apart from `first_index` on. It ends with a barrier.
template <u32 STRIDE, typename Cell>
__device__ void jump_pointers(u32 (&cells)[CELLS_PER_THREAD], Cell* page, u32 first_index) {
    const auto store_cells = [&] {
        u32 lowest = PAGE_CELLS;
#pragma unroll
        for (u32 i = 0; i < CELLS_PER_THREAD; i++) {
            page[first_index + i * STRIDE] = cells[i];
            lowest = min(lowest, cells[i]);
        }
        return lowest < PAGE_CELLS;
    };
    for (bool has_pointers = store_cells(); __syncthreads_or(has_pointers);) {
        if (has_pointers) {
#pragma unroll
            for (u32& cell : cells) {
                if (cell < PAGE_CELLS) cell = page[cell];
            }
        }
        __syncthreads();
        if (has_pointers) has_pointers = store_cells();
    }
}
