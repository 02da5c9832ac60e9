//! Brings the small results of kernels to the host, in order, through memory that is used again.

use std::mem;
use std::sync::Arc;

use crate::device::{Event, EventState, HostMemory, Memory};
use crate::{Result, Stream};

/// Enough for the summaries of 4 GiB of `f32`, or of 32768 small frames, between two copies.
const MIN_BYTES: usize = 1 << 20;

/// One launch, whose output is turned into results on the host.
pub(super) trait Launch {
    type Result;

    /// The length of the output. A multiple of 8.
    fn bytes(&self) -> usize;

    fn add_results(&self, output: &[u8], results: &mut Vec<Self::Result>);
}

/// The outputs of launches lie end to end on the device, and one copy brings all to the host. Later
/// launches follow that copy in the stream, so they start again at the front of the memory.
/// Its owner drains the stream before it drops this.
pub(super) struct Readback<L: Launch> {
    stream: Stream,
    /// `None` until the first launch that has an output.
    buffers: Option<Buffers>,
    /// The launches whose copy has not been queued.
    launched: Vec<L>,
    /// The length of their outputs.
    used_bytes: usize,
    /// The launches whose outputs are on their way to the host, and the end of that copy.
    copying: Option<(Vec<L>, Arc<dyn Event>)>,
    results: Vec<L::Result>,
}

struct Buffers {
    on_device: Memory,
    on_host: HostMemory,
}

impl<L: Launch> Readback<L> {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            buffers: None,
            launched: Vec::new(),
            used_bytes: 0,
            copying: None,
            results: Vec::new(),
        }
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Calls `enqueue` with a device address for the output, which stays valid for the work that it queues
    /// on the stream. Waits for earlier launches only if their outputs fill the memory.
    pub fn start(
        &mut self,
        launch: L,
        enqueue: impl FnOnce(usize, &Stream) -> Result<()>,
    ) -> Result<()> {
        let bytes = launch.bytes();
        let capacity = self.buffers.as_ref().map_or(0, |buffers| buffers.on_device.len());
        if self.used_bytes + bytes > capacity {
            self.wait()?;
        }
        if bytes > capacity {
            let capacity = bytes.max(MIN_BYTES).next_power_of_two();
            let device = self.stream.device();
            let on_host = HostMemory::pinned_if_possible(device, capacity)?;
            self.buffers = Some(Buffers { on_device: Memory::new(device, capacity)?, on_host });
        }
        let start = self.buffers.as_ref().map_or(0, |buffers| buffers.on_device.address());
        enqueue(start + self.used_bytes, &self.stream)?;
        self.used_bytes += bytes;
        self.launched.push(launch);
        Ok(())
    }

    /// The results that have arrived. Queues the copy of the others.
    pub fn poll(&mut self) -> Result<Vec<L::Result>> {
        if self.copying.as_ref().is_none_or(|(_, end)| end.query() != EventState::Pending) {
            self.receive()?;
            self.send()?;
        }
        Ok(mem::take(&mut self.results))
    }

    /// All results that have not been given yet.
    pub fn finish(&mut self) -> Result<Vec<L::Result>> {
        self.wait().map(|()| mem::take(&mut self.results))
    }

    fn wait(&mut self) -> Result<()> {
        self.receive()?;
        self.send()?;
        self.receive()
    }

    /// Queues the copy of the outputs. No other copy may be under way.
    fn send(&mut self) -> Result<()> {
        if self.launched.is_empty() {
            return Ok(());
        }
        let queue = self.stream.queue();
        if let Some(Buffers { on_device, on_host }) = &self.buffers {
            // SAFETY: both buffers hold that many bytes, and are freed only after the stream has drained.
            // The host's is read only after the event below.
            unsafe { queue.copy(on_host.address(), on_device.address(), self.used_bytes) }?;
        }
        let end = queue.record(false)?;
        self.copying = Some((mem::take(&mut self.launched), end));
        self.used_bytes = 0;
        Ok(())
    }

    /// Waits for the copy that is under way, if any, and turns it into results.
    fn receive(&mut self) -> Result<()> {
        let Some((launches, end)) = &self.copying else { return Ok(()) };
        end.wait()?;
        let mut outputs = self.buffers.as_ref().map_or(&[][..], |buffers| buffers.on_host.bytes());
        for launch in launches {
            let (output, rest) = outputs.split_at(launch.bytes());
            launch.add_results(output, &mut self.results);
            outputs = rest;
        }
        self.copying = None;
        Ok(())
    }
}
