//! [`BatchPlan`]: the size of batches, and the device memory that assembling them takes.

use std::sync::Arc;

use super::forcings::ForcingAngles;
use crate::Result;
use crate::frames::errors::in_stack;
use crate::frames::sample::plan::SamplePlan;

/// The caller's kernels read one buffer while the next batch is assembled in the other.
pub(super) const BUFFER_COUNT: usize = 2;

/// What is known about the batches before any memory is allocated.
pub(crate) struct BatchPlan {
    pub samples: Arc<SamplePlan>,
    /// The number of windows in a full batch.
    pub size: usize,
    /// The number of windows in the largest batch that an epoch can give.
    pub capacity: usize,
    pub drop_last: bool,
    /// Whether the buffers are allocated at the start, within the budget.
    pub reserves_buffers: bool,
    /// By stack.
    pub forcing_angles: Vec<Option<ForcingAngles>>,
}

impl BatchPlan {
    /// Reads the coordinates that forcings need. `epoch_len` is that of this shard.
    pub fn new(
        samples: SamplePlan,
        size: usize,
        epoch_len: usize,
        drop_last: bool,
        reserves_buffers: bool,
    ) -> Result<Self> {
        if drop_last && epoch_len < size {
            log::warn!("an epoch has {epoch_len} windows, which fill no batch of {size}");
        }
        let angles = samples
            .stacks
            .iter()
            .map(|stack| ForcingAngles::read(stack).map_err(|error| in_stack(&stack.name, error)));
        Ok(Self {
            forcing_angles: angles.collect::<Result<_>>()?,
            samples: samples.into(),
            size,
            capacity: size.min(epoch_len),
            drop_last,
            reserves_buffers,
        })
    }

    /// What the buffers and the tables of forcings take of the memory budget.
    pub fn device_bytes(&self) -> usize {
        let reserved_bytes = if self.reserves_buffers { self.buffer_bytes() } else { 0 };
        reserved_bytes.saturating_add(self.table_bytes())
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        self.samples.sample_bytes().saturating_mul(self.capacity).saturating_mul(BUFFER_COUNT)
    }

    pub(super) fn table_bytes(&self) -> usize {
        self.forcing_angles.iter().flatten().map(ForcingAngles::device_bytes).sum()
    }
}
