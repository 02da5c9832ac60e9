//! Undoes a chunk's filters: deflate, zstd, shuffle and fletcher32.

use std::fmt;

use libdeflater::{DecompressionError, Decompressor};

use crate::saved::saved;
use crate::{Error, Result};

pub(crate) const CHECKSUM_SIZE: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Filter {
    Deflate,
    /// Of elements this many bytes wide.
    Shuffle(usize),
    Fletcher32,
    Zstd,
    /// One that the direct path lacks, by its HDF5 number.
    Other(u16),
}

saved!(enum Filter { 0: Deflate, 1: Shuffle(width), 2: Fletcher32, 3: Zstd, 4: Other(id) });

impl Filter {
    pub fn new(id: u16, parameters: &[u32]) -> Self {
        match (id, parameters) {
            (1, _) => Self::Deflate,
            (2, &[width @ 1..=u32::MAX, ..]) => Self::Shuffle(width as usize),
            (3, _) => Self::Fletcher32,
            (32015, _) => Self::Zstd,
            _ => Self::Other(id),
        }
    }

    pub fn id(self) -> u16 {
        match self {
            Self::Deflate => 1,
            Self::Shuffle(_) => 2,
            Self::Fletcher32 => 3,
            Self::Zstd => 32015,
            Self::Other(id) => id,
        }
    }

    /// The most bytes that undoing the filter makes of `len`.
    pub(crate) fn most_undone(self, len: u64) -> u64 {
        len.saturating_mul(match self {
            Self::Shuffle(_) | Self::Fletcher32 => 1,
            // Two bits for a match of 258 bytes, and four bytes for a run of 128 KiB.
            Self::Deflate => 1032,
            Self::Zstd => 32_768,
            Self::Other(_) => u64::MAX,
        })
    }

    /// The most bytes that the filter makes of `len`.
    fn bound(self, len: usize) -> usize {
        match self {
            Self::Shuffle(_) => len,
            Self::Fletcher32 => len + CHECKSUM_SIZE,
            _ => len + len / 8 + 1024,
        }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.id() {
            1 => "deflate",
            2 => "shuffle",
            3 => "fletcher32",
            4 => "szip",
            5 => "nbit",
            6 => "scaleoffset",
            307 => "bzip2",
            32000 => "lzf",
            32001 => "blosc",
            32004 => "lz4",
            32008 => "bitshuffle",
            32013 => "zfp",
            32015 => "zstd",
            32026 => "blosc2",
            id => return write!(f, "number {id}"),
        })
    }
}

/// What one thread reuses from chunk to chunk.
#[derive(Default)]
pub(crate) struct Workspace {
    /// The chunk as it stands between two filters.
    current: Vec<u8>,
    next: Vec<u8>,
    codecs: Codecs,
}

/// Each is made when it is first needed.
#[derive(Default)]
struct Codecs {
    deflate: Option<Decompressor>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

/// The first `len` bytes of `buffer`, which is replaced if it is too short. Its pages cost nothing
/// until they are written, which those of a chunk that is not what it claims never are.
pub(crate) fn grow(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len {
        *buffer = Vec::new();
        *buffer = bytemuck::try_zeroed_vec(len).map_err(|()| Error::out_of_host_memory(len))?;
    }
    Ok(&mut buffer[..len])
}

impl Workspace {
    /// Undoes `filters`, last first, on `stored`, and must fill `out` exactly. `damaged` makes the
    /// error for a chunk that does not.
    pub fn undo(
        &mut self,
        filters: &[Filter],
        stored: &[u8],
        out: &mut [u8],
        damaged: impl Fn(String) -> Error,
    ) -> Result<()> {
        let mut len = stored.len();
        for (at, &filter) in filters.iter().enumerate().rev() {
            let bound = filters[..at].iter().fold(out.len(), |len, filter| filter.bound(len));
            let input = if at + 1 == filters.len() { stored } else { &self.current[..len] };
            let output = if at == 0 { &mut *out } else { grow(&mut self.next, bound)? };
            len = self.codecs.undo(filter, input, output).map_err(&damaged)?;
            if at > 0 {
                std::mem::swap(&mut self.current, &mut self.next);
            }
        }
        match len == out.len() {
            true => Ok(()),
            false => Err(damaged(format!("it holds {len} bytes, not {}", out.len()))),
        }
    }
}

impl Codecs {
    /// Returns how many bytes it wrote, or what is wrong with the input.
    fn undo(&mut self, filter: Filter, input: &[u8], out: &mut [u8]) -> Result<usize, String> {
        let too_long = || "it holds more bytes than a chunk has".to_owned();
        match filter {
            Filter::Deflate => {
                self.deflate.get_or_insert_default().zlib_decompress(input, out).map_err(|fault| {
                    match fault {
                        DecompressionError::BadData => {
                            "it does not inflate, or fails its checksum".into()
                        }
                        DecompressionError::InsufficientSpace => too_long(),
                    }
                })
            }
            Filter::Zstd => self
                .zstd
                .get_or_insert_default()
                .decompress_to_buffer(input, out)
                .map_err(|fault| format!("zstd: {fault}")),
            Filter::Shuffle(width) => {
                unshuffle(width, input, out.get_mut(..input.len()).ok_or_else(too_long)?);
                Ok(input.len())
            }
            Filter::Fletcher32 => {
                let data = verify_fletcher32(input).ok_or("it fails its fletcher32 checksum")?;
                out.get_mut(..data.len()).ok_or_else(too_long)?.copy_from_slice(data);
                Ok(data.len())
            }
            Filter::Other(_) => Err(format!("the {filter} filter is not available")),
        }
    }
}

/// Bytes beyond the last whole element, such as a checksum's, were not shuffled.
pub(crate) fn unshuffle(width: usize, input: &[u8], out: &mut [u8]) {
    let whole = input.len() - input.len() % width;
    if whole > 0 {
        for (k, plane) in input[..whole].chunks_exact(whole / width).enumerate() {
            out.chunks_exact_mut(width).zip(plane).for_each(|(element, &byte)| element[k] = byte);
        }
    }
    out[whole..].copy_from_slice(&input[whole..]);
}

/// The data without its checksum, if that is right.
pub(crate) fn verify_fletcher32(input: &[u8]) -> Option<&[u8]> {
    let (data, stored) = input.split_last_chunk::<CHECKSUM_SIZE>()?;
    // Ones' complement: a sum that is not zero never folds to zero.
    let fold = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 0xffff + 1 };
    let (mut low, mut high) = (0, 0);
    for run in data.chunks(1 << 16) {
        for word in run.chunks(2) {
            low += u64::from(word[0]) << 8 | u64::from(*word.get(1).unwrap_or(&0));
            high += low;
        }
        (low, high) = (fold(low), fold(high));
    }
    let [a, b, c, d] = ((high << 16 | low) as u32).to_le_bytes();
    // HDF5 before 1.6.3 swapped the bytes of each half on little-endian machines.
    (*stored == [a, b, c, d] || *stored == [b, a, d, c]).then_some(data)
}
