// Decodes stored bytes into frames: unshuffle, byte-swap, place, mask, unpack, transform, normalise, and convert
// or quantise.
//
// One launch decodes a whole upload. Each chunk is described by a tile, in a table that was uploaded with the
// bytes. Neighbouring threads take neighbouring elements, so loads and stores coalesce unless the innermost
// stored axis is time. Where a tile's rows allow it, a thread takes a vector of four elements, with one load
// for each byte plane, one store and one index calculation.
//
// The host version in src/decode/cpu.rs gives the same bits. Arithmetic is written with intrinsics because
// nvcc would otherwise fuse the multiply and the add.
#pragma once
#include "half.cuh"
#include "transform.cuh"
#include "types.cuh"

// Must match the launch in src/load/upload/decode_kernel.rs.
constexpr u32 DECODE_ELEMENTS_PER_THREAD_BLOCK = 8192;

// Describes one strided copy. Must match `Tile` in src/decode/strided_copy.rs.
struct Tile {
    u64 source, target;
    u64 plane_stride;        // bytes between the byte planes of shuffled data, or 1
    u64 first_thread_block;  // the first thread block of the launch that works on this tile
    u64 source_stride[4];
    i64 target_stride[4];
    u32 count[4];
};
static_assert(sizeof(Tile) == 112);

// What has been seen of one frame. Must match `Mark` in src/decode/marks.rs.
struct Mark {
    u8 has_valid, has_out_of_range;
};

enum Arithmetic : u32 { RAW, IN_F32, IN_F64 };

// Must match the layout in src/load/upload/decode_kernel.rs.
struct DecodeArgs {
    const u8* source;
    void* target;
    const Tile* tiles;
    const u64* missing;
    u32* overflowed;
    const double2* levels;  // the mean and the standard deviation of each level, or null
    u64 level_count, level_len;
    u64 valid_min, valid_max, sentinel;
    double scale, offset;
    u32 tile_count, missing_count;
    DType stored, output;
    Arithmetic arithmetic;
    u32 big_endian;
};
static_assert(sizeof(DecodeArgs) == 128);

// For a variable that has a valid range. Must match the layout in src/load/upload/decode_kernel.rs.
struct MarkingArgs : DecodeArgs {
    Mark* marks;  // one for each frame, from element `marks_start` of the target on
    u64 marks_start, frame_len, mark_count;
};
static_assert(sizeof(MarkingArgs) == 160);

// For a channel that has a transform, and so has `levels`. Without a valid range, `mark_count` is 0. Must match
// the layout in src/load/upload/decode_kernel.rs.
struct TransformingArgs : MarkingArgs {
    Transform transform;
};
static_assert(sizeof(TransformingArgs) == 184);

// For an output of u8 or u16. `levels` may be null, and the transform may change nothing. Must match the layout in
// src/load/upload/decode_kernel.rs.
struct QuantisingArgs : TransformingArgs {
    double range_low, codes_per_unit;
};
static_assert(sizeof(QuantisingArgs) == 200);

template <typename Args>
constexpr bool MARKS_FRAMES = sizeof(Args) >= sizeof(MarkingArgs);

template <typename Args>
constexpr bool TRANSFORMS = sizeof(Args) >= sizeof(TransformingArgs);

template <typename Args>
constexpr bool QUANTISES = sizeof(Args) == sizeof(QuantisingArgs);

// N neighbouring elements, loaded and stored with one instruction where they fit.
template <typename T, u32 N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vector {
    T items[N];
};

// Loads N elements, unshuffled and in native byte order.
template <typename Bits, u32 N>
__device__ Vector<Bits, N> load_bits(const u8* source, u64 plane_stride, bool big_endian) {
    Vector<Bits, N> vector = {};
    if (plane_stride == 1 && (N > 1 || reinterpret_cast<u64>(source) % sizeof(Bits) == 0)) {
        vector = *reinterpret_cast<const Vector<Bits, N>*>(source);
    } else {
#pragma unroll
        for (u32 byte = 0; byte < sizeof(Bits); byte++) {
            const u32 bytes = N > 1 ? *reinterpret_cast<const u32*>(source + byte * plane_stride)
                                    : source[byte * plane_stride];
#pragma unroll
            for (u32 i = 0; i < N; i++) vector.items[i] |= Bits(u8(bytes >> 8 * i)) << 8 * byte;
        }
    }
    if (big_endian) {
#pragma unroll
        for (Bits& bits : vector.items) {
            const u64 swapped = u64(__byte_perm(u32(bits), 0, 0x0123)) << 32 | __byte_perm(u64(bits) >> 32, 0, 0x0123);
            bits = swapped >> (64 - 8 * sizeof(Bits));
        }
    }
    return vector;
}

