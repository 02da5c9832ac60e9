//! A codec with its parameters, and the chain of codecs that a chunk went through.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::fletcher32::CHECKSUM_BYTES;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    /// A zlib stream.
    Deflate,
    Gzip,
    Zstd,
    /// The decompressed length in four little-endian bytes, and then one LZ4 block.
    Lz4,
    Bzip2,
    Lzf,
    /// A whole Blosc frame, whose header names the codecs of its blocks.
    Blosc,
    /// One Blosc block: `count` streams that decompress to equal lengths, each after its stored length.
    BloscStreams {
        compressor: BloscCompressor,
        count: u8,
    },
    /// The first bytes of all elements, then the second bytes, and so on. `width` is not zero.
    Shuffle {
        width: usize,
    },
    /// In each of `width` byte planes, the first bits of all bytes, then the second bits, and so on.
    /// After a shuffle, this makes Blosc's bit shuffle.
    BitPlanes {
        width: usize,
    },
    /// A checksum after the data.
    Fletcher32,
    /// A checksum after the data.
    Crc32c,
    /// A codec that ncfeed lacks, by the number that its file format gives it.
    Unsupported {
        number: u16,
        name: Option<&'static str>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BloscCompressor {
    BloscLz,
    /// Also what `lz4hc` writes.
    Lz4,
    Zlib,
    Zstd,
}

impl Codec {
    pub fn is_supported(self) -> bool {
        !matches!(self, Self::Unsupported { .. })
    }

    /// An upper bound on the length of `len` bytes once this codec is undone.
    fn max_decompressed_len(self, len: u64) -> u64 {
        let best_ratio = match self {
            Self::Shuffle { .. } | Self::BitPlanes { .. } | Self::Fletcher32 | Self::Crc32c => 1,
            // Three bytes for a match of 264.
            Self::Lzf => 88,
            // Each byte of a match's length adds 255.
            Self::Lz4 => 255,
            // Two bits for a match of 258 bytes.
            Self::Deflate | Self::Gzip => 1032,
            // Four bytes for a run of 128 KiB.
            Self::Zstd | Self::Blosc | Self::BloscStreams { .. } => 32_768,
            // Some tens of bytes for a block that holds a run of 46 MB.
            Self::Bzip2 => 1 << 21,
            Self::Unsupported { .. } => u64::MAX,
        };
        len.saturating_mul(best_ratio)
    }

    /// An upper bound on the length of `len` bytes once this codec is applied.
    fn max_compressed_len(self, len: usize) -> usize {
        match self {
            Self::Shuffle { .. } | Self::BitPlanes { .. } => len,
            Self::Fletcher32 | Self::Crc32c => len + CHECKSUM_BYTES,
            _ => len + len / 8 + 1024,
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deflate => f.write_str("deflate"),
            Self::Gzip => f.write_str("gzip"),
            Self::Zstd => f.write_str("zstd"),
            Self::Lz4 => f.write_str("lz4"),
            Self::Bzip2 => f.write_str("bzip2"),
            Self::Lzf => f.write_str("lzf"),
            Self::Blosc | Self::BloscStreams { .. } => f.write_str("blosc"),
            Self::BitPlanes { .. } => f.write_str("bit shuffle"),
            Self::Crc32c => f.write_str("crc32c"),
            Self::Shuffle { .. } => f.write_str("shuffle"),
            Self::Fletcher32 => f.write_str("fletcher32"),
            Self::Unsupported { name: Some(name), .. } => f.write_str(name),
            Self::Unsupported { number, name: None } => write!(f, "number {number}"),
        }
    }
}

/// An upper bound on the length of `len` bytes once `codecs` are applied.
pub(crate) fn max_compressed_len(codecs: &[Codec], len: usize) -> usize {
    codecs.iter().fold(len, |len, codec| codec.max_compressed_len(len))
}

/// Codecs in the order in which the writer applied them. Clones share the list.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct CodecChain(Arc<[Codec]>);

impl CodecChain {
    /// The chain of a chunk that skipped codec `i` for each bit `i` of `skip_mask`.
    pub fn without(&self, skip_mask: u32) -> Self {
        if skip_mask == 0 {
            return self.clone();
        }
        let is_skipped = |position: u32| skip_mask.unbounded_shr(position) & 1 == 1;
        let applied = (0..).zip(self.iter()).filter(|&(position, _)| !is_skipped(position));
        applied.map(|(_, &codec)| codec).collect()
    }

    /// The rest of the chain, if it starts by shuffling elements of `width` bytes.
    pub fn after_shuffle(&self, width: usize) -> Option<Self> {
        let rest = self.strip_prefix(&[Codec::Shuffle { width }])?;
        Some(Self(rest.into()))
    }

    /// Whether the chain at most reorders bytes. It then keeps their number and detects no damage.
    pub fn only_shuffles(&self) -> bool {
        self.iter().all(|codec| matches!(codec, Codec::Shuffle { .. }))
    }

    pub fn first_unsupported(&self) -> Option<Codec> {
        self.iter().copied().find(|codec| !codec.is_supported())
    }

    /// An upper bound on what `stored_len` bytes decompress to.
    pub fn max_decompressed_len(&self, stored_len: u64) -> u64 {
        self.iter().rev().fold(stored_len, |len, codec| codec.max_decompressed_len(len))
    }

    /// Whether `stored_len` bytes can hold a chunk of `len`. A buffer for a chunk is made before it is
    /// decompressed, so a few bytes must not claim much.
    pub fn could_store(&self, len: u64, stored_len: u64) -> bool {
        len <= self.max_decompressed_len(stored_len) && (!self.only_shuffles() || stored_len == len)
    }
}

impl Deref for CodecChain {
    type Target = [Codec];

    fn deref(&self) -> &[Codec] {
        &self.0
    }
}

impl FromIterator<Codec> for CodecChain {
    fn from_iter<I: IntoIterator<Item = Codec>>(codecs: I) -> Self {
        Self(codecs.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHUFFLE: Codec = Codec::Shuffle { width: 4 };

    #[test]
    fn a_chunk_skips_the_codecs_that_its_mask_names() {
        let chain = CodecChain::from_iter([SHUFFLE, Codec::Deflate, Codec::Fletcher32]);
        assert_eq!(chain.without(0), chain);
        assert_eq!(*chain.without(0b010), [SHUFFLE, Codec::Fletcher32]);
        assert!(chain.without(u32::MAX).is_empty());
    }

    #[test]
    fn only_a_first_shuffle_of_the_same_width_is_split_off() {
        let chain = CodecChain::from_iter([SHUFFLE, Codec::Zstd]);
        assert_eq!(*chain.after_shuffle(4).unwrap(), [Codec::Zstd]);
        assert_eq!(chain.after_shuffle(2), None);
        assert_eq!(CodecChain::from_iter([Codec::Fletcher32, SHUFFLE]).after_shuffle(4), None);
    }
}
