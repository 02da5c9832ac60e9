//! The ways in which host memory can reach a kernel.

use crate::util::names::named;

/// How bytes get from host memory to a kernel. All ways give the same values.
///
/// It prints as, and parses from, `pageable`, `pinned`, `in-place`, `zero-copy` or `unified`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transfer {
    /// The driver copies from ordinary memory. Nothing needs to be pinned.
    Pageable,
    /// Several threads fill pinned staging, which is copied without the CPU.
    #[default]
    Pinned,
    /// Ordinary memory is pinned in place, and copied from there: a fold's slices, or a
    /// load's staging buffers.
    InPlace,
    /// Kernels read pinned host memory over the bus, so staging takes no device memory. A fold pins
    /// its slices in place for them.
    ZeroCopy,
    /// Several threads fill unified memory, which is prefetched to the device and back.
    Unified,
}

named!(Transfer, "transfer": Pageable = "pageable", Pinned = "pinned", InPlace = "in-place",
    ZeroCopy = "zero-copy", Unified = "unified");
