//! Writes frames block by block, with sequences that libzstd would not choose.

use ncfeed::testing::{StoredStreams, StreamCompressor};

pub const MAGIC: [u8; 4] = 0xfd2f_b528u32.to_le_bytes();
pub const MAX_BLOCK_BYTES: usize = 128 << 10;

/// The extra bits of the codes after those that have none.
const LITERAL_LENGTH_BITS: [u32; 20] =
    [1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];
const MATCH_LENGTH_BITS: [u32; 21] =
    [1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16];

#[derive(Clone, Copy)]
pub struct Sequence {
    pub literal_len: usize,
    /// 1 to 3 repeat an offset. Any other is an offset plus 3.
    pub offset_value: usize,
    pub match_len: usize,
}

pub fn sequence(literal_len: usize, offset_value: usize, match_len: usize) -> Sequence {
    Sequence { literal_len, offset_value, match_len }
}

/// A value as a symbol, and the extra bits that follow it.
#[derive(Clone, Copy)]
struct Coded {
    symbol: u8,
    extra: usize,
    extra_bits: u32,
}

fn code(value: usize, min_value: usize, bits_by_symbol: impl Iterator<Item = u32>) -> Coded {
    let mut extra = value - min_value;
    for (symbol, extra_bits) in (0..).zip(bits_by_symbol) {
        match extra.checked_sub(1 << extra_bits) {
            Some(rest) => extra = rest,
            None => return Coded { symbol, extra, extra_bits },
        }
    }
    panic!("{value} has no code");
}

impl Sequence {
    /// In the order of the tables.
    fn coded(self) -> [Coded; 3] {
        [
            code(self.literal_len, 0, [0; 16].into_iter().chain(LITERAL_LENGTH_BITS)),
            code(self.offset_value, 1, 0..32),
            code(self.match_len, 3, [0; 32].into_iter().chain(MATCH_LENGTH_BITS)),
        ]
    }
}

#[derive(Clone)]
pub struct Frame {
    /// After the magic number.
    pub header: Vec<u8>,
    /// Each with its header, which does not say yet which is the last.
    pub blocks: Vec<Vec<u8>>,
    pub output_len: usize,
    pub last_symbols: [Option<u8>; 3],
}

impl Frame {
    /// With a window of 16 MiB, and no length.
    pub fn new() -> Self {
        Self {
            header: vec![0, 14 << 3],
            blocks: Vec::new(),
            output_len: 0,
            last_symbols: [None; 3],
        }
    }

    fn block(mut self, kind: usize, stated_len: usize, contents: &[u8], output_len: usize) -> Self {
        self.blocks.push([&(stated_len << 3 | kind << 1).to_le_bytes()[..3], contents].concat());
        self.output_len += output_len;
        self
    }

    pub fn raw(self, bytes: &[u8]) -> Self {
        self.block(0, bytes.len(), bytes, bytes.len())
    }

    pub fn rle(self, byte: u8, len: usize) -> Self {
        self.block(1, len, &[byte], len)
    }

    pub fn compressed(self, contents: &[u8], output_len: usize) -> Self {
        self.block(2, contents.len(), contents, output_len)
    }

    /// A block of sequences that differ only in their extra bits, so that each table has one symbol. A table
    /// that the last such block had is repeated.
    pub fn sequences(mut self, literals: &[u8], sequences: &[Sequence]) -> Self {
        let is_rle = literals.len() > 1 && literals.iter().all(|&byte| byte == literals[0]);
        let literals_header = literals.len() << 4 | 3 << 2 | usize::from(is_rle);
        let mut contents = literals_header.to_le_bytes()[..3].to_vec();
        contents.extend(if is_rle { &literals[..1] } else { literals });
        contents.extend(match sequences.len() {
            count @ ..128 => vec![count as u8],
            count @ ..0x7f00 => vec![(128 + count / 256) as u8, count as u8],
            count => vec![255, count as u8, ((count - 0x7f00) / 256) as u8],
        });

        let symbols = sequences[0].coded().map(|coded| coded.symbol);
        let modes_position = contents.len();
        contents.push(0);
        for (code, symbol) in symbols.into_iter().enumerate() {
            let is_repeated = self.last_symbols[code].replace(symbol) == Some(symbol);
            contents[modes_position] |= if is_repeated { 3 } else { 1 } << (6 - 2 * code);
            contents.extend((!is_repeated).then_some(symbol));
        }

        let mut bits = Vec::new();
        for sequence in sequences.iter().rev() {
            let [literal_len, offset, match_len] = sequence.coded();
            assert_eq!([literal_len.symbol, offset.symbol, match_len.symbol], symbols);
            for Coded { extra, extra_bits, .. } in [literal_len, match_len, offset] {
                bits.extend((0..extra_bits).map(|bit| (extra >> bit & 1) as u8));
            }
        }
        bits.push(1);
        contents.extend(
            bits.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit)),
        );
        let match_bytes: usize = sequences.iter().map(|sequence| sequence.match_len).sum();
        self.compressed(&contents, literals.len() + match_bytes)
    }

    pub fn chunk(mut self) -> StoredStreams {
        self.blocks.last_mut().unwrap()[0] |= 1;
        let bytes = [&MAGIC[..], &self.header, &self.blocks.concat()].concat();
        StoredStreams::of_chunk(StreamCompressor::Zstd, bytes, self.output_len)
    }
}