template <typename Stored>
__device__ Stored from_low_bits(u64 bits) {
    Stored value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Returns a float that rounds to the same 16-bit float as `value` would. A double is rounded to odd, because
// rounding to nearest twice can give the wrong result.
__device__ inline float round_to_odd(float value) { return value; }
__device__ inline float round_to_odd(double value) {
    float towards_zero = __double2float_rz(value);
    return __uint_as_float(__float_as_uint(towards_zero) | (double(towards_zero) != value));
}

// Converts values with `convert` and stores them. NaNs, and values whose bit is set in `missing_mask`, become
// the sentinel. `infinity` is the output type's bit pattern of positive infinity, to detect overflow.
template <typename Out, typename Float, u32 N, typename Convert>
__device__ void store_as(const DecodeArgs& args, u64 target_index, Vector<Float, N> values, u32 missing_mask,
                         Out infinity, Convert convert) {
    Vector<Out, N> vector;
    bool overflowed = false;
#pragma unroll
    for (u32 i = 0; i < N; i++) {
        const bool is_missing = missing_mask >> i & 1 || isnan(values.items[i]);
        const Out bits = convert(values.items[i]);
        vector.items[i] = is_missing ? Out(args.sentinel) : bits;
        overflowed |= Out(bits << 1) == Out(infinity << 1) && !is_missing && isfinite(values.items[i]);
    }
    *reinterpret_cast<Vector<Out, N>*>(static_cast<Out*>(args.target) + target_index) = vector;
    if (overflowed) atomicOr(args.overflowed, 1);
}

template <typename Float, u32 N>
__device__ void store(const DecodeArgs& args, u64 target_index, Vector<Float, N> values, u32 missing_mask) {
    if (args.output == F32) {
        store_as<u32>(args, target_index, values, missing_mask, 0x7f800000,
                      [](Float value) { return __float_as_uint(float(value)); });
    } else if (args.output == F64) {
        store_as<u64>(args, target_index, values, missing_mask, 0x7ffull << 52,
                      [](Float value) { return __double_as_longlong(value); });
    } else if (args.output == F16) {
        store_as<u16>(args, target_index, values, missing_mask, 0x7c00, [](Float value) {
            u16 half;
            asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(round_to_odd(value)));
            return half;
        });
    } else {
        store_as<u16>(args, target_index, values, missing_mask, 0x7f80, [](Float value) {
            const u32 bits = __float_as_uint(round_to_odd(value));
            return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // to the nearest, ties to even
        });
    }
}

// Stores 0 for a missing value, and else the nearest code from 1 up: `Quantisation::code` in
// src/decode/quantisation.rs.
template <typename Out, u32 N>
__device__ void quantise_and_store(const QuantisingArgs& args, u64 target_index, Vector<double, N> values,
                                   u32 missing_mask) {
    constexpr u32 LAST_POSITION = Out(~0u) - 1;
    Vector<Out, N> vector;
#pragma unroll
    for (u32 i = 0; i < N; i++) {
        const bool is_missing = missing_mask >> i & 1 || isnan(values.items[i]);
        const double position = __dmul_rn(__dsub_rn(values.items[i], args.range_low), args.codes_per_unit);
        const u32 nearest = __double2uint_rn(fmin(fmax(position, 0.0), double(LAST_POSITION)));
        vector.items[i] = is_missing ? 0 : nearest + 1;
    }
    *reinterpret_cast<Vector<Out, N>*>(static_cast<Out*>(args.target) + target_index) = vector;
}

