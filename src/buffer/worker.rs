//! The IO worker: the one thread that owns the state of the slots.
//!
//! It never waits for a file or a device. A load that ends, a handle that is dropped and a thread
//! that has waited for release events each send an event to the worker's queue.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use super::axis::AxisData;
use super::client::Client;
use super::job::{Contents, HandleReply, Job, LoadOptions};
use super::layout::BufferLayout;
use super::slot::{Effects, Event, LoadId, Slot};
use super::{DataHandle, Size};
use crate::device::Memory;
use crate::error::catch_panic;
use crate::layout::Indices;
use crate::load::{Counter, Counters, LoadRequest, Loader, RequestPlanner};
use crate::store::CancelFlag;
use crate::{Error, Result};

type AxisRead = Box<dyn FnOnce() + Send>;

/// What the worker keeps of a slot beside its state.
struct SlotResources {
    memory: Arc<Memory>,
    /// The options of the newest load, until that load starts.
    load_options: LoadOptions,
    last_started_load: Option<StartedLoad>,
}

struct StartedLoad {
    cancel: CancelFlag,
    started_at: Instant,
}

struct Worker {
    /// Declared first, and so dropped first, so that all loads have stopped before the slots are
    /// freed.
    loader: Arc<Loader>,
    planner: RequestPlanner,
    /// By slot, how often a switch has taken leased memory away from it. It never gets shorter.
    generations: Vec<u64>,
    /// By slot number, across all rings.
    slot_resources: Vec<SlotResources>,
    layout: Arc<BufferLayout>,
    jobs: Sender<Job>,
    /// Axes are read on a thread of their own, so that they do not queue behind loads.
    axis_reads: Sender<AxisRead>,
    counters: Arc<Counters>,
    running_loads: usize,
    /// Loads that cannot start until the caller's kernels have finished with their slots.
    loads_awaiting_kernels: usize,
}

pub(super) fn start(
    Contents { layout, planner, slot_memory }: Contents,
    loader: Arc<Loader>,
    counters: Arc<Counters>,
) -> Result<(Client, JoinHandle<()>)> {
    let (jobs, queue) = crossbeam_channel::unbounded();
    let (axis_reads, axis_queue) = crossbeam_channel::unbounded::<AxisRead>();
    let client =
        Client { jobs: jobs.clone(), exit_reason: Arc::default(), counters: Arc::clone(&counters) };
    let mut slots: Vec<_> = (0..slot_memory.len()).map(Slot::new).collect();
    let slot_resources = slot_memory.into_iter().map(SlotResources::new).collect();
    let mut worker = Worker {
        loader,
        planner,
        generations: vec![0; slots.len()],
        slot_resources,
        layout,
        jobs,
        axis_reads,
        counters,
        running_loads: 0,
        loads_awaiting_kernels: 0,
    };

    let axis_thread =
        spawn("ncfeed-axis", move || axis_queue.iter().for_each(|axis_read| axis_read()))?;
    let exit_reason = Arc::clone(&client.exit_reason);
    let thread = spawn("ncfeed-worker", move || {
        let outcome = catch_panic("the IO worker", || worker.serve(&mut slots, &queue));
        exit_reason.get_or_init(|| outcome.err().unwrap_or(Error::WorkerGone));
        worker.slot_resources.iter().for_each(SlotResources::cancel_load);
        // This wakes every waiter. It comes first, because dropping the worker waits for the
        // reads, copies and kernels that have begun.
        drop((queue, slots));
        drop(worker);
        drop(axis_thread.join());
    })?;
    Ok((client, thread))
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(Error::thread_spawn_failed)
}

impl Worker {
    fn serve(&mut self, slots: &mut Vec<Slot<HandleReply>>, queue: &Receiver<Job>) -> Result<()> {
        // Set while no load runs, and one could but for the caller's kernels.
        let mut stalled_since = None::<Instant>;
        for job in queue.iter().take_while(|job| !matches!(job, Job::Stop)) {
            if let Some(since) = stalled_since {
                self.counters.add_time(Counter::AwaitingKernels, since.elapsed());
            }
            if let Some((slot, event)) = self.dispatch(job, slots) {
                slots[slot].apply(event, &mut SlotEffects { worker: self, slot });
            }
            let is_stalled = self.running_loads == 0 && self.loads_awaiting_kernels > 0;
            stalled_since = is_stalled.then(Instant::now);
        }
        Ok(())
    }

