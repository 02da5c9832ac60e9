//! The model around the slots: its state, its transitions and its invariants.

use std::collections::{HashSet, VecDeque};

use crate::buffer::slot::{Effects, Event, LoadId, Slot, WaitMode, Waiter};
use crate::layout::{Indices, Slice};
use crate::{Error, Result};

const CALLERS: usize = 2;

/// Limits on the model's size. Loads, waits and cancels are totals over both callers. Launches,
/// drops and timeouts are not limited.
#[derive(Debug, Clone, Copy, Hash)]
pub struct Bounds {
    pub slots: usize,
    pub loads: u8,
    pub waits: u8,
    pub cancels: u8,
    /// Injects a bug: the worker treats running kernels as finished.
    pub ignores_release_events: bool,
}

#[derive(Clone, Hash)]
pub struct Model {
    slots: Vec<Slot<Reply>>,
    env: Environment,
}

/// Identifies one wait of one caller.
#[derive(Debug, Clone, Copy, PartialEq, Hash)]
struct Reply {
    caller: usize,
    wait_id: u8,
}

/// Everything but the slots.
#[derive(Clone, Hash)]
struct Environment {
    remaining: Bounds,
    queue: VecDeque<(usize, Event<Reply>)>,
    memories: Vec<SlotMemory>,
    callers: [Caller; CALLERS],
}

#[derive(Clone, Default, Hash)]
struct SlotMemory {
    /// The load whose complete data is in the memory.
    contents: Option<LoadId>,
    writer: Option<Writer>,
    has_kernel: bool,
    is_watched: bool,
    /// The last load that a caller has queued.
    last_requested: Option<LoadId>,
    /// The last load that the worker has taken from the queue.
    last_dequeued: Option<LoadId>,
}

/// The load that is writing to a slot's memory.
#[derive(Clone, Copy, Hash)]
struct Writer {
    load: LoadId,
    is_stopped: bool,
}

#[derive(Clone, Default, Hash)]
struct Caller {
    /// The slot and load of the caller's last ticket.
    ticket: Option<(usize, LoadId)>,
    /// The slot and load of each handle that the caller holds.
    handles: Vec<(usize, LoadId)>,
    wait: Option<Wait>,
}

#[derive(Clone, Copy, Hash)]
struct Wait {
    reply: Reply,
    slot: usize,
    ticket: Option<LoadId>,
    wait_mode: WaitMode,
    /// The slot's newest load when the wait began.
    not_before: Option<LoadId>,
}

type AnswerKinds = HashSet<&'static str>;

impl Model {
    pub fn new(remaining: Bounds) -> Self {
        let memories = vec![SlotMemory::default(); remaining.slots];
        let env = Environment {
            remaining,
            queue: VecDeque::new(),
            memories,
            callers: Default::default(),
        };
        Self { slots: (0..remaining.slots).map(Slot::new).collect(), env }
    }

    pub fn successors(&self, answers: &mut AnswerKinds) -> Vec<Self> {
        let mut successors = Vec::new();
        // The worker may or may not be able to start a thread.
        for can_spawn_thread in [true, false] {
            let mut model = self.clone();
            let Some((slot, event)) = model.env.queue.pop_front() else { break };
            if let Event::Load(load, _) = event {
                model.env.memories[slot].last_dequeued = Some(load);
            }
            let mut worker = ModelWorker { env: &mut model.env, slot, can_spawn_thread, answers };
            model.slots[slot].apply(event, &mut worker);
            successors.push(model);
        }
        let mut add_successor = |change: &dyn Fn(&mut Environment)| {
            successors.push(self.clone());
            change(&mut successors.last_mut().unwrap().env);
        };
        let has_background = self.env.background_transitions(&mut add_successor);
        if !has_background && self.env.queue.is_empty() {
            self.env.assert_no_deadlock();
        }
        (0..CALLERS).for_each(|caller| self.env.caller_transitions(caller, &mut add_successor));
        successors
    }
}

