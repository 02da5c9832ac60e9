// Copies frames of one channel to their places in a batch. On the way it crops them, repeats them over the
// dimensions that they lack, and replaces NaN with the batch's sentinel.
//
// The table of frames is passed in the kernel's arguments, so a launch needs no upload. A frame that is copied
// whole is one row, which moves in 16-byte words where its alignment allows.
#pragma once
#include "types.cuh"

// Both must match the launch in src/ops/gather.rs.
constexpr u64 GATHER_SEGMENT = 8192;
constexpr u32 GATHER_MAX_FRAMES = 160;

// The structs must match their layouts in src/ops/gather.rs.
struct GatherFrame {
    u64 source, target;
    u32 first_row, first_column;
};

struct GatherAxis {
    u64 len, source_len, source_stride;
};

struct GatherArgs {
    u64 planes, source_plane_stride;
    GatherAxis rows, columns;
    u64 magnitude_mask, infinity, sentinel;
    u32 element_bytes, segments_per_plane;
    GatherFrame frames[GATHER_MAX_FRAMES];
};
static_assert(sizeof(GatherArgs) == 3936);

template <typename Bits>
__device__ Bits replace_nan(const GatherArgs& args, Bits bits) {
    return (bits & Bits(args.magnitude_mask)) > Bits(args.infinity) ? Bits(args.sentinel) : bits;
}

template <typename Bits>
__device__ void copy_row(const GatherArgs& args, const Bits* source, Bits* target, u32 len) {
    constexpr u32 WORD_LEN = 16 / sizeof(Bits);
    struct alignas(16) Word {
        Bits items[WORD_LEN];
    };
    const bool is_aligned = (u64(source) | u64(target)) % 16 == 0;
    const u32 words = is_aligned ? len / WORD_LEN : 0;
    for (u32 i = threadIdx.x; i < words; i += THREADS) {
        Word word = reinterpret_cast<const Word*>(source)[i];
#pragma unroll
        for (Bits& bits : word.items) bits = replace_nan(args, bits);
        reinterpret_cast<Word*>(target)[i] = word;
    }
    for (u32 i = words * WORD_LEN + threadIdx.x; i < len; i += THREADS) target[i] = replace_nan(args, source[i]);
}

// The element of the source at which a point of a crop lies. A crop wraps around the end of an axis.
__device__ inline u64 source_element(const GatherAxis& axis, u64 point) {
    return (point < axis.source_len ? point : point - axis.source_len) * axis.source_stride;
}

template <typename Bits>
__device__ void gather_segment(const GatherArgs& args) {
    const u32 plane_number = blockIdx.x / args.segments_per_plane;
    const GatherFrame frame = args.frames[plane_number / args.planes];
    const u64 plane = plane_number % args.planes;
    const u64 plane_len = args.rows.len * args.columns.len;
    const u64 start = blockIdx.x % args.segments_per_plane * GATHER_SEGMENT;
    const u32 len = min(GATHER_SEGMENT, plane_len - start);
    const Bits* source = reinterpret_cast<const Bits*>(frame.source) + plane * args.source_plane_stride;
    Bits* target = reinterpret_cast<Bits*>(frame.target) + plane * plane_len + start;

    const bool is_one_row = args.rows.len == 1 && args.columns.source_stride == 1;
    if (is_one_row && frame.first_column + args.columns.len <= args.columns.source_len) {
        return copy_row(args, source + source_element(args.rows, frame.first_row) + frame.first_column + start, target, len);
    }
    // Counting from the segment's first row keeps the divisions of the loop within 32 bits.
    const u64 start_row = frame.first_row + start / args.columns.len;
    const u32 start_column = start % args.columns.len;
    const u32 columns = args.columns.len;
    for (u32 i = threadIdx.x; i < len; i += THREADS) {
        const u64 row = source_element(args.rows, start_row + (start_column + i) / columns);
        const u64 column = source_element(args.columns, u64(frame.first_column) + (start_column + i) % columns);
        target[i] = replace_nan(args, source[row + column]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) gather(const GatherArgs args) {
    switch (args.element_bytes) {
        case 1: return gather_segment<u8>(args);
        case 2: return gather_segment<u16>(args);
        case 4: return gather_segment<u32>(args);
        default: return gather_segment<u64>(args);
    }
}
