//! On the host back end, a thread that decompresses much also decodes it, while it is in the CPU cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ncfeed::testing::{DeviceFault, FaultInjectingBackend};
use ncfeed::{GpuBuffer, Series, Transfer};

use crate::support::{Folder, PATIENCE, Random, Spec, values};

#[test]
fn a_large_job_takes_no_stream_unless_the_transfer_makes_a_copy() {
    let folder = Folder::new();
    let field = Random(5).field(24 * 100 * 120);
    for chunks in [[2, 50, 60], [12, 100, 120]] {
        let path = Spec::new(&[24, 100, 120]).deflate(&chunks).write(&folder.join("a.nc"), &field);
        let series = Series::open(path).unwrap();
        let uses_streams = |steps: usize, transfer| {
            let calls = Arc::new(AtomicUsize::new(0));
            let counted = Arc::clone(&calls);
            let count_stream_work = move |fault| {
                counted.fetch_add(usize::from(fault == DeviceFault::Stream), Ordering::Relaxed);
                false
            };
            let device = FaultInjectingBackend::default().failing(count_stream_work).open();
            let builder = GpuBuffer::builder(&series).device(device).transfer(transfer);
            let buffer = builder.threads(1).build().unwrap();
            calls.store(0, Ordering::Relaxed);
            let handle = buffer.load_steps(0..steps, 0).unwrap().handle_timeout(PATIENCE).unwrap();
            let uses_streams = calls.load(Ordering::Relaxed) > 0;
            assert!(values(&handle) == field[..steps * 100 * 120]);
            assert!(buffer.metrics().bytes_uploaded() >= (steps * 100 * 120 * 4) as u64);
            uses_streams
        };
        assert!(!uses_streams(24, Transfer::Pinned));
        assert!(uses_streams(24, Transfer::Pageable));
        let has_small_chunks = chunks[0] == 2;
        assert_eq!(uses_streams(2, Transfer::Pinned), has_small_chunks);
    }
}
