//! How many reads a load makes, and how many at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use ncfeed::{Device, GpuBuffer, GpuBufferBuilder, Inflate, Series, testing};

use crate::support::{Folder, PATIENCE, Reads, assert_refused, numbered, values};

fn builder(folder: &Folder) -> GpuBufferBuilder {
    GpuBuffer::builder(&Series::open(folder.path()).unwrap()).device(Device::host()).threads(1)
}

#[test]
fn neighbouring_chunks_share_a_read() {
    let folders = [(Folder::with_series(&[20]), 1), (Folder::with_scattered_series(&[20]), 20)];
    for ((folder, expected), inflate) in
        folders.iter().flat_map(|own| [(own, Inflate::Cpu), (own, Inflate::Gpu)])
    {
        let reads = Reads::default();
        let buffer = reads.attach(builder(folder).inflate(inflate)).build().unwrap();
        assert_eq!(values(&buffer.load_file(0, 0).unwrap().handle().unwrap()), numbered(0..20));
        assert_eq!(reads.count(0), *expected, "{inflate}");
    }
}

/// The file of each read, when the load of file 1 starts while a later load is reading file 2.
fn order_of_reads_when_overtaken(folder: &Folder) -> Vec<usize> {
    let reads = Reads::default();
    let buffer = reads.attach(builder(folder).reads(1).slots(2)).build().unwrap();
    let lease = buffer.load_file(0, 0).unwrap().handle().unwrap();
    reads.hold(2);
    let tickets = [0, 1].map(|slot| buffer.load_file(slot + 1, slot).unwrap());
    reads.wait_until_begun(2);
    drop(lease);
    assert!(tickets[0].try_handle().unwrap().is_none());
    reads.release(2);
    // Either load may end first, because decompressing does not hold up the fetch thread.
    assert_eq!(values(&tickets[0].handle().unwrap()), numbered(1..3));
    assert_eq!(values(&tickets[1].handle().unwrap()), numbered(3..8));
    reads.order()
}

#[test]
fn a_fetch_thread_that_gives_way_reads_nothing_twice() {
    assert_eq!(order_of_reads_when_overtaken(&Folder::with_series(&[1, 2, 5])), [0, 2, 1]);
    assert_eq!(
        order_of_reads_when_overtaken(&Folder::with_scattered_series(&[1, 2, 5])),
        [0, 2, 1, 1, 2, 2, 2, 2]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn reads_that_wait_for_storage_get_more_fetch_threads_than_there_are_cores() {
    let (folder, in_flight) = (Folder::with_series(&[1; 12]), AtomicUsize::new(0));
    let (most, start) = (Arc::new(AtomicUsize::new(0)), Instant::now());
    let seen = Arc::clone(&most);
    let slow_storage = move |_: &testing::Read<'_>| {
        seen.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(5));
        in_flight.fetch_sub(1, SeqCst);
        Ok(())
    };
    let of = builder(&folder).reads(3).slot_steps(12).slots(1);
    let buffer = testing::steer_reads(of, slow_storage).build().unwrap();
    while most.load(SeqCst) < 3 && start.elapsed() < PATIENCE {
        assert_eq!(values(&buffer.load_steps(.., 0).unwrap().handle().unwrap()), numbered(0..12));
    }
    assert_eq!(most.load(SeqCst), 3);
    assert_refused(builder(&folder).reads(0).build(), &["reads"]);
}
