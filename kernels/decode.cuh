// Turns stored bytes into frames: unshuffle, swap, place, mask, unpack, normalise, narrow.
//
// One launch decodes a whole batch of chunks, each a tile in a table that came up with the bytes.
// Neighbouring threads take neighbouring elements, so loads and stores coalesce in every layout but
// one whose innermost stored axis is time. Where a tile's rows allow it, a thread takes four at a time,
// with one load for each plane and one store, and works out their place once.
//
// src/decode/cpu.rs gives the same bits. Arithmetic is spelled with intrinsics because nvcc would
// otherwise fuse the multiply and the add.
#pragma once
#include "types.cuh"

// `GROUP_ELEMENTS` in src/load/kernel.rs.
constexpr u32 DECODE_GROUP_ELEMENTS = 8192;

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

// So many neighbouring elements, loaded and stored as one.
template <typename T, u32 N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Run {
    T at[N];
};

template <typename Bits, u32 N>
__device__ Run<Bits, N> load_bits(const u8* from, u64 plane, bool big_endian) {
    Run<Bits, N> run = {};
    if (plane == 1 && (N > 1 || reinterpret_cast<u64>(from) % sizeof(Bits) == 0)) {
        run = *reinterpret_cast<const Run<Bits, N>*>(from);
    } else {
#pragma unroll
        for (u32 k = 0; k < sizeof(Bits); k++) {
            const u32 bytes = N > 1 ? *reinterpret_cast<const u32*>(from + k * plane) : from[k * plane];
#pragma unroll
            for (u32 i = 0; i < N; i++) run.at[i] |= Bits(u8(bytes >> 8 * i)) << 8 * k;
        }
    }
    if (big_endian) {
#pragma unroll
        for (Bits& bits : run.at) {
            const u64 swapped = u64(__byte_perm(u32(bits), 0, 0x0123)) << 32 | __byte_perm(u64(bits) >> 32, 0, 0x0123);
            bits = swapped >> (64 - 8 * sizeof(Bits));
        }
    }
    return run;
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

// Stores values as `narrow` makes them, whose bits are `infinity` for a positive infinity. NaNs, and
// the values whose bit is set in `missing`, become the sentinel.
template <typename Out, typename Float, u32 N, typename Narrow>
__device__ void store_as(const DecodeArgs& args, u64 at, Run<Float, N> values, u32 missing, Out infinity, Narrow narrow) {
    Run<Out, N> run;
    bool overflowed = false;
#pragma unroll
    for (u32 i = 0; i < N; i++) {
        const bool is_missing = missing >> i & 1 || isnan(values.at[i]);
        const Out bits = narrow(values.at[i]);
        run.at[i] = is_missing ? Out(args.sentinel) : bits;
        overflowed |= Out(bits << 1) == Out(infinity << 1) && !is_missing && isfinite(values.at[i]);
    }
    *reinterpret_cast<Run<Out, N>*>(static_cast<Out*>(args.target) + at) = run;
    if (overflowed) atomicOr(args.overflowed, 1);
}

template <typename Float, u32 N>
__device__ void store(const DecodeArgs& args, u64 at, Run<Float, N> values, u32 missing) {
    if (args.output == F32) {
        store_as<u32>(args, at, values, missing, 0x7f800000, [](Float value) { return __float_as_uint(float(value)); });
    } else if (args.output == F64) {
        store_as<u64>(args, at, values, missing, 0x7ffull << 52, [](Float value) { return __double_as_longlong(value); });
    } else if (args.output == F16) {
        store_as<u16>(args, at, values, missing, 0x7c00, [](Float value) {
            u16 half;
            asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(before_halving(value)));
            return half;
        });
    } else {
        store_as<u16>(args, at, values, missing, 0x7f80, [](Float value) {
            const u32 bits = __float_as_uint(before_halving(value));
            return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // to the nearest, ties to even
        });
    }
}

// Unpacks, normalises and stores.
template <typename Stored, u32 N>
__device__ void finish(const DecodeArgs& args, u64 at, Run<Stored, N> stored, u32 missing) {
    Run<double, N> wide;
    if (args.arithmetic == IN_F32) {
        Run<float, N> narrow;
#pragma unroll
        for (u32 i = 0; i < N; i++) {
            narrow.at[i] = __fadd_rn(__fmul_rn(float(stored.at[i]), float(args.scale)), float(args.offset));
        }
        if (!args.levels) return store(args, at, narrow, missing);
#pragma unroll
        for (u32 i = 0; i < N; i++) wide.at[i] = narrow.at[i];
    } else {
#pragma unroll
        for (u32 i = 0; i < N; i++) wide.at[i] = __dadd_rn(__dmul_rn(double(stored.at[i]), args.scale), args.offset);
    }
    if (args.levels) {
        const double2 level = args.levels[args.level_count == 1 ? 0 : at / args.level_len % args.level_count];
#pragma unroll
        for (double& value : wide.at) value = __ddiv_rn(__dsub_rn(value, level.x), level.y);
    }
    store(args, at, wide, missing);
}

