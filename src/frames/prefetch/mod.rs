pub(super) mod prefetcher;
pub(super) mod ring;
pub(super) mod schedule;
