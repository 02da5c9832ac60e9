//! A buffer's memory budget: the caller's, or its share of what is free.

use crate::device::free_host_bytes;
use crate::load::HostLimits;
use crate::{Device, Result};

const MAX_DEFAULT_BYTES: usize = 4 << 30;

pub(super) struct Budget {
    /// The device memory for slots, staging, scratch and static variables.
    pub bytes: usize,
    /// See [`BufferPlan::host_ceiling`](super::BufferPlan::host_ceiling).
    pub host_ceiling: Option<usize>,
    pub host_limits: HostLimits,
}

impl Budget {
    /// The `stated` budget, or the default for one of `loaders_on_node` loaders. Those loaders share the
    /// host's memory, but each is taken to have a GPU of its own.
    pub fn new(stated: Option<usize>, device: &Device, loaders_on_node: usize) -> Result<Self> {
        let mut host_ceiling = None;
        let bytes = match stated {
            Some(bytes) => bytes,
            None if device.is_host() => {
                let share = device.available_memory()? / loaders_on_node;
                host_ceiling = Some(MAX_DEFAULT_BYTES.min(share / 2));
                MAX_DEFAULT_BYTES.min(share / 4)
            }
            None => MAX_DEFAULT_BYTES.min(device.available_memory()? / 4),
        };
        let host_share = free_host_bytes() / loaders_on_node;
        Ok(Self {
            bytes,
            host_ceiling,
            host_limits: HostLimits::for_budget(bytes.min(host_share / 4)),
        })
    }
}
