//! Stores copies of loaded blocks in a [`Cache`], and looks them up.
//!
//! A cache entry has the layout of a slot that is exactly as long as the block. A cache hit is used
//! in place, with no copy.

use std::sync::Arc;

use super::DataHandle;
use super::layout::{BufferLayout, Ring};
use crate::dataset::ContentKey;
use crate::device::{Memory, Reclaim};
use crate::layout::Indices;
use crate::load::{Counter, Counters};
use crate::{Cache, Result, Stream};

/// One buffer's view of a [`Cache`], which other buffers may share.
pub(super) struct BlockCache {
    cache: Cache,
    layout: Arc<BufferLayout>,
    counters: Arc<Counters>,
    /// The high-priority stream on which slots are copied into the cache.
    pub stream: Stream,
}

impl BlockCache {
    pub fn new(
        cache: Cache,
        layout: &Arc<BufferLayout>,
        counters: &Arc<Counters>,
    ) -> Result<Arc<Self>> {
        let stream = cache.device().high_priority_stream()?;
        Ok(Arc::new(Self {
            cache,
            layout: Arc::clone(layout),
            counters: Arc::clone(counters),
            stream,
        }))
    }

    /// Looks up the block that a load of `steps` into `slot` would produce.
    pub fn find(&self, steps: &Indices, slot: usize) -> Option<DataHandle> {
        let (key, entry_layout) = self.key_and_layout(steps, slot);
        let memory = self.cache.find(&key)?;
        self.counters.add(Counter::BytesCached, entry_layout.step_bytes * steps.len());
        Some(DataHandle::cached(&self.layout, memory, slot, steps.clone(), entry_layout))
    }

    /// Queues a copy of a block that has no bad frames into the cache. Caching is best-effort: a
    /// block that does not fit is skipped.
    pub fn insert(&self, handle: &DataHandle) {
        let (key, entry_layout) = self.key_and_layout(&handle.steps, handle.slot());
        let queue = self.stream.queue();
        let copy_channel = |destination: usize, channel_index: usize| {
            let (slot_memory, bytes) = handle.field_at(channel_index).memory_range();
            // SAFETY: the entry has space for these frames at `destination`, and both the slot and
            // the entry are lent to the stream.
            unsafe { queue.copy(destination, slot_memory.address() + bytes.start, bytes.len()) }
        };
        let fill_entry = |target: &mut Memory| {
            let base = target.address();
            let offsets = entry_layout.offsets.iter().enumerate();
            let mut copies = offsets
                .filter_map(|(channel_index, offset)| Some((base + (*offset)?, channel_index)));
            let copy_all = || {
                copies.try_for_each(|(destination, channel_index)| {
                    copy_channel(destination, channel_index)
                })
            };
            Memory::loan(&[&handle.memory], Some(target), queue, copy_all)?.0
        };
        match self.cache.insert(key, entry_layout.slot_bytes, Reclaim::WithoutWaiting, fill_entry) {
            Ok(Some(_)) => {}
            Ok(None) => log::debug!("steps {} do not fit in the cache", handle.steps),
            Err(error) => log::debug!("steps {} are not cached: {error}", handle.steps),
        }
    }

    /// The cache key and the memory layout of the entry for a load of `steps` into `slot`.
    fn key_and_layout(&self, steps: &Indices, slot: usize) -> (Vec<ContentKey>, Ring) {
        let channels = &self.layout.channels;
        let offsets = &self.layout.ring_of(slot).offsets;
        let in_slot = channels.iter().zip(offsets.iter()).filter(|(_, offset)| offset.is_some());
        let key = in_slot.map(|(channel, _)| channel.content_key(steps)).collect();
        (key, Ring::new(channels, |index| offsets[index].is_some(), 1, steps.len()))
    }
}
