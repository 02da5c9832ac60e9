//! The pool of a device's streams that nobody holds.

use parking_lot::Mutex;

use super::backend::{Queue, QueueState};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StreamKind {
    Normal,
    /// Kernels on this stream are scheduled before those on normal streams.
    HighPriority,
    /// A stream that the caller owns. It is never pooled.
    Foreign,
}

struct PooledStream {
    kind: StreamKind,
    queue: Box<dyn Queue>,
}

/// Streams that have been dropped. Some may still have work running.
#[derive(Default)]
pub(super) struct StreamPool(Mutex<Vec<PooledStream>>);

impl StreamPool {
    /// Takes an idle stream of this kind. Failed streams that the search meets are destroyed.
    pub fn take(&self, kind: StreamKind) -> Option<Box<dyn Queue>> {
        loop {
            let mut pool = self.0.lock();
            let of_kind = pool.iter().enumerate().filter(|(_, stream)| stream.kind == kind);
            let mut states = of_kind.map(|(index, stream)| (index, stream.queue.state()));
            let (index, state) = states.find(|(_, state)| *state != QueueState::Busy)?;
            let stream = pool.swap_remove(index);
            drop(pool);
            if state == QueueState::Idle {
                return Some(stream.queue);
            }
        }
    }

    pub fn put(&self, kind: StreamKind, queue: Box<dyn Queue>) {
        self.0.lock().push(PooledStream { kind, queue });
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }
}
