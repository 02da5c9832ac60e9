//! Counts the stored bytes, literals and matches of zlib streams (RFC 1950 and RFC 1951).

const END_OF_BLOCK: usize = 256;
const MAX_CODE_BITS: usize = 15;
const CODE_LENGTH_ORDER: [usize; 19] =
    [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];

#[derive(Default)]
pub struct TokenCounts {
    /// Bytes in stored blocks, which have no tokens.
    pub stored_bytes: usize,
    pub literals: usize,
    pub matches: usize,
    pub matched_bytes: usize,
    /// Bits in Huffman blocks, without their headers.
    pub token_bits: usize,
}

impl TokenCounts {
    pub fn inflated_bytes(&self) -> usize {
        self.stored_bytes + self.literals + self.matched_bytes
    }

    /// Panics on a damaged stream, so inflate it first.
    pub fn add_stream(&mut self, zlib: &[u8]) {
        let mut bits = BitReader { bytes: &zlib[2..], position: 0 };
        loop {
            let is_last = bits.read(1) == 1;
            match bits.read(2) {
                0 => self.add_stored_block(&mut bits),
                1 => self.add_huffman_block(&BlockCodes::fixed(), &mut bits),
                _ => self.add_huffman_block(&BlockCodes::read(&mut bits), &mut bits),
            }
            if is_last {
                return;
            }
        }
    }

    fn add_stored_block(&mut self, bits: &mut BitReader<'_>) {
        bits.position = bits.position.next_multiple_of(8);
        let len = bits.read(16);
        // The length's complement comes before the bytes.
        bits.position += 16 + 8 * len;
        self.stored_bytes += len;
    }

    fn add_huffman_block(&mut self, codes: &BlockCodes, bits: &mut BitReader<'_>) {
        let start = bits.position;
        loop {
            match codes.literals_and_lengths.decode(bits) {
                ..END_OF_BLOCK => self.literals += 1,
                END_OF_BLOCK => break,
                symbol => {
                    self.matches += 1;
                    self.matched_bytes += read_match_length(symbol, bits);
                    let distance_symbol = codes.distances.decode(bits);
                    bits.position += (distance_symbol / 2).saturating_sub(1);
                }
            }
        }
        self.token_bits += bits.position - start;
    }
}

fn read_match_length(symbol: usize, bits: &mut BitReader<'_>) -> usize {
    match symbol - (END_OF_BLOCK + 1) {
        index @ ..8 => 3 + index,
        index @ 8..28 => {
            let extra_bits = index / 4 - 1;
            3 + ((4 + index % 4) << extra_bits) + bits.read(extra_bits)
        }
        _ => 258,
    }
}

struct BitReader<'a> {
    bytes: &'a [u8],
    /// In bits.
    position: usize,
}

impl BitReader<'_> {
    fn read(&mut self, count: usize) -> usize {
        let mut value = 0;
        for shift in 0..count {
            let bit = (self.bytes[self.position / 8] >> (self.position % 8)) & 1;
            value |= usize::from(bit) << shift;
            self.position += 1;
        }
        value
    }
}

/// A canonical Huffman code.
struct HuffmanCode {
    /// For each code length from 1, its symbols in rising order.
    symbols_by_length: [Vec<usize>; MAX_CODE_BITS],
}

impl HuffmanCode {
    fn new(lengths: &[usize]) -> Self {
        let mut symbols_by_length = [const { Vec::new() }; MAX_CODE_BITS];
        for (symbol, &length) in lengths.iter().enumerate().filter(|(_, length)| **length > 0) {
            symbols_by_length[length - 1].push(symbol);
        }
        Self { symbols_by_length }
    }

    fn decode(&self, bits: &mut BitReader<'_>) -> usize {
        // The bits so far, less the first code of their length.
        let mut index = 0;
        for symbols in &self.symbols_by_length {
            index = 2 * index + bits.read(1);
            if index < symbols.len() {
                return symbols[index];
            }
            index -= symbols.len();
        }
        panic!("an invalid Huffman code ends at bit {}", bits.position)
    }
}

struct BlockCodes {
    literals_and_lengths: HuffmanCode,
    distances: HuffmanCode,
}

impl BlockCodes {
    fn fixed() -> Self {
        let lengths = [&[8; 144][..], &[9; 112], &[7; 24], &[8; 8]].concat();
        Self {
            literals_and_lengths: HuffmanCode::new(&lengths),
            distances: HuffmanCode::new(&[5; 32]),
        }
    }

    /// Reads the header of a dynamic block.
    fn read(bits: &mut BitReader<'_>) -> Self {
        let literal_count = 257 + bits.read(5);
        let distance_count = 1 + bits.read(5);
        let header_count = 4 + bits.read(4);
        let mut header_lengths = [0; CODE_LENGTH_ORDER.len()];
        for &symbol in &CODE_LENGTH_ORDER[..header_count] {
            header_lengths[symbol] = bits.read(3);
        }
        let header_code = HuffmanCode::new(&header_lengths);

        let mut lengths = Vec::new();
        while lengths.len() < literal_count + distance_count {
            let len = lengths.len();
            match header_code.decode(bits) {
                16 => lengths.resize(len + 3 + bits.read(2), lengths[len - 1]),
                17 => lengths.resize(len + 3 + bits.read(3), 0),
                18 => lengths.resize(len + 11 + bits.read(7), 0),
                length => lengths.push(length),
            }
        }
        Self {
            literals_and_lengths: HuffmanCode::new(&lengths[..literal_count]),
            distances: HuffmanCode::new(&lengths[literal_count..][..distance_count]),
        }
    }
}
