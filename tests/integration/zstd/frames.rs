//! zstd frames of synthetic data: as libzstd and c-blosc write them, written block by block, and damaged.

use std::io::Write;
use std::ops::RangeInclusive;

use bytemuck::cast_slice;
use ncfeed::testing::{StoredStreams, StreamCompressor};

use super::writer::{Frame, MAGIC, MAX_BLOCK_BYTES, sequence};
use crate::support::Random;
use crate::support::zarr::Blosc;

pub const LEVELS: RangeInclusive<i32> = -5..=19;

fn chunk(bytes: Vec<u8>, len: usize) -> StoredStreams {
    StoredStreams::of_chunk(StreamCompressor::Zstd, bytes, len)
}

pub fn compress(bytes: &[u8], level: i32) -> StoredStreams {
    chunk(zstd::bulk::compress(bytes, level).unwrap(), bytes.len())
}

/// As a stream of unknown length, in which a block ends after each `flush_bytes`.
fn compress_flushing(
    bytes: &[u8],
    level: i32,
    flush_bytes: usize,
    checksum: bool,
) -> StoredStreams {
    let mut encoder = zstd::Encoder::new(Vec::new(), level).unwrap();
    encoder.include_checksum(checksum).unwrap();
    encoder.window_log(20).unwrap();
    for part in bytes.chunks(flush_bytes) {
        encoder.write_all(part).unwrap();
        encoder.flush().unwrap();
    }
    chunk(encoder.finish().unwrap(), bytes.len())
}

pub fn shuffle(bytes: &[u8], width: usize) -> Vec<u8> {
    (0..width).flat_map(|plane| bytes.iter().skip(plane).step_by(width).copied()).collect()
}

fn field(random: &mut Random, bytes: usize) -> Vec<u8> {
    cast_slice(&random.field(bytes / 4)).to_vec()
}

/// Bytes below `symbols`, of which the low ones are the more likely the higher `skew` is.
fn skewed(random: &mut Random, len: usize, symbols: usize, skew: usize) -> Vec<u8> {
    (0..len).map(|_| (0..=skew).map(|_| random.below(symbols)).min().unwrap() as u8).collect()
}

/// Short words of a small vocabulary, which make many sequences.
fn words(random: &mut Random, len: usize) -> Vec<u8> {
    let vocabulary: Vec<_> = (0..200).map(|word| skewed(random, 3 + word % 9, 60, 2)).collect();
    std::iter::repeat_with(|| random.one_of(&vocabulary).clone()).flatten().take(len).collect()
}

fn join(chunks: &[StoredStreams]) -> StoredStreams {
    let bytes = chunks.iter().flat_map(|chunk| chunk.bytes.clone()).collect();
    chunk(bytes, chunks.iter().map(|chunk| chunk.len).sum())
}

fn skippable(len: usize) -> StoredStreams {
    let header = [0x184d_2a50 + len as u32 % 16, len as u32];
    chunk([cast_slice(&header), &vec![0xfd; len][..]].concat(), 0)
}

pub fn at_every_level() -> Vec<StoredStreams> {
    let mut random = Random(1);
    let mut chunks = Vec::new();
    for level in LEVELS {
        let len = 140_000 + 4 * random.below(10_000);
        let mut bytes = field(&mut random, len);
        bytes[40_000..60_000].fill(0);
        chunks.extend([compress(&bytes, level), compress(&shuffle(&bytes, 4), level)]);
        chunks.push(compress(&words(&mut random, len / 20), level));
    }
    chunks
}

pub fn of_every_kind() -> Vec<StoredStreams> {
    let mut random = Random(2);
    let mut chunks = Vec::new();
    // Codes of one length, of nearly one length, and of all lengths up to the longest.
    for (symbols, skew) in
        [(2, 0), (8, 0), (12, 3), (64, 0), (65, 0), (129, 0), (256, 1), (256, 40)]
    {
        for len in [70, 250, 1000, 9001, MAX_BLOCK_BYTES] {
            chunks.push(compress(&skewed(&mut random, len, symbols, skew), 1));
        }
    }
    let parts =
        [words(&mut random, 9000), vec![7; 3000], random.bytes(3000), field(&mut random, 9000)];
    for level in [1, 7, 19] {
        chunks.push(compress_flushing(&parts.concat(), level, 1500, true));
        chunks.push(compress_flushing(&skewed(&mut random, 3000, 20, 3), level, 200, false));
        chunks.push(compress_flushing(&words(&mut random, 40_000), level, 4000, false));
    }
    let frame = Frame::new().raw(b"abcdefgh").sequences(&[9; 40], &[sequence(2, 9, 4); 20]);
    chunks.push(frame.sequences(&[], &[sequence(0, 8, 4); 0x7f01]).chunk());
    chunks
}

