//! A back end for tests, which wraps another and adds memory limits and faults.

mod fault;
mod queue;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use self::fault::DeviceFault;
use self::fault::FaultPredicate;
use self::queue::FaultInjectingQueue;
use super::backend::{Allocation, Backend, ForeignMemory, PciLocation, Queue};
use super::foreign::TargetHandle;
use crate::{Device, Error, Result, Transfer};

/// A device with limits and faults. By default it is the host, and has none.
pub struct FaultInjectingBackend {
    inner: Device,
    device_budget: ByteBudget,
    pinned_budget: ByteBudget,
    unsupported_transfer: Option<Transfer>,
    pci_location: Option<PciLocation>,
    on_pinning: Box<dyn Fn() + Send + Sync>,
    should_fail: Option<FaultPredicate>,
    queries_fail: bool,
}

impl Default for FaultInjectingBackend {
    fn default() -> Self {
        Self::wrapping(&Device::host())
    }
}

impl FaultInjectingBackend {
    /// Wraps `device`, which does the actual work.
    pub fn wrapping(device: &Device) -> Self {
        Self {
            inner: device.clone(),
            device_budget: ByteBudget::new(1 << 40),
            pinned_budget: ByteBudget::new(1 << 40),
            unsupported_transfer: None,
            pci_location: None,
            on_pinning: Box::new(|| ()),
            should_fail: None,
            queries_fail: false,
        }
    }

    /// Limits device memory to `bytes`.
    pub fn with_memory_limit(self, bytes: usize) -> Self {
        Self { device_budget: ByteBudget::new(bytes), ..self }
    }

    /// Limits the memory that is pinned at one time to `bytes`.
    pub fn with_pinning_limit(self, bytes: usize) -> Self {
        Self { pinned_budget: ByteBudget::new(bytes), ..self }
    }

    /// Reports `transfer` as unsupported.
    pub fn without_transfer(self, transfer: Transfer) -> Self {
        Self { unsupported_transfer: Some(transfer), ..self }
    }

    /// Reports a PCI address in the sysfs tree at `sysfs`.
    pub fn at_pci_address(self, sysfs: &Path, address: &str) -> Self {
        Self {
            pci_location: Some(PciLocation { sysfs_root: sysfs.into(), address: address.into() }),
            ..self
        }
    }

    /// Runs `hook` on each thread that pins memory.
    pub fn on_pinning(self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        Self { on_pinning: Box::new(hook), ..self }
    }

    /// Calls `should_fail` wherever a fault could happen, and injects the fault if it returns true.
    pub fn failing(
        self,
        should_fail: impl Fn(DeviceFault) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { should_fail: Some(Arc::new(should_fail)), ..self }
    }

    /// Makes every query of an event fail. Waiting for an event still works.
    pub fn failing_event_queries(self) -> Self {
        let should_fail = self.should_fail.or_else(|| Some(Arc::new(|_| false)));
        Self { should_fail, queries_fail: true, ..self }
    }

    /// Returns a function that gives the current `[device bytes, pinned bytes]`.
    pub fn gauge(&self) -> impl Fn() -> [usize; 2] + use<> {
        let budgets = [self.device_budget.clone(), self.pinned_budget.clone()];
        move || budgets.each_ref().map(ByteBudget::used)
    }

    /// Opens a device on this back end.
    pub fn open(self) -> Device {
        Device::new(self)
    }

    fn injects(&self, fault: DeviceFault) -> bool {
        self.should_fail.as_ref().is_some_and(|should_fail| should_fail(fault))
    }

    fn charge_device_memory(
        &self,
        bytes: usize,
        allocation: Option<Box<dyn Allocation>>,
    ) -> Option<Box<dyn Allocation>> {
        let allocation = allocation.filter(|_| !self.injects(DeviceFault::Allocation))?;
        self.device_budget.charge(bytes, allocation)
    }

