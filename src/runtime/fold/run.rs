//! One fold while it runs: the calling thread's work.

use std::collections::VecDeque;
use std::ops::Range;
use std::thread::{self, Scope};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use super::Phases;
use super::cargo::{Cargo, Part, Sent};
use super::resources::Resources;
use crate::device::{Allocation, Failure, Listed, Queue, Timer, Transfer};
use crate::{Error, Result};

/// Unpinning waits for every kernel and so empties the pipeline. It is put off until this much that
/// is done with is pinned.
const MAX_SPENT_BYTES: usize = 1 << 30;

/// Dropping it waits for all that was queued, and only then gives up buffers and pins.
pub(super) struct Run<'a> {
    fold: &'a Resources,
    slices: &'a [Listed],
    /// The caller's stream.
    queue: &'a dyn Queue,
    /// Chunks that the fillers have been given, in order.
    ahead: VecDeque<(Range<usize>, oneshot::Receiver<Result<Sent>>)>,
    /// Chunks that the caller has been given, each with the timer of its work.
    launched: VecDeque<(Sent, Option<Timer>)>,
    spent: Vec<Box<dyn Allocation>>,
    spent_bytes: usize,
    has_warned: bool,
    phases: Phases,
}

impl<'a> Run<'a> {
    /// # Safety
    /// The slices must stay borrowed until the run is dropped.
    pub unsafe fn new(fold: &'a Resources, slices: &'a [Listed], queue: &'a dyn Queue) -> Self {
        Self {
            fold,
            slices,
            queue,
            ahead: VecDeque::new(),
            launched: VecDeque::new(),
            spent: Vec::new(),
            spent_bytes: 0,
            has_warned: false,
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
            let mut fillers = Fillers::new(scope, self.fold);
            loop {
                let idle = self.fold.staging.count() - self.ahead.len() - self.launched.len();
                chunks
                    .by_ref()
                    .take(idle)
                    .try_for_each(|next| self.dispatch(next, &mut fillers))?;
                let Some((elements, sent)) = self.ahead.pop_front() else {
                    return Ok::<A, E>(state);
                };
                let sent =
                    sent.recv().expect("fillers answer for every chunk that they are given")?;
                state = self.launch(sent, |addresses| launch(state, elements, addresses))?;
                // The newest stays queued, so that the stream does not run dry meanwhile.
                self.retire_all_but(1)?;
            }
        })?;
        self.retire_all_but(0)?;
        self.unpin();
        let phases = Phases { elapsed: start.elapsed(), ..std::mem::take(&mut self.phases) };
        log::debug!("{} fold on {}: {phases}", self.fold.transfer, self.fold.device);
        Ok((state, phases))
    }

    fn dispatch(&mut self, elements: Range<usize>, fillers: &mut Fillers<'_, '_>) -> Result<()> {
        let (reply, sent) = oneshot::channel();
        // SAFETY: the slices outlive the run, and the run outlives the fillers and their chunks.
        let cargo = unsafe { Cargo::new(self.fold, self.slices, elements.clone(), reply) };
        self.ahead.push_back((elements, sent));
        fillers.give(cargo)
    }

    fn launch<A, E: From<Error>>(
        &mut self,
        sent: Sent,
        launch: impl FnOnce(&[usize]) -> Result<A, E>,
    ) -> Result<A, E> {
        self.launched.push_back((sent, None));
        let (sent, compute) = self.launched.back_mut().expect("it was just added");
        if let Some(error) = &sent.refusal
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn!("{error}; the fold stages what it cannot pin, which is slower");
        }
        let _turn = self.fold.turn.as_ref().map(|turn| turn.lock());
        self.queue.wait_for(sent.copy.end(), Failure::Shared)?;
        let mut timer = Timer::start_on(&self.fold.device, self.queue)?;
        let state = launch(&sent.addresses)?;
        timer.lap_on(self.queue)?;
        *compute = Some(timer);
        Ok(state)
    }

    /// Waits for the oldest chunks' work, and makes their buffers idle.
    fn retire_all_but(&mut self, newest: usize) -> Result<()> {
        while self.launched.len() > newest {
            let ((sent, compute), phases) = (&mut self.launched[0], &mut self.phases);
            phases.compute += compute.as_ref().expect("its launch has returned").wait()?[0];
            phases.copy += sent.copy.wait()?[0];
            phases.prepare += sent.prepare;
            phases.chunks += 1;
            phases.bytes += sent.bytes;
            phases.staged_bytes += sent.staged_bytes;
            if self.fold.transfer == Transfer::Unified {
                let (start, homeward) = (Instant::now(), &self.fold.homeward);
                // SAFETY: the buffer stays among the launched until that has ended.
                unsafe { sent.staging.recall(sent.extent, 0..0, homeward.queue()) }?;
                homeward.synchronize()?;
                phases.release += start.elapsed();
            }
            self.spent_bytes += sent.bytes;
            self.spent.append(&mut sent.pins);
            self.launched.pop_front();
        }
        if self.spent_bytes >= MAX_SPENT_BYTES {
            self.unpin();
        }
        Ok(())
    }

    fn unpin(&mut self) {
        if !self.spent.is_empty() {
            let start = Instant::now();
            self.spent.clear();
            self.phases.release += start.elapsed();
        }
        self.spent_bytes = 0;
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        if !(self.ahead.is_empty() && self.launched.is_empty()) {
            self.fold.outward.lock().queue().drain();
            self.queue.drain();
            self.fold.homeward.queue().drain();
        }
    }
}

/// The threads that prepare and send chunks. They start as they are needed, and end when this is
/// dropped and they have done what they were given.
struct Fillers<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    fold: &'env Resources,
    parts: (Sender<Part>, Receiver<Part>),
    count: usize,
}

impl<'scope, 'env> Fillers<'scope, 'env> {
    fn new(scope: &'scope Scope<'scope, 'env>, fold: &'env Resources) -> Self {
        Self { scope, fold, parts: crossbeam_channel::unbounded(), count: 0 }
    }

    fn give(&mut self, cargo: Cargo) -> Result<()> {
        let (parts, fold) = (cargo.parts, self.fold);
        for part in cargo.into_parts() {
            self.parts.0.send(part).expect("this holds the receiving end");
        }
        while self.count < parts.min(fold.threads) {
            let parts = self.parts.1.clone();
            let fill = move || {
                fold.cpus.enter();
                parts.iter().for_each(|part| part.work(fold));
            };
            let thread = thread::Builder::new().name("ncfeed-filler".into());
            thread.spawn_scoped(self.scope, fill).map_err(Error::no_thread)?;
            self.count += 1;
        }
        Ok(())
    }
}
