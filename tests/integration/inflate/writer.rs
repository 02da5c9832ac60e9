//! Writes deflate streams bit by bit, with codes that no compressor would choose.

use crate::support::Random;

/// A literal, or a length and a distance.
#[derive(Clone, Copy)]
pub enum Token {
    Byte(u8),
    Match(usize, usize),
}

/// The lengths of a block's codewords: for literals and lengths, and for distances.
#[derive(Clone)]
pub struct Codes(pub Vec<u8>, pub Vec<u8>);

impl Codes {
    pub fn fixed() -> Self {
        Self([vec![8; 144], vec![9; 112], vec![7; 24], vec![8; 8]].concat(), vec![5; 32])
    }

    /// Complete codes for all symbols. One split in `balance` is of any leaf, the others of a deep one.
    pub fn random(random: &mut Random, balance: usize) -> Self {
        let mut code = |symbols| {
            let mut leaves = vec![0];
            while leaves.len() < symbols {
                let is_any = random.below(balance) == 0;
                let at = if is_any { random.below(leaves.len()) } else { leaves.len() - 1 };
                if leaves[at] < 15 {
                    leaves[at] += 1;
                    leaves.push(leaves[at]);
                }
            }
            (1..symbols).for_each(|at| leaves.swap(at, random.below(at + 1)));
            leaves
        };
        Self(code(286), code(30))
    }
}

#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    bits: usize,
    /// What the stream gives. A match from before the start gives zeros.
    pub data: Vec<u8>,
}

impl Writer {
    pub fn bits(&mut self, value: usize, count: usize) {
        for bit in 0..count {
            self.bytes.resize(self.bits / 8 + 1, 0);
            self.bytes[self.bits / 8] |= (value >> bit & 1).to_le_bytes()[0] << (self.bits % 8);
            self.bits += 1;
        }
    }

    pub fn stored(&mut self, data: &[u8]) -> &mut Self {
        self.bits(0, 3);
        self.bits(0, self.bits.next_multiple_of(8) - self.bits);
        self.bits(data.len() | !data.len() << 16, 32);
        data.iter().for_each(|&byte| self.bits(byte.into(), 8));
        self.data.extend(data);
        self
    }

    pub fn fixed(&mut self, tokens: &[Token]) -> &mut Self {
        self.bits(1 << 1, 3);
        self.tokens(&Codes::fixed(), tokens)
    }

    pub fn dynamic(&mut self, codes: &Codes, tokens: &[Token]) -> &mut Self {
        self.bits(2 << 1, 3);
        self.bits((codes.0.len() - 257) | (codes.1.len() - 1) << 5 | 15 << 10, 14);
        // No repeats, and four bits for each length.
        (0..19).for_each(|place| self.bits(if place < 3 { 0 } else { 4 }, 3));
        for &length in codes.0.iter().chain(&codes.1) {
            self.bits((length.reverse_bits() >> 4).into(), 4);
        }
        self.tokens(codes, tokens)
    }

    fn tokens(&mut self, codes: &Codes, tokens: &[Token]) -> &mut Self {
        let [literals, distances] = [&codes.0, &codes.1].map(|lengths| codewords(lengths));
        for &token in tokens {
            let (length, distance) = match token {
                Token::Match(length, distance) => (length, distance),
                Token::Byte(byte) => {
                    self.codeword(literals[usize::from(byte)]);
                    self.data.push(byte);
                    continue;
                }
            };
            let (symbol, extra) = if length == 258 { (28, 0) } else { split(length - 3, 2) };
            self.codeword(literals[257 + symbol]);
            self.bits(length - 3, extra);
            let (symbol, extra) = split(distance - 1, 1);
            self.codeword(distances[symbol]);
            self.bits(distance - 1, extra);
            for _ in 0..length {
                let from = self.data.len().checked_sub(distance);
                self.data.push(from.map_or(0, |from| self.data[from]));
            }
        }
        self.codeword(literals[256]);
        self
    }

    fn codeword(&mut self, (word, length): (usize, usize)) {
        (0..length).rev().for_each(|bit| self.bits(word >> bit, 1));
    }

    /// Ends with an empty block. Returns the zlib stream, and the length of what it gives.
    pub fn finish(&mut self) -> (Vec<u8>, usize) {
        self.bits(0b011, 10);
        let adler32 = libdeflater::adler32(&self.data).to_be_bytes();
        ([&[0x78, 0x01], &self.bytes[..], &adler32].concat(), self.data.len())
    }
}

/// The symbol for a value, which keeps `kept` bits after its first; and the number of extra bits.
fn split(value: usize, kept: u32) -> (usize, usize) {
    let extra = value.max(1).ilog2().saturating_sub(kept) as usize;
    ((extra << kept) + (value >> extra), extra)
}

/// Each symbol's canonical codeword, with its length.
fn codewords(lengths: &[u8]) -> Vec<(usize, usize)> {
    let (mut words, mut next) = (vec![(0, 0); lengths.len()], 0);
    for length in 1..=15 {
        for symbol in (0..lengths.len()).filter(|&symbol| lengths[symbol] == length) {
            (words[symbol], next) = ((next, length.into()), next + 1);
        }
        next *= 2;
    }
    words
}