pub fn with_far_matches() -> Vec<StoredStreams> {
    let mut random = Random(3);
    // Each repeat differs a little from the last, so some of its bytes come through all that are before it.
    let mut repeats = |period: usize, len: usize| {
        let mut bytes = random.bytes(period);
        for position in period..len {
            bytes.push(bytes[position - period] ^ u8::from(random.below(300) == 0));
        }
        bytes
    };
    let mut chunks =
        Vec::from([1, 5, 4097, 150_000].map(|period| compress(&repeats(period, 460_000), 3)));
    chunks.push(compress_flushing(&repeats(7000, 90_000), 5, 3000, true));
    // Within one span, output without markers lies between output that has them, and is copied too.
    let literals = random.bytes(20_000);
    let frame = Frame::new().raw(&random.bytes(MAX_BLOCK_BYTES)).rle(1, 9000);
    let frame = frame.sequences(&literals, &[sequence(5000, 100_003, 50)]).raw(&literals);
    let frame = frame.sequences(&literals[..99], &[sequence(9, 170_003, 70)]);
    chunks.push(frame.sequences(&[], &[sequence(0, 50_003, 60_000)]).chunk());
    chunks
}

pub fn from_blosc() -> Vec<StoredStreams> {
    let mut random = Random(4);
    let bytes = [field(&mut random, 60_000), vec![0; 30_000], random.bytes(40_001)].concat();
    let mut chunks = Vec::new();
    for (shuffle, width, level) in [(0, 4, 1), (1, 4, 3), (1, 8, 9), (2, 4, 3), (2, 1, 5)] {
        let blosc = Blosc { compressor: "zstd", shuffle, width, level, ..Blosc::LZ4 };
        chunks.extend(StoredStreams::of_blosc_frame(&blosc.compress(&bytes)).unwrap());
    }
    let streams = [compress(&bytes[..140_000 / 2], 3), chunk(random.bytes(70_000), 70_000)];
    chunks.push(blosc_block(&streams));
    chunks.push(blosc_block(&[chunk(random.bytes(300_000), 300_000)]));
    chunks.push(blosc_block(&vec![compress(&[5; 128], 3); 16]));
    chunks
}

/// c-blosc splits a block of zstd only where it is told to.
fn blosc_block(streams: &[StoredStreams]) -> StoredStreams {
    let with_length = |stream: &StoredStreams| {
        chunk([&(stream.bytes.len() as u32).to_le_bytes(), &stream.bytes[..]].concat(), stream.len)
    };
    let block = join(&streams.iter().map(with_length).collect::<Vec<_>>());
    StoredStreams { blosc_streams: Some(streams.len() as u8), ..block }
}

pub fn with_every_sequence() -> Vec<StoredStreams> {
    let mut random = Random(5);
    let mut chunks = Vec::new();
    // Every code of a length has one of these.
    let lens =
        (0..48).chain([48, 59, 64, 67, 83, 99]).chain((7..17).map(|bits| (1 << bits) + 3 + bits));
    for len in lens.chain([MAX_BLOCK_BYTES - 20]) {
        let frame = Frame::new().raw(&random.bytes(40));
        let frame = frame.sequences(&random.bytes(len), &[sequence(len, 4 + len % 37, 3)]);
        chunks.push(frame.sequences(&[], &[sequence(0, 4 + len % 41, len.max(3))]).chunk());
    }
    // Repeat offsets pass through sequences, batches of sequences, and blocks of any kind.
    for _ in 0..30 {
        let mut frame = Frame::new().raw(&random.bytes(30_000));
        frame = frame.sequences(b"abc", &[2100, 3000, 4000].map(|value| sequence(1, value, 3)));
        for _ in 0..12 {
            let literal_len = random.below(2);
            let offset_values = random.one_of(&[1..2, 2..4, 2..4, 3..4, 2048..4096]).clone();
            let mut sequences =
                vec![sequence(literal_len, 0, 3); *random.one_of(&[1, 2, 31, 32, 33, 100])];
            for sequence in &mut sequences {
                sequence.offset_value = offset_values.start + random.below(offset_values.len());
            }
            frame = frame.sequences(&random.bytes(sequences.len() * literal_len), &sequences);
            if random.below(4) == 0 {
                frame = frame.rle(3, random.below(3)).compressed(&[1 << 3, 8, 0], 1);
            }
        }
        chunks.push(frame.chunk());
    }
    // The offsets with which a frame starts.
    for value in 1..4 {
        chunks.push(Frame::new().sequences(b"abcdefgh", &[sequence(8, value, 30)]).chunk());
    }
    chunks
}