// Unpacks, transforms, normalises and stores.
template <typename Stored, u32 N, typename Args>
__device__ void unpack_and_store(const Args& args, u64 target_index, Vector<Stored, N> stored, u32 missing_mask) {
    Vector<double, N> doubles;
    if (args.arithmetic == IN_F32) {
        Vector<float, N> floats;
#pragma unroll
        for (u32 i = 0; i < N; i++) {
            floats.items[i] = __fadd_rn(__fmul_rn(float(stored.items[i]), float(args.scale)), float(args.offset));
        }
        if constexpr (!QUANTISES<Args>) {
            if (!args.levels) return store(args, target_index, floats, missing_mask);
        }
#pragma unroll
        for (u32 i = 0; i < N; i++) doubles.items[i] = floats.items[i];
    } else {
#pragma unroll
        for (u32 i = 0; i < N; i++) {
            doubles.items[i] = __dadd_rn(__dmul_rn(double(stored.items[i]), args.scale), args.offset);
        }
    }
    if constexpr (TRANSFORMS<Args>) {
#pragma unroll
        for (double& value : doubles.items) value = apply(args.transform, value);
    }
    if (args.levels) {
        const double2 level = args.levels[args.level_count == 1 ? 0 : target_index / args.level_len % args.level_count];
#pragma unroll
        for (double& value : doubles.items) value = __ddiv_rn(__dsub_rn(value, level.x), level.y);
    }
    if constexpr (QUANTISES<Args>) {
        if (args.output == U8) quantise_and_store<u8>(args, target_index, doubles, missing_mask);
        else quantise_and_store<u16>(args, target_index, doubles, missing_mask);
    } else {
        store(args, target_index, doubles, missing_mask);
    }
}

// The stored bits of N elements, and the index in the target of the first element.
template <typename Bits, u32 N>
struct LoadedVector {
    Vector<Bits, N> bits;
    u64 target;
};

template <typename Bits, u32 N>
__device__ LoadedVector<Bits, N> load_vector(const DecodeArgs& args, const Tile& tile, u32 element) {
    u64 source = tile.source, target = tile.target;
#pragma unroll
    for (int axis = 3; axis >= 0; axis--) {
        const u32 count = tile.count[axis], outer = element < count ? 0 : element / count;
        const u32 index = element - outer * count;
        source += index * tile.source_stride[axis];
        target += index * tile.target_stride[axis];
        if ((element = outer) == 0) break;
    }
    return {load_bits<Bits, N>(args.source + source, tile.plane_stride, args.big_endian), target};
}

// Marks the frame of a vector. Every thread writes the same value, so the race between them is harmless. The test
// before the store spares all but the first few stores to each mark.
//
// `valid_frame_end` is where the frame ends that this thread has last marked as valid, or 0. That frame needs
// no further mark, which spares most vectors a division and a load.
template <typename Stored, u32 N>
__device__ void mark_frame(const MarkingArgs& args, u64 target_index, Vector<Stored, N> values, u32 range_mask,
                           u32 fill_mask, u64& valid_frame_end) {
    if (target_index < valid_frame_end && valid_frame_end - target_index <= args.frame_len) return;
    bool has_valid = false;
#pragma unroll
    for (u32 i = 0; i < N; i++) {
        const bool is_nan = values.items[i] != values.items[i];
        has_valid |= !((range_mask | fill_mask) >> i & 1) && !is_nan;
    }
    if (!has_valid && !(range_mask & ~fill_mask)) return;
    const u64 frame = (target_index - args.marks_start) / args.frame_len;
    if (has_valid) valid_frame_end = args.marks_start + (frame + 1) * args.frame_len;
    if (frame >= args.mark_count) return;
    u8& mark = has_valid ? args.marks[frame].has_valid : args.marks[frame].has_out_of_range;
    if (!mark) mark = 1;
}

template <typename Stored, typename Bits, u32 N, typename Args>
__device__ void decode_vectors(const Args& args, const Tile& tile) {
    const u32 elements = tile.count[0] * tile.count[1] * tile.count[2] * tile.count[3];
    const u32 first = (blockIdx.x - tile.first_thread_block) * DECODE_ELEMENTS_PER_THREAD_BLOCK;
    const u32 end = min(elements, first + DECODE_ELEMENTS_PER_THREAD_BLOCK);
    [[maybe_unused]] u64 valid_frame_end = 0;
#pragma unroll 1
    for (u32 element = first + N * threadIdx.x; element < end; element += N * THREADS) {
        const auto [bits, target] = load_vector<Bits, N>(args, tile, element);
        if (args.arithmetic == RAW) {
            *reinterpret_cast<Vector<Bits, N>*>(static_cast<Bits*>(args.target) + target) = bits;
            continue;
        }
        Vector<Stored, N> values;
        u32 range_mask = 0, fill_mask = 0;
#pragma unroll
        for (u32 i = 0; i < N; i++) {
            const Stored value = values.items[i] = from_low_bits<Stored>(bits.items[i]);
            range_mask |= (value < from_low_bits<Stored>(args.valid_min) ||
                           value > from_low_bits<Stored>(args.valid_max)) << i;
        }
#pragma unroll 1
        for (u32 missing_index = 0; missing_index < args.missing_count; missing_index++) {
#pragma unroll
            for (u32 i = 0; i < N; i++) {
                fill_mask |= (values.items[i] == from_low_bits<Stored>(args.missing[missing_index])) << i;
            }
        }
        if constexpr (MARKS_FRAMES<Args>) {
            if (!TRANSFORMS<Args> || args.mark_count) {
                mark_frame(args, target, values, range_mask, fill_mask, valid_frame_end);
            }
        }
        unpack_and_store(args, target, values, range_mask | fill_mask);
    }
}

