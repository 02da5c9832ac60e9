//! Counts the `FileRead`s that are planned and not yet done. The size of new jobs, and the choice
//! between the CPU and the GPU, depend on how much else is running.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::store::CancelFlag;

/// Counts one file read, until it is dropped or its load is cancelled.
pub(super) struct WorkloadEntry {
    cancel: CancelFlag,
    gpu_chunks: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct WorkloadSize {
    pub file_reads: usize,
    pub gpu_chunks: usize,
}

#[derive(Default)]
pub(super) struct Workload(Mutex<Vec<Weak<WorkloadEntry>>>);

impl Workload {
    pub fn add(&self, cancel: &CancelFlag, gpu_chunks: usize) -> Arc<WorkloadEntry> {
        let entry = Arc::new(WorkloadEntry { cancel: cancel.clone(), gpu_chunks });
        self.0.lock().push(Arc::downgrade(&entry));
        entry
    }

    pub fn size(&self) -> WorkloadSize {
        let mut size = WorkloadSize::default();
        self.0.lock().retain(|entry| match entry.upgrade() {
            Some(entry) if !entry.cancel.is_cancelled() => {
                size.file_reads += 1;
                size.gpu_chunks += entry.gpu_chunks;
                true
            }
            _ => false,
        });
        size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_reads_count_until_they_are_dropped_or_cancelled() {
        let workload = Workload::default();
        let loads = [CancelFlag::default(), CancelFlag::default()];
        let [first, _second, _third] =
            [(0, 1), (0, 10), (1, 100)].map(|(load, chunks)| workload.add(&loads[load], chunks));
        assert_eq!(workload.size(), WorkloadSize { file_reads: 3, gpu_chunks: 111 });
        drop(first);
        loads[1].cancel();
        assert_eq!(workload.size(), WorkloadSize { file_reads: 1, gpu_chunks: 10 });
    }
}
