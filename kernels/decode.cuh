// Turns stored bytes into frames: unshuffle, swap, place, mask, unpack, normalise, narrow.
//
// One launch decodes a whole batch of chunks, each a tile in a table that came up with the bytes.
// Neighbouring threads take neighbouring elements, so loads and stores coalesce in every layout but
// one whose innermost stored axis is time. Each thread moves one element at a time: that gives up
// the last of the memory bandwidth, which the bus could not feed, for a single code path.
//
// src/decode/cpu.rs gives the same bits. Arithmetic is spelled with intrinsics because nvcc would
// otherwise fuse the multiply and the add.
#pragma once
#include "types.cuh"

// `GROUP_ELEMENTS` in src/load/kernel.rs.
constexpr u32 DECODE_GROUP_ELEMENTS = 2048;

// `Tile` in src/decode/block.rs.
struct Tile {
    u64 source, target, plane, first_group;
    u64 source_stride[4];
    i64 target_stride[4];
    u32 count[4];
};
static_assert(sizeof(Tile) == 112);

enum Arithmetic : u32 { RAW, IN_F32, IN_F64 };

// `Args` in src/load/kernel.rs.
struct DecodeArgs {
    const u8* source;
    void* target;
    const Tile* tiles;
    const u64* missing;
    u32* overflowed;
    const double2* levels;  // the mean and the standard deviation of each, or null
    u64 level_count, level_len;
    u64 low, high, sentinel;
    double scale, offset;
    u32 tile_count, missing_count;
    DType stored, output;
    Arithmetic arithmetic;
    u32 big_endian;
};
static_assert(sizeof(DecodeArgs) == 128);

template <typename Bits>
__device__ Bits load_bits(const u8* at, u64 plane, bool big_endian) {
    u64 bits = 0;
    if (plane == 1 && reinterpret_cast<u64>(at) % sizeof(Bits) == 0) {
        bits = *reinterpret_cast<const Bits*>(at);
    } else {
        for (u32 k = 0; k < sizeof(Bits); k++) bits |= u64(at[k * plane]) << 8 * k;
    }
    if (big_endian) {
        bits = u64(__byte_perm(u32(bits), 0, 0x0123)) << 32 | __byte_perm(u32(bits >> 32), 0, 0x0123);
        bits >>= 64 - 8 * sizeof(Bits);
    }
    return Bits(bits);
}

template <typename Stored>
__device__ Stored from_low_bits(u64 bits) {
    Stored value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// A float that rounds to the same 16-bit float as the value would. A double is rounded to odd,
// because rounding to the nearest twice can miss the nearest.
__device__ inline float before_halving(float value) { return value; }
__device__ inline float before_halving(double value) {
    float towards_zero = __double2float_rz(value);
    return __uint_as_float(__float_as_uint(towards_zero) | (double(towards_zero) != value));
}

// Stores one value. Missing values and NaNs become the sentinel.
template <typename Float>
__device__ void store(const DecodeArgs& args, u64 at, Float value, bool missing) {
    missing |= isnan(value);
    bool infinite = false;
    if (args.output == F32) {
        static_cast<u32*>(args.target)[at] = missing ? u32(args.sentinel) : __float_as_uint(float(value));
        infinite = isinf(float(value));
    } else if (args.output == F64) {
        static_cast<u64*>(args.target)[at] = missing ? args.sentinel : __double_as_longlong(value);
    } else if (args.output == F16) {
        u16 half;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(before_halving(value)));
        static_cast<u16*>(args.target)[at] = missing ? u16(args.sentinel) : half;
        infinite = (half & 0x7fff) == 0x7c00;
    } else {
        u32 bits = __float_as_uint(before_halving(value));
        u16 half = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // to the nearest, ties to even
        static_cast<u16*>(args.target)[at] = missing ? u16(args.sentinel) : half;
        infinite = (half & 0x7fff) == 0x7f80;
    }
    if (infinite && !missing && isfinite(value)) atomicOr(args.overflowed, 1);
}

template <typename Float>
__device__ void normalise_and_store(const DecodeArgs& args, u64 at, Float value, bool missing) {
    if (!args.levels) return store(args, at, value, missing);
    const double2 level = args.levels[args.level_count == 1 ? 0 : at / args.level_len % args.level_count];
    store(args, at, __ddiv_rn(__dsub_rn(double(value), level.x), level.y), missing);
}

template <typename Stored, typename Bits>
__device__ void decode_group(const DecodeArgs& args, const Tile& tile) {
    const u32 elements = tile.count[0] * tile.count[1] * tile.count[2] * tile.count[3];
    const u32 first = (blockIdx.x - tile.first_group) * DECODE_GROUP_ELEMENTS;
    const u32 end = min(elements, first + DECODE_GROUP_ELEMENTS);
    for (u32 element = first + threadIdx.x; element < end; element += THREADS) {
        u64 source = tile.source, target = tile.target;
        u32 rest = element;
#pragma unroll
        for (int axis = 3; axis >= 0; axis--) {
            u32 index = rest;
            rest = index < tile.count[axis] ? 0 : index / tile.count[axis];
            index -= rest * tile.count[axis];
            source += index * tile.source_stride[axis];
            target += index * tile.target_stride[axis];
        }
        const Bits bits = load_bits<Bits>(args.source + source, tile.plane, args.big_endian);
        if (args.arithmetic == RAW) {
            static_cast<Bits*>(args.target)[target] = bits;
            continue;
        }
        const Stored value = from_low_bits<Stored>(bits);
        bool missing = value < from_low_bits<Stored>(args.low) || value > from_low_bits<Stored>(args.high);
        for (u32 i = 0; i < args.missing_count; i++) missing |= value == from_low_bits<Stored>(args.missing[i]);
        if (args.arithmetic == IN_F32) {
            const float unpacked = __fadd_rn(__fmul_rn(float(value), float(args.scale)), float(args.offset));
            normalise_and_store(args, target, unpacked, missing);
        } else {
            normalise_and_store(args, target, __dadd_rn(__dmul_rn(double(value), args.scale), args.offset), missing);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) decode(const DecodeArgs args) {
    // This block's tile is the last one that starts at or before it.
    u32 low = 0, high = args.tile_count;
    while (high - low > 1) {
        const u32 middle = (low + high) / 2;
        if (args.tiles[middle].first_group <= blockIdx.x) low = middle; else high = middle;
    }
    const Tile tile = args.tiles[low];
    switch (args.stored) {
        case I8: return decode_group<signed char, u8>(args, tile);
        case U8: return decode_group<u8, u8>(args, tile);
        case I16: return decode_group<short, u16>(args, tile);
        case U16: return decode_group<u16, u16>(args, tile);
        case I32: return decode_group<int, u32>(args, tile);
        case U32: return decode_group<u32, u32>(args, tile);
        case I64: return decode_group<long long, u64>(args, tile);
        case U64: return decode_group<u64, u64>(args, tile);
        case F32: return decode_group<float, u32>(args, tile);
        case F64: return decode_group<double, u64>(args, tile);
        default: __trap();
    }
}
