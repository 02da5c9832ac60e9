//! Keeps what was imported from another API alive until the streams are done with it.

use std::sync::Arc;

use crate::Result;
use crate::device::backend::{Event, OnFailure, Queue};

/// The end of the last work that used something. Dropping this waits for that work.
#[derive(Default)]
pub(super) struct LastUse(Option<Arc<dyn Event>>);

impl LastUse {
    /// Calls `work`, which queues the next use, and orders that after the last one.
    pub fn queue_next(
        &mut self,
        queue: &dyn Queue,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if let Some(event) = &self.0 {
            queue.wait_for(event, OnFailure::Ignore)?;
        }
        // Work that fails may have queued some of its steps.
        let outcome = work();
        self.0 = Some(queue.record(false).inspect_err(|_| queue.drain())?);
        outcome
    }
}

impl Drop for LastUse {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(|event| event.wait()) {
            log::debug!("{error}");
        }
    }
}
