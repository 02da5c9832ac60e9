//! HDF5's numbers for its filters, and the codecs that they stand for.

use crate::codec::Codec;

const DEFLATE: u16 = 1;
const SHUFFLE: u16 = 2;
const FLETCHER32: u16 = 3;
const BZIP2: u16 = 307;
const LZF: u16 = 32000;
const BLOSC: u16 = 32001;
const ZSTD: u16 = 32015;

/// For messages about filters that ncfeed lacks.
const NAMES: [(u16, &str); 8] = [
    (SHUFFLE, "shuffle"),
    (4, "szip"),
    (5, "nbit"),
    (6, "scaleoffset"),
    (32004, "lz4"),
    (32008, "bitshuffle"),
    (32013, "zfp"),
    (32026, "blosc2"),
];

pub(crate) fn codec_of_filter(number: u16, parameters: &[u32]) -> Codec {
    match (number, parameters) {
        (DEFLATE, _) => Codec::Deflate,
        (SHUFFLE, &[width @ 1..=u32::MAX, ..]) => Codec::Shuffle { width: width as usize },
        (FLETCHER32, _) => Codec::Fletcher32,
        (BZIP2, _) => Codec::Bzip2,
        (LZF, _) => Codec::Lzf,
        (BLOSC, _) => Codec::Blosc,
        (ZSTD, _) => Codec::Zstd,
        _ => {
            let name = NAMES.iter().find(|&&(known, _)| known == number).map(|&(_, name)| name);
            Codec::Unsupported { number, name }
        }
    }
}

/// `None` for a codec that is no filter of HDF5.
pub(crate) fn filter_number(codec: Codec) -> Option<u16> {
    Some(match codec {
        Codec::Deflate => DEFLATE,
        Codec::Shuffle { .. } => SHUFFLE,
        Codec::Fletcher32 => FLETCHER32,
        Codec::Bzip2 => BZIP2,
        Codec::Lzf => LZF,
        Codec::Blosc => BLOSC,
        Codec::Zstd => ZSTD,
        Codec::Unsupported { number, .. } => number,
        _ => return None,
    })
}
