// Lists the blocks of a chunk from their headers alone (RFC 8878, 3.1), on one thread.
//
// A block may use the Huffman tree and the sequence tables of earlier blocks. The walk notes where those are
// described, so that every block can be decoded by itself.
#pragma once
#include "job.cuh"

namespace zstd {

// Each function returns whether the input is sound as far as it has read, and within the kernel's limits.
class Walker {
    static constexpr u32 FRAME_MAGIC = 0xfd2fb528, SKIPPABLE_MAGIC = 0x184d2a50;

    struct FrameHeader {
        u32 max_block_bytes;
        u32 content_len;  // or `NONE`
        bool has_checksum;
    };

    // What a block takes over from the earlier blocks of its frame.
    struct Inherited {
        Section tree = {};
        u32 table_blocks[CODES] = {NONE, NONE, NONE};
    };

    const Chunk chunk;
    const u8* const input;
    Block* const blocks;
    u32 block_count = 0, sequence_count = 0, skipped_frames = 0;

    __device__ static Block only_literals(LiteralsKind kind, u32 len, Section stored) {
        Block block = {};
        block.literals = {kind, len, stored, {}};
        block.frame_len = block.checksum_position = block.stream_end = NONE;
        return block;
    }

    __device__ bool add(Block block) {
        block.output_len = block.literals.len;
        block.offsets = RepeatOffsets::unchanged();
        block.first_sequence = sequence_count;
        sequence_count += block.sequence_count;
        if (block_count == chunk.max_blocks() || sequence_count > chunk.max_sequences()) return false;
        blocks[block_count++] = block;
        return true;
    }

    __device__ static bool read_frame_header(ByteReader& reader, FrameHeader& header) {
        constexpr u32 HAS_CHECKSUM = 1 << 2, RESERVED = 1 << 3, SINGLE_SEGMENT = 1 << 5;
        constexpr u32 MIN_WINDOW_LOG = 10, MAX_WINDOW_LOG = 31;
        const u32 descriptor = reader.read(1);
        const bool has_window = !(descriptor & SINGLE_SEGMENT);
        const u32 window = has_window ? reader.read(1) : 0;
        const u32 dictionary = reader.read((1 << descriptor % 4) / 2);
        const u32 len_bytes = descriptor >> 6 ? 1 << (descriptor >> 6) : !has_window;
        const u32 content_len = reader.read(min(len_bytes, 4u)) + (len_bytes == 2 ? 256 : 0);
        const bool is_too_long = (len_bytes == 8 && reader.read(4) != 0) || content_len == NONE;
        const u32 window_log = MIN_WINDOW_LOG + window / 8;
        if (descriptor & RESERVED || dictionary != 0 || is_too_long || window_log > MAX_WINDOW_LOG) return false;

        const u32 window_bytes = has_window ? (8 + window % 8) << (window_log - 3) : content_len;
        header = {min(window_bytes, MAX_BLOCK_BYTES), len_bytes ? content_len : NONE, (descriptor & HAS_CHECKSUM) != 0};
        return true;
    }

    // The first byte is the length of weights that are compressed, or tells the number of 4-bit weights.
    __device__ static Section take_tree(ByteReader& reader) {
        const u32 header = reader.peek(1);
        return reader.take(1 + (header < 128 ? header : (header - 127 + 1) / 2));
    }

    __device__ bool read_literals(ByteReader& reader, Inherited& inherited, Literals& literals) const {
        enum Type : u32 { RAW_TYPE, RLE_TYPE, WITH_TREE, TREELESS };
        const u32 type = reader.peek(1) % 4, size_format = reader.peek(1) / 4 % 4;
        if (type == RAW_TYPE || type == RLE_TYPE) {
            const u32 len = size_format % 2 == 0 ? reader.read(1) >> 3 : reader.read(size_format == 1 ? 2 : 3) >> 4;
            literals = {type == RAW_TYPE ? RAW : RLE, len, reader.take(type == RAW_TYPE ? len : 1), {}};
            return true;
        }
        const u32 header_bytes = max(size_format + 2, 3u), len_bits = 4 * header_bytes - 2;
        const u64 lens = (reader.peek(4) | u64(reader.peek(1, 4)) << 32) >> 4;
        reader.take(header_bytes);
        ByteReader stored(input, reader.take(low_bits(lens >> len_bits, len_bits)));
        if (type == WITH_TREE) inherited.tree = take_tree(stored);
        const LiteralsKind kind = size_format == 0 ? ONE_HUFFMAN_STREAM : FOUR_HUFFMAN_STREAMS;
        literals = {kind, low_bits(lens, len_bits), stored.take_rest(), inherited.tree};
        const u32 min_len = kind == ONE_HUFFMAN_STREAM ? 1 : 6;
        return !stored.has_overrun() && inherited.tree.len() > 0 && literals.len >= min_len;
    }

