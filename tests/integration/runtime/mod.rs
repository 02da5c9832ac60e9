//! The transfer runtime: transfers, folds, arrays, streams, caches, groups and placement.

mod arrays;
mod cache;
mod cached_frames;
mod failed_queries;
mod fold;
mod group;
#[cfg(target_os = "linux")]
mod placement;
mod streams;
mod transfers;

use std::time::Instant;

use ncfeed::{Device, Element, Stream, View};

use crate::support::PATIENCE;

/// Stands for a kernel that reads a view: it copies that to `to`, which has room and is lent too.
fn queue_read<T: Element>(stream: &Stream, view: View<'_, T>, to: *mut T) {
    let (to, from, bytes) = (to as usize, view.ptr() as usize, view.len() * size_of::<T>());
    #[cfg(feature = "cuda")]
    if !stream.device().is_host() {
        // SAFETY: both are lent to the stream.
        return unsafe { crate::cust_interop::queue_copy(stream, to, from, bytes) };
    }
    // SAFETY: likewise, and on the host they are ordinary memory.
    stream.call(move || unsafe { (to as *mut u8).copy_from(from as *const u8, bytes) }).unwrap();
}

/// Lets other threads run, so that one which should be waiting, but is not, gets on.
fn give_way() {
    (0..50).for_each(|_| Device::host().stream().unwrap().synchronize().unwrap());
}

/// For what must happen, but gives no sign when it has.
#[track_caller]
fn eventually(mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE / 2, "it never happened");
        std::thread::yield_now();
    }
}
