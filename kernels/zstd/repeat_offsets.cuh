// The three most recent offsets, which a sequence can repeat (RFC 8878, 3.1.1.5).
//
// They pass from each sequence to the next, through a whole frame. To let sequences and blocks be decoded apart,
// an offset may be symbolic: "the second of the offsets that came before, less 1". A sequence or a block is then
// a function from three offsets to three, and a scan composes those functions.
#pragma once
#include "../warp.cuh"

namespace zstd {

// A symbolic offset is this times 1, 2 or 3, less a number that is far smaller. Any other offset is far smaller
// too. In a damaged frame it may be zero or negative.
constexpr u32 SYMBOLIC_UNIT = 1 << 25;
// An offset of either kind fits this many bits, with its sign.
constexpr u32 OFFSET_BITS = 28;

struct RepeatOffsets {
    u32 first, second, third;

    __device__ static RepeatOffsets at_frame_start() { return {1, 4, 8}; }
    __device__ static RepeatOffsets unchanged() { return {SYMBOLIC_UNIT, 2 * SYMBOLIC_UNIT, 3 * SYMBOLIC_UNIT}; }

    // The offsets after one sequence, in terms of those before it. The first is the sequence's own.
    __device__ static RepeatOffsets after_sequence(u32 offset_value, bool has_literals) {
        const RepeatOffsets before = unchanged();
        if (offset_value > 3) return {offset_value - 3, before.first, before.second};
        const u32 choice = offset_value + !has_literals;
        if (choice == 1) return before;
        if (choice == 2) return {before.second, before.first, before.third};
        return {choice == 3 ? before.third : before.first - 1, before.first, before.second};
    }

    // What `offset` stands for, if these are the offsets that came before.
    __device__ u32 resolve(u32 offset) const {
        const u32 choice = (offset + SYMBOLIC_UNIT / 2) / SYMBOLIC_UNIT;
        const u32 chosen = choice == 1 ? first : choice == 2 ? second : choice == 3 ? third : 0;
        return chosen + offset - choice * SYMBOLIC_UNIT;
    }

    __device__ RepeatOffsets then(const RepeatOffsets& later) const {
        return {resolve(later.first), resolve(later.second), resolve(later.third)};
    }

    // The offsets after those of all lanes up to this one. Every lane calls this.
    __device__ RepeatOffsets composed_up_to_lane() const {
        RepeatOffsets composed = *this;
#pragma unroll
        for (u32 delta = 1; delta < LANES; delta *= 2) {
            const auto of_lower_lane = [&](u32 offset) { return __shfl_up_sync(ALL_LANES, offset, delta); };
            const RepeatOffsets earlier = {of_lower_lane(composed.first), of_lower_lane(composed.second),
                                           of_lower_lane(composed.third)};
            if (lane() >= delta) composed = earlier.then(composed);
        }
        return composed;
    }

    // Every lane calls this.
    __device__ RepeatOffsets of_last_lane() const {
        return {from_last_lane(first), from_last_lane(second), from_last_lane(third)};
    }
};

}  // namespace zstd
