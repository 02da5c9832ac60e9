//! The IO worker: the one thread that owns the ring's state.
//!
//! It never waits for a file or a device. Readers, leases and watchers post back to its queue.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::axis::AxisData;
use super::job::{Client, Job, Patience, Waiter};
use super::ring::Layout;
use super::slot::{LoadId, Slot};
use super::{DataHandle, Size};
use crate::device::Memory;
use crate::error::catch_panic;
use crate::format::Indices;
use crate::load::{Cancel, Counter, Counters, Faults, Loader, Request};
use crate::{Error, Result};

type Errand = Box<dyn FnOnce() + Send>;

/// A slot, with what the worker keeps beside its state.
struct Entry {
    slot: Slot,
    memory: Arc<Memory>,
    waiters: Vec<Waiter>,
    /// Where the newest load notes its faults, until it starts.
    faults: Option<Arc<Mutex<Faults>>>,
    /// The load that is writing, and when it started.
    running: Option<(Cancel, Instant)>,
}

struct Worker {
    /// First, so that readers have stopped before the ring is freed.
    loader: Loader,
    ring: Vec<Entry>,
    layout: Arc<Layout>,
    jobs: Sender<Job>,
    /// Small reads, which a thread beside the reader pool does.
    errands: Sender<Errand>,
    counters: Arc<Counters>,
    /// How many loads are writing, and how many wait for the caller's kernels.
    writing: usize,
    releasing: usize,
}

pub(super) fn start(
    layout: &Arc<Layout>,
    ring: Vec<Memory>,
    loader: Loader,
    counters: Arc<Counters>,
) -> Result<(Client, JoinHandle<()>)> {
    let (jobs, queue) = crossbeam_channel::unbounded();
    let (errands, errand_queue) = crossbeam_channel::unbounded::<Errand>();
    let client =
        Client { jobs: jobs.clone(), fate: Arc::default(), counters: Arc::clone(&counters) };
    let entry = |(number, memory)| Entry {
        slot: Slot::new(number),
        memory: Arc::new(memory),
        waiters: Vec::new(),
        faults: None,
        running: None,
    };
    let ring = ring.into_iter().enumerate().map(entry).collect();
    let mut worker = Worker {
        loader,
        ring,
        layout: Arc::clone(layout),
        jobs,
        errands,
        counters,
        writing: 0,
        releasing: 0,
    };

    let errand_thread =
        spawn("ncfeed-errands", move || errand_queue.iter().for_each(|errand| errand()))?;
    let fate = Arc::clone(&client.fate);
    let thread = spawn("ncfeed-worker", move || {
        let outcome = catch_panic("the IO worker", || worker.serve(&queue));
        fate.get_or_init(|| outcome.err().unwrap_or(Error::WorkerGone));
        // Wakes those whose jobs were never taken.
        drop(queue);
        worker.stop();
        drop(errand_thread.join());
    })?;
    Ok((client, thread))
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(Error::no_thread)
}

impl Worker {
    fn serve(&mut self, queue: &Receiver<Job>) -> Result<()> {
        let mut held_up = None::<Instant>;
        for job in queue.iter().take_while(|job| !matches!(job, Job::Stop)) {
            if let Some(since) = held_up {
                self.counters.add_time(Counter::AwaitingKernels, since.elapsed());
            }
            if let Some(slot) = self.apply(job) {
                self.advance(slot);
                self.answer_waiters(slot);
            }
            held_up = (self.writing == 0 && self.releasing > 0).then(Instant::now);
        }
        Ok(())
    }

