// The header of a deflate block (RFC 1951, 3.2.3 and 3.2.4).
#pragma once
#include "tokens.cuh"

enum DeflateBlockType : u32 { STORED, FIXED, DYNAMIC };

// A header starts with one bit that marks the last deflate block, and two for the type.
constexpr u32 BLOCK_START_BITS = 3;

struct BlockHeader {
    bool is_valid, is_last, is_stored;
    u32 body;          // the bit position of the first token or stored byte
    u32 stored_bytes;  // zero unless it is stored

    __device__ u32 stored_end() const { return body + 8 * stored_bytes; }
};

// Reads a header as that of a stored deflate block. It is not valid if it is of another type.
__device__ inline BlockHeader read_stored_header(const Input& input, u32 position) {
    const u32 bits = input.peek(position), lengths_start = (position + BLOCK_START_BITS + 7) / 8 * 8;
    const u32 lengths = input.peek(lengths_start), len = lengths & 0xffff;
    return {(bits >> 1 & 3) == STORED && len == ~lengths >> 16, bool(bits & 1), true, lengths_start + 32, len};
}

// Reads any header, and builds its Huffman codes. Every thread calls this.
__device__ inline BlockHeader read_block_header(const Input& input, u32 position, TokenDecoder& tokens) {
    const u32 bits = input.peek(position), type = bits >> 1 & 3;
    if (type == STORED) return read_stored_header(input, position);
    position += BLOCK_START_BITS;
    if (type == FIXED) tokens.set_fixed();
    const bool is_valid = type == FIXED || (type == DYNAMIC && tokens.read_dynamic(input, position));
    return {is_valid, bool(bits & 1), false, position, 0};
}

// A stored deflate block that is not the last starts with three zero bits, and then zeros pad it to a whole
// byte. A search cannot tell where among those zeros it starts, so all agree on the last possible position.
__device__ inline u32 canonical_block_start(const Input& input, u32 position) {
    const auto starts_stored_block = [&](u32 start) { return low_bits(input.peek(start), BLOCK_START_BITS) == 0; };
    const u32 last = (position + BLOCK_START_BITS + 7) / 8 * 8 - BLOCK_START_BITS;
    return starts_stored_block(position) && starts_stored_block(last) ? last : position;
}
