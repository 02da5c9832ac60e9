// Turns tokens into bytes, a page at a time, however long the chains of matches in it.
//
// Each byte has a 16-bit cell in a ring of pages. Tokens are put in their cells in any order. In a
// full page, each cell of a match then points at the cell that it copies, and takes over what that
// one holds, again and again. Every round halves all chains, so twelve are the most a page needs.
#pragma once
#include "checksums.cuh"
#include "tokens.cuh"

// So many cells in a row are a strip. A match is put in its first cell and in the first of each
// further strip, so that one thread can fill in a strip by itself. Other cells are zero till then.
constexpr u32 STRIP = 16;
constexpr u32 PAGE = STRIP * THREADS;
constexpr u32 RING = 4 * PAGE;

struct alignas(16) Cells {
    u16 ring[RING];
};

// Every thread has its own, and all agree but for their share of the checksum.
class Output {
    u16* ring;
    u8* bytes;
    // Bytes that have left the ring: whole pages.
    u32 written = 0;

    // A strip as 8 pairs of cells.
    struct alignas(16) Strip {
        u32 pairs[STRIP / 2];
    };

    // Gives each cell of a match its distance. Says whether the strip has any.
    __device__ static bool fill_in(Strip& own) {
        Strip strip = own;
        u32 cell = LITERAL, common = LITERAL;
#pragma unroll
        for (u32& pair : strip.pairs) {
            const u32 first = pair & 0xffff ? pair & 0xffff : cell;
            cell = pair >> 16 ? pair >> 16 : first;
            pair = first | cell << 16;
            common &= first & cell;
        }
        own = strip;
        return common != LITERAL;
    }

    // Here a thread has every 256th cell, so that a warp's reads are mostly neighbours.
    __device__ void copy_matches(u16* page) const {
        u32 cells[STRIP], common = LITERAL;
#pragma unroll
        for (u32 i = 0; i < STRIP; i++) {
            const u32 at = i * THREADS + threadIdx.x, cell = page[at];
            cells[i] = cell >= LITERAL ? cell : cell <= at ? at - cell : LITERAL | bytes[written + at - cell];
        }
#pragma unroll
        for (u32 i = 0; i < STRIP; i++) {
            page[i * THREADS + threadIdx.x] = cells[i];
            common &= cells[i];
        }
        while (__syncthreads_or(common != LITERAL)) {
            const bool has_work = common != LITERAL;
            if (has_work) {
#pragma unroll
                for (u32& cell : cells) {
                    if (cell < LITERAL) cell = page[cell];
                }
            }
            __syncthreads();
            if (has_work) {
                common = LITERAL;
#pragma unroll
                for (u32 i = 0; i < STRIP; i++) {
                    page[i * THREADS + threadIdx.x] = cells[i];
                    common &= cells[i];
                }
            }
        }
    }

    __device__ void write_page() {
        u16* page = ring + written % RING;
        Strip& own = reinterpret_cast<Strip*>(page)[threadIdx.x];
        if (__syncthreads_or(fill_in(own))) copy_matches(page);

        const Strip strip = own;
        own = {};
        const u32 at = written + STRIP * threadIdx.x;
        Sixteen packed;
#pragma unroll
        for (u32 i = 0; i < 4; i++) packed.words[i] = __byte_perm(strip.pairs[2 * i], strip.pairs[2 * i + 1], 0x6420);
        if (at + STRIP <= len) {
            *reinterpret_cast<Sixteen*>(bytes + at) = packed;
            adler.add(packed, len - at);
        } else {
#pragma unroll
            for (u32 i = 0; i < STRIP; i++) {
                if (at + i >= len) break;
                bytes[at + i] = packed.words[i / 4] >> 8 * (i % 4);
                adler.add(bytes[at + i], len - at - i);
            }
        }
        written += PAGE;
    }

public:
    const u32 len;
    Adler32 adler;

    // `bytes` is aligned to 16. A barrier must come before the first `put`.
    __device__ Output(Cells& cells, u8* bytes, u32 len) : ring(cells.ring), bytes(bytes), len(len) {
        for (u32 at = threadIdx.x; at < RING / STRIP; at += THREADS) reinterpret_cast<Strip*>(ring)[at] = {};
    }

    // The ring has cells for the bytes before this one.
    __device__ u32 horizon() const { return written + RING; }

    // Puts a token's value at `start`, and in the strips that begin after that and before `end`. A
    // distance must not reach back before the first byte.
    __device__ void put(u32 start, u32 end, u32 value) {
        // Its last cell takes the stores that are not needed, which saves branches.
        const auto put_at = [&](u32 at) { ring[min(at, end - 1) % RING] = value; };
        put_at(start);
        put_at(start / STRIP * STRIP + STRIP);
#pragma unroll 1
        for (u32 at = start / STRIP * STRIP + 2 * STRIP; at < end; at += 4 * STRIP) {
#pragma unroll
            for (u32 i = 0; i < 4; i++) put_at(at + i * STRIP);
        }
    }

    // Every thread calls this. A strip's worth of loads is in flight for each.
    __device__ void put_literals(u32 start, const u8* literals, u32 count) {
        for (u32 first = threadIdx.x; first < count; first += PAGE) {
            u32 loaded[STRIP];
#pragma unroll
            for (u32 i = 0; i < STRIP; i++) loaded[i] = __ldg(literals + min(first + i * THREADS, count - 1));
#pragma unroll
            for (u32 i = 0; i < STRIP; i++) {
                if (first + i * THREADS < count) ring[(start + first + i * THREADS) % RING] = LITERAL | loaded[i];
            }
        }
    }

    // Writes the whole pages before `end`. Every thread calls this, after a barrier that follows the
    // last `put` of those bytes.
    __device__ void write_up_to(u32 end) {
        while (written + PAGE <= end) write_page();
        __syncthreads();
    }

    // As `write_up_to`, for all that is left.
    __device__ void finish() { write_up_to(len + PAGE - 1); }
};
