//! One attempt at a file request. The load learns what an attempt wrote, and which frames it found
//! bad, only when the attempt ends without having been abandoned.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::progress::{BadFrames, Load};
use crate::store::retry::{MAX_ATTEMPTS, may_be_stale};
use crate::{Error, Result};

/// libnetcdf may have to open its file again for any read. If it finds no descriptor, fewer files are
/// opened at once for the next attempt, so these attempts come to an end sooner than this.
const MAX_ATTEMPTS_WITHOUT_DESCRIPTORS: usize = 32;

/// When it is dropped, it gives its results to the load, or starts the next attempt.
pub(super) struct Attempt {
    load: Arc<Load>,
    /// From 1.
    number: usize,
    /// The elements that a finished kernel has written, or that are in a bad frame.
    elements_done: AtomicU64,
    bad_frames: Mutex<BadFrames>,
    is_abandoned: AtomicBool,
    start_next: Box<dyn Fn() + Send + Sync>,
}

impl Attempt {
    pub fn new(
        load: &Arc<Load>,
        number: usize,
        start_next: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self {
            load: Arc::clone(load),
            number,
            elements_done: 0.into(),
            bad_frames: Mutex::default(),
            is_abandoned: false.into(),
            start_next: Box::new(start_next),
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// Abandons this attempt if another may avoid `error`. Returns whether it is abandoned.
    pub fn abandon_for(&self, error: &Error) -> bool {
        let max_attempts = match error {
            _ if may_be_stale(error) => MAX_ATTEMPTS,
            _ if error.is_out_of_descriptors() => MAX_ATTEMPTS_WITHOUT_DESCRIPTORS,
            _ => 1,
        };
        if self.number < max_attempts && !self.is_abandoned.swap(true, Relaxed) {
            log::debug!("trying again: {error}");
        }
        self.is_abandoned()
    }

    pub fn count_done(&self, elements: u64) {
        self.elements_done.fetch_add(elements, Relaxed);
    }

    /// As [`Load::mark_bad`], unless another attempt may avoid the error. No kernel will write `elements`.
    pub fn mark_bad(&self, frames: Range<usize>, elements: u64, error: Error) -> Result<()> {
        if !self.abandon_for(&error) {
            let error = self.load.tolerate(error)?;
            self.bad_frames.lock().extend(frames.map(|frame| (frame, error.clone())));
            self.count_done(elements);
        }
        Ok(())
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if !self.is_abandoned() {
            self.load.add_bad_frames(std::mem::take(self.bad_frames.get_mut()));
            self.load.count_written(*self.elements_done.get_mut());
        } else if !self.load.cancel.is_cancelled() {
            (self.start_next)();
        }
    }
}