    fn charge_pinned(
        &self,
        bytes: usize,
        pinned: Box<dyn Allocation>,
    ) -> Result<Box<dyn Allocation>> {
        (self.on_pinning)();
        let charged = self.pinned_budget.charge(bytes, pinned);
        let charged = charged.filter(|_| !self.injects(DeviceFault::Pinning));
        charged.ok_or(Error::Device { operation: "pinning", cause: "the limit is reached".into() })
    }
}

impl Backend for FaultInjectingBackend {
    fn ordinal(&self) -> Option<u32> {
        self.inner.ordinal()
    }

    fn name(&self) -> &str {
        self.inner.name()
    }

    fn pci_location(&self) -> Option<PciLocation> {
        self.pci_location.clone()
    }

    fn unsupported_reason(&self, transfer: Transfer) -> Option<&'static str> {
        let reason = (self.unsupported_transfer == Some(transfer)).then_some("it is too modest");
        reason.or_else(|| self.inner.backend().unsupported_reason(transfer))
    }

    fn with_context(&self, work: &mut dyn FnMut()) -> Result<()> {
        self.inner.backend().with_context(work)
    }

    fn synchronize(&self) -> Result<()> {
        self.inner.synchronize()
    }

    fn free_memory(&self) -> Result<usize> {
        Ok(self.device_budget.remaining.load(Ordering::Relaxed))
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        Ok(self.charge_device_memory(bytes, self.inner.backend().allocate(bytes)?))
    }

    fn allocate_unified(&self, bytes: usize) -> Result<Option<Box<dyn Allocation>>> {
        Ok(self.charge_device_memory(bytes, self.inner.backend().allocate_unified(bytes)?))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Allocation>> {
        self.charge_pinned(bytes, self.inner.backend().allocate_pinned(bytes)?)
    }

    unsafe fn pin(
        &self,
        address: usize,
        bytes: usize,
        writable: bool,
    ) -> Result<Box<dyn Allocation>> {
        // SAFETY: the same contract.
        self.charge_pinned(bytes, unsafe { self.inner.backend().pin(address, bytes, writable) }?)
    }

    fn create_stream(&self, is_high_priority: bool) -> Result<Box<dyn Queue>> {
        let queue = self.inner.backend().create_stream(is_high_priority)?;
        let Some(should_fail) = self.should_fail.clone() else { return Ok(queue) };
        Ok(Box::new(FaultInjectingQueue::new(queue, should_fail, self.queries_fail)?))
    }

    unsafe fn borrow_stream(&self, handle: usize) -> Result<Box<dyn Queue>> {
        // SAFETY: the same contract.
        unsafe { self.inner.backend().borrow_stream(handle) }
    }

    unsafe fn import_target(&self, handle: TargetHandle) -> Result<Box<dyn ForeignMemory>> {
        // SAFETY: the same contract.
        unsafe { self.inner.backend().import_target(handle) }
    }
}

/// A limit on the bytes allocated at one time. Clones share one count.
#[derive(Clone)]
struct ByteBudget {
    limit: usize,
    remaining: Arc<AtomicUsize>,
}

impl ByteBudget {
    fn new(bytes: usize) -> Self {
        Self { limit: bytes, remaining: Arc::new(bytes.into()) }
    }

    fn used(&self) -> usize {
        self.limit - self.remaining.load(Ordering::Relaxed)
    }

    /// Counts `bytes` against the budget until the result is dropped. `None` if they do not fit.
    fn charge(&self, bytes: usize, allocation: Box<dyn Allocation>) -> Option<Box<dyn Allocation>> {
        let take = |remaining: usize| remaining.checked_sub(bytes);
        self.remaining.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
        Some(Box::new(CountedAllocation { allocation, bytes, budget: self.clone() }))
    }
}

struct CountedAllocation {
    allocation: Box<dyn Allocation>,
    bytes: usize,
    budget: ByteBudget,
}

impl Allocation for CountedAllocation {
    fn address(&self) -> usize {
        self.allocation.address()
    }
}

impl Drop for CountedAllocation {
    fn drop(&mut self) {
        self.budget.remaining.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
