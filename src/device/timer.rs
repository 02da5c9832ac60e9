//! Times phases of a stream's work by the device's own clock.

use std::time::Duration;

use super::Stream;
use super::backend::Event;
use crate::Result;

pub(crate) struct Timer {
    marks: Vec<Box<dyn Event>>,
}

impl Timer {
    /// Starts when the work queued on `stream` so far has finished.
    pub fn start(stream: &Stream) -> Result<Self> {
        Ok(Self { marks: vec![stream.queue().record(true)?] })
    }

    /// Ends a phase: the work queued on `stream` since the last mark.
    pub fn lap(&mut self, stream: &Stream) -> Result<()> {
        self.marks.push(stream.queue().record(true)?);
        Ok(())
    }

    /// Sleeps until the last phase has ended, and gives the length of each.
    pub fn wait(self) -> Result<Vec<Duration>> {
        self.marks.last().map_or(Ok(()), |last| last.wait())?;
        Ok(self.marks.windows(2).map(|pair| pair[1].since(&*pair[0])).collect())
    }
}
