//! LZ4 streams: as c-blosc writes them, written sequence by sequence, and damaged.

use ncfeed::testing::{StoredStreams, StreamCompressor};

use crate::support::Random;
use crate::support::zarr::Blosc;

/// Around each length at which a sequence takes another byte, or the kernel another way.
const LENGTHS: [usize; 16] = [0, 0, 0, 0, 1, 2, 3, 14, 15, 16, 31, 255, 269, 270, 525, 9000];
const OFFSETS: [usize; 12] = [1, 2, 3, 4, 7, 31, 32, 33, 255, 256, 257, 65_535];

/// A stream, beside the bytes that it should give.
#[derive(Default, Clone)]
struct Writer {
    stream: Vec<u8>,
    output: Vec<u8>,
}

impl Writer {
    fn literals(&mut self, literals: &[u8], match_code: usize) -> &mut Self {
        self.stream.push((literals.len().min(15) << 4 | match_code.min(15)) as u8);
        self.more_length(literals.len());
        self.stream.extend(literals);
        self.output.extend(literals);
        self
    }

    /// A match from before the start gives zeros.
    fn sequence(&mut self, literals: &[u8], offset: usize, match_len: usize) -> &mut Self {
        self.literals(literals, match_len - 4).stream.extend((offset as u16).to_le_bytes());
        self.more_length(match_len - 4);
        for _ in 0..match_len {
            let source = self.output.len().checked_sub(offset);
            self.output.push(source.and_then(|at| self.output.get(at).copied()).unwrap_or(0));
        }
        self
    }

    fn more_length(&mut self, len: usize) {
        if let Some(more) = len.checked_sub(15) {
            self.stream.extend(vec![255; more / 255].into_iter().chain([(more % 255) as u8]));
        }
    }

    /// As numcodecs stores it, with `len` as its stated length.
    fn chunk_of(&self, len: usize) -> StoredStreams {
        let bytes = [&(len as u32).to_le_bytes(), &self.stream[..]].concat();
        StoredStreams::of_chunk(StreamCompressor::Lz4, bytes, len)
    }

    fn chunk(&self) -> StoredStreams {
        self.chunk_of(self.output.len())
    }
}

pub fn from_blosc() -> Vec<StoredStreams> {
    let mut random = Random(1);
    let field = bytemuck::cast_slice(&random.field(20_000)).to_vec();
    let with_land = [&field[..30_000], &[0; 40_000], &field[..3_001]].concat();
    let mut chunks = Vec::new();
    for (compressor, shuffle, width, bytes) in [
        ("lz4", 1, 4, &field),
        ("lz4hc", 1, 4, &with_land),
        ("lz4", 2, 4, &field),
        ("lz4", 2, 1, &with_land),
        ("lz4", 0, 2, &with_land),
        ("lz4hc", 1, 8, &field),
    ] {
        let frame = Blosc { compressor, shuffle, width, block_bytes: 8 << 10, ..Blosc::LZ4 }
            .compress(bytes);
        chunks.extend(StoredStreams::of_blosc_frame(&frame).unwrap());
    }
    chunks
}

/// Up to `sequences` random ones, whose lengths are among the first `length_choices` of [`LENGTHS`].
fn random_stream(random: &mut Random, sequences: usize, length_choices: usize) -> Writer {
    let mut writer = Writer::default();
    for _ in 0..random.below(sequences + 1) {
        let [literal_len, more_match] =
            [(); 2].map(|()| *random.one_of(&LENGTHS[..length_choices]));
        let literals = random.bytes(literal_len.max(writer.output.is_empty().into()));
        let offset = (*random.one_of(&OFFSETS)).min(writer.output.len() + literals.len());
        writer.sequence(&literals, offset, 4 + more_match);
    }
    let last_len = 1 + *random.one_of(&LENGTHS[..length_choices]);
    writer.literals(&random.bytes(last_len), 0);
    writer
}

/// Each with the bytes that it gives.
pub fn of_every_shape() -> Vec<(StoredStreams, Vec<u8>)> {
    let mut random = Random(2);
    let mut writers: Vec<_> =
        (0..120).map(|case| random_stream(&mut random, 150, 5 + case % 12)).collect();
    // The longest chains of pointers: each match copies the one before it.
    let mut chain = Writer::default();
    chain.sequence(b"abcd", 4, 4);
    (0..500).for_each(|_| _ = chain.sequence(&[], 4, 4));
    writers.push(chain.literals(&[], 0).clone());
    writers.push(Writer::default().sequence(&[7], 1, 200_000).literals(b"end", 0).clone());
    writers.into_iter().map(|writer| (writer.chunk(), writer.output)).collect()
}

pub fn invalid() -> Vec<StoredStreams> {
    let mut chunks = Vec::new();
    // As a short sequence, and as a long one.
    for match_len in [4, 600] {
        let with_offset =
            |offset| Writer::default().sequence(b"ab", offset, match_len).literals(b"c", 0).clone();
        let valid = with_offset(2);
        let len = valid.output.len();
        chunks.extend([with_offset(0).chunk(), with_offset(3).chunk()]);
        chunks.extend([1, len - 2, len - 1, len + 1].map(|len| valid.chunk_of(len)));
        chunks.push(StoredStreams { len: len + 1, ..valid.chunk() });
        let whole = valid.chunk();
        let cut = |len| StoredStreams { bytes: whole.bytes[..len].into(), ..whole.clone() };
        chunks.extend((0..whole.bytes.len()).map(cut));
        chunks.push(Writer::default().sequence(b"ab", 2, match_len).chunk());
    }
    let endless_length = Writer { stream: vec![255; 70_000], output: vec![0; 1000] };
    chunks.push(endless_length.chunk());

    let block = from_blosc().swap_remove(0);
    for first_len in [0, block.bytes.len() as u32, u32::MAX] {
        let bytes = [&first_len.to_le_bytes(), &block.bytes[4..]].concat();
        chunks.push(StoredStreams { bytes, ..block.clone() });
    }
    chunks.push(StoredStreams { bytes: block.bytes[..block.bytes.len() - 1].into(), ..block });
    chunks
}

pub fn mutated(count: usize) -> Vec<StoredStreams> {
    let mut random = Random(3);
    let field = random.field(512);
    let frame = Blosc::LZ4.compress(bytemuck::cast_slice(&field));
    let block = StoredStreams::of_blosc_frame(&frame).unwrap().remove(0);
    let mutate = |number: usize| {
        let mut chunk = match number % 4 {
            0 => block.clone(),
            _ => random_stream(&mut random, 40, 8 + number % 7).chunk(),
        };
        for _ in 0..1 + random.below(2) {
            let position = random.below(chunk.bytes.len());
            chunk.bytes[position] ^= 1 << random.below(8);
        }
        chunk
    };
    (0..count).map(mutate).collect()
}
