//! [`Axis`]: a coordinate variable, read on request by [`GpuBuffer::axis`](crate::GpuBuffer::axis).

use std::fmt;

use super::layout::{BufferLayout, lead_channel};
use crate::device::Memory;
use crate::{AsStream, DType, Element, Error, Result, View};

/// An [`Axis`] with its element type erased, so that it can pass through the job queue.
pub(super) struct AxisData {
    bytes: Vec<u8>,
    memory: Memory,
}

impl AxisData {
    /// Reads the variable `name` from `file` of the lead channel. If that file lacks it, tries the
    /// file in which each other channel has the same first step.
    pub fn read(layout: &BufferLayout, file: usize, name: &str, dtype: DType) -> Result<Self> {
        let first_step = layout.steps_of_file(file)?.start;
        let fallbacks = layout.channels.iter().map(|channel| {
            let step = if channel.is_static { 0 } else { first_step };
            (channel, channel.steps.locate(step).map_or(0, |(file, _)| file))
        });
        let mut known_names = Vec::new();
        for (channel, file) in [(lead_channel(&layout.channels), file)].into_iter().chain(fallbacks)
        {
            match channel.read_axis(file, name, dtype)? {
                Ok(bytes) => {
                    return Ok(Self {
                        memory: Memory::with_contents(&layout.device, &bytes)?,
                        bytes,
                    });
                }
                Err(mut names) => {
                    names.retain(|name| !known_names.contains(name));
                    known_names.extend(names);
                }
            }
        }
        let path = layout.steps().path(file).map(Into::into).unwrap_or_default();
        Err(Error::UnknownVariable { path, name: name.into(), known: known_names })
    }
}

/// A coordinate, on the host and on the device.
///
/// Keep the axis rather than asking for it again: on a GPU, freeing its memory waits for running
/// kernels.
pub struct Axis<T> {
    values: Vec<T>,
    memory: Memory,
}

impl<T: Element> Axis<T> {
    pub(super) fn new(data: AxisData) -> Self {
        Self { values: bytemuck::pod_collect_to_vec(&data.bytes), memory: data.memory }
    }

    /// The values on the host.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Lends the values on the device, as [`Field::on`](crate::Field::on) does.
    pub fn on<R>(
        &self,
        stream: &impl AsStream,
        launch: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        self.memory.lend(0, &[self.values.len()], stream, launch)
    }
}

impl<T: fmt::Debug> fmt::Debug for Axis<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Axis").field(&self.values).finish()
    }
}
