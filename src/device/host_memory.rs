//! Host memory that a device can copy to and from: pageable, pinned or unified.

use super::backend::Allocation;
use super::{Device, Reclaim, host};
use crate::Result;

/// Zeroed memory that the CPU can use, at a fixed address.
pub(crate) struct HostMemory {
    /// Declared first, so that the memory is unpinned before it is freed.
    _pin: Option<Box<dyn Allocation>>,
    allocation: Box<dyn Allocation>,
    len: usize,
    is_pinned: bool,
}

impl HostMemory {
    pub fn pageable(len: usize) -> Result<Self> {
        Ok(Self { _pin: None, allocation: host::allocate(len)?, len, is_pinned: false })
    }

    pub fn pinned(device: &Device, len: usize) -> Result<Self> {
        let allocation = device.backend().allocate_pinned(len.max(1))?;
        Ok(Self { _pin: None, allocation, len, is_pinned: true })
    }

    /// For small copies, which work from pageable memory too.
    pub fn pinned_if_possible(device: &Device, len: usize) -> Result<Self> {
        Self::pinned(device, len).or_else(|_| Self::pageable(len))
    }

    /// Heap memory that is then pinned.
    pub fn pinned_in_place(device: &Device, len: usize) -> Result<Self> {
        let pageable = Self::pageable(len)?;
        // SAFETY: the result holds both, and drops the pin first.
        let pin = unsafe { device.backend().pin(pageable.address(), len.max(1), true) }?;
        Ok(Self { _pin: Some(pin), is_pinned: true, ..pageable })
    }

    pub fn unified(device: &Device, len: usize) -> Result<Self> {
        let allocation = device.allocate_or_reclaim(len, Reclaim::WaitingForKernels, || {
            device.backend().allocate_unified(len.max(1))
        })?;
        Ok(Self { _pin: None, allocation, len, is_pinned: false })
    }

    pub fn address(&self) -> usize {
        self.allocation.address()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    /// The bytes. The contract of [`Queue`](super::Queue) forbids this while queued work writes them.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the allocation holds `len` initialised bytes.
        unsafe { std::slice::from_raw_parts(self.address() as *const u8, self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and `self` is borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(self.address() as *mut u8, self.len) }
    }
}

impl Allocation for HostMemory {
    fn address(&self) -> usize {
        self.allocation.address()
    }
}