impl Environment {
    /// Adds the transitions of loads, kernels and release watchers, which all finish without a
    /// caller's help. Returns whether there are any.
    fn background_transitions(&self, add_successor: &mut impl FnMut(&dyn Fn(&mut Self))) -> bool {
        for (slot, memory) in self.memories.iter().enumerate() {
            if let Some(Writer { load, is_stopped }) = memory.writer {
                let outcomes = [Ok(()), Err(failure()), Err(Error::Cancelled)];
                for outcome in &outcomes[..2 + usize::from(is_stopped)] {
                    add_successor(&|env| {
                        env.memories[slot].writer = None;
                        env.memories[slot].contents = outcome.is_ok().then_some(load);
                        env.queue.push_back((slot, Event::LoadEnded(outcome.clone())));
                    });
                }
            }
            if memory.has_kernel {
                add_successor(&|env| env.memories[slot].has_kernel = false);
            } else if memory.is_watched {
                add_successor(&|env| {
                    env.memories[slot].is_watched = false;
                    env.queue.push_back((slot, Event::Released));
                });
            }
        }
        self.memories
            .iter()
            .any(|memory| memory.writer.is_some() || memory.has_kernel || memory.is_watched)
    }

    fn caller_transitions(
        &self,
        caller: usize,
        add_successor: &mut impl FnMut(&dyn Fn(&mut Self)),
    ) {
        let Caller { ticket, handles, wait } = &self.callers[caller];
        if let Some(wait) = wait {
            if wait.wait_mode != WaitMode::NoWait {
                add_successor(&|env| env.callers[caller].wait = None);
            }
            return;
        }
        for (index, &(slot, _)) in handles.iter().enumerate() {
            add_successor(&|env| env.memories[slot].has_kernel = true);
            add_successor(&|env| {
                env.callers[caller].handles.remove(index);
                env.queue.push_back((slot, Event::LeaseEnded));
            });
        }
        for slot in (0..self.remaining.slots).filter(|_| self.remaining.loads > 0) {
            add_successor(&|env| {
                // Load numbers count down, so a later load has a lower number.
                env.remaining.loads -= 1;
                let load = LoadId(env.remaining.loads.into());
                env.callers[caller].ticket = Some((slot, load));
                env.memories[slot].last_requested = Some(load);
                let steps = Slice::new(load.0 as usize, 1, 1).into();
                env.queue.push_back((slot, Event::Load(load, steps)));
            });
        }
        if let Some((slot, load)) = ticket.filter(|_| self.remaining.cancels > 0) {
            add_successor(&|env| {
                env.remaining.cancels -= 1;
                env.queue.push_back((slot, Event::Cancel(load)));
            });
        }
        let newest = (0..self.remaining.slots).map(|slot| (slot, None));
        let wanted = newest.chain(ticket.map(|(slot, load)| (slot, Some(load))));
        for (slot, load) in wanted.filter(|_| self.remaining.waits > 0) {
            for wait_mode in [WaitMode::NoWait, WaitMode::ForLoad, WaitMode::ForLoadAndLeases] {
                add_successor(&|env| {
                    env.remaining.waits -= 1;
                    let reply = Reply { caller, wait_id: env.remaining.waits };
                    let not_before = env.memories[slot].last_requested;
                    env.callers[caller].wait =
                        Some(Wait { reply, slot, ticket: load, wait_mode, not_before });
                    env.queue.push_back((slot, Event::Wait(Waiter { load, wait_mode, reply })));
                });
            }
        }
    }

    /// Called when only a caller can make progress. The only wait that may then be pending is one
    /// that chose to wait for a handle to be dropped.
    fn assert_no_deadlock(&self) {
        for wait in self.callers.iter().filter_map(|caller| caller.wait) {
            let is_justified =
                wait.wait_mode == WaitMode::ForLoadAndLeases && self.has_handle(wait.slot);
            assert!(is_justified, "a wait is endless");
        }
    }

    fn has_handle(&self, slot: usize) -> bool {
        self.callers
            .iter()
            .flat_map(|caller| &caller.handles)
            .any(|(leased_slot, _)| *leased_slot == slot)
    }