// Whether the tile's rows divide into vectors of four elements that are contiguous and aligned in both source
// and target, and that each lie within one level and one marked frame.
template <typename Bits, typename Args>
__device__ bool can_vectorise(const Args& args, const Tile& tile) {
    const bool is_shuffled = tile.plane_stride != 1;
    u64 source_alignment = reinterpret_cast<u64>(args.source + tile.source) | (is_shuffled ? tile.plane_stride : 0);
    u64 target_alignment = tile.target | tile.count[3] | (args.level_count > 1 ? args.level_len : 0);
    if constexpr (MARKS_FRAMES<Args>) target_alignment |= args.frame_len;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        source_alignment |= tile.source_stride[axis];
        target_alignment |= tile.target_stride[axis];
    }
    return tile.source_stride[3] == (is_shuffled ? 1 : sizeof(Bits)) && tile.target_stride[3] == 1 &&
           source_alignment % (is_shuffled ? 4 : alignof(Vector<Bits, 4>)) == 0 && target_alignment % 4 == 0 &&
           reinterpret_cast<u64>(args.target) % 16 == 0;
}

// Decodes this thread block's part of a tile.
template <typename Stored, typename Bits, typename Args>
__device__ void decode_tile_part(const Args& args, const Tile& tile) {
    if (can_vectorise<Bits>(args, tile)) decode_vectors<Stored, Bits, 4>(args, tile);
    else decode_vectors<Stored, Bits, 1>(args, tile);
}

// Finds this thread block's tile: the last one that starts at or before `blockIdx.x`. Tiles are mostly the
// same size, so the binary search starts with an interpolated guess.
__device__ inline const Tile& find_tile(const DecodeArgs& args) {
    const auto starts_by_here = [&](u32 tile) { return args.tiles[tile].first_thread_block <= blockIdx.x; };
    const u32 guess = u64(blockIdx.x) * args.tile_count / gridDim.x;
    u32 low = 0, high = args.tile_count;
    if (starts_by_here(guess)) low = guess; else high = guess;
    if (low + 1 < high && !starts_by_here(low + 1)) high = low + 1;
    while (high - low > 1) {
        const u32 middle = (low + high) / 2;
        if (starts_by_here(middle)) low = middle; else high = middle;
    }
    return args.tiles[low];
}

template <typename Args>
__device__ __forceinline__ void decode_thread_block(const Args& args) {
    const Tile& tile = find_tile(args);
    switch (args.stored) {
        case I8: return decode_tile_part<signed char, u8>(args, tile);
        case U8: return decode_tile_part<u8, u8>(args, tile);
        case I16: return decode_tile_part<short, u16>(args, tile);
        case U16: return decode_tile_part<u16, u16>(args, tile);
        case I32: return decode_tile_part<int, u32>(args, tile);
        case U32: return decode_tile_part<u32, u32>(args, tile);
        case I64: return decode_tile_part<long long, u64>(args, tile);
        case U64: return decode_tile_part<u64, u64>(args, tile);
        case F32: return decode_tile_part<float, u32>(args, tile);
        case F64: return decode_tile_part<double, u64>(args, tile);
        case F16: return decode_tile_part<Half, u16>(args, tile);
        default: __trap();
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) decode(const DecodeArgs args) {
    decode_thread_block(args);
}

// Marking takes more registers, so it has a kernel of its own.
extern "C" __global__ void __launch_bounds__(THREADS) decode_and_mark(const MarkingArgs args) {
    decode_thread_block(args);
}

// So does a transform.
extern "C" __global__ void __launch_bounds__(THREADS) decode_and_transform(const TransformingArgs args) {
    decode_thread_block(args);
}

// So does quantising, which thus costs the floating outputs nothing.
extern "C" __global__ void __launch_bounds__(THREADS) decode_and_quantise(const QuantisingArgs args) {
    decode_thread_block(args);
}
