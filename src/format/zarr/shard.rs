//! The index of a shard: the offset and the length of each of its chunks.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::codec::verify_crc32c;
use crate::decode::strides_in_order;
use crate::layout::Sharding;
use crate::store::CacheTag;

const ENTRY_BYTES: usize = 2 * size_of::<u64>();
/// Both words of the entry of a chunk that was not written.
const ABSENT: u64 = u64::MAX;

/// The entries, as they are stored. Clones share them.
#[derive(Clone)]
pub(super) struct ShardIndex(Arc<[u8]>);

/// The indexes that have been read, by the keys of their shards.
#[derive(Default)]
pub(in crate::format) struct ShardIndexes(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    by_key: HashMap<String, (CacheTag, ShardIndex)>,
    bytes: usize,
}

impl ShardIndex {
    /// Where the index lies in a shard of `shard_len` bytes. The error is the fault's description.
    pub fn range(sharding: &Sharding, shard_len: u64) -> Result<Range<u64>, String> {
        let len = Self::stored_len(sharding);
        match shard_len.checked_sub(len) {
            None => Err(format!("it has {shard_len} bytes, but the index of a shard takes {len}")),
            Some(_) if sharding.is_index_at_start => Ok(0..len),
            Some(start) => Ok(start..shard_len),
        }
    }

    pub fn stored_len(sharding: &Sharding) -> u64 {
        let chunks: usize = sharding.chunk_counts.iter().product();
        (chunks * ENTRY_BYTES + usize::from(sharding.has_index_checksum) * size_of::<u32>()) as u64
    }

    /// `stored` are the bytes of [`Self::range`].
    pub fn parse(sharding: &Sharding, stored: &[u8]) -> Result<Self, String> {
        let entries =
            if sharding.has_index_checksum { verify_crc32c(stored) } else { Some(stored) };
        Ok(Self(entries.ok_or("the index of the shard fails its crc32c checksum")?.into()))
    }

    /// Where the chunk with these numbers in the array's grid lies in the shard, if it was written.
    pub fn find(
        &self,
        sharding: &Sharding,
        numbers: &[usize],
        shard_len: u64,
    ) -> Result<Option<Range<u64>>, String> {
        let counts = &sharding.chunk_counts;
        let strides = strides_in_order(counts, &sharding.axis_order, ENTRY_BYTES as u64);
        let axes = numbers.iter().zip(counts).zip(strides);
        let start: usize =
            axes.map(|((number, count), stride)| number % count * stride as usize).sum();
        let decode =
            if sharding.is_index_big_endian { u64::from_be_bytes } else { u64::from_le_bytes };
        let (words, _) = self.0[start..].as_chunks();
        let [offset, len] = [words[0], words[1]].map(decode);
        match offset.checked_add(len) {
            _ if [offset, len] == [ABSENT; 2] => Ok(None),
            Some(end) if end <= shard_len => Ok(Some(offset..end)),
            _ => Err("the index of the shard puts a chunk beyond its end".into()),
        }
    }
}

impl ShardIndexes {
    pub(super) fn get(&self, key: &str, tag: CacheTag) -> Option<ShardIndex> {
        let cached = self.0.lock();
        let (cached_tag, index) = cached.by_key.get(key)?;
        (*cached_tag == tag).then(|| index.clone())
    }

    pub(super) fn insert(&self, key: &str, tag: CacheTag, index: &ShardIndex) {
        let mut cached = self.0.lock();
        if cached.by_key.insert(key.into(), (tag, index.clone())).is_none() {
            // The map is about half full.
            cached.bytes +=
                key.len() + index.0.len() + 2 * size_of::<(String, CacheTag, ShardIndex)>();
        }
    }

    /// About the memory that the indexes take.
    pub fn bytes(&self) -> usize {
        self.0.lock().bytes
    }
}
