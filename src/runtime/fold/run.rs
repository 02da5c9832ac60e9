//! One run of a fold: the calling thread dispatches chunks, launches on them in order, and retires them.

use std::collections::VecDeque;
use std::ops::Range;
use std::thread;
use std::time::Instant;

use super::Phases;
use super::chunk::{ChunkUpload, PendingChunk};
use super::fillers::FillerPool;
use super::resources::FoldResources;
use crate::device::{Allocation, OnFailure, Queue, SliceInfo, Timer, Transfer};
use crate::{Error, Result};

/// Unpinning waits for every kernel, and so empties the pipeline. It is deferred until the retired
/// chunks add up to this size.
const MAX_RETIRED_BYTES: usize = 1 << 30;

/// A chunk that the fillers are working on.
struct DispatchedChunk {
    elements: Range<usize>,
    upload: oneshot::Receiver<Result<ChunkUpload>>,
}

/// A chunk that has been passed to the caller's closure.
struct LaunchedChunk {
    upload: ChunkUpload,
    /// `None` until the closure has returned without an error.
    compute_timer: Option<Timer>,
}

/// Dropping a run waits for all its queued work, and only then releases its buffers and pins.
pub(super) struct FoldRun<'a> {
    resources: &'a FoldResources,
    slices: &'a [SliceInfo],
    /// The caller's stream.
    queue: &'a dyn Queue,
    /// The oldest comes first, here and in `launched`.
    dispatched: VecDeque<DispatchedChunk>,
    launched: VecDeque<LaunchedChunk>,
    /// The pins of retired chunks, which wait to be unpinned together.
    retired_pins: Vec<Box<dyn Allocation>>,
    /// The bytes retired since the last unpinning.
    retired_bytes: usize,
    has_warned_of_pinning: bool,
    phases: Phases,
}

impl<'a> FoldRun<'a> {
    /// # Safety
    /// The slices must stay borrowed until the run is dropped, and every range that is given to
    /// [`Self::fold`] must lie within them.
    pub unsafe fn new(
        resources: &'a FoldResources,
        slices: &'a [SliceInfo],
        queue: &'a dyn Queue,
    ) -> Self {
        Self {
            resources,
            slices,
            queue,
            dispatched: VecDeque::new(),
            launched: VecDeque::new(),
            retired_pins: Vec::new(),
            retired_bytes: 0,
            has_warned_of_pinning: false,
            phases: Phases::default(),
        }
    }

    pub fn fold<A, E: From<Error>>(
        mut self,
        mut chunks: impl Iterator<Item = Range<usize>>,
        mut state: A,
        mut launch: impl FnMut(A, Range<usize>, &[usize]) -> Result<A, E>,
    ) -> Result<(A, Phases), E> {
        let start = Instant::now();
        let state = thread::scope(|scope| {
            let mut fillers = FillerPool::new(scope, self.resources);
            loop {
                let busy_buffers = self.dispatched.len() + self.launched.len();
                let idle_buffers = self.resources.staging.count() - busy_buffers;
                for elements in chunks.by_ref().take(idle_buffers) {
                    self.dispatch(elements, &mut fillers)?;
                }
                let Some(DispatchedChunk { elements, upload }) = self.dispatched.pop_front() else {
                    return Ok::<A, E>(state);
                };
                let upload = upload.recv().expect("the fillers reply for every chunk")?;
                state = self.launch(upload, |addresses| launch(state, elements, addresses))?;
                // The newest chunk stays queued, so that the stream has work during the wait.
                self.retire_all_but(1)?;
            }
        })?;
        self.retire_all_but(0)?;
        self.unpin();
        let phases = Phases { elapsed: start.elapsed(), ..std::mem::take(&mut self.phases) };
        log::debug!("{} fold on {}: {phases}", self.resources.transfer, self.resources.device);
        Ok((state, phases))
    }

    fn dispatch(&mut self, elements: Range<usize>, fillers: &mut FillerPool<'_, '_>) -> Result<()> {
        let (reply, upload) = oneshot::channel();
        // SAFETY: the slices hold these elements and outlive the run, which outlives the fillers and
        // their chunks.
        let chunk =
            unsafe { PendingChunk::new(self.resources, self.slices, elements.clone(), reply) };
        self.dispatched.push_back(DispatchedChunk { elements, upload });
        fillers.submit(chunk)
    }

    fn launch<A, E: From<Error>>(
        &mut self,
        upload: ChunkUpload,
        launch: impl FnOnce(&[usize]) -> Result<A, E>,
    ) -> Result<A, E> {
        self.launched.push_back(LaunchedChunk { upload, compute_timer: None });
        let chunk = self.launched.back_mut().expect("a chunk was just added");
        if let Some(error) = &chunk.upload.pin_error
            && !self.has_warned_of_pinning
        {
            self.has_warned_of_pinning = true;
            log::warn!("{error}; the fold stages what it cannot pin, which is slower");
        }
        let _driver_guard = self.resources.driver_lock.as_ref().map(|lock| lock.lock());
        self.queue.wait_for(chunk.upload.copy_timer.end_event(), OnFailure::Propagate)?;
        let mut timer = Timer::start_on(&self.resources.device, self.queue)?;
        let state = launch(&chunk.upload.addresses)?;
        timer.lap_on(self.queue)?;
        chunk.compute_timer = Some(timer);
        Ok(state)
    }

    /// Waits for the work of all but the `newest` launched chunks, and returns their staging buffers.
    fn retire_all_but(&mut self, newest: usize) -> Result<()> {
        while self.launched.len() > newest {
            let LaunchedChunk { upload, compute_timer } = &mut self.launched[0];
            let compute_timer = compute_timer.as_ref().expect("the chunk's launch has returned");
            let phases = &mut self.phases;
            phases.compute += compute_timer.wait()?[0];
            phases.copy += upload.copy_timer.wait()?[0];
            phases.prepare += upload.prepare_time;
            phases.chunks += 1;
            phases.bytes += upload.bytes;
            phases.staged_bytes += upload.staged_bytes;
            if self.resources.transfer == Transfer::Unified {
                let start = Instant::now();
                let stream = &self.resources.return_stream;
                // SAFETY: the buffer stays in `launched` until the stream has been synchronised.
                unsafe {
                    upload.staging.return_to_host(upload.padded_bytes, 0..0, stream.queue())
                }?;
                stream.synchronize()?;
                phases.release += start.elapsed();
            }
            self.retired_bytes += upload.bytes;
            self.retired_pins.append(&mut upload.pins);
            self.launched.pop_front();
        }
        if self.retired_bytes >= MAX_RETIRED_BYTES {
            self.unpin();
        }
        Ok(())
    }

    fn unpin(&mut self) {
        if !self.retired_pins.is_empty() {
            let start = Instant::now();
            self.retired_pins.clear();
            self.phases.release += start.elapsed();
        }
        self.retired_bytes = 0;
    }
}

impl Drop for FoldRun<'_> {
    fn drop(&mut self) {
        if !(self.dispatched.is_empty() && self.launched.is_empty()) {
            self.resources.upload_stream.lock().queue().drain();
            self.queue.drain();
            self.resources.return_stream.queue().drain();
        }
    }
}
