//! The faults that a test can inject.

use std::sync::Arc;

pub(super) type FaultPredicate = Arc<dyn Fn(DeviceFault) -> bool + Send + Sync>;

/// A fault that a [`FaultInjectingBackend`](super::FaultInjectingBackend) can inject.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeviceFault {
    /// An allocation of device memory fails.
    Allocation,
    /// Pinning host memory fails.
    Pinning,
    /// One call fails: creating a stream, or queueing a copy, launch, wait or event.
    Call,
    /// A stream accepts a copy or a launch, but runs neither it nor any later one. Its events then fail.
    Stream,
}
