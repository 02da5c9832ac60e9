//! The jobs of the IO worker.

use std::sync::Arc;

use parking_lot::Mutex;

use super::axis::AxisData;
use super::layout::BufferLayout;
use super::slot::{Event, LoadId, WaitMode, Waiter};
use super::{DataHandle, Size};
use crate::device::Memory;
use crate::layout::Indices;
use crate::load::{BadFrames, Patches, RequestPlanner};
use crate::{DType, Result};

pub(super) type Reply<T> = oneshot::Sender<Result<T>>;
pub(super) type HandleReply = Reply<Option<DataHandle>>;

/// One queue carries everything, so a caller's jobs and dropped leases take effect in order.
pub(super) enum Job {
    Load {
        slot: usize,
        load: LoadId,
        steps: Indices,
        options: LoadOptions,
    },
    /// Anything else that happens to a slot: from a caller, a lease or a background thread.
    Slot(usize, Event<HandleReply>),
    /// A handle was dropped. It counts only if the slot still has this generation.
    LeaseEnded {
        slot: usize,
        generation: u64,
    },
    /// Later loads are of other contents. All earlier loads must have ended or been cancelled.
    Switch {
        contents: Contents,
        /// These slots have other memory now, so their leases no longer count.
        leased_slots: Vec<usize>,
        reply: Reply<()>,
    },
    Size {
        file: usize,
        reply: Reply<Size>,
    },
    Axis {
        file: usize,
        name: String,
        dtype: DType,
        reply: Reply<AxisData>,
    },
    Stop,
    #[cfg(feature = "testing")]
    Crash,
}

impl Job {
    pub fn wait(
        LoadSelector { slot, load }: LoadSelector,
        wait_mode: WaitMode,
        reply: HandleReply,
    ) -> Self {
        Self::Slot(slot, Event::Wait(Waiter { load, wait_mode, reply }))
    }
}

/// What a buffer loads, and where to.
pub(super) struct Contents {
    pub layout: Arc<BufferLayout>,
    pub planner: RequestPlanner,
    pub slot_memory: Vec<Arc<Memory>>,
}

/// The fields of a [`LoadRequest`](crate::load::LoadRequest) that only the blocks of `Frames` set.
#[derive(Default)]
pub(super) struct LoadOptions {
    pub patches: Patches,
    pub bad_frames: Option<Arc<Mutex<BadFrames>>>,
}

/// A slot, and one of its loads. `None` selects the newest load.
#[derive(Debug, Clone, Copy)]
pub(super) struct LoadSelector {
    pub slot: usize,
    pub load: Option<LoadId>,
}