    __device__ static u32 read_sequence_count(ByteReader& reader) {
        const u32 first = reader.read(1);
        if (first < 128) return first;
        return first < 255 ? (first - 128) * 256 + reader.read(1) : reader.read(2) + 0x7f00;
    }

    __device__ bool read_compressed_block(ByteReader reader, Inherited& inherited, Block& block) const {
        if (!read_literals(reader, inherited, block.literals)) return false;
        block.sequence_count = read_sequence_count(reader);
        if (reader.has_overrun()) return false;
        if (block.sequence_count == 0) return !reader.has_more();

        const u32 modes = reader.peek(1);
        block.sequences = reader.take_rest();
        bool has_tables = block.sequences.len() > 0 && modes % 4 == 0;
#pragma unroll
        for (u32 code = 0; code < CODES; code++) {
            if (table_mode(modes, code) != REPEATED_TABLE) inherited.table_blocks[code] = block_count;
            block.table_blocks[code] = inherited.table_blocks[code];
            has_tables &= block.table_blocks[code] != NONE;
        }
        return has_tables;
    }

    __device__ bool walk_frame(ByteReader& reader) {
        enum Type : u32 { RAW_BLOCK, RLE_BLOCK, COMPRESSED_BLOCK, RESERVED_BLOCK };
        FrameHeader frame;
        if (!read_frame_header(reader, frame)) return false;
        Inherited inherited;
        for (bool is_first = true, is_last = false; !is_last; is_first = false) {
            const u32 header = reader.read(3), type = header / 2 % 4, len = header / 8;
            is_last = header % 2;
            const Section stored = reader.take(type == RLE_BLOCK ? 1 : len);
            Block block = only_literals(type == RLE_BLOCK ? RLE : RAW, len, stored);
            if (type == COMPRESSED_BLOCK && !read_compressed_block({input, stored}, inherited, block)) return false;
            block.max_output_len = frame.max_block_bytes;
            block.starts_frame = is_first;
            if (is_last) block.frame_len = frame.content_len;
            if (is_last && frame.has_checksum) block.checksum_position = reader.take(4).start;
            const bool is_too_long = max(len, block.literals.len) > frame.max_block_bytes;
            if (type == RESERVED_BLOCK || is_too_long || reader.has_overrun() || !add(block)) return false;
        }
        if (frame.has_checksum) chunk.job.has_checksums = true;
        return true;
    }

    __device__ bool walk_frames(ByteReader reader) {
        while (reader.has_more()) {
            const u32 magic = reader.read(4);
            if (magic / 16 == SKIPPABLE_MAGIC / 16 && skipped_frames++ < chunk.max_blocks()) {
                reader.take(reader.read(4));
            } else if (magic != FRAME_MAGIC || !walk_frame(reader)) {
                return false;
            }
        }
        return !reader.has_overrun();
    }

    __device__ bool add_uncompressed(ByteReader reader) {
        while (reader.has_more()) {
            const Section stored = reader.take(min(reader.end - reader.position, MAX_BLOCK_BYTES));
            if (!add(only_literals(RAW, stored.len(), stored))) return false;
        }
        return true;
    }

    // A stream is a whole chunk, or one of the equal parts of a Blosc block.
    __device__ bool walk_stream(Section stored, bool is_compressed, u32 output_end) {
        const u32 first_block = block_count;
        const ByteReader reader(input, stored);
        const bool is_sound = is_compressed ? walk_frames(reader) : add_uncompressed(reader);
        if (!is_sound || block_count == first_block) return false;
        blocks[block_count - 1].stream_end = output_end;
        return true;
    }

public:
    __device__ explicit Walker(const Chunk& chunk) : chunk(chunk), input(chunk.job.input), blocks(chunk.blocks()) {}

    __device__ bool walk() {
        const u32 blosc_streams = chunk.job.blosc_streams, streams = max(blosc_streams, 1u);
        const u32 stream_len = chunk.job.output_len / streams;
        ByteReader reader(input, {0, chunk.job.input_len});
        for (u32 stream = 0; stream < streams; stream++) {
            const Section stored = blosc_streams ? reader.take(reader.read(4)) : reader.take_rest();
            const bool is_compressed = blosc_streams == 0 || stored.len() != stream_len;
            if (reader.has_overrun() || !walk_stream(stored, is_compressed, (stream + 1) * stream_len)) return false;
        }
        chunk.job.block_count = block_count;
        return true;
    }
};

}  // namespace zstd
