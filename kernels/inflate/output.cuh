// Turns tokens into output bytes, one page at a time, in parallel even where matches copy other matches.
//
// Each output byte has a 16-bit cell in a ring of pages in shared memory. Tokens are put in their cells in
// any order. Once a page is full, its matches are resolved by pointer jumping: each cell of a match points at
// the cell that it copies, and repeatedly takes over that cell's contents. Every round halves all chains, so
// a page needs at most twelve rounds.
#pragma once
#include "checksums.cuh"
#include "tokens.cuh"

// A strip is 16 consecutive cells. A match is put in its first cell and in the first cell of each further
// strip, so that one thread can expand a strip without reading any other. The remaining cells are zero until
// then.
constexpr u32 STRIP_CELLS = 16;
constexpr u32 PAGE_CELLS = STRIP_CELLS * THREADS;
constexpr u32 RING_CELLS = 4 * PAGE_CELLS;

struct alignas(16) CellRing {
    u16 ring[RING_CELLS];
};

// Every thread has a private copy. The copies are equal, except for their partial checksums.
class Output {
    u16* ring;
    u8* bytes;
    // Bytes that have been written from the ring to the output: a whole number of pages.
    u32 written = 0;

    // A strip as 8 pairs of cells.
    struct alignas(16) Strip {
        u32 pairs[STRIP_CELLS / 2];
    };

    // Fills every cell of a match with the match's distance. Returns whether the strip has any match.
    __device__ static bool expand_matches(Strip& shared_strip) {
        Strip strip = shared_strip;
        u32 cell = LITERAL, common_bits = LITERAL;
#pragma unroll
        for (u32& pair : strip.pairs) {
            const u32 first = pair & 0xffff ? pair & 0xffff : cell;
            cell = pair >> 16 ? pair >> 16 : first;
            pair = first | cell << 16;
            common_bits &= first & cell;
        }
        shared_strip = strip;
        return common_bits != LITERAL;
    }

    // Replaces each cell of a match with the byte that it copies. A thread takes every 256th cell, so that
    // the lanes of a warp mostly read neighbouring cells.
    __device__ void resolve_matches(u16* page) const {
        u32 cells[STRIP_CELLS], common_bits = LITERAL;
#pragma unroll
        for (u32 i = 0; i < STRIP_CELLS; i++) {
            const u32 index = i * THREADS + threadIdx.x, cell = page[index];
            cells[i] = cell >= LITERAL ? cell : cell <= index ? index - cell : LITERAL | bytes[written + index - cell];
        }
#pragma unroll
        for (u32 i = 0; i < STRIP_CELLS; i++) {
            page[i * THREADS + threadIdx.x] = cells[i];
            common_bits &= cells[i];
        }
        while (__syncthreads_or(common_bits != LITERAL)) {
            const bool has_work = common_bits != LITERAL;
            if (has_work) {
#pragma unroll
                for (u32& cell : cells) {
                    if (cell < LITERAL) cell = page[cell];
                }
            }
            __syncthreads();
            if (has_work) {
                common_bits = LITERAL;
#pragma unroll
                for (u32 i = 0; i < STRIP_CELLS; i++) {
                    page[i * THREADS + threadIdx.x] = cells[i];
                    common_bits &= cells[i];
                }
            }
        }
    }

    __device__ void write_page() {
        u16* page = ring + written % RING_CELLS;
        Strip& shared_strip = reinterpret_cast<Strip*>(page)[threadIdx.x];
        if (__syncthreads_or(expand_matches(shared_strip))) resolve_matches(page);

        const Strip strip = shared_strip;
        shared_strip = {};
        const u32 index = written + STRIP_CELLS * threadIdx.x;
        Bytes16 packed;
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            packed.words[i] = __byte_perm(strip.pairs[2 * i], strip.pairs[2 * i + 1], 0x6420);
        }
        if (index + STRIP_CELLS <= len) {
            *reinterpret_cast<Bytes16*>(bytes + index) = packed;
            adler.add(packed, len - index);
        } else {
#pragma unroll
            for (u32 i = 0; i < STRIP_CELLS; i++) {
                if (index + i >= len) break;
                bytes[index + i] = packed.words[i / 4] >> 8 * (i % 4);
                adler.add(bytes[index + i], len - index - i);
            }
        }
        written += PAGE_CELLS;
    }

public:
    const u32 len;
    Adler32 adler;

    // `bytes` is aligned to 16. A barrier must come before the first `put`.
    __device__ Output(CellRing& cells, u8* bytes, u32 len) : ring(cells.ring), bytes(bytes), len(len) {
        for (u32 index = threadIdx.x; index < RING_CELLS / STRIP_CELLS; index += THREADS) {
            reinterpret_cast<Strip*>(ring)[index] = {};
        }
    }

    // The output position up to which the ring has cells.
    __device__ u32 ring_end() const { return written + RING_CELLS; }

    // Puts a token's value at `start`, and in the strips that begin after that and before `end`. A
    // distance must not reach back before the first byte.
    __device__ void put(u32 start, u32 end, u32 value) {
        // Stores past the token's end are clamped to its last cell, which saves branches.
        const auto put_at = [&](u32 index) { ring[min(index, end - 1) % RING_CELLS] = value; };
        put_at(start);
        put_at(start / STRIP_CELLS * STRIP_CELLS + STRIP_CELLS);
#pragma unroll 1
        for (u32 index = start / STRIP_CELLS * STRIP_CELLS + 2 * STRIP_CELLS; index < end; index += 4 * STRIP_CELLS) {
#pragma unroll
            for (u32 i = 0; i < 4; i++) put_at(index + i * STRIP_CELLS);
        }
    }

    // Puts the bytes of a stored deflate block. Every thread calls this, and keeps 16 loads in flight.
    __device__ void put_literals(u32 start, const u8* literals, u32 count) {
        for (u32 first = threadIdx.x; first < count; first += PAGE_CELLS) {
            u32 loaded[STRIP_CELLS];
#pragma unroll
            for (u32 i = 0; i < STRIP_CELLS; i++) loaded[i] = __ldg(literals + min(first + i * THREADS, count - 1));
#pragma unroll
            for (u32 i = 0; i < STRIP_CELLS; i++) {
                if (first + i * THREADS < count) ring[(start + first + i * THREADS) % RING_CELLS] = LITERAL | loaded[i];
            }
        }
    }

    // Writes the whole pages before `end`. Every thread calls this, after a barrier that follows the
    // last `put` of those bytes.
    __device__ void write_up_to(u32 end) {
        while (written + PAGE_CELLS <= end) write_page();
        __syncthreads();
    }

    // Like `write_up_to`, for the rest of the output.
    __device__ void finish() { write_up_to(len + PAGE_CELLS - 1); }
};
