// Resolves matches that copy other matches, for a page of output at a time.
//
// Each byte of the page has a cell. A cell that copies another is a pointer: `FIRST_POINTER` plus the other's
// index. Any other cell is higher than all pointers. In each round, every pointer takes over the contents of the
// cell that it points at. This halves all chains of pointers, so a page needs at most twelve rounds.
#pragma once
#include "types.cuh"

constexpr u32 CELLS_PER_THREAD = 16;
constexpr u32 PAGE_CELLS = CELLS_PER_THREAD * THREADS;

// Leaves no pointer in `cells`, or in `page` in shared memory. Every thread calls this, with the cells that lie
// `STRIDE` apart from `first_index` on. It ends with a barrier.
template <u32 STRIDE, int FIRST_POINTER, typename Cell>
__device__ void jump_pointers(int (&cells)[CELLS_PER_THREAD], Cell* page, u32 first_index) {
    constexpr int FIRST_VALUE = FIRST_POINTER + int(PAGE_CELLS);
    Cell* const own_cells = page + first_index;
    const auto store_cells = [&] {
        int lowest = FIRST_VALUE;
#pragma unroll
        for (u32 i = 0; i < CELLS_PER_THREAD; i++) {
            own_cells[i * STRIDE] = cells[i];
            lowest = min(lowest, cells[i]);
        }
        return lowest < FIRST_VALUE;
    };
    for (bool has_pointers = store_cells(); __syncthreads_or(has_pointers);) {
        if (has_pointers) {
#pragma unroll
            for (int& cell : cells) {
                if (cell < FIRST_VALUE) cell = page[cell - FIRST_POINTER];
            }
        }
        __syncthreads();
        if (has_pointers) has_pointers = store_cells();
    }
}
