//! A host with the shortcomings of a small GPU, for tests.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Host;
use crate::device::backend::{Allocation, Backend, Queue};
use crate::{Device, Error, Result, Transfer};

/// The host back end, with limits. By default it has none.
pub struct Modest {
    memory: Allowance,
    pinnable: Allowance,
    lacking: Option<Transfer>,
    on_the_bus: Option<(PathBuf, String)>,
    on_pinning: Box<dyn Fn() + Send + Sync>,
}

impl Default for Modest {
    fn default() -> Self {
        Self {
            memory: Allowance::of(1 << 40),
            pinnable: Allowance::of(1 << 40),
            lacking: None,
            on_the_bus: None,
            on_pinning: Box::new(|| ()),
        }
    }
}

impl Modest {
    /// With so many bytes of device memory.
    pub fn holding(self, bytes: usize) -> Self {
        Self { memory: Allowance::of(bytes), ..self }
    }

    /// Able to pin so many bytes at a time.
    pub fn pinning(self, bytes: usize) -> Self {
        Self { pinnable: Allowance::of(bytes), ..self }
    }

    /// Without this way to move data.
    pub fn lacking(self, transfer: Transfer) -> Self {
        Self { lacking: Some(transfer), ..self }
    }

    /// At a PCI address in a sysfs tree.
    pub fn at(self, sysfs: &Path, address: &str) -> Self {
        Self { on_the_bus: Some((sysfs.into(), address.into())), ..self }
    }

    /// Has `hook` run on each thread that pins memory.
    pub fn on_pinning(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_pinning: Box::new(hook), ..self }
    }

    /// The device.
    pub fn open(self) -> Device {
        Device::new(self)
    }

    fn count_pinned(
        &self,
        bytes: usize,
        pinned: Box<dyn Allocation>,
    ) -> Result<Box<dyn Allocation>> {
        (self.on_pinning)();
        let cause = "the limit is reached".into();
        self.pinnable.grant(bytes, pinned).ok_or(Error::Device { operation: "pinning", cause })
    }
}

impl Backend for Modest {
    fn ordinal(&self) -> Option<u32> {
        None
    }

    fn name(&self) -> &str {
        "a modest CPU"
    }

    fn on_the_bus(&self) -> Option<(PathBuf, String)> {
        self.on_the_bus.clone()
    }

    fn lacks(&self, transfer: Transfer) -> Option<&'static str> {
        (self.lacking == Some(transfer)).then_some("it is too modest")
    }

    fn free_memory(&self) -> Result<usize> {
        Ok(self.memory.0.load(Ordering::Relaxed))
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        Ok(Host.allocate(bytes)?.and_then(|allocation| self.memory.grant(bytes, allocation)))
    }

    fn allocate_unified(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        self.allocate(bytes)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        self.count_pinned(bytes, Host.allocate_pinned(bytes)?)
    }

    unsafe fn pin(
        &self,
        address: usize,
        bytes: usize,
        writable: bool,
    ) -> Result<Box<dyn Allocation>> {
        // SAFETY: the same contract.
        self.count_pinned(bytes, unsafe { Host.pin(address, bytes, writable) }?)
    }

    fn create_stream(&self, urgent: bool) -> Result<Box<dyn Queue>> {
        Host.create_stream(urgent)
    }

    unsafe fn borrow_stream(&self, handle: usize) -> Result<Box<dyn Queue>> {
        // SAFETY: the same contract.
        unsafe { Host.borrow_stream(handle) }
    }
}

/// The bytes that are left.
#[derive(Clone)]
struct Allowance(Arc<AtomicUsize>);

impl Allowance {
    fn of(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    fn grant(&self, bytes: usize, allocation: Box<dyn Allocation>) -> Option<Box<dyn Allocation>> {
        let take = |left: usize| left.checked_sub(bytes);
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
        Some(Box::new(Granted { allocation, bytes, from: self.clone() }))
    }
}

struct Granted {
    allocation: Box<dyn Allocation>,
    bytes: usize,
    from: Allowance,
}

impl Allocation for Granted {
    fn address(&self) -> usize {
        self.allocation.address()
    }
}

impl Drop for Granted {
    fn drop(&mut self) {
        self.from.0.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
