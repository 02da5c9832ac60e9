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

/// Stands for a kernel that reads a view: it copies the view to `to`, which is large enough and
/// is lent too.
fn queue_read<T: Element>(stream: &Stream, view: View<'_, T>, to: *mut T) {
    let to = to as usize;
    let from = view.ptr() as usize;
    let bytes = view.len() * size_of::<T>();
    #[cfg(feature = "cuda")]
    if !stream.device().is_host() {
        // SAFETY: both are lent to the stream.
        return unsafe { crate::cust_interop::queue_copy(stream, to, from, bytes) };
    }
    // SAFETY: likewise, and on the host they are ordinary memory.
    stream.call(move || unsafe { (to as *mut u8).copy_from(from as *const u8, bytes) }).unwrap();
}

/// Gives a thread that should be blocked, but is not, the time to show it.
fn let_other_threads_run() {
    (0..50).for_each(|_| Device::host().stream().unwrap().synchronize().unwrap());
}

/// Polls a condition that must become true, but that signals nothing when it does.
#[track_caller]
fn eventually(mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE / 2, "it never happened");
        std::thread::yield_now();
    }
}
