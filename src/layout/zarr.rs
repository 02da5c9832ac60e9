//! How a Zarr store keeps its metadata, and how one of its arrays keeps its chunks.

/// What stands at the root of a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ZarrRoot {
    Group2,
    Array2,
    /// A group with a copy of the metadata of all that it holds.
    Consolidated2,
    /// A group or an array.
    Node3,
    Consolidated3,
}

impl ZarrRoot {
    /// The key of the document whose version stands for the store's.
    pub const fn document(self) -> &'static str {
        match self {
            Self::Group2 => ".zgroup",
            Self::Array2 => ".zarray",
            Self::Consolidated2 => ".zmetadata",
            Self::Node3 | Self::Consolidated3 => "zarr.json",
        }
    }

    pub fn is_consolidated(self) -> bool {
        matches!(self, Self::Consolidated2 | Self::Consolidated3)
    }

    pub fn version(self) -> u8 {
        if matches!(self, Self::Node3 | Self::Consolidated3) { 3 } else { 2 }
    }
}

/// What a [`Variable`](super::Variable) leaves unsaid of a Zarr array.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ZarrArray {
    /// What its keys start with: nothing, or its path in the store and a slash.
    pub folder: String,
    /// Whether a chunk's key starts with `c`, as in version 3's default encoding.
    pub has_key_prefix: bool,
    /// Whether slashes separate the numbers in a chunk's key, rather than dots.
    pub has_nested_keys: bool,
    pub is_big_endian: bool,
    /// The bits of each element of an absent chunk.
    pub fill_bits: u64,
    /// The axes of a chunk as it is stored, outermost first.
    pub axis_order: Vec<usize>,
    pub sharding: Option<Sharding>,
}

/// Many chunks in one object, with an index of their offsets and lengths.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Sharding {
    /// The number of chunks in a shard, along each axis.
    pub chunk_counts: Vec<usize>,
    /// The axes of the index, outermost first.
    pub axis_order: Vec<usize>,
    pub is_index_at_start: bool,
    pub is_index_big_endian: bool,
    pub has_index_checksum: bool,
}

impl ZarrArray {
    /// The key of the chunk, or of the shard, with these numbers in the grid.
    pub fn key(&self, numbers: &[usize]) -> String {
        let prefix = self.has_key_prefix.then(|| "c".to_owned());
        let parts: Vec<_> =
            prefix.into_iter().chain(numbers.iter().map(usize::to_string)).collect();
        let name = parts.join(if self.has_nested_keys { "/" } else { "." });
        format!("{}{}", self.folder, if name.is_empty() { "0" } else { &name })
    }

    pub fn is_consistent(&self, ndim: usize) -> bool {
        let is_valid = |sharding: &Sharding| {
            sharding.chunk_counts.len() == ndim
                && !sharding.chunk_counts.contains(&0)
                && is_permutation(&sharding.axis_order, ndim)
        };
        is_permutation(&self.axis_order, ndim) && self.sharding.as_ref().is_none_or(is_valid)
    }
}

/// Whether `order` has each of `ndim` axes once.
pub(crate) fn is_permutation(order: &[usize], ndim: usize) -> bool {
    let mut sorted = order.to_vec();
    sorted.sort_unstable();
    sorted.into_iter().eq(0..ndim)
}
