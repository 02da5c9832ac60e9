// Finds the sequences of an LZ4 stream.
//
// A sequence is a token, more bytes of the literals' length, the literals, an offset of two bytes, and more
// bytes of the match's length. Each half of the token is a length, and 15 says that more bytes are to be added,
// up to the first that is not 255. The last sequence of a stream ends after its literals.
#pragma once
#include "stream.cuh"

namespace lz4 {

constexpr u32 MIN_MATCH = 4;
constexpr u32 OFFSET_BYTES = 2;
constexpr u32 MORE_IN_TOKEN = 15, MORE_IN_BYTE = 255;
// The positions at which a batch's sequences may start.
constexpr u32 WINDOW = 256;

struct ParseMemory {
    // For each position of the window, the next sequence's if a short one starts there, and else 0.
    u16 next[WINDOW];
};

// A sequence that is not the last, and has at most one more byte for each length.
struct ShortSequence {
    u32 literals, literal_len, match_len;
    u32 input_end;  // 0 if the sequence is not short
};

__device__ inline ShortSequence parse_short_sequence(const Stream& stream, u32 position) {
    const u32 token = stream.input_byte(position), after_token = stream.input_byte(position + 1);
    const bool has_more_literals = token >> 4 == MORE_IN_TOKEN, has_more_match = (token & 15) == MORE_IN_TOKEN;
    const u32 literals = position + 1 + has_more_literals;
    const u32 literal_len = (token >> 4) + (has_more_literals ? after_token : 0);
    const u32 after_offset = literals + literal_len + OFFSET_BYTES;
    const u32 more_match = has_more_match ? stream.input_byte(after_offset) : 0;
    const u32 end = after_offset + has_more_match;
    const bool is_short =
        !(has_more_literals && after_token == MORE_IN_BYTE) && more_match != MORE_IN_BYTE && end < stream.input_len;
    return {literals, literal_len, MIN_MATCH + (token & 15) + more_match, is_short ? end : 0};
}

__device__ inline u32 load_offset(const Stream& stream, u32 position) {
    return stream.input_byte(position) | stream.input_byte(position + 1) << 8;
}

// Where the bytes of one sequence come from.
struct alignas(16) Placement {
    u32 output_start, match_start;
    u32 literals;  // in the input
    u32 offset;
};

// Consecutive short sequences, one for each of the first `count` lanes. All lanes agree on all but `own`.
struct Batch {
    u32 count;
    bool is_valid;
    u32 input_end, output_end;
    Placement own;
};

// The batch is empty if the sequence at `input_position` is not short.
__device__ inline Batch parse_batch(const Stream& stream, u32 input_position, u32 output_position,
                                    ParseMemory& memory) {
    // Loading all before storing any lets the loads overlap.
    u32 ends[WINDOW / LANES];
#pragma unroll
    for (u32 row = 0; row < WINDOW / LANES; row++) {
        ends[row] = parse_short_sequence(stream, input_position + row * LANES + lane()).input_end;
    }
    __syncwarp();
#pragma unroll
    for (u32 row = 0; row < WINDOW / LANES; row++) {
        memory.next[row * LANES + lane()] = ends[row] ? ends[row] - input_position : 0;
    }
    __syncwarp();

    u32 count = 0, position = 0, own_position = 0;
    while (count < LANES && position < WINDOW) {
        const u32 next = memory.next[position];
        if (next == 0) break;
        if (count++ == lane()) own_position = position;
        position = next;
    }
    if (count == 0) return {};

    const bool is_active = lane() < count;
    const ShortSequence own = parse_short_sequence(stream, input_position + own_position);
    const u32 offset = load_offset(stream, own.literals + own.literal_len);
    const u32 own_end = output_position + sum_up_to_lane(is_active ? own.literal_len + own.match_len : 0);
    const u32 match_start = own_end - own.match_len;
    const bool is_wrong = is_active && (offset == 0 || offset > match_start || own_end > stream.output_len);
    const bool is_valid = __ballot_sync(ALL_LANES, is_wrong) == 0;
    const u32 output_end = from_last_lane(own_end);
    const Placement placement = {match_start - own.literal_len, match_start, own.literals, offset};
    return {count, is_valid, input_position + position, output_end, placement};
}

// Any sequence, which all lanes have alike.
struct LongSequence {
    bool is_valid;
    u32 literals, literal_len, offset;
    u32 match_len;  // 0 in the last sequence
    u32 input_end;
};

// A length that starts as half a token. Moves `position` past its further bytes, which may be past the input.
// It stops early at a length that no output has room for.
__device__ inline u32 parse_length(const Stream& stream, u32 in_token, u32& position) {
    u32 len = in_token;
    while (in_token == MORE_IN_TOKEN && len <= stream.output_len) {
        const u32 byte = stream.input_byte(position + lane());
        const u32 last_bytes = __ballot_sync(ALL_LANES, byte != MORE_IN_BYTE);
        const u32 full_bytes = last_bytes ? __ffs(last_bytes) - 1 : LANES;
        len += full_bytes * MORE_IN_BYTE;
        position += full_bytes;
        if (last_bytes) {
            position++;
            return len + __shfl_sync(ALL_LANES, byte, full_bytes);
        }
    }
    return len;
}

__device__ inline LongSequence parse_long_sequence(const Stream& stream, u32 position, u32 output_position) {
    const u32 token = stream.input_byte(position++);
    const u32 literal_len = parse_length(stream, token >> 4, position);
    const u32 literals = position, match_start = output_position + literal_len;
    position += literal_len;
    if (position > stream.input_len || match_start > stream.output_len) return {};
    if (position == stream.input_len) return {true, literals, literal_len, 0, 0, position};

    const u32 offset = load_offset(stream, position);
    position += OFFSET_BYTES;
    const u32 match_len = MIN_MATCH + parse_length(stream, token & 15, position);
    const bool is_valid = position < stream.input_len && offset != 0 && offset <= match_start &&
                          match_start + match_len <= stream.output_len;
    return {is_valid, literals, literal_len, offset, match_len, position};
}

}  // namespace lz4
