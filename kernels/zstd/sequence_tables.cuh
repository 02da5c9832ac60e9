// The three codes of a sequence, and their tables (RFC 8878, 3.1.1.3.2).
#pragma once
#include "fse.cuh"
#include "job.cuh"

namespace zstd {

struct CodeDefinition {
    u32 symbol_count, max_accuracy_log;
    u32 predefined_symbol_count, predefined_accuracy_log;
    signed char predefined_counts[Distribution::MAX_SYMBOLS];
    // The first symbol stands for `min_value`, and each for as many values as its extra bits can tell apart.
    u32 min_value;
    u8 extra_bits[Distribution::MAX_SYMBOLS];
    u32 baselines[Distribution::MAX_SYMBOLS];

    constexpr CodeDefinition with_baselines() const {
        CodeDefinition code = *this;
        for (u32 symbol = 0, value = min_value; symbol < symbol_count; value += 1u << extra_bits[symbol++]) {
            code.baselines[symbol] = value;
        }
        return code;
    }
};

__device__ const CodeDefinition CODE_DEFINITIONS[CODES] = {
    CodeDefinition{
        36, 9, 36, 6,
        {4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1,
         2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1},
        0,
        {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
         1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
        {},
    }.with_baselines(),
    CodeDefinition{
        32, 8, 29, 5,
        {1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1},
        1,
        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15,
         16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31},
        {},
    }.with_baselines(),
    CodeDefinition{
        53, 9, 53, 6,
        {1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
         1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1},
        3,
        {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
         0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
        {},
    }.with_baselines(),
};

// In shared memory.
struct SequenceTables {
    // The table of offsets is half as large as the other two.
    FseEntry entries[512 + 256 + 512];
    // The last is for the lane that builds no table.
    Distribution distributions[CODES + 1];

    __device__ FseEntry* table(u32 code) { return entries + (code == LITERAL_LENGTH ? 0 : code == OFFSET ? 512 : 768); }
};

// Moves `reader` past what a block says of a code's table, and returns whether that is sound. A repeated table
// leaves `distribution` as it is.
__device__ inline bool read_distribution(ByteReader& reader, TableMode mode, u32 code, Distribution& distribution) {
    const CodeDefinition& definition = CODE_DEFINITIONS[code];
    if (mode == DESCRIBED_TABLE) return distribution.read(reader, definition.max_accuracy_log, definition.symbol_count);
    if (mode == PREDEFINED_TABLE) {
        distribution.accuracy_log = definition.predefined_accuracy_log;
        distribution.symbol_count = definition.predefined_symbol_count;
        for (u32 symbol = 0; symbol < definition.predefined_symbol_count; symbol++) {
            distribution.counts[symbol] = definition.predefined_counts[symbol];
        }
    } else if (mode == RLE_TABLE) {
        const u32 only_symbol = reader.read(1);
        if (only_symbol >= definition.symbol_count) return false;
        distribution.accuracy_log = 0;
        distribution.symbol_count = only_symbol + 1;
        for (u32 symbol = 0; symbol <= only_symbol; symbol++) distribution.counts[symbol] = symbol == only_symbol;
    }
    return !reader.has_overrun();
}

// Reads the tables of a block's `sequences` up to that of `last_code`, since only reading one tells its length.
// Returns the bytes after them, which are none if the tables are not sound.
__device__ inline Section read_distributions(const u8* input, Section sequences, u32 last_code,
                                             Distribution& distribution) {
    ByteReader reader(input, sequences);
    const u32 modes = reader.read(1);
    for (u32 code = 0; code <= last_code; code++) {
        if (!read_distribution(reader, table_mode(modes, code), code, distribution)) return {};
    }
    return reader.take_rest();
}

// Builds a block's tables, and returns its bit stream, which is empty if they are not sound. Every lane calls
// this. Three lanes build a table each, while a fourth finds the bit stream.
__device__ inline Section build_sequence_tables(const Chunk& chunk, const Block& block, SequenceTables& tables) {
    constexpr u32 STREAM_LANE = CODES;
    Section rest = {};
    if (lane() <= STREAM_LANE) {
        const u32 code = min(lane(), u32(MATCH_LENGTH));
        const Block& source = lane() == STREAM_LANE ? block : chunk.blocks()[block.table_blocks[code]];
        rest = read_distributions(chunk.job.input, source.sequences, code, tables.distributions[lane()]);
    }
    if (__ballot_sync(ALL_LANES, lane() <= STREAM_LANE && rest.len() == 0)) return {};
    if (lane() < CODES) {
        const u8* const extra_bits = CODE_DEFINITIONS[lane()].extra_bits;
        tables.distributions[lane()].build_table(tables.table(lane()), [&](u32 symbol) { return extra_bits[symbol]; });
    }
    __syncwarp();
    return {__shfl_sync(ALL_LANES, rest.start, STREAM_LANE), __shfl_sync(ALL_LANES, rest.end, STREAM_LANE)};
}

}  // namespace zstd
