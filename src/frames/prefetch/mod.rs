//! Loads blocks ahead of their use, and puts windows together from the loaded blocks.
//!
//! The `Schedule` says which windows come next. Each `PrefetchRing` works out which blocks those
//! windows need, and which slots can be evicted. The `Prefetcher` starts and cancels the loads. All
//! of this runs on the caller's thread.

mod bad_steps;
pub(super) mod prefetcher;
pub(super) mod ring;
pub(super) mod schedule;
mod scrubbing;
mod skip_log;
mod slot;
