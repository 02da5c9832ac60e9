//! The model around the slots: its state, its moves and its rules.

use std::collections::{HashSet, VecDeque};

use crate::buffer::slot::{Effects, Event, LoadId, Patience, Slot, Waiter};
use crate::layout::{Indices, Slice};
use crate::{Error, Result};

const CALLERS: usize = 2;

/// What the callers may still do between them. Launches, drops and timeouts are not limited.
#[derive(Debug, Clone, Copy, Hash)]
pub struct Bounds {
    pub slots: usize,
    pub loads: u8,
    pub waits: u8,
    pub cancels: u8,
    /// Has the worker take running kernels for finished.
    pub is_careless: bool,
}

#[derive(Clone, Hash)]
pub struct Ring {
    slots: Vec<Slot<Reply>>,
    world: World,
}

/// A caller, and which of its waits.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
struct Reply(usize, u8);

#[derive(Clone, Hash)]
struct World {
    left: Bounds,
    queue: VecDeque<(usize, Event<Reply>)>,
    memories: Vec<Memory>,
    callers: [Caller; CALLERS],
}

#[derive(Clone, Default, Hash)]
struct Memory {
    /// The load whose data it holds, whole.
    holds: Option<LoadId>,
    /// The load that is writing, and whether it has been told to stop.
    writer: Option<(LoadId, bool)>,
    has_kernel: bool,
    is_watched: bool,
    /// The last load that was queued, and the last that the worker has taken.
    asked: Option<LoadId>,
    taken: Option<LoadId>,
}

#[derive(Clone, Default, Hash)]
struct Caller {
    /// The slot and the load, of its last ticket and of each of its handles.
    ticket: Option<(usize, LoadId)>,
    handles: Vec<(usize, LoadId)>,
    wait: Option<Wait>,
}

#[derive(Clone, Copy, Hash)]
struct Wait {
    reply: Reply,
    slot: usize,
    ticket: Option<LoadId>,
    patience: Patience,
    /// The slot's newest load when the wait began.
    not_before: Option<LoadId>,
}

type Answers = HashSet<&'static str>;

impl Ring {
    pub fn new(left: Bounds) -> Self {
        let memories = vec![Memory::default(); left.slots];
        let world = World { left, queue: VecDeque::new(), memories, callers: Default::default() };
        Self { slots: (0..left.slots).map(Slot::new).collect(), world }
    }

    pub fn successors(&self, answers: &mut Answers) -> Vec<Self> {
        let mut next = Vec::new();
        // The worker may or may not be able to start a thread.
        for has_threads in [true, false] {
            let mut ring = self.clone();
            let Some((slot, event)) = ring.world.queue.pop_front() else { break };
            if let Event::Load(load, _) = event {
                ring.world.memories[slot].taken = Some(load);
            }
            let mut worker = Worker { world: &mut ring.world, slot, has_threads, answers };
            ring.slots[slot].apply(event, &mut worker);
            next.push(ring);
        }
        let mut add = |change: &dyn Fn(&mut World)| {
            next.push(self.clone());
            change(&mut next.last_mut().unwrap().world);
        };
        let has_background = self.world.background_moves(&mut add);
        if !has_background && self.world.queue.is_empty() {
            self.world.check_rest();
        }
        (0..CALLERS).for_each(|caller| self.world.caller_moves(caller, &mut add));
        next
    }
}

impl World {
    /// Returns whether there are any. All of them end by themselves.
    fn background_moves(&self, add: &mut impl FnMut(&dyn Fn(&mut Self))) -> bool {
        for (slot, memory) in self.memories.iter().enumerate() {
            if let Some((load, is_stopped)) = memory.writer {
                let outcomes = [Ok(()), Err(failure()), Err(Error::Cancelled)];
                for outcome in &outcomes[..2 + usize::from(is_stopped)] {
                    add(&|world| {
                        world.memories[slot].writer = None;
                        world.memories[slot].holds = outcome.is_ok().then_some(load);
                        world.queue.push_back((slot, Event::LoadEnded(outcome.clone())));
                    });
                }
            }
            if memory.has_kernel {
                add(&|world| world.memories[slot].has_kernel = false);
            } else if memory.is_watched {
                add(&|world| {
                    world.memories[slot].is_watched = false;
                    world.queue.push_back((slot, Event::Released));
                });
            }
        }
        self.memories.iter().any(|own| own.writer.is_some() || own.has_kernel || own.is_watched)
    }

