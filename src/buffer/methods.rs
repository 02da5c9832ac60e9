//! [`GpuBuffer`]'s methods. Those that load, wait or read send a job to the IO worker.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::block_request::BlockRequest;
use super::job::{Job, LoadOptions, LoadSelector};
use super::slot::{LoadId, WaitMode};
use super::{Axis, DataHandle, GpuBuffer, GpuBufferBuilder, Size, Ticket};
use crate::dataset::ResolvedChannel;
use crate::layout::{Indices, Slice};
use crate::load::{Counters, Patches};
use crate::{Device, Element, Error, Metrics, Result, Series, Span, Steps};

impl GpuBuffer {
    /// Starts from the default options.
    pub fn builder(series: &Series) -> GpuBufferBuilder {
        GpuBufferBuilder::new(series)
    }

    /// Starts loading all steps of a file into a slot, and returns at once.
    ///
    /// Files are numbered as in [`Self::steps`]. A variable with its own set of files is read from
    /// whichever of its files hold the same steps.
    pub fn load_file(&self, file: usize, slot: usize) -> Result<Ticket> {
        let steps = self.layout.steps_of_file(file)?;
        let what = self.steps().path(file).unwrap_or(Path::new("")).display();
        self.load(Slice::new(steps.start, steps.len(), 1), slot, what)
    }

    /// Starts loading steps, which may lie in several files, into a slot, and returns at once.
    pub fn load_steps(&self, steps: impl Into<Span>, slot: usize) -> Result<Ticket> {
        let span = steps.into();
        let steps = span.resolve(self.steps().len(), "steps")?;
        self.load(steps, slot, format_args!("the range {span} of steps"))
    }

    /// Checks that the steps fit the slot, and sends the load. `what` names the steps in an error.
    fn load(&self, steps: Slice, slot: usize, what: impl fmt::Display) -> Result<Ticket> {
        self.check_slot(slot)?;
        if steps.count > self.slot_steps() {
            let [needed, limit] = [steps.count, self.slot_steps()]
                .map(|steps| self.layout.bytes_for_steps(steps) as u64);
            let hint = "load fewer steps into a slot, or build the buffer with larger slots";
            return Err(Error::OverBudget { what: what.to_string(), needed, limit, mend: hint });
        }
        self.send_load(steps.into(), slot, LoadOptions::default())
    }

    /// Starts loading `steps`, which ascend, into a slot that they fit and that has no lease.
    /// If a cache has these steps, they are taken from there, and the slot stays as it is.
    pub(crate) fn request_block(
        &self,
        steps: Indices,
        patches: Patches,
        slot: usize,
    ) -> Result<BlockRequest> {
        if let Some(handle) =
            self.block_cache.as_ref().and_then(|block_cache| block_cache.find(&steps, slot))
        {
            return Ok(BlockRequest::Cached(Some(handle)));
        }
        // A cache holds only whole frames.
        let block_cache = self.block_cache.clone().filter(|_| patches.is_empty());
        let bad_frames = Arc::default();
        let options = LoadOptions { patches, bad_frames: Some(Arc::clone(&bad_frames)) };
        BlockRequest::new(self.send_load(steps, slot, options)?, bad_frames, block_cache)
    }

    fn send_load(&self, steps: Indices, slot: usize, options: LoadOptions) -> Result<Ticket> {
        let load = LoadId(self.next_load.fetch_add(1, Ordering::Relaxed));
        self.client.send(Job::Load { slot, load, steps, options })?;
        Ok(Ticket::new(self.client.clone(), slot, load))
    }

    /// Waits until the slot is valid, and leases it.
    ///
    /// Fails at once with [`Error::SlotEmpty`] if nothing was loaded, and with
    /// [`Error::SlotLeased`] if a handle to earlier data holds the load up.
    pub fn handle(&self, slot: usize) -> Result<DataHandle> {
        self.client.wait(self.newest_load_of(slot)?)
    }

    /// Leases the slot if it is valid now. `None` means that its load has not finished, or has
    /// not been able to start.
    pub fn try_handle(&self, slot: usize) -> Result<Option<DataHandle>> {
        self.client.poll(self.newest_load_of(slot)?)
    }

    /// Like [`Self::handle`], but gives `None` after `timeout`, so that the caller can do other work
    /// during a long wait.
    pub fn try_handle_for(&self, slot: usize, timeout: Duration) -> Result<Option<DataHandle>> {
        self.client.poll_for(self.newest_load_of(slot)?, WaitMode::ForLoad, timeout)
    }

    /// Like [`Self::handle`], but also waits for leases to end, and gives up with
    /// [`Error::Timeout`].
    pub fn handle_timeout(&self, slot: usize, timeout: Duration) -> Result<DataHandle> {
        self.client.wait_timeout(self.newest_load_of(slot)?, timeout)
    }

    /// The size of the data that loading a file gives. The answer does not queue behind loads.
    pub fn size(&self, file: usize) -> Result<Size> {
        self.client.ask(|reply| Job::Size { file, reply })
    }

    /// A coordinate of a file, or any variable of one dimension, decoded and converted to `T`.
    /// An integer type must hold every value exactly. The read does not queue behind loads.
    ///
    /// An axis that the file lacks is looked for in the files of the buffer's other variables.
    pub fn axis<T: Element>(&self, file: usize, name: &str) -> Result<Axis<T>> {
        self.client
            .ask(|reply| Job::Axis { file, name: name.into(), dtype: T::DTYPE, reply })
            .map(Axis::new)
    }

    /// The steps that the buffer's variables share. The files are those of the first variable that
    /// is not static.
    pub fn steps(&self) -> &Steps {
        self.layout.steps()
    }

    /// The number of slots.
    pub fn slots(&self) -> usize {
        self.layout.rings.iter().map(|ring| ring.slots).sum()
    }

    /// The most steps that a slot can hold.
    pub fn slot_steps(&self) -> usize {
        self.layout.rings[0].slot_steps
    }

    /// Where the slots are.
    pub fn device(&self) -> &Device {
        &self.layout.device
    }

    /// The number of cores that loading may keep busy.
    pub fn threads(&self) -> usize {
        self.resources.sizing.options.threads
    }

    /// The work done so far, and the time that each stage took.
    pub fn metrics(&self) -> Metrics {
        self.client.counters.snapshot()
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.client.counters
    }

    pub(crate) fn channels(&self) -> &[Arc<ResolvedChannel>] {
        &self.layout.channels
    }

    pub(crate) fn channel(&self, name: &str) -> Result<&ResolvedChannel> {
        self.layout.channel_index(name).map(|index| &*self.layout.channels[index])
    }

    fn newest_load_of(&self, slot: usize) -> Result<LoadSelector> {
        self.check_slot(slot).map(|()| LoadSelector { slot, load: None })
    }

    fn check_slot(&self, slot: usize) -> Result<()> {
        if slot >= self.slots() {
            let fault =
                format!("there is no slot {slot}: the ring has {}, numbered from 0", self.slots());
            return Err(Error::InvalidArgument(fault));
        }
        Ok(())
    }

    #[cfg(feature = "testing")]
    pub(crate) fn cache_stream(&self) -> Option<crate::Stream> {
        self.block_cache.as_ref().map(|block_cache| block_cache.stream.clone())
    }

    #[cfg(feature = "testing")]
    pub(crate) fn crash_worker(&self) {
        drop(self.client.send(Job::Crash));
    }
}

impl fmt::Debug for GpuBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "GpuBuffer({} slots of {} steps on {})",
            self.slots(),
            self.slot_steps(),
            self.device()
        )
    }
}
