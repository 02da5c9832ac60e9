//! A buffer's memory budget: the caller's, or its share of what is free.

use crate::device::free_host_bytes;
use crate::load::HostLimits;
use crate::{Device, Result};

const MAX_DEFAULT_BYTES: usize = 4 << 30;
/// Very large chunks raise the default on a GPU up to this.
const MAX_DEFAULT_BYTES_FOR_LARGE_CHUNKS: usize = 8 << 30;

pub(super) struct Budget {
    /// The device memory for slots, staging, scratch and static variables.
    pub bytes: usize,
    /// See [`BufferPlan::ceiling`](super::BufferPlan::ceiling).
    pub ceiling: Option<usize>,
    pub host_limits: HostLimits,
}

impl Budget {
    /// The `stated` budget, or the default for one of `loaders_on_node` loaders. Those loaders share the
    /// host's memory, but each is taken to have a GPU of its own. `bytes_for_chunks` is the budget that a
    /// GPU needs to inflate the series' chunks at full speed, and `step_bytes` is one frame of every channel.
    pub fn new(
        stated: Option<usize>,
        device: &Device,
        loaders_on_node: usize,
        bytes_for_chunks: usize,
        step_bytes: usize,
    ) -> Result<Self> {
        let mut ceiling = None;
        let bytes = match stated {
            Some(bytes) => bytes,
            None => {
                let (free_bytes, wanted_bytes) = match device.is_host() {
                    true => (device.available_memory()? / loaders_on_node, MAX_DEFAULT_BYTES),
                    false => (
                        device.available_memory()?,
                        bytes_for_chunks
                            .clamp(MAX_DEFAULT_BYTES, MAX_DEFAULT_BYTES_FOR_LARGE_CHUNKS),
                    ),
                };
                // A step of over 4 GiB probably comes from a damaged header, so the default does not grow for it.
                let max_ceiling =
                    if step_bytes > MAX_DEFAULT_BYTES { wanted_bytes } else { usize::MAX };
                ceiling = Some(max_ceiling.min(free_bytes / 2));
                wanted_bytes.min(free_bytes / 4)
            }
        };
        let host_share = free_host_bytes() / loaders_on_node;
        let host_bytes = stated.unwrap_or(bytes.min(MAX_DEFAULT_BYTES));
        Ok(Self {
            bytes,
            ceiling,
            host_limits: HostLimits::for_budget(host_bytes.min(host_share / 4)),
        })
    }
}
