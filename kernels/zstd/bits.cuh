// Bounded reads of the input: numbers, and the bit streams that zstd reads backwards.
#pragma once
#include "../types.cuh"

namespace zstd {

__device__ inline u32 highest_bit(u32 value) { return 31 - __clz(value); }

// `count` is below 32.
__device__ inline u32 low_bits(u32 value, u32 count) { return value & ((1u << count) - 1); }

// The top `count` bits of `value`, which may be none. `count` is below 32.
__device__ inline u32 top_bits(u32 value, u32 count) { return __funnelshift_l(value, 0, count); }

// A range of a chunk's input.
struct Section {
    u32 start, end;

    __device__ u32 len() const { return end - start; }
};

// Reads a section from its start. Bytes beyond its end are zero, and reading them is an overrun.
struct ByteReader {
    const u8* input;
    u32 position, end;

    __device__ ByteReader(const u8* input, Section section) : input(input), position(section.start), end(section.end) {}

    __device__ bool has_overrun() const { return position > end; }
    __device__ bool has_more() const { return position < end; }

    // A little-endian number of up to 4 bytes, which starts `ahead` bytes on.
    __device__ u32 peek(u32 bytes, u32 ahead = 0) const {
        u32 number = 0;
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            const u32 index = position + ahead + i;
            if (i < bytes && index < end) number |= u32(__ldg(input + index)) << 8 * i;
        }
        return number;
    }

    __device__ u32 read(u32 bytes) {
        const u32 number = peek(bytes);
        take(bytes);
        return number;
    }

    // Moves past `len` bytes, and returns those of them that exist.
    __device__ Section take(u32 len) {
        const u32 start = min(position, end);
        position = has_overrun() || len > end - start ? end + 1 : start + len;
        return {start, min(position, end)};
    }

    __device__ Section take_rest() { return take(end - min(position, end)); }
};

// A bit stream, which is read from its last byte to its first, and from the high bits of each to the low ones.
// The highest bit that is set in the last byte is padding.
//
// A position counts the bits from the end of the aligned `Unit` that holds the last byte. So the stream is read
// in aligned units, of which the first and the last may hold other bytes too.
template <typename Unit>
struct BackwardStream {
    static constexpr u32 UNIT_BITS = 8 * sizeof(Unit);

    const Unit* first_unit;
    u32 start, end;

    // Whether `section` can be a bit stream at all. The constructor needs that.
    __device__ static bool has_padding(const u8* input, Section section) {
        return section.len() > 0 && __ldg(input + section.end - 1) != 0;
    }

    __device__ BackwardStream(const u8* input, Section section) {
        const u8* const last_byte = input + section.end - 1;
        const u32 bytes_before_last = reinterpret_cast<u64>(last_byte) % sizeof(Unit);
        const u32 bytes_after_last = sizeof(Unit) - 1 - bytes_before_last;
        first_unit = reinterpret_cast<const Unit*>(last_byte - bytes_before_last);
        start = 8 * bytes_after_last + 8 - highest_bit(__ldg(last_byte));
        end = 8 * (bytes_after_last + section.len());
    }

    // Beyond the stream's end, this repeats its last unit.
    __device__ Unit unit(u32 index) const { return *(first_unit - min(index, (end - 1) / UNIT_BITS)); }
};

// Reads a bit stream on one thread, with two loads for each number.
struct BitReader {
    const BackwardStream<u32> stream;
    u32 position;

    __device__ explicit BitReader(const BackwardStream<u32>& stream) : stream(stream), position(stream.start) {}

    __device__ bool has_overrun() const { return position > stream.end; }

    __device__ u32 read(u32 count) {
        const u32 bits = __funnelshift_l(stream.unit(position / 32 + 1), stream.unit(position / 32), position);
        position += count;
        return top_bits(bits, count);
    }
};

}  // namespace zstd
