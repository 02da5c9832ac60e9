//! Synthetic zlib streams: from two compressors, written bit by bit, and damaged.

use std::mem::MaybeUninit;

use libdeflater::{CompressionLvl, Compressor};
use libz_sys as z;
use ncfeed::testing::{Fletcher32, StoredChunk};

use super::writer::{Codes, Token, Writer};
use crate::support::Random;

pub type Cases = Vec<(String, StoredChunk)>;

fn chunk((bytes, inflated): (Vec<u8>, usize)) -> StoredChunk {
    StoredChunk { bytes, inflated, wanted: None, fletcher32: Fletcher32::Absent, width: 1 }
}

fn shuffled(bytes: &[u8], width: usize) -> Vec<u8> {
    let (whole, rest) = bytes.split_at(bytes.len() / width * width);
    let plane = |byte| whole.iter().skip(byte).step_by(width);
    (0..width).flat_map(plane).chain(rest).copied().collect()
}

/// Data of about `len` bytes that make literals, short matches, long matches and stored blocks.
fn samples(random: &mut Random, len: usize) -> [(&'static str, Vec<u8>); 5] {
    let field = bytemuck::cast_slice(&random.field(len / 4)).to_vec();
    let words: Vec<_> = (0..300).map(|at| random.bytes(2 + at % 11)).collect();
    let text = (0..len / 7).flat_map(|_| &words[random.below(300).min(random.below(300))]);
    let text = text.copied().collect();
    let runs = (0..len / 700).flat_map(|_| vec![random.below(3) as u8; random.below(1400)]);
    let runs = runs.collect();
    [
        ("a shuffled field", shuffled(&field, 4)),
        ("a field", field),
        ("words", text),
        ("runs", runs),
        ("noise", random.bytes(len)),
    ]
}

fn by_libdeflate(data: &[u8], level: i32) -> (Vec<u8>, usize) {
    let mut compressor = Compressor::new(CompressionLvl::new(level).unwrap());
    let mut stream = vec![0; compressor.zlib_compress_bound(data.len())];
    let len = compressor.zlib_compress(data, &mut stream).unwrap();
    (stream[..len].to_vec(), data.len())
}

/// `options` are the level, the bits of the window, the memory level and the strategy. It flushes so
/// after each third of the data.
fn by_zlib(data: &[u8], options: [i32; 4], flush: i32) -> (Vec<u8>, usize) {
    let ([level, window, memory, strategy], size) = (options, size_of::<z::z_stream>() as i32);
    let (mut out, mut state) =
        (vec![0; 2 * data.len() + 999], MaybeUninit::<z::z_stream>::zeroed());
    let state = state.as_mut_ptr();
    // SAFETY: zlib fills in the state, which does not move, and keeps within the lengths that it is given.
    unsafe {
        let (method, version) = (z::Z_DEFLATED, z::zlibVersion());
        let started =
            z::deflateInit2_(state, level, method, window, memory, strategy, version, size);
        assert_eq!(started, z::Z_OK);
        ((*state).next_out, (*state).avail_out) = (out.as_mut_ptr(), out.len() as u32);
        for part in data.chunks(data.len() / 3 + 1) {
            ((*state).next_in, (*state).avail_in) = (part.as_ptr().cast_mut(), part.len() as u32);
            assert_eq!(z::deflate(state, flush), z::Z_OK);
        }
        assert_eq!(z::deflate(state, z::Z_FINISH), z::Z_STREAM_END);
        out.truncate((*state).total_out as usize);
        z::deflateEnd(state);
    }
    (out, data.len())
}

/// Every level of libdeflate, and every level, strategy and flush of zlib.
pub fn compressed() -> Cases {
    let (mut random, mut cases) = (Random(1), Cases::new());
    let mut add = |name, stream| cases.push((name, chunk(stream)));
    for level in 0..=12 {
        for (name, data) in samples(&mut random, 70_000) {
            add(format!("{name} by libdeflate {level}"), by_libdeflate(&data, level));
        }
    }
    let flushes = [z::Z_NO_FLUSH, z::Z_PARTIAL_FLUSH, z::Z_SYNC_FLUSH, z::Z_FULL_FLUSH, z::Z_BLOCK];
    for (level, strategy) in (0..=9).flat_map(|level| (0..=z::Z_FIXED).map(move |s| (level, s))) {
        for (name, data) in samples(&mut random, 40_000) {
            let [window, memory] = [9 + random.below(7), 1 + random.below(9)].map(|own| own as i32);
            let (options, flush) = ([level, window, memory, strategy], flushes[random.below(5)]);
            add(format!("{name} by zlib {options:?} {flush}"), by_zlib(&data, options, flush));
        }
    }
    // Around a strip, a page and the ring of pages.
    let words = &samples(&mut random, 40_000)[2].1;
    for len in [0, 1, 2, 15, 16, 17, 4095, 4096, 4097, 16_383, 16_384, 16_385] {
        add(format!("{len} bytes"), by_libdeflate(&words[..len], 6));
    }
    let field = shuffled(bytemuck::cast_slice(&random.field(1 << 20)), 4);
    add("4 MiB of a field".into(), by_zlib(&field, [1, 15, 8, 0], z::Z_NO_FLUSH));
    add("2 MiB of ones".into(), by_libdeflate(&vec![0xff; 2 << 20], 9));
    cases
}

/// Tokens that go on from `known` bytes.
fn tokens(random: &mut Random, count: usize, mut known: usize) -> Vec<Token> {
    let (in_ten, longest, farthest) =
        (random.below(11), 1 << random.below(9), 1 << random.below(16));
    let mut token = |_| {
        let is_match = known > 0 && random.below(10) < in_ten;
        let (length, reach) = (3 + random.below(longest), known.min(farthest));
        known += if is_match { length } else { 1 };
        match is_match {
            true => Token::Match(length, reach - random.below(reach).min(random.below(reach))),
            false => Token::Byte(random.below(256) as u8),
        }
    };
    (0..count).map(&mut token).collect()
}

/// Valid streams that are hard for a parallel decoder.
pub fn unusual() -> Cases {
    let (mut random, mut cases) = (Random(2), Cases::new());
    let mut add =
        |name: &str, writer: &mut Writer| cases.push((name.into(), chunk(writer.finish())));
    let new = Writer::default;
    for number in 0..40 {
        let mut writer = new();
        for _ in 0..1 + random.below(5) {
            let most = 1 << random.below(13);
            let count = random.below(most);
            let tokens = tokens(&mut random, count, writer.data.len());
            match random.below(4) {
                0 => writer.stored(&random.bytes(count)),
                1 => writer.fixed(&tokens),
                _ => writer.dynamic(&Codes::random(&mut random, 1 + number % 4), &tokens),
            };
        }
        add(&format!("random blocks {number}"), &mut writer);
    }
    let far = [Token::Match(258, 32_768), Token::Match(3, 32_768)].repeat(150);
    add("the farthest matches", new().stored(&random.bytes(32_768)).fixed(&far));
    add("the longest stored block", new().fixed(&[Token::Byte(1)]).stored(&random.bytes(65_535)));
    add("the longest chains", new().stored(b"abc").fixed(&[Token::Match(3, 3); 9000]));
    add("empty blocks", (0..200).fold(&mut new(), |writer, _| writer.fixed(&[]).stored(&[])));

    // A decoder that starts at a wrong bit of this code never falls into step.
    let even = Codes([vec![7; 127], vec![0; 129], vec![7]].concat(), vec![0]);
    let bytes: Vec<_> = (0..9000).map(|_| Token::Byte(0)).collect();
    add("codewords of one length", new().dynamic(&even, &bytes));
    let alone = Codes([vec![0; 256], vec![1]].concat(), vec![0]);
    add("one codeword in all", new().dynamic(&alone, &[]).stored(b"x"));
    let dense = Codes([vec![0; 256], vec![1], vec![0; 28], vec![1]].concat(), vec![1]);
    add(
        "two bits for each match",
        new().stored(b"x").dynamic(&dense, &[Token::Match(258, 1); 3000]),
    );
    cases
}

/// Streams that store other streams, whose headers a search takes for their own.
pub fn nested() -> Cases {
    let mut cases = Cases::new();
    for (name, data) in samples(&mut Random(9), 60_000) {
        for memory in [1, 4, 8] {
            let (inner, _) = by_zlib(&data, [6, 15, memory, z::Z_DEFAULT_STRATEGY], z::Z_NO_FLUSH);
            let tokens: Vec<_> = data[..3000].iter().map(|&byte| Token::Byte(byte)).collect();
            let mut writer = Writer::default();
            for part in inner.chunks(9000) {
                writer.stored(part).fixed(&tokens);
            }
            cases
                .push((format!("{name} at memory level {memory}, stored"), chunk(writer.finish())));
        }
    }
    cases
}

/// A megabyte of each kind of data, as zlib writes it for libhdf5.
pub fn long() -> Cases {
    let compress = |data: &[u8]| by_zlib(data, [1, 15, 8, z::Z_DEFAULT_STRATEGY], z::Z_NO_FLUSH);
    let samples = samples(&mut Random(10), 1 << 20);
    samples.into_iter().map(|(name, data)| (name.into(), chunk(compress(&data)))).collect()
}

/// A stream of `len` bytes in which a search finds no header.
pub fn without_findable_headers(len: usize) -> StoredChunk {
    let mut writer = Writer::default();
    for _ in 0..len / 50_000 {
        writer.stored(&[0xff; 50_000]).fixed(&[Token::Byte(1)]);
    }
    chunk(writer.finish())
}

pub fn empty_blocks(count: usize) -> StoredChunk {
    chunk((0..count).fold(&mut Writer::default(), |writer, _| writer.stored(&[])).finish())
}

fn fletcher32(data: &[u8]) -> [u8; 4] {
    let fold = |sum: u32| (sum & 0xffff) + (sum >> 16);
    let (low, high) = data.chunks(2).fold((0, 0), |(low, high), pair| {
        let low = fold(low + u32::from(u16::from_be_bytes([pair[0], *pair.get(1).unwrap_or(&0)])));
        (low, fold(high + low))
    });
    (high << 16 | low).to_le_bytes()
}

/// With a Fletcher-32 after the stream, and within it, to which `change` is done.
pub fn summed(change: fn(&mut [u8; 4])) -> Cases {
    let (mut random, mut cases) = (Random(3), Cases::new());
    let with_sum = |data: &[u8]| {
        let mut sum = fletcher32(data);
        change(&mut sum);
        [data, &sum].concat()
    };
    for len in [0, 1, 2, 7, 1000, 1001, 140_003] {
        for data in [random.bytes(len), vec![0; len], vec![0xff; len]] {
            let bytes = with_sum(&by_libdeflate(&data, 1).0);
            let after = StoredChunk { fletcher32: Fletcher32::EndsInput, ..chunk((bytes, len)) };
            cases.push((format!("a sum after {len} bytes"), after));
            for width in [1, 2, 4, 8] {
                let stream = chunk(by_libdeflate(&shuffled(&with_sum(&data), width), 1));
                let within = StoredChunk { fletcher32: Fletcher32::EndsOutput, width, ..stream };
                cases.push((format!("a sum within {len} bytes, shuffled by {width}"), within));
            }
        }
    }
    cases
}

/// Each breaks one rule, and has the Adler-32 of what a careless decoder would give.
pub fn invalid() -> Cases {
    let (new, mut cases) = (Writer::default, Cases::new());
    let mut add = |name: &str, stream| cases.push((name.into(), chunk(stream)));
    add("a match at the start", new().fixed(&[Token::Match(3, 1)]).finish());
    add("a match from before", new().stored(&[0; 5000]).fixed(&[Token::Match(9, 5001)]).finish());
    for (name, length) in [("too many codewords", 7), ("too few codewords", 9)] {
        let mut codes = Codes::fixed();
        codes.0[143] = length;
        add(name, new().dynamic(&codes, &[Token::Byte(0)]).finish());
    }
    let mut reserved = new();
    reserved.bits(3 << 1, 3);
    add("a reserved kind of block", reserved.finish());

    let (good, len) = new().stored(b"some bytes").finish();
    for (name, at, bytes) in [
        ("a header that fails its check", 0, [0x78, 0x02]),
        ("another method", 0, [0x79, 0x18]),
        ("too large a window", 0, [0x88, 0x1c]),
        ("a dictionary", 0, [0x78, 0x20]),
        ("a wrong complement", 5, [0xf4, 0xff]),
    ] {
        add(name, ([&good[..at], &bytes, &good[at + 2..]].concat(), len));
    }
    (0..good.len()).for_each(|end| add(&format!("only {end} bytes"), (good[..end].to_vec(), len)));
    for said in [0, len - 1, len + 1] {
        add(&format!("said to hold {said}"), (good.clone(), said));
    }
    cases
}

/// Short streams with a few random changes each, most of them where the codes are described.
pub fn mutated(count: usize) -> Cases {
    let (mut random, mut seeds) = (Random(4), unusual());
    seeds.extend(summed(|_| ()));
    for (len, strategy) in [300, 3000, 20_000].into_iter().flat_map(|len| [(len, 0), (len, 4)]) {
        for (name, data) in samples(&mut random, len) {
            seeds.push((name.into(), chunk(by_zlib(&data, [6, 15, 4, strategy], z::Z_NO_FLUSH))));
        }
    }
    seeds.retain(|(_, seed)| seed.inflated < 30_000 && !seed.bytes.is_empty());
    let mutate = |number| {
        let (name, mut chunk) = seeds[random.below(seeds.len())].clone();
        for _ in 0..1 + random.below(2) {
            let (len, head) = (chunk.bytes.len(), [40, 150, usize::MAX][random.below(3)]);
            let at = random.below(len.min(head));
            match random.below(10) {
                0 => chunk.bytes.truncate(1 + random.below(len)),
                1 => chunk.bytes.insert(at, random.below(256) as u8),
                2 => chunk.bytes[at..].fill([0, 0xff][number % 2]),
                3 => chunk.bytes[at..].copy_from_slice(&random.bytes(len - at)),
                4 => chunk.inflated = random.below(2 * chunk.inflated + 2),
                _ => chunk.bytes[at] ^= 1 << random.below(8),
            }
        }
        (format!("mutation {number} of {name}"), chunk)
    };
    (0..count).map(mutate).collect()
}
