//! Tells which parts of the format a valid frame uses, so that a test can show that it has met them all.

use std::collections::BTreeSet;

const BLOCKS: [&str; 3] = ["raw block", "RLE block", "compressed block"];
const LITERALS: [&str; 6] = [
    "raw literals",
    "RLE literals",
    "one stream with a tree",
    "four streams with a tree",
    "one treeless stream",
    "four treeless streams",
];
const WEIGHTS: [&str; 2] = ["compressed weights", "plain weights"];
const CODES: [&str; 3] = ["literal lengths", "offsets", "match lengths"];
const TABLE_MODES: [&str; 4] = ["predefined", "RLE", "described", "repeated"];
const COUNTS: [&str; 4] =
    ["no sequences", "count in 1 byte", "count in 2 bytes", "count in 3 bytes"];

pub fn all() -> BTreeSet<String> {
    let tables = CODES.iter().flat_map(|code| TABLE_MODES.map(|mode| format!("{mode} {code}")));
    let others = [&BLOCKS[..], &LITERALS, &WEIGHTS, &COUNTS].concat();
    others.into_iter().map(String::from).chain(tables).collect()
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

pub fn of(frame: &[u8]) -> Vec<String> {
    let descriptor = usize::from(frame[4]);
    let is_single_segment = descriptor >> 5 & 1;
    let mut rest = &frame[6 - is_single_segment + [is_single_segment, 2, 4, 8][descriptor >> 6]..];
    let mut features = Vec::new();
    loop {
        let header = number(rest.split_off(..3).unwrap());
        let kind = header >> 1 & 3;
        let block = rest.split_off(..if kind == 1 { 1 } else { header >> 3 }).unwrap();
        features.push(BLOCKS[kind].into());
        if kind == 2 {
            features.extend(of_compressed_block(block));
        }
        if header & 1 == 1 {
            return features;
        }
    }
}

fn of_compressed_block(mut block: &[u8]) -> Vec<String> {
    let (kind, size_format) = (usize::from(block[0] & 3), usize::from(block[0] >> 2 & 3));
    let mut features = Vec::new();
    let stored_len = if kind < 2 {
        let header = number(block.split_off(..[1, 2, 1, 3][size_format]).unwrap());
        features.push(LITERALS[kind]);
        if kind == 1 { 1 } else { header >> (3 + size_format % 2) }
    } else {
        let header = number(block.split_off(..[3, 3, 4, 5][size_format]).unwrap());
        features.push(LITERALS[2 * kind - 2 + usize::from(size_format > 0)]);
        features.extend((kind == 2).then(|| WEIGHTS[usize::from(block[0] >= 128)]));
        header >> (4 + [10, 10, 14, 18][size_format])
    };
    let sequences = &block[stored_len..];
    let count_bytes = [1, 128, 255].iter().filter(|&&least| sequences[0] >= least).count();
    features.push(COUNTS[count_bytes]);
    let tables = CODES.iter().zip([6, 4, 2]).filter(|_| count_bytes > 0).map(|(code, shift)| {
        format!("{} {code}", TABLE_MODES[usize::from(sequences[count_bytes] >> shift & 3)])
    });
    features.into_iter().map(String::from).chain(tables).collect()
}