pub fn with_every_header() -> Vec<StoredStreams> {
    let mut random = Random(6);
    let bytes = random.bytes(300);
    let with_header =
        |header: &[u8], len| Frame { header: header.into(), ..Frame::new().raw(&bytes[..len]) };
    let mut chunks = vec![
        with_header(&[0x20, 255], 255).chunk(),
        with_header(&[0x60, 44, 0], 300).chunk(),
        with_header(&[0x80, 7, 44, 1, 0, 0], 300).chunk(),
        with_header(&[0xe0, 44, 1, 0, 0, 0, 0, 0, 0], 300).chunk(),
        // The largest window, and dictionaries that are none.
        with_header(&[0x01, 0xaf, 0], 300).chunk(),
        with_header(&[0x02, 0, 0, 0], 300).chunk(),
        with_header(&[0x13, 0, 0, 0, 0, 0], 300).chunk(),
    ];
    // The checksum takes another way for each of these lengths, and each frame starts at another alignment.
    let text = words(&mut random, 13_000);
    let checked = |len: usize| compress_flushing(&text[..len], 3, usize::MAX, true);
    for len in (1..70).chain([4095, 4096, 4097, 13_000]) {
        chunks.push(join(&[
            checked(len / 3),
            skippable(len % 20),
            checked(len),
            compress(&text[..len], 9),
        ]));
    }
    chunks.push(join(&[skippable(0), compress(&[], 3), checked(50), skippable(9)]));
    chunks
}