    fn wait_of(&self, reply: &Reply) -> Option<Wait> {
        self.callers[reply.caller].wait.filter(|wait| wait.reply == *reply)
    }
}

fn failure() -> Error {
    Error::out_of_host_memory(1)
}

/// The IO worker, while it handles one event.
struct ModelWorker<'a> {
    env: &'a mut Environment,
    slot: usize,
    can_spawn_thread: bool,
    answers: &'a mut AnswerKinds,
}

impl Effects<Reply> for ModelWorker<'_> {
    fn is_released(&self) -> bool {
        !self.env.memories[self.slot].has_kernel || self.env.remaining.ignores_release_events
    }

    fn watch_releases(&mut self) -> Result<()> {
        let memory = &mut self.env.memories[self.slot];
        assert!(!memory.is_watched, "a slot has two watchers");
        memory.is_watched = self.can_spawn_thread;
        self.can_spawn_thread.then_some(()).ok_or_else(failure)
    }

    fn start_load(&mut self, load: LoadId, steps: &Indices) {
        assert!(!self.env.has_handle(self.slot), "a load writes under a handle");
        let memory = &mut self.env.memories[self.slot];
        assert!(!memory.has_kernel, "a load writes under a kernel");
        assert!(memory.writer.is_none(), "two loads write at once");
        assert!(
            memory.last_dequeued == Some(load) && load == load_of(steps),
            "the wrong load starts"
        );
        memory.contents = None;
        memory.writer = Some(Writer { load, is_stopped: false });
    }

    fn cancel_load(&mut self) {
        if let Some(writer) = &mut self.env.memories[self.slot].writer {
            writer.is_stopped = true;
        }
    }

    fn became_valid(&mut self, steps: &Indices) {
        assert_eq!(self.env.memories[self.slot].contents, Some(load_of(steps)), "a false success");
    }

    fn answer(&mut self, reply: Reply, answer: Result<Option<Indices>>) {
        let env = &mut *self.env;
        let slot = self.slot;
        let Some(wait) = env.wait_of(&reply) else {
            // The caller has timed out, so a handle in the reply is dropped.
            if matches!(answer, Ok(Some(_))) {
                env.queue.push_back((slot, Event::LeaseEnded));
            }
            return;
        };
        let SlotMemory { contents, last_dequeued, .. } = env.memories[slot];
        let is_lease_end = |(event_slot, event): &(usize, _)| {
            *event_slot == slot && matches!(event, Event::LeaseEnded)
        };
        let (kind, is_correct) = match answer {
            Ok(Some(steps)) => {
                let load = load_of(&steps);
                env.callers[reply.caller].handles.push((slot, load));
                let is_wanted = wait.ticket.is_none_or(|ticket| ticket == load);
                let is_fresh = wait.not_before.is_none_or(|newest| load.0 <= newest.0);
                (
                    "a handle",
                    contents == Some(load) && last_dequeued == contents && is_wanted && is_fresh,
                )
            }
            Ok(None) => ("not yet", wait.wait_mode == WaitMode::NoWait),
            Err(Error::SlotEmpty { .. }) => ("empty", wait.not_before.is_none()),
            Err(Error::SlotLeased { .. }) => {
                let is_leased = env.has_handle(slot) || env.queue.iter().any(is_lease_end);
                ("leased", is_leased && wait.wait_mode == WaitMode::ForLoad)
            }
            Err(Error::Superseded { .. }) => {
                ("superseded", wait.ticket.is_some() && wait.ticket != last_dequeued)
            }
            Err(Error::Cancelled) => ("cancelled", env.remaining.cancels == 0),
            Err(_) => ("failed", contents != last_dequeued),
        };
        assert!(is_correct, "{kind} is the wrong answer");
        self.answers.insert(kind);
        env.callers[reply.caller].wait = None;
    }

    fn is_abandoned(&self, reply: &Reply) -> bool {
        self.env.wait_of(reply).is_none()
    }
}

fn load_of(steps: &Indices) -> LoadId {
    LoadId(steps.get(0).unwrap() as u64)
}
