//! Keeps copies of loads in a [`Cache`], and finds them again.
//!
//! An entry is laid out as a slot of just its own length, and is lent where it lies.

use std::sync::Arc;

use super::DataHandle;
use super::ring::{Layout, Ring};
use crate::dataset::ContentKey;
use crate::device::{Memory, Reclaim};
use crate::layout::Indices;
use crate::load::{Counter, Counters};
use crate::{Cache, Result, Stream};

pub(super) struct BlockCache {
    cache: Cache,
    layout: Arc<Layout>,
    counters: Arc<Counters>,
    pub stream: Stream,
}

impl BlockCache {
    pub fn new(cache: Cache, layout: &Arc<Layout>, counters: &Arc<Counters>) -> Result<Arc<Self>> {
        let stream = cache.device().urgent_stream()?;
        Ok(Arc::new(Self {
            cache,
            layout: Arc::clone(layout),
            counters: Arc::clone(counters),
            stream,
        }))
    }

    /// What a load of `steps` into `slot` would give, if the cache has it.
    pub fn find(&self, steps: &Indices, slot: usize) -> Option<DataHandle> {
        let (key, entry) = self.describe(steps, slot);
        let memory = self.cache.find(&key)?;
        self.counters.add(Counter::BytesCached, entry.step_bytes * steps.len());
        Some(DataHandle::cached(&self.layout, memory, slot, steps.clone(), entry))
    }

    /// Queues a copy of a load that has no faults. The load is as good without it, so one for which
    /// there is no room is passed over.
    pub fn keep(&self, handle: &DataHandle) {
        let (key, entry) = self.describe(&handle.steps, handle.slot());
        let queue = self.stream.queue();
        let copy_track = |to: usize, at: usize| {
            let (slot, bytes) = handle.field_at(at, None).place();
            // SAFETY: the entry has room for these frames there, and both are lent to the stream.
            unsafe { queue.copy(to, slot.address() + bytes.start, bytes.len()) }
        };
        let copy = |target: &mut Memory| {
            let base = target.address();
            let places = entry.offsets.iter().enumerate();
            let mut places = places.filter_map(|(at, offset)| Some((base + (*offset)?, at)));
            let copy_all = || places.try_for_each(|(to, at)| copy_track(to, at));
            Memory::loan(&[&handle.memory], Some(target), queue, copy_all)?.0
        };
        match self.cache.insert(key, entry.slot_bytes, Reclaim::WithoutWaiting, copy) {
            Ok(Some(_)) => {}
            Ok(None) => log::debug!("steps {} find no room in the cache", handle.steps),
            Err(error) => log::debug!("steps {} are not cached: {error}", handle.steps),
        }
    }

    /// The key of a load's entry, and its layout.
    fn describe(&self, steps: &Indices, slot: usize) -> (Vec<ContentKey>, Ring) {
        let (channels, offsets) = (&self.layout.channels, &self.layout.ring_of(slot).offsets);
        let held = channels.iter().zip(offsets.iter()).filter(|(_, offset)| offset.is_some());
        let key = held.map(|(channel, _)| channel.content_key(steps)).collect();
        (key, Ring::new(channels, |at| offsets[at].is_some(), 1, steps.len()))
    }
}