pub fn invalid() -> Vec<StoredStreams> {
    let mut random = Random(7);
    let start = || Frame::new().raw(b"abcdefgh");
    let valid = start().sequences(b"xy", &[sequence(2, 13, 5)]);
    let edited = |edit: &dyn Fn(&mut Frame)| {
        let mut frame = valid.clone();
        edit(&mut frame);
        frame.chunk()
    };
    assert!(edited(&|_| {}).decompress_on_cpu().is_some());
    // In the second block: its header, the literals' header, two literals, the count, the modes, three symbols.
    const MODES: usize = 9;
    let mut chunks = vec![
        edited(&|frame| frame.output_len += 1),
        edited(&|frame| frame.output_len -= 1),
        edited(&|frame| frame.header[0] |= 1 << 3),
        edited(&|frame| frame.header[1] = 22 << 3),
        edited(&|frame| frame.header = vec![1, 0, 7]),
        edited(&|frame| frame.header = vec![0x20, 16]),
        edited(&|frame| frame.header = vec![0xc0, 0, 15, 0, 0, 0, 1, 0, 0, 0]),
        edited(&|frame| frame.header = vec![0x80, 0, 255, 255, 255, 255]),
        edited(&|frame| frame.blocks[0][0] |= 3 << 1),
        edited(&|frame| frame.blocks[1][MODES] |= 1),
        edited(&|frame| frame.blocks[1][MODES + 1] = 36),
        edited(&|frame| frame.blocks[1][MODES + 2] = 32),
        edited(&|frame| frame.blocks[1][MODES + 3] = 53),
        // A bit stream with no padding, with a bit too many, and with a bit too few.
        edited(&|frame| frame.blocks[1][MODES + 4] = 0),
        edited(&|frame| frame.blocks[1][MODES + 4] <<= 1),
        edited(&|frame| frame.blocks[1][MODES + 4] >>= 1),
        // Matches from before the frame, with an offset of zero, and from far away.
        start().sequences(b"xy", &[sequence(2, 14, 5)]).chunk(),
        join(&[start().chunk(), Frame::new().sequences(b"x", &[sequence(1, 5, 5)]).chunk()]),
        start().sequences(&[], &[sequence(0, 3, 5)]).chunk(),
        start()
            .sequences(&[], &[sequence(0, 7, 5)])
            .sequences(&[], &[sequence(0, 3, 5); 40])
            .raw(&[0; 99])
            .chunk(),
        start().sequences(&[], &[sequence(0, (1 << 25) + 3, 5)]).chunk(),
        start().sequences(&[], &[sequence(0, u32::MAX as usize, 5)]).chunk(),
        // More literals than there are, and blocks that are too long.
        start().sequences(b"xy", &[sequence(3, 4, 5)]).chunk(),
        start().sequences(b"xy", &[sequence(1, 4, MAX_BLOCK_BYTES - 1)]).chunk(),
        start().rle(0, MAX_BLOCK_BYTES + 1).chunk(),
        Frame { header: vec![0, 0], ..start().rle(0, 1025) }.chunk(),
        // Bytes after "no sequences", and a tree or tables that only an earlier frame has.
        start().compressed(&[1 << 3, 8, 0, 0], 1).chunk(),
        join(&[
            compress(&skewed(&mut random, 200, 2, 0), 1),
            start().compressed(&[0x13, 0x40, 0, 2, 0], 1).chunk(),
        ]),
        join(&[valid.clone().chunk(), start().compressed(&[0, 1, 0xfc, 0x0d], 5).chunk()]),
        join(&[valid.clone().chunk(), chunk(vec![0], 0)]),
        join(&[valid.clone().chunk(), chunk(MAGIC.into(), 0)]),
        join(&[valid.clone().chunk(), chunk(cast_slice(&[0x184d_2a50, u32::MAX]).into(), 0)]),
        chunk(skippable(5).bytes, 5),
        blosc_block(&[compress(&[1; 99], 3), compress(&[2; 101], 3)]),
    ];
    let checked = compress_flushing(&words(&mut random, 900), 3, 500, true);
    let mut wrong_checksum = checked.clone();
    *wrong_checksum.bytes.last_mut().unwrap() ^= 0x80;
    chunks.push(wrong_checksum);
    for whole in [blosc_block(std::slice::from_ref(&checked)), checked] {
        let cut = |len| StoredStreams { bytes: whole.bytes[..len].into(), ..whole.clone() };
        chunks.extend((0..whole.bytes.len()).map(cut));
    }
    chunks
}

/// A frame of 8 MiB and a little, which ends with a match from `offset` back.
pub fn with_offset(offset: usize) -> StoredStreams {
    let start = Frame::new().raw(b"abcdefgh");
    let frame = (0..64).fold(start, |frame, byte| frame.rle(byte, MAX_BLOCK_BYTES));
    frame.sequences(&[], &[sequence(0, offset + 3, 8)]).chunk()
}

/// Frames that are just within the kernel's limits, and frames that are just beyond them.
pub fn at_the_limits() -> [Vec<StoredStreams>; 2] {
    [0, 1].map(|beyond| {
        vec![
            with_offset((8 << 20) + beyond),
            (0..16 + beyond).fold(Frame::new(), |frame, _| frame.raw(b"a")).chunk(),
            Frame::new().raw(b"abcd").sequences(&[], &vec![sequence(0, 7, 3); 68 + beyond]).chunk(),
            join(&[vec![skippable(0); 16 + beyond], vec![compress(b"a", 1)]].concat()),
        ]
    })
}

pub fn mutated(count: usize) -> Vec<StoredStreams> {
    let mut random = Random(8);
    let mut originals = Vec::new();
    for level in [-1, 3, 19] {
        originals.push(compress(&field(&mut random, 1200), level));
        originals.push(compress(&shuffle(&field(&mut random, 4000), 4), level));
        originals.push(compress(&skewed(&mut random, 200, 12, 3), level));
        originals.push(compress(&skewed(&mut random, 700, 200, 9), level));
        originals.push(compress_flushing(&words(&mut random, 4500), level, 1500, false));
    }
    let mutate = |_| {
        let mut chunk = random.one_of(&originals).clone();
        // Headers and tables lie near the start.
        let reach = chunk.bytes.len().min(*random.one_of(&[60, usize::MAX, usize::MAX]));
        for _ in 0..1 + random.below(2) {
            chunk.bytes[random.below(reach)] ^= 1 << random.below(8);
        }
        chunk
    };
    (0..count).map(mutate).collect()
}
