//! The IO worker: the one thread that owns the ring's state.
//!
//! It never waits for a file or a device. Readers, leases and watchers post back to its queue.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::axis::AxisData;
use super::job::{Client, HandleReply, Job};
use super::ring::Layout;
use super::slot::{Effects, Event, LoadId, Slot};
use super::{DataHandle, Size};
use crate::device::Memory;
use crate::error::catch_panic;
use crate::layout::Indices;
use crate::load::{BadFrames, Counter, Counters, LoadRequest, Loader};
use crate::store::CancelFlag;
use crate::{Error, Result};

type Errand = Box<dyn FnOnce() + Send>;

/// What the worker keeps of a slot beside its state.
struct Entry {
    memory: Arc<Memory>,
    /// Where the newest load notes its faults, until it starts.
    faults: Option<Arc<Mutex<BadFrames>>>,
    /// The load that started last, and when.
    started: Option<(CancelFlag, Instant)>,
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
    let mut slots: Vec<_> = (0..ring.len()).map(Slot::new).collect();
    let entry = |memory| Entry { memory: Arc::new(memory), faults: None, started: None };
    let ring = ring.into_iter().map(entry).collect();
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
        let outcome = catch_panic("the IO worker", || worker.serve(&mut slots, &queue));
        fate.get_or_init(|| outcome.err().unwrap_or(Error::WorkerGone));
        worker.ring.iter().for_each(Entry::cancel);
        // Wakes every waiter, before the wait for what still writes to the ring.
        drop((queue, slots));
        drop(worker);
        drop(errand_thread.join());
    })?;
    Ok((client, thread))
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(Error::no_thread)
}

impl Worker {
    fn serve(&mut self, slots: &mut [Slot<HandleReply>], queue: &Receiver<Job>) -> Result<()> {
        let mut held_up = None::<Instant>;
        for job in queue.iter().take_while(|job| !matches!(job, Job::Stop)) {
            if let Some(since) = held_up {
                self.counters.add_time(Counter::AwaitingKernels, since.elapsed());
            }
            if let Some((slot, event)) = self.take(job) {
                slots[slot].apply(event, &mut AtSlot { worker: self, slot });
            }
            held_up = (self.writing == 0 && self.releasing > 0).then(Instant::now);
        }
        Ok(())
    }

    /// Does the job, but for what it means to a slot.
    fn take(&mut self, job: Job) -> Option<(usize, Event<HandleReply>)> {
        match job {
            Job::Load { slot, load, steps, faults } => {
                self.ring[slot].faults = faults;
                return Some((slot, Event::Load(load, steps)));
            }
            Job::Slot(slot, event) => {
                self.releasing -= usize::from(matches!(event, Event::Released));
                if let Event::LoadEnded(outcome) = &event {
                    self.writing -= 1;
                    outcome.as_ref().err().inspect(|error| log::debug!("slot {slot}: {error}"));
                }
                return Some((slot, event));
            }
            Job::Size { file, reply } => drop(reply.send(Size::of_file(&self.layout, file))),
            Job::Axis { file, name, dtype, reply } => {
                let layout = Arc::clone(&self.layout);
                let read = move || AxisData::read(&layout, file, &name, dtype);
                let errand = move || drop(reply.send(catch_panic("an axis reader", read)));
                self.errands.send(Box::new(errand)).expect("the errand thread outlives the worker");
            }
            Job::Stop => {}
            #[cfg(feature = "testing")]
            Job::Crash => panic!("a test asked for it"),
        }
        None
    }
}

impl Entry {
    fn cancel(&self) {
        self.started.iter().for_each(|(cancel, _)| cancel.cancel());
    }
}

/// The worker, while it serves one slot.
struct AtSlot<'a> {
    worker: &'a mut Worker,
    slot: usize,
}

impl AtSlot<'_> {
    fn entry(&self) -> &Entry {
        &self.worker.ring[self.slot]
    }

    /// Puts an event of this slot on the queue, from any thread.
    fn poster(&self) -> impl Fn(Event<HandleReply>) + use<> {
        let (jobs, slot) = (self.worker.jobs.clone(), self.slot);
        move |event| drop(jobs.send(Job::Slot(slot, event)))
    }
}

impl Effects<HandleReply> for AtSlot<'_> {
    fn is_released(&self) -> bool {
        self.entry().memory.is_released()
    }

    /// Each slot gets its own thread to sleep on its events, so a slow kernel holds up no other.
    fn watch_releases(&mut self) -> Result<()> {
        let (memory, post) = (Arc::clone(&self.entry().memory), self.poster());
        spawn("ncfeed-release", move || {
            memory.wait_until_released();
            post(Event::Released);
        })?;
        self.worker.releasing += 1;
        Ok(())
    }

    fn start(&mut self, load: LoadId, steps: &Indices) {
        let post = self.poster();
        let Worker { ring, layout, loader, writing, .. } = self.worker;
        let entry = &mut ring[self.slot];
        let request = LoadRequest {
            number: load.0,
            steps: steps.clone(),
            target: Arc::clone(&entry.memory),
            offsets: Arc::clone(&layout.ring_of(self.slot).offsets),
            bad_frames: entry.faults.take(),
        };
        let cancel = loader.start(request, move |outcome| post(Event::LoadEnded(outcome)));
        entry.started = Some((cancel, Instant::now()));
        *writing += 1;
    }

    fn stop(&mut self) {
        self.entry().cancel();
    }

    fn became_valid(&mut self, steps: &Indices) {
        let (Worker { layout, counters, .. }, slot) = (&*self.worker, self.slot);
        let bytes = layout.ring_of(slot).step_bytes * steps.len();
        counters.add(Counter::Loads, 1);
        counters.add(Counter::BytesDelivered, bytes);
        let took = self.entry().started.as_ref().map(|(_, at)| at.elapsed()).unwrap_or_default();
        log::debug!("slot {slot}: steps {steps}, {bytes} bytes, in {took:.1?}");
    }

    fn answer(&mut self, reply: HandleReply, answer: Result<Option<Indices>>) {
        let (Worker { layout, jobs, .. }, memory) = (&*self.worker, &self.entry().memory);
        let lease = |steps| DataHandle::new(layout, memory, self.slot, steps, jobs.clone());
        // If the waiter has timed out, this drops the handle, which ends the lease.
        drop(reply.send(answer.map(|steps| steps.map(lease))));
    }

    fn has_given_up(&self, reply: &HandleReply) -> bool {
        reply.is_closed()
    }
}
