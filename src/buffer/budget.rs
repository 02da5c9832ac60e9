//! A buffer's memory budget: the caller's, or its share of what is free.

use crate::device::free_host_bytes;
use crate::load::HostLimits;
use crate::{Device, Result};

const MAX_DEFAULT_BYTES: usize = 4 << 30;
/// Remote files and very large chunks raise the default on a GPU up to this.
const MAX_RAISED_DEFAULT_BYTES: usize = 8 << 30;

pub(super) struct Budget {
    /// The device memory for slots, staging, scratch and static variables.
    pub bytes: usize,
    /// See [`BufferPlan::ceiling`](super::BufferPlan::ceiling).
    pub ceiling: Option<usize>,
    pub host_limits: HostLimits,
}

/// What the default budget depends on.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    /// The budget with which a GPU inflates the series' chunks at full speed.
    pub bytes_for_chunks: usize,
    /// One frame of every channel.
    pub step_bytes: usize,
    /// A remote block holds its slot for some tenths of a second before it arrives.
    pub has_remote_files: bool,
}

impl Budget {
    /// The `stated` budget, or the default for one of `loaders_on_node` loaders. Those loaders share the
    /// host's memory, but each is taken to have a GPU of its own.
    pub fn new(
        stated: Option<usize>,
        device: &Device,
        loaders_on_node: usize,
        needs: Needs,
    ) -> Result<Self> {
        let Needs { bytes_for_chunks, step_bytes, has_remote_files } = needs;
        let usual_bytes = match has_remote_files && !device.is_host() {
            true => MAX_RAISED_DEFAULT_BYTES,
            false => MAX_DEFAULT_BYTES,
        };
        let mut ceiling = None;
        let bytes = match stated {
            Some(bytes) => bytes,
            None => {
                let (free_bytes, wanted_bytes) = match device.is_host() {
                    true => (device.available_memory()? / loaders_on_node, MAX_DEFAULT_BYTES),
                    false => (
                        device.available_memory()?,
                        bytes_for_chunks.clamp(usual_bytes, MAX_RAISED_DEFAULT_BYTES),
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
        let host_bytes = stated.unwrap_or(bytes.min(usual_bytes));
        Ok(Self {
            bytes,
            ceiling,
            host_limits: HostLimits::for_budget(host_bytes.min(host_share / 4)),
        })
    }
}
