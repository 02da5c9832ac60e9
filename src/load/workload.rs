//! The shares that are planned and not yet done. How a new one is best spread depends on them.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::CancelFlag;

/// Counts a share, until it is dropped or its load is cancelled.
pub(super) struct InFlight {
    cancel: CancelFlag,
    deflated_chunks: usize,
}

#[derive(Default)]
pub(super) struct Workload(Mutex<Vec<Weak<InFlight>>>);

impl Workload {
    pub fn count_in(&self, cancel: &CancelFlag, deflated_chunks: usize) -> Arc<InFlight> {
        let share = Arc::new(InFlight { cancel: cancel.clone(), deflated_chunks });
        self.0.lock().push(Arc::downgrade(&share));
        share
    }

    /// How many shares there are, and how many deflated chunks they have.
    pub fn size(&self) -> (usize, usize) {
        let (mut shares, mut chunks) = (self.0.lock(), 0);
        shares.retain(|share| {
            let wanted = share.upgrade().filter(|share| !share.cancel.is_cancelled());
            wanted.inspect(|share| chunks += share.deflated_chunks).is_some()
        });
        (shares.len(), chunks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_count_until_they_are_dropped_or_cancelled() {
        let (workload, loads) = (Workload::default(), [(); 2].map(|()| CancelFlag::default()));
        let [first, _second, _third] = [(0, 1), (0, 10), (1, 100)]
            .map(|(load, chunks)| workload.count_in(&loads[load], chunks));
        assert_eq!(workload.size(), (3, 111));
        drop(first);
        loads[1].cancel();
        assert_eq!(workload.size(), (1, 10));
    }
}