    /// Returns the slot that the job bears on, if any.
    fn apply(&mut self, job: Job) -> Option<usize> {
        match job {
            Job::Load { slot, load, steps, faults } => {
                self.ring[slot].faults = faults;
                self.ring[slot].slot.request(load, steps);
                self.ring[slot].cancel_running();
                Some(slot)
            }
            Job::Cancel { slot, load } => {
                if self.ring[slot].slot.abandon(load, Error::Cancelled) {
                    self.ring[slot].cancel_running();
                }
                Some(slot)
            }
            Job::Handle(waiter) => {
                let slot = waiter.wanted.slot;
                self.ring[slot].waiters.push(waiter);
                Some(slot)
            }
            Job::Size { file, reply } => {
                drop(reply.send(Size::of_file(&self.layout, file)));
                None
            }
            Job::Axis { file, name, dtype, reply } => {
                let layout = Arc::clone(&self.layout);
                let read = move || AxisData::read(&layout, file, &name, dtype);
                let errand = move || drop(reply.send(catch_panic("an axis reader", read)));
                self.errands.send(Box::new(errand)).expect("the errand thread outlives the worker");
                None
            }
            Job::LeaseEnded { slot } => {
                self.ring[slot].slot.end_lease();
                Some(slot)
            }
            Job::Released { slot } => {
                self.ring[slot].slot.released();
                self.releasing -= 1;
                Some(slot)
            }
            Job::LoadEnded { slot, outcome } => {
                self.end_load(slot, outcome);
                Some(slot)
            }
            Job::Stop => None,
            #[cfg(feature = "testing")]
            Job::Crash => panic!("a test asked for it"),
        }
    }

    /// Starts the slot's waiting load, or waits for the last thing in its way.
    fn advance(&mut self, slot: usize) {
        let entry = &mut self.ring[slot];
        let Some((load, steps)) = entry.slot.next_load() else { return };
        if entry.memory.is_released() {
            return self.start_load(slot, load, steps);
        }
        let (memory, jobs) = (Arc::clone(&entry.memory), self.jobs.clone());
        let watch = move || {
            memory.wait_until_released();
            drop(jobs.send(Job::Released { slot }));
        };
        // Each slot gets its own thread to sleep on its events, so a slow kernel holds up no other.
        match spawn("ncfeed-release", watch) {
            Ok(_) => {
                entry.slot.releasing();
                self.releasing += 1;
            }
            Err(error) => drop(entry.slot.abandon(load, error)),
        }
    }

    fn start_load(&mut self, slot: usize, load: LoadId, steps: Indices) {
        let (entry, jobs) = (&mut self.ring[slot], self.jobs.clone());
        let request = Request {
            number: load.0,
            steps: steps.clone(),
            target: Arc::clone(&entry.memory),
            offsets: Arc::clone(&self.layout.ring_of(slot).offsets),
            faults: entry.faults.take(),
        };
        let cancel = self
            .loader
            .start(request, move |outcome| drop(jobs.send(Job::LoadEnded { slot, outcome })));
        entry.running = Some((cancel, Instant::now()));
        entry.slot.started(load, steps);
        self.writing += 1;
    }

    fn end_load(&mut self, slot: usize, outcome: Result<()>) {
        self.writing -= 1;
        let entry = &mut self.ring[slot];
        let took = entry.running.take().map(|(_, start)| start.elapsed()).unwrap_or_default();
        if let Err(error) = &outcome {
            log::debug!("slot {slot}: {error}");
        }
        if let Some(steps) = entry.slot.ended(outcome) {
            let bytes = self.layout.ring_of(slot).step_bytes * steps.len();
            self.counters.add(Counter::Loads, 1);
            self.counters.add(Counter::BytesDelivered, bytes);
            log::debug!("slot {slot}: steps {steps}, {bytes} bytes, in {took:.1?}");
        }
    }

    fn answer_waiters(&mut self, slot: usize) {
        let entry = &mut self.ring[slot];
        for waiter in std::mem::take(&mut entry.waiters) {
            match entry.slot.answer(waiter.wanted.load, waiter.patience != Patience::ForLoad) {
                Some(Ok(steps)) => {
                    let handle = DataHandle::new(
                        &self.layout,
                        &entry.memory,
                        slot,
                        steps,
                        self.jobs.clone(),
                    );
                    entry.slot.lease();
                    // If the waiter has timed out, this drops the handle, which ends the lease.
                    drop(waiter.reply.send(Ok(Some(handle))));
                }
                Some(Err(error)) => drop(waiter.reply.send(Err(error))),
                None if waiter.patience == Patience::None => drop(waiter.reply.send(Ok(None))),
                None if waiter.reply.is_closed() => {}
                None => entry.waiters.push(waiter),
            }
        }
    }

    /// Wakes every waiter, and then waits for what still writes to the ring.
    fn stop(mut self) {
        for entry in &mut self.ring {
            entry.cancel_running();
            entry.waiters.clear();
        }
    }
}

impl Entry {
    fn cancel_running(&self) {
        self.running.iter().for_each(|(cancel, _)| cancel.cancel());
    }
}
