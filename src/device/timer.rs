//! Times a stream's work by the device's clock.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::backend::{Event, Queue};
use super::stream::queue_of;
use super::{AsStream, Device};
use crate::Result;

/// A stopwatch of events in a stream. It times the work as it runs, not as it is queued.
///
/// ```
/// # use ncfeed::{Array, Device, Timer};
/// let device = Device::auto()?;
/// let stream = device.stream()?;
/// let mut array = Array::<f32>::zeros(&device, 1 << 20)?;
/// let mut timer = Timer::start(&device, &stream)?;
/// array.fill(1.0, &stream)?;
/// timer.lap(&stream)?;
/// println!("filled in {:?}", timer.wait()?[0]);
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct Timer {
    device: Device,
    /// The start, and then the end of each lap.
    events: Vec<Arc<dyn Event>>,
}

impl Timer {
    /// Starts when the work queued on `stream` so far has finished.
    pub fn start(device: &Device, stream: &impl AsStream) -> Result<Self> {
        Self::start_on(device, &*queue_of(device, stream)?)
    }

    pub(crate) fn start_on(device: &Device, queue: &dyn Queue) -> Result<Self> {
        Ok(Self { device: device.clone(), events: vec![queue.record(true)?] })
    }

    /// Ends a lap when the work queued on `stream` so far has finished.
    pub fn lap(&mut self, stream: &impl AsStream) -> Result<()> {
        self.lap_on(&*queue_of(&self.device, stream)?)
    }

    pub(crate) fn lap_on(&mut self, queue: &dyn Queue) -> Result<()> {
        self.events.push(queue.record(true)?);
        Ok(())
    }

    /// The event that fires when the last lap ends.
    pub(crate) fn end_event(&self) -> &Arc<dyn Event> {
        &self.events[self.events.len() - 1]
    }

    /// Sleeps until every lap has ended, and returns the length of each. A lap that ends on another
    /// stream before it starts has length zero.
    pub fn wait(&self) -> Result<Vec<Duration>> {
        self.events.iter().rev().try_for_each(|event| event.wait())?;
        Ok(self.events.windows(2).map(|pair| pair[1].elapsed_since(&*pair[0])).collect())
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Timer({} laps on {})", self.events.len() - 1, self.device)
    }
}
