//! What a prefetch ring knows about one of its slots.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::DataHandle;
use crate::buffer::BlockRequest;
use crate::load::BadFrames;

/// Identifies a block within a ring.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BlockKey {
    /// Always 0, unless each epoch loads its blocks anew.
    pub epoch: u64,
    pub block: usize,
}

#[derive(Default)]
pub(super) enum SlotState {
    #[default]
    Empty,
    /// No window has been taken from the block yet. The load itself may have finished.
    Loading {
        key: BlockKey,
        request: BlockRequest,
    },
    Loaded {
        key: BlockKey,
        handle: Arc<DataHandle>,
        bad_frames: BadFrames,
    },
    /// The cancelled load may not have let go of the slot yet.
    Cancelled {
        load_number: u64,
    },
    /// The block must be loaded anew, but the caller may still hold frames of it.
    Stale {
        handle: Arc<DataHandle>,
    },
}

#[derive(Default)]
pub(super) struct Slot {
    pub state: SlotState,
    /// Whether a coming window needs the slot's block.
    pub is_needed: bool,
    /// One more than the last tick at which a window used the slot, or 0 if none has.
    pub last_used: u64,
    /// Whether the load was started before the last error was given, or before an epoch that skips bad
    /// files began. Its failures may be out of date.
    pub predates_retry: bool,
}

/// Slots are evicted in ascending order of this key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EvictionKey {
    Unused,
    /// The newest cancelled load has done the least work, and so lets go of its slot first.
    Cancelled {
        load_number: Reverse<u64>,
    },
    Occupied {
        last_used: u64,
    },
}

impl Slot {
    pub fn key(&self) -> Option<BlockKey> {
        match self.state {
            SlotState::Loading { key, .. } | SlotState::Loaded { key, .. } => Some(key),
            _ => None,
        }
    }

    /// Whether the block lies in a cache. The cache cannot evict the block while the slot has it.
    pub fn is_cached(&self) -> bool {
        match &self.state {
            SlotState::Loading { request, .. } => matches!(request, BlockRequest::Cached(_)),
            SlotState::Loaded { handle, .. } | SlotState::Stale { handle } => handle.is_cached(),
            _ => false,
        }
    }

    /// Whether the caller holds a frame of the block.
    ///
    /// The relaxed count only guides the choice of slot. A slot is overwritten only after its handle
    /// has been dropped, and that last drop of the `Arc` synchronises with all earlier ones.
    pub fn is_held(&self) -> bool {
        match &self.state {
            SlotState::Loaded { handle, .. } | SlotState::Stale { handle } => {
                Arc::strong_count(handle) > 1
            }
            _ => false,
        }
    }

    /// Whether some frames of the block are known to be unreadable.
    pub fn has_bad_frames(&self) -> bool {
        match &self.state {
            SlotState::Loading { request, .. } => request.has_bad_frames(),
            SlotState::Loaded { bad_frames, .. } => !bad_frames.is_empty(),
            _ => false,
        }
    }

    /// The number of the slot's load, if that load has not ended.
    pub fn pending_load(&self) -> Option<u64> {
        match &self.state {
            SlotState::Loading { request, .. } => request.pending_load_number(),
            _ => None,
        }
    }

    pub fn eviction_key(&self) -> EvictionKey {
        match self.state {
            SlotState::Empty | SlotState::Stale { .. } => EvictionKey::Unused,
            SlotState::Cancelled { load_number } => {
                EvictionKey::Cancelled { load_number: Reverse(load_number) }
            }
            SlotState::Loading { .. } | SlotState::Loaded { .. } => {
                EvictionKey::Occupied { last_used: self.last_used }
            }
        }
    }
}