    fn caller_moves(&self, who: usize, add: &mut impl FnMut(&dyn Fn(&mut Self))) {
        let Caller { ticket, handles, wait } = &self.callers[who];
        if let Some(wait) = wait {
            if wait.patience != Patience::None {
                add(&|world| world.callers[who].wait = None);
            }
            return;
        }
        for (at, &(slot, _)) in handles.iter().enumerate() {
            add(&|world| world.memories[slot].has_kernel = true);
            add(&|world| {
                world.callers[who].handles.remove(at);
                world.queue.push_back((slot, Event::LeaseEnded));
            });
        }
        for slot in (0..self.left.slots).filter(|_| self.left.loads > 0) {
            add(&|world| {
                // They count down, so a later load has a lower number.
                world.left.loads -= 1;
                let load = LoadId(world.left.loads.into());
                world.callers[who].ticket = Some((slot, load));
                world.memories[slot].asked = Some(load);
                let steps = Slice::new(load.0 as usize, 1, 1).into();
                world.queue.push_back((slot, Event::Load(load, steps)));
            });
        }
        if let Some((slot, load)) = ticket.filter(|_| self.left.cancels > 0) {
            add(&|world| {
                world.left.cancels -= 1;
                world.queue.push_back((slot, Event::Cancel(load)));
            });
        }
        let newest = (0..self.left.slots).map(|slot| (slot, None));
        let wanted = newest.chain(ticket.map(|(slot, load)| (slot, Some(load))));
        for (slot, load) in wanted.filter(|_| self.left.waits > 0) {
            for patience in [Patience::None, Patience::ForLoad, Patience::ForLeases] {
                add(&|world| {
                    world.left.waits -= 1;
                    let (reply, not_before) =
                        (Reply(who, world.left.waits), world.memories[slot].asked);
                    world.callers[who].wait =
                        Some(Wait { reply, slot, ticket: load, patience, not_before });
                    world.queue.push_back((slot, Event::Wait(Waiter { load, patience, reply })));
                });
            }
        }
    }

    /// Nothing moves unless a caller does. Only one that chose to wait for a handle's drop may wait.
    fn check_rest(&self) {
        for wait in self.callers.iter().filter_map(|caller| caller.wait) {
            let has_reason = wait.patience == Patience::ForLeases && self.is_held(wait.slot);
            assert!(has_reason, "a wait is endless");
        }
    }

    fn is_held(&self, slot: usize) -> bool {
        self.callers.iter().flat_map(|caller| &caller.handles).any(|(own, _)| *own == slot)
    }

    fn wait_of(&self, reply: &Reply) -> Option<Wait> {
        self.callers[reply.0].wait.filter(|wait| wait.reply == *reply)
    }
}

fn failure() -> Error {
    Error::out_of_host_memory(1)
}

/// The worker, while it has one event in hand.
struct Worker<'a> {
    world: &'a mut World,
    slot: usize,
    has_threads: bool,
    answers: &'a mut Answers,
}

impl Effects<Reply> for Worker<'_> {
    fn is_released(&self) -> bool {
        !self.world.memories[self.slot].has_kernel || self.world.left.is_careless
    }

    fn watch_releases(&mut self) -> Result<()> {
        let memory = &mut self.world.memories[self.slot];
        assert!(!memory.is_watched, "a slot has two watchers");
        memory.is_watched = self.has_threads;
        self.has_threads.then_some(()).ok_or_else(failure)
    }

    fn start(&mut self, load: LoadId, steps: &Indices) {
        assert!(!self.world.is_held(self.slot), "a load writes under a handle");
        let memory = &mut self.world.memories[self.slot];
        assert!(!memory.has_kernel, "a load writes under a kernel");
        assert!(memory.writer.is_none(), "two loads write at once");
        assert!(memory.taken == Some(load) && load == load_of(steps), "the wrong load starts");
        (memory.holds, memory.writer) = (None, Some((load, false)));
    }

    fn stop(&mut self) {
        self.world.memories[self.slot].writer.iter_mut().for_each(|writer| writer.1 = true);
    }

    fn became_valid(&mut self, steps: &Indices) {
        assert_eq!(self.world.memories[self.slot].holds, Some(load_of(steps)), "a false success");
    }

    fn answer(&mut self, reply: Reply, answer: Result<Option<Indices>>) {
        let (world, slot) = (&mut *self.world, self.slot);
        let Some(wait) = world.wait_of(&reply) else {
            return world
                .queue
                .extend(matches!(answer, Ok(Some(_))).then_some((slot, Event::LeaseEnded)));
        };
        let Memory { holds, taken, .. } = world.memories[slot];
        let is_ending =
            |(own, event): &(usize, _)| *own == slot && matches!(event, Event::LeaseEnded);
        let (kind, is_right) = match answer {
            Ok(Some(steps)) => {
                let load = load_of(&steps);
                world.callers[reply.0].handles.push((slot, load));
                let is_wanted = wait.ticket.is_none_or(|ticket| ticket == load);
                let is_fresh = wait.not_before.is_none_or(|newest| load.0 <= newest.0);
                ("a handle", holds == Some(load) && taken == holds && is_wanted && is_fresh)
            }
            Ok(None) => ("not yet", wait.patience == Patience::None),
            Err(Error::SlotEmpty { .. }) => ("empty", wait.not_before.is_none()),
            Err(Error::SlotLeased { .. }) => {
                let is_leased = world.is_held(slot) || world.queue.iter().any(is_ending);
                ("leased", is_leased && wait.patience == Patience::ForLoad)
            }
            Err(Error::Superseded { .. }) => {
                ("superseded", wait.ticket.is_some() && wait.ticket != taken)
            }
            Err(Error::Cancelled) => ("cancelled", world.left.cancels == 0),
            Err(_) => ("failed", holds != taken),
        };
        assert!(is_right, "{kind} is the wrong answer");
        self.answers.insert(kind);
        world.callers[reply.0].wait = None;
    }

    fn has_given_up(&self, reply: &Reply) -> bool {
        self.world.wait_of(reply).is_none()
    }
}

fn load_of(steps: &Indices) -> LoadId {
    LoadId(steps.get(0).unwrap() as u64)
}
