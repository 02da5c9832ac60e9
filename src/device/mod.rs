//! Devices, their memory and their streams, and the ways to move data there. Knows nothing of files.
//!
//! From the bottom up: `backend` is the trait that `host` and `cuda` implement; `handle` is
//! [`Device`], which owns a back end and its pools; streams, memory, staging and the cache are built
//! on a device; and `public` has the device's public methods, which choose the back end.

mod array;
mod backend;
mod cache;
#[cfg(feature = "cuda")]
mod cuda;
mod deferred_drop;
mod eviction;
#[cfg(feature = "testing")]
mod fault_injection;
mod fold;
mod foreign;
mod handle;
mod host;
mod host_memory;
pub mod interop;
mod memory;
mod placement;
mod public;
mod reclaim;
mod scalar_pool;
mod staging;
mod stream;
mod stream_pool;
mod timer;
mod transfer;
mod view;

pub use self::array::{HostArray, HostBuffer};
pub(crate) use self::backend::{
    Allocation, Event, EventState, Kernel, OnFailure, Pass, Queue, THREAD_BLOCK_SIZE, WARP_SIZE,
};
pub(crate) use self::cache::{CacheKey, DeviceCache};
pub(crate) use self::deferred_drop::ResourceKind;
pub(crate) use self::eviction::Reclaim;
#[cfg(feature = "testing")]
pub use self::fault_injection::{DeviceFault, FaultInjectingBackend};
pub use self::fold::Slices;
pub(crate) use self::fold::{SliceInfo, common_len};
pub(crate) use self::foreign::Volume;
pub use self::handle::Device;
pub(crate) use self::host::free_host_bytes;
pub(crate) use self::host_memory::HostMemory;
pub(crate) use self::memory::Memory;
pub(crate) use self::placement::Cpus;
pub use self::placement::Placement;
pub(crate) use self::scalar_pool::SCALAR_BYTES;
pub(crate) use self::staging::{Staging, StagingPool};
pub(crate) use self::stream::queue_of;
pub(crate) use self::stream::sealed::StreamRef;
pub use self::stream::{AsStream, RawStream, Stream};
pub use self::timer::Timer;
pub use self::transfer::Transfer;
pub use self::view::{View, ViewMut};
