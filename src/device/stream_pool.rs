//! The pool of a device's streams that nobody holds.

use parking_lot::Mutex;

use super::backend::{Queue, State};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Ordinary,
    /// Its kernels go ahead of those on ordinary ones.
    Urgent,
    /// The caller's, which is never pooled.
    Foreign,
}

/// Streams that nobody holds. Some may still be working.
#[derive(Default)]
pub(super) struct StreamPool(Mutex<Vec<(Kind, Box<dyn Queue>)>>);

impl StreamPool {
    pub fn put(&self, kind: Kind, queue: Box<dyn Queue>) {
        self.0.lock().push((kind, queue));
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn take(&self, kind: Kind) -> Option<Box<dyn Queue>> {
        loop {
            let mut pool = self.0.lock();
            let of_kind = pool.iter().enumerate().filter(|(_, (own, _))| *own == kind);
            let mut states = of_kind.map(|(at, (_, queue))| (at, queue.state()));
            let (at, state) = states.find(|(_, state)| *state != State::Busy)?;
            let (_, queue) = pool.swap_remove(at);
            drop(pool);
            if state == State::Idle {
                return Some(queue);
            }
        }
    }
}
