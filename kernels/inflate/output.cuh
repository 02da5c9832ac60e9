// Turns tokens into the bytes of a span, one page at a time, in parallel even where matches copy other matches.
//
// Each output byte has a 16-bit cell in a ring of pages in shared memory. Tokens are put in their cells in
// any order. Once a page is full, its matches are resolved by pointer jumping. A cell that copies a byte from
// before the span becomes a marker: see markers.cuh. Offsets count from the start of the span.
#pragma once
#include "../pointer_jumping.cuh"
#include "job.cuh"
#include "tokens.cuh"

// A strip is 16 consecutive cells. A match is put in its first cell and in the first cell of each further
// strip, so that one thread can expand a strip without reading any other. The remaining cells are zero until
// then.
constexpr u32 STRIP_CELLS = 16;
static_assert(STRIP_CELLS == CELLS_PER_THREAD);
constexpr u32 RING_CELLS = 4 * PAGE_CELLS;

// The marker for the byte just before the span. Each byte further back adds 1.
constexpr u32 FIRST_MARKER = PAGE_CELLS;

struct alignas(16) CellRing {
    u16 ring[RING_CELLS];
};

// Every thread has a private copy. The copies are equal, except for `lowest_source`.
class Output {
    u16* ring;
    const Span span;
    // Bytes that have been written from the ring to the output: a whole number of pages.
    u32 written = 0;
    // The lowest offset that this thread's cells have copied from.
    int lowest_source = 0;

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

    // Replaces each cell of a match with the byte or marker that it copies. A thread takes every 256th cell, so
    // that the lanes of a warp mostly read neighbouring cells.
    __device__ void resolve_matches(u16* page) {
        int cells[STRIP_CELLS];
#pragma unroll
        for (u32 i = 0; i < STRIP_CELLS; i++) {
            const u32 index = i * THREADS + threadIdx.x, cell = page[index];
            // Selections rather than branches let all loads of earlier bytes be in flight together.
            // A match's source counts from the page's start. A literal passes as a source that is far ahead.
            const int in_page = cell >= LITERAL ? cell : index - cell;
            const int in_span = in_page + int(written);
            const bool is_written = in_page < 0 && in_span >= 0;
            const u32 low = is_written ? span.bytes[u32(in_span)] : 0;
            const u32 high = is_written && span.markers ? span.markers[u32(in_span)] : LITERAL >> 8;
            cells[i] = in_page >= 0 ? in_page : is_written ? high << 8 | low : FIRST_MARKER - 1 - in_span;
            lowest_source = min(lowest_source, in_span);
        }
        jump_pointers<THREADS, 0>(cells, page, threadIdx.x);
    }

    __device__ void write_page() {
        u16* page = ring + written % RING_CELLS;
        Strip& shared_strip = reinterpret_cast<Strip*>(page)[threadIdx.x];
        if (__syncthreads_or(expand_matches(shared_strip))) resolve_matches(page);

        const Strip strip = shared_strip;
        shared_strip = {};
        const auto select_bytes = [&](u32 selector) {
            Bytes16 bytes;
#pragma unroll
            for (u32 i = 0; i < 4; i++) {
                bytes.words[i] = __byte_perm(strip.pairs[2 * i], strip.pairs[2 * i + 1], selector);
            }
            return bytes;
        };
        if (const u32 offset = written + STRIP_CELLS * threadIdx.x; offset < span.len) {
            Bytes16::at(span.bytes + offset) = select_bytes(0x6420);
            if (span.markers) Bytes16::at(span.markers + offset) = select_bytes(0x7531);
        }
        written += PAGE_CELLS;
    }

public:
    __device__ Output(CellRing& cells, const Span& span) : ring(cells.ring), span(span) {
        for (u32 index = threadIdx.x; index < RING_CELLS / STRIP_CELLS; index += THREADS) {
            reinterpret_cast<Strip*>(ring)[index] = {};
        }
        __syncthreads();
    }

    // Whether this thread has met a match that reaches back before the chunk's first byte.
    __device__ bool has_bad_distance() const { return lowest_source + int(span.start) < 0; }

    // The offset up to which the ring has cells of the span.
    __device__ u32 ring_end() const { return min(written + RING_CELLS, span.len); }

    // Puts a token's first value at `start`, and its last value in the strips that begin after that and before
    // `end`.
    __device__ void put(u32 start, u32 end, u32 first_value, u32 last_value) {
        // Stores past the token's end are clamped to its last cell. That saves branches, and puts a second literal.
        const auto put_last_at = [&](u32 offset) { ring[min(offset, end - 1) % RING_CELLS] = last_value; };
        const u32 next_strip = start / STRIP_CELLS * STRIP_CELLS + STRIP_CELLS;
        put_last_at(next_strip);
        ring[start % RING_CELLS] = first_value;
#pragma unroll 1
        for (u32 offset = next_strip + STRIP_CELLS; offset < end; offset += 4 * STRIP_CELLS) {
#pragma unroll
            for (u32 i = 0; i < 4; i++) put_last_at(offset + i * STRIP_CELLS);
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

    // Like `write_up_to`, for the rest of the span.
    __device__ void finish() { write_up_to(span.len + PAGE_CELLS - 1); }
};