// Stored bits, and the element of the target that the first of them is.
template <typename Bits, u32 N>
struct Fetched {
    Run<Bits, N> bits;
    u64 target;
};

template <typename Bits, u32 N>
__device__ Fetched<Bits, N> fetch(const DecodeArgs& args, const Tile& tile, u32 element) {
    u64 source = tile.source, target = tile.target;
#pragma unroll
    for (int axis = 3; axis >= 0; axis--) {
        const u32 count = tile.count[axis], outer = element < count ? 0 : element / count;
        const u32 index = element - outer * count;
        source += index * tile.source_stride[axis];
        target += index * tile.target_stride[axis];
        if ((element = outer) == 0) break;
    }
    return {load_bits<Bits, N>(args.source + source, tile.plane, args.big_endian), target};
}

template <typename Stored, typename Bits, u32 N>
__device__ void decode_runs(const DecodeArgs& args, const Tile& tile) {
    const u32 elements = tile.count[0] * tile.count[1] * tile.count[2] * tile.count[3];
    const u32 first = (blockIdx.x - tile.first_group) * DECODE_GROUP_ELEMENTS;
    const u32 end = min(elements, first + DECODE_GROUP_ELEMENTS);
#pragma unroll 1
    for (u32 element = first + N * threadIdx.x; element < end; element += N * THREADS) {
        const auto [bits, target] = fetch<Bits, N>(args, tile, element);
        if (args.arithmetic == RAW) {
            *reinterpret_cast<Run<Bits, N>*>(static_cast<Bits*>(args.target) + target) = bits;
            continue;
        }
        Run<Stored, N> values;
        u32 missing = 0;
#pragma unroll
        for (u32 i = 0; i < N; i++) {
            const Stored value = values.at[i] = from_low_bits<Stored>(bits.at[i]);
            missing |= (value < from_low_bits<Stored>(args.low) || value > from_low_bits<Stored>(args.high)) << i;
        }
#pragma unroll 1
        for (u32 listed = 0; listed < args.missing_count; listed++) {
#pragma unroll
            for (u32 i = 0; i < N; i++) missing |= (values.at[i] == from_low_bits<Stored>(args.missing[listed])) << i;
        }
        finish(args, target, values, missing);
    }
}

// Whether the tile's rows are runs of four elements that are dense and aligned at both ends, and that
// lie within one level.
template <typename Bits>
__device__ bool is_in_fours(const DecodeArgs& args, const Tile& tile) {
    const bool is_shuffled = tile.plane != 1;
    u64 sources = reinterpret_cast<u64>(args.source + tile.source) | (is_shuffled ? tile.plane : 0);
    u64 targets = tile.target | tile.count[3] | (args.level_count > 1 ? args.level_len : 0);
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        sources |= tile.source_stride[axis];
        targets |= tile.target_stride[axis];
    }
    return tile.source_stride[3] == (is_shuffled ? 1 : sizeof(Bits)) && tile.target_stride[3] == 1 &&
           sources % (is_shuffled ? 4 : alignof(Run<Bits, 4>)) == 0 && targets % 4 == 0 &&
           reinterpret_cast<u64>(args.target) % 16 == 0;
}

template <typename Stored, typename Bits>
__device__ void decode_group(const DecodeArgs& args, const Tile& tile) {
    if (is_in_fours<Bits>(args, tile)) decode_runs<Stored, Bits, 4>(args, tile);
    else decode_runs<Stored, Bits, 1>(args, tile);
}

// This block's tile is the last one that starts at or before it. Tiles are mostly alike, so the search
// begins where it would then lie.
__device__ inline const Tile& find_tile(const DecodeArgs& args) {
    const auto has_begun = [&](u32 tile) { return args.tiles[tile].first_group <= blockIdx.x; };
    const u32 guess = u64(blockIdx.x) * args.tile_count / gridDim.x;
    u32 low = 0, high = args.tile_count;
    if (has_begun(guess)) low = guess; else high = guess;
    if (low + 1 < high && !has_begun(low + 1)) high = low + 1;
    while (high - low > 1) {
        const u32 middle = (low + high) / 2;
        if (has_begun(middle)) low = middle; else high = middle;
    }
    return args.tiles[low];
}

extern "C" __global__ void __launch_bounds__(THREADS) decode(const DecodeArgs args) {
    const Tile& tile = find_tile(args);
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
