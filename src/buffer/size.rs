//! [`Size`]: the result of [`GpuBuffer::size`](crate::GpuBuffer::size).

use std::fmt;
use std::sync::Arc;

use super::layout::BufferLayout;
use crate::Result;

/// The amount of data that a load of one file produces.
#[derive(Clone)]
pub struct Size {
    layout: Arc<BufferLayout>,
    steps: usize,
}

impl Size {
    pub(super) fn of_file(layout: &Arc<BufferLayout>, file: usize) -> Result<Self> {
        Ok(Self { layout: Arc::clone(layout), steps: layout.steps_of_file(file)?.len() })
    }

    /// The file's number of steps.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The number of elements of one variable, over all the file's steps. A static variable has a
    /// single frame.
    pub fn elements(&self, variable: &str) -> Result<usize> {
        let channel = &self.layout.channels[self.layout.channel_index(variable)?];
        Ok(channel.frame_len().saturating_mul(if channel.is_static { 1 } else { self.steps }))
    }

    /// The bytes of one variable on the device.
    pub fn bytes(&self, variable: &str) -> Result<usize> {
        let dtype = self.layout.channels[self.layout.channel_index(variable)?].dtype;
        Ok(self.elements(variable)?.saturating_mul(dtype.size()))
    }

    /// The bytes that a slot receives: the sum over all variables that are not static.
    pub fn total_bytes(&self) -> usize {
        self.layout.bytes_for_steps(self.steps)
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Size({} steps, {} bytes)", self.steps, self.total_bytes())
    }
}
