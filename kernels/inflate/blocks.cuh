// The blocks of a deflate stream (RFC 1951, 3.2.3), each decoded by all threads at once.
//
// Nothing says where a token starts but the token before it. Yet a decoder that starts at a wrong bit
// soon falls into step, typically within 100 bits. So the bits ahead are cut into a stretch for each
// thread, and each decodes its own from a guess. Then each starts again from where the one before
// really ended, until nothing changes. The first thread's start is known, so the result is exact. A
// code that never falls into step costs a round for each thread: the speed of a serial decoder.
#pragma once
#include "output.cuh"

// `Status` in src/load/inflate/kernel.rs.
enum Status : u32 { UNTOUCHED, INFLATED, BAD_STREAM, WRONG_SIZE, BAD_FLETCHER32, TOO_MANY_BLOCKS };

// Bits in a stretch. Shorter ones take more rounds to agree. With longer ones, fewer threads have
// tokens for the part of the output that the ring holds.
constexpr u32 SHORTEST_STRETCH = 128, LONGEST_STRETCH = 384;

// A thread block's shared memory.
struct Workshop {
    Cells cells;
    Codes codes;
    Group group;
    // Where each thread's last token ends, and whether that ended the block.
    u32 ends[THREADS];
};

// Every thread has its own and makes every call, and all get the same results.
class Blocks {
    static constexpr u32 ENDS_BLOCK = 1u << 31;

    const Input& input;
    Output& output;
    Workshop& shop;
    // Bits in the last block that had codes. The next is likely to have about as many.
    u32 usual_bits = ENDS_BLOCK;

    // A thread's tokens: where the first starts, and how many bytes they give.
    struct Stretch {
        u32 start, bytes;
    };

    // Decodes the tokens that start before `limit`, and returns an element of `ends`.
    __device__ u32 measure(Stretch& stretch, u32 limit) const {
        Bits bits(input, stretch.start);
        stretch.bytes = 0;
        u32 length = 1;
        while (bits.position < limit && length) stretch.bytes += length = shop.codes.next(bits).length;
        return bits.position | (length ? 0 : ENDS_BLOCK);
    }

    // Finds this thread's tokens among `THREADS * span` bits, and moves past those of all threads.
    __device__ Stretch agree(u32 span, bool& has_ended) {
        const u32 thread = threadIdx.x;
        Stretch stretch = {position + thread * span, 0};
        const u32 limit = min(stretch.start + span, input.end);
        u32 end = 0, first;
        bool is_stale = true;
        do {
            if (is_stale) shop.ends[thread] = end = measure(stretch, limit) | (limit == input.end ? ENDS_BLOCK : 0);
            __syncthreads();
            const u32 before = thread ? shop.ends[thread - 1] : position;
            is_stale = before < ENDS_BLOCK && before != stretch.start;
            if (is_stale) stretch.start = before;
            // What counts is which comes first: a thread that must go again, or the last that has tokens.
            const bool is_last = end >= ENDS_BLOCK || thread == THREADS - 1;
            first = shop.group.least(is_stale ? 2 * thread : is_last ? 2 * thread + 1 : ~0u);
        } while (first % 2 == 0);
        has_ended = shop.ends[first / 2] >= ENDS_BLOCK;
        position = shop.ends[first / 2] & ~ENDS_BLOCK;
        if (thread > first / 2) stretch.bytes = 0;
        return stretch;
    }

    // Decodes the stretches once more, now into the output, as much at a time as its ring holds.
    __device__ Status emit(Stretch stretch) {
        const Group::Sums sums = shop.group.sum(stretch.bytes);
        if (sums.all > output.len - produced) return WRONG_SIZE;
        u32 at = produced + sums.before, value = 0;
        const u32 end = at + stretch.bytes;
        produced += sums.all;
        while (true) {
            const u32 horizon = output.horizon(), stop = min(end, horizon);
            bool reaches_too_far = false;
            if (at < stop) {
                Bits bits(input, stretch.start);
                do {
                    const Token token = shop.codes.next(bits);
                    value = token.value;
                    reaches_too_far |= value < LITERAL && value > at;
                    output.put(at, min(at + token.length, horizon), value);
                    at += token.length;
                } while (at < stop);
                stretch.start = bits.position;
            }
            if (__syncthreads_or(reaches_too_far)) return BAD_STREAM;
            output.write_up_to(min(produced, horizon));
            if (produced <= horizon) return INFLATED;
            // One thread's last match may have crossed the horizon.
            if (value && at > horizon) output.put(horizon, at, value);
            value = 0;
        }
    }

    __device__ Status coded() {
        const u32 start = position;
        for (bool has_ended = false; !has_ended;) {
            // Threads beyond the block's end work in vain, so aim just past where it is likely to be.
            const u32 done = position - start, likely = usual_bits + usual_bits / 8;
            const u32 ahead = min(done < likely ? likely - done : done / 2, input.end - position);
            const u32 sweeps = ahead / (THREADS * LONGEST_STRETCH) + 1;
            const Stretch stretch = agree(max(ahead / sweeps / THREADS + 1, SHORTEST_STRETCH), has_ended);
            // The checksum is still to come, so no valid block gets as far as the end.
            if (position >= input.end) return BAD_STREAM;
            if (const Status status = emit(stretch); status != INFLATED) return status;
        }
        usual_bits = position - start;
        return INFLATED;
    }

    __device__ Status stored() {
        position = (position + 7) / 8 * 8 + 32;
        if (position > input.end) return BAD_STREAM;
        const u32 lengths = Bits(input, position - 32).peek(), len = lengths & 0xffff;
        if (len != ~lengths >> 16 || len > (input.end - position) / 8) return BAD_STREAM;
        if (len > output.len - produced) return WRONG_SIZE;
        for (const u32 end = produced + len; produced < end;) {
            const u32 count = min(end, output.horizon()) - produced;
            output.put_literals(produced, input.bytes(position), count);
            produced += count;
            position += 8 * count;
            __syncthreads();
            output.write_up_to(produced);
        }
        return INFLATED;
    }

public:
    u32 position, produced = 0;

    __device__ Blocks(const Input& input, u32 position, Output& output, Workshop& shop)
        : input(input), output(output), shop(shop), position(position) {}

    __device__ Status decode_all() {
        enum Kind : u32 { STORED, FIXED, DYNAMIC };
        // Each block takes microseconds, so millions of empty ones would keep the GPU for minutes.
        u32 blocks_left = 1024 + output.len / 64;
        for (bool is_last = false; !is_last;) {
            if (blocks_left-- == 0) return TOO_MANY_BLOCKS;
            const u32 header = Bits(input, position).take(3), kind = header >> 1;
            is_last = header & 1;
            position += 3;
            if (kind == FIXED) shop.codes.set_fixed();
            if (kind > DYNAMIC || (kind == DYNAMIC && !shop.codes.read(input, position))) return BAD_STREAM;
            if (position >= input.end) return BAD_STREAM;
            if (const Status status = kind == STORED ? stored() : coded(); status != INFLATED) return status;
        }
        return INFLATED;
    }
};
