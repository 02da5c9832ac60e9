//! Any back end with the shortcomings of a small or ailing GPU, for tests.

mod fault;
mod queue;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use self::fault::DeviceFault;
use self::fault::Fails;
use self::queue::AilingQueue;
use super::backend::{Allocation, Backend, Queue};
use crate::{Device, Error, Result, Transfer};

/// A device with limits and faults. By default it is the host, and has none.
pub struct FaultInjectingBackend {
    inner: Device,
    memory: Allowance,
    pinnable: Allowance,
    lacking: Option<Transfer>,
    on_the_bus: Option<(PathBuf, String)>,
    on_pinning: Box<dyn Fn() + Send + Sync>,
    fails: Option<Fails>,
    queries_fail: bool,
}

impl Default for FaultInjectingBackend {
    fn default() -> Self {
        Self::of(&Device::host())
    }
}

impl FaultInjectingBackend {
    /// One that does its work on `device`.
    pub fn of(device: &Device) -> Self {
        Self {
            inner: device.clone(),
            memory: Allowance::of(1 << 40),
            pinnable: Allowance::of(1 << 40),
            lacking: None,
            on_the_bus: None,
            on_pinning: Box::new(|| ()),
            fails: None,
            queries_fail: false,
        }
    }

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

    /// Asks `fails` wherever a fault could happen.
    pub fn failing(self, fails: impl Fn(DeviceFault) -> bool + Send + Sync + 'static) -> Self {
        Self { fails: Some(Arc::new(fails)), ..self }
    }

    /// Makes every query of an event fail. Waiting for an event still works.
    pub fn failing_event_queries(self) -> Self {
        let fails = self.fails.or_else(|| Some(Arc::new(|_| false)));
        Self { fails, queries_fail: true, ..self }
    }

    /// Tells at any time how many bytes are allocated on the device, and how many are pinned.
    pub fn gauge(&self) -> impl Fn() -> [usize; 2] + use<> {
        let both = [self.memory.clone(), self.pinnable.clone()];
        move || both.each_ref().map(|own| own.whole - own.left.load(Ordering::Relaxed))
    }

    /// The device.
    pub fn open(self) -> Device {
        Device::new(self)
    }

    fn has(&self, fault: DeviceFault) -> bool {
        self.fails.as_ref().is_some_and(|fails| fails(fault))
    }

    fn count(
        &self,
        bytes: usize,
        given: Option<Box<dyn Allocation>>,
    ) -> Option<Box<dyn Allocation>> {
        self.memory.grant(bytes, given.filter(|_| !self.has(DeviceFault::Allocation))?)
    }

    fn count_pinned(
        &self,
        bytes: usize,
        pinned: Box<dyn Allocation>,
    ) -> Result<Box<dyn Allocation>> {
        (self.on_pinning)();
        let granted =
            self.pinnable.grant(bytes, pinned).filter(|_| !self.has(DeviceFault::Pinning));
        granted.ok_or(Error::Device { operation: "pinning", cause: "the limit is reached".into() })
    }
}

impl Backend for FaultInjectingBackend {
    fn ordinal(&self) -> Option<u32> {
        self.inner.ordinal()
    }

    fn name(&self) -> &str {
        self.inner.name()
    }

    fn on_the_bus(&self) -> Option<(PathBuf, String)> {
        self.on_the_bus.clone()
    }

    fn lacks(&self, transfer: Transfer) -> Option<&'static str> {
        let own = (self.lacking == Some(transfer)).then_some("it is too modest");
        own.or_else(|| self.inner.backend().lacks(transfer))
    }

    fn bound(&self, work: &mut dyn FnMut()) -> Result<()> {
        self.inner.backend().bound(work)
    }

    fn synchronize(&self) -> Result<()> {
        self.inner.synchronize()
    }

    fn free_memory(&self) -> Result<usize> {
        Ok(self.memory.left.load(Ordering::Relaxed))
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        Ok(self.count(bytes, self.inner.backend().allocate(bytes)?))
    }

    fn allocate_unified(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        Ok(self.count(bytes, self.inner.backend().allocate_unified(bytes)?))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        self.count_pinned(bytes, self.inner.backend().allocate_pinned(bytes)?)
    }

    unsafe fn pin(
        &self,
        address: usize,
        bytes: usize,
        writable: bool,
    ) -> Result<Box<dyn Allocation>> {
        // SAFETY: the same contract.
        self.count_pinned(bytes, unsafe { self.inner.backend().pin(address, bytes, writable) }?)
    }

    fn create_stream(&self, urgent: bool) -> Result<Box<dyn Queue>> {
        let queue = self.inner.backend().create_stream(urgent)?;
        match &self.fails {
            Some(fails) => {
                Ok(Box::new(AilingQueue::new(queue, Arc::clone(fails), self.queries_fail)?))
            }
            None => Ok(queue),
        }
    }

    unsafe fn borrow_stream(&self, handle: usize) -> Result<Box<dyn Queue>> {
        // SAFETY: the same contract.
        unsafe { self.inner.backend().borrow_stream(handle) }
    }
}

#[derive(Clone)]
struct Allowance {
    whole: usize,
    left: Arc<AtomicUsize>,
}

impl Allowance {
    fn of(bytes: usize) -> Self {
        Self { whole: bytes, left: Arc::new(bytes.into()) }
    }

    fn grant(&self, bytes: usize, allocation: Box<dyn Allocation>) -> Option<Box<dyn Allocation>> {
        let take = |left: usize| left.checked_sub(bytes);
        self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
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
        self.from.left.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