    /// Does the job. If it concerns a slot, returns the event to apply to that slot.
    fn dispatch(
        &mut self,
        job: Job,
        slots: &mut Vec<Slot<HandleReply>>,
    ) -> Option<(usize, Event<HandleReply>)> {
        match job {
            Job::Load { slot, load, steps, options } => {
                self.slot_resources[slot].load_options = options;
                return Some((slot, Event::Load(load, steps)));
            }
            Job::Slot(slot, event) => {
                if matches!(event, Event::Released) {
                    self.loads_awaiting_kernels -= 1;
                }
                if let Event::LoadEnded(outcome) = &event {
                    self.running_loads -= 1;
                    if let Err(error) = outcome {
                        log::debug!("slot {slot}: {error}");
                    }
                }
                return Some((slot, event));
            }
            Job::LeaseEnded { slot, generation } => {
                return (generation == self.generations[slot]).then_some((slot, Event::LeaseEnded));
            }
            Job::Switch { contents, leased_slots, reply } => {
                self.switch(contents, &leased_slots, slots);
                drop(reply.send(Ok(())));
            }
            Job::Size { file, reply } => drop(reply.send(Size::of_file(&self.layout, file))),
            Job::Axis { file, name, dtype, reply } => {
                let layout = Arc::clone(&self.layout);
                let read = move || AxisData::read(&layout, file, &name, dtype);
                let axis_read = move || drop(reply.send(catch_panic("the axis thread", read)));
                self.axis_reads
                    .send(Box::new(axis_read))
                    .expect("the axis thread outlives the worker");
            }
            Job::Stop => {}
            #[cfg(feature = "testing")]
            Job::Crash => panic!("a test asked for it"),
        }
        None
    }

    /// A slot that is no longer used keeps its state, because its cancelled load may have yet to end.
    fn switch(&mut self, contents: Contents, leased: &[usize], slots: &mut Vec<Slot<HandleReply>>) {
        let Contents { layout, planner, slot_memory } = contents;
        // Nothing but leases is under way in a leased slot.
        for &slot in leased {
            slots[slot] = Slot::new(slot);
            self.generations[slot] += 1;
        }
        slots.extend((slots.len()..slot_memory.len()).map(Slot::new));
        self.generations.resize(slots.len(), 0);
        self.slot_resources = slot_memory.into_iter().map(SlotResources::new).collect();
        self.layout = layout;
        self.planner = planner;
    }
}

impl SlotResources {
    fn new(memory: Arc<Memory>) -> Self {
        Self { memory, load_options: LoadOptions::default(), last_started_load: None }
    }

    fn cancel_load(&self) {
        if let Some(load) = &self.last_started_load {
            load.cancel.cancel();
        }
    }
}

/// The worker, while it serves one slot.
struct SlotEffects<'a> {
    worker: &'a mut Worker,
    slot: usize,
}

impl SlotEffects<'_> {
    fn resources(&self) -> &SlotResources {
        &self.worker.slot_resources[self.slot]
    }

    /// A function that puts an event of this slot on the worker's queue, from any thread.
    fn event_sender(&self) -> impl Fn(Event<HandleReply>) + use<> {
        let jobs = self.worker.jobs.clone();
        let slot = self.slot;
        move |event| drop(jobs.send(Job::Slot(slot, event)))
    }
}

impl Effects<HandleReply> for SlotEffects<'_> {
    fn is_released(&self) -> bool {
        self.resources().memory.is_released()
    }

    /// Each slot gets its own thread to wait for its release events, so a slow kernel holds up no
    /// other slot.
    fn watch_releases(&mut self) -> Result<()> {
        let memory = Arc::clone(&self.resources().memory);
        let send_event = self.event_sender();
        spawn("ncfeed-release", move || {
            memory.wait_until_released();
            send_event(Event::Released);
        })?;
        self.worker.loads_awaiting_kernels += 1;
        Ok(())
    }

    fn start_load(&mut self, load: LoadId, steps: &Indices) {
        let send_event = self.event_sender();
        let Worker { slot_resources, layout, loader, planner, running_loads, .. } = self.worker;
        let resources = &mut slot_resources[self.slot];
        let LoadOptions { patches, bad_frames } = std::mem::take(&mut resources.load_options);
        let request = LoadRequest {
            number: load.0,
            steps: steps.clone(),
            target: Arc::clone(&resources.memory),
            offsets: Arc::clone(&layout.ring_of(self.slot).offsets),
            patches,
            bad_frames,
        };
        let cancel =
            loader.start(planner, request, move |outcome| send_event(Event::LoadEnded(outcome)));
        resources.last_started_load = Some(StartedLoad { cancel, started_at: Instant::now() });
        *running_loads += 1;
    }

    fn cancel_load(&mut self) {
        self.resources().cancel_load();
    }

    fn became_valid(&mut self, steps: &Indices) {
        let Worker { layout, counters, .. } = &*self.worker;
        let slot = self.slot;
        let bytes = layout.ring_of(slot).step_bytes * steps.len();
        counters.add(Counter::Loads, 1);
        counters.add(Counter::BytesDelivered, bytes);
        let took = self
            .resources()
            .last_started_load
            .as_ref()
            .map(|load| load.started_at.elapsed())
            .unwrap_or_default();
        log::debug!("slot {slot}: steps {steps}, {bytes} bytes, in {took:.1?}");
    }

    fn answer(&mut self, reply: HandleReply, answer: Result<Option<Indices>>) {
        let lease = |steps| {
            let jobs = self.worker.jobs.clone();
            let generation = self.worker.generations[self.slot];
            let slot = self.slot;
            let end_lease = move || drop(jobs.send(Job::LeaseEnded { slot, generation }));
            DataHandle::new(
                &self.worker.layout,
                &self.resources().memory,
                self.slot,
                steps,
                end_lease,
            )
        };
        // If the waiter has timed out, this drops the handle, which ends the lease.
        drop(reply.send(answer.map(|steps| steps.map(lease))));
    }

    fn is_abandoned(&self, reply: &HandleReply) -> bool {
        reply.is_closed()
    }
}
