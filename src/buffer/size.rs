//! The answer to a size query.

use std::fmt;
use std::sync::Arc;

use super::ring::Layout;
use crate::Result;

/// How much a load of one file gives.
#[derive(Clone)]
pub struct Size {
    layout: Arc<Layout>,
    steps: usize,
}

impl Size {
    pub(super) fn of_file(layout: &Arc<Layout>, file: usize) -> Result<Self> {
        Ok(Self { layout: Arc::clone(layout), steps: layout.steps_of(file)?.len() })
    }

    /// The file's number of steps.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The elements of one variable, over all those steps.
    pub fn elements(&self, variable: &str) -> Result<usize> {
        Ok(self.layout.tracks[self.layout.find(variable)?].frame_len().saturating_mul(self.steps))
    }

    /// The bytes of one variable on the device.
    pub fn bytes(&self, variable: &str) -> Result<usize> {
        Ok(self.layout.tracks[self.layout.find(variable)?].frame_bytes().saturating_mul(self.steps))
    }

    /// The bytes of all variables on the device.
    pub fn total_bytes(&self) -> usize {
        self.layout.bytes_of(self.steps)
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Size({} steps, {} bytes)", self.steps, self.total_bytes())
    }
}
