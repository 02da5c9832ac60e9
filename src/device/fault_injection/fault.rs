//! The faults that a test can inject.

use std::sync::Arc;

pub(super) type Fails = Arc<dyn Fn(DeviceFault) -> bool + Send + Sync>;

/// What a [`FaultInjectingBackend`](super::FaultInjectingBackend) device may be told to get wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeviceFault {
    /// Device memory is refused.
    Allocation,
    /// Host memory is not pinned.
    Pinning,
    /// A stream is not made, or takes no copy, launch, wait or event. It works again afterwards.
    Call,
    /// A stream takes a copy or a launch, but loses it and all later ones. Its events then fail.
    Stream,
}
