//! The slot protocol, as a state machine with no threads and no device in it.
//!
//! The IO worker feeds each [`Slot`] its [`Event`]s and carries out the [`Effects`] that the slot
//! requests. `model_check` tests every interleaving of the events.

#[cfg(test)]
mod model_check;

use crate::layout::Indices;
use crate::{Error, Result};

/// Identifies one load of a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LoadId(pub u64);

/// An input to a slot's state machine. `R` is the sender through which a caller gets its reply.
#[derive(Debug, Clone)]
pub(super) enum Event<R> {
    /// A caller requested a load. From now on, no earlier load's data is handed out.
    Load(LoadId, Indices),
    Cancel(LoadId),
    /// A caller requested a handle.
    Wait(Waiter<R>),
    /// A handle was dropped.
    LeaseEnded,
    /// The release events have fired: the kernels of all earlier leases have finished.
    Released,
    /// All reads, copies and kernels of a load have ended, so nothing writes to the memory any
    /// more.
    LoadEnded(Result<()>),
}

/// A caller's request for a handle.
#[derive(Debug, Clone)]
pub(super) struct Waiter<R> {
    /// The load to wait for, or `None` for the newest.
    pub load: Option<LoadId>,
    pub wait_mode: WaitMode,
    pub reply: R,
}

/// What a request for a handle is willing to wait for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum WaitMode {
    /// Do not wait: reply immediately, with `None` if the slot is not valid yet.
    NoWait,
    /// Wait for the load, but fail if a lease blocks it. The caller itself may hold that lease, and
    /// would deadlock.
    ForLoad,
    /// Wait for the load and for any leases that block it. The caller has a timeout, or knows that
    /// it holds no lease.
    ForLoadAndLeases,
}

/// The side effects that a slot needs. None of these methods may block.
pub(super) trait Effects<R> {
    /// Whether the kernels of all earlier leases have finished.
    fn is_released(&self) -> bool;

    /// Arranges for [`Event::Released`] to be sent once those kernels have finished.
    fn watch_releases(&mut self) -> Result<()>;

    /// Starts a load into the memory, and arranges for [`Event::LoadEnded`] to be sent when it
    /// ends.
    fn start_load(&mut self, load: LoadId, steps: &Indices);

    /// Asks the load in progress to end early.
    fn cancel_load(&mut self);

    /// Reports that the newest load has succeeded.
    fn became_valid(&mut self, steps: &Indices);

    /// Replies to a waiter. A reply with steps grants a lease, which must end with
    /// [`Event::LeaseEnded`] even if the caller never receives the reply.
    fn answer(&mut self, reply: R, answer: Result<Option<Indices>>);

    /// Whether the caller has stopped waiting for this reply, as after a timeout.
    fn is_abandoned(&self, reply: &R) -> bool;
}

/// The state of a slot's newest load.
#[derive(Debug, Clone)]
enum LoadState {
    /// Requested, but the memory is not free yet.
    Waiting(Indices),
    Loading(Indices),
    Valid(Indices),
    Failed(Error),
}

/// What, apart from leases, keeps a load from starting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Activity {
    Idle,
    /// Kernels of earlier leases may still read the memory.
    Releasing,
    /// A load's reads, copies or kernels have not all ended. That load may have been superseded.
    Writing,
}

#[derive(Debug, Clone)]
pub(super) struct Slot<R> {
    number: usize,
    /// `None` until the first load.
    newest_load: Option<(LoadId, LoadState)>,
    activity: Activity,
    /// The number of live handles. A lease is granted only while the newest load is valid, so never
    /// while a load is writing.
    leases: usize,
    waiters: Vec<Waiter<R>>,
}

impl<R> Slot<R> {
    pub fn new(number: usize) -> Self {
        Self { number, newest_load: None, activity: Activity::Idle, leases: 0, waiters: Vec::new() }
    }

    pub fn apply(&mut self, event: Event<R>, effects: &mut impl Effects<R>) {
        match event {
            Event::Load(load, steps) => {
                self.newest_load = Some((load, LoadState::Waiting(steps)));
                self.stop_writing(effects);
            }
            Event::Cancel(load) => {
                if let Some((newest_id, state @ (LoadState::Waiting(_) | LoadState::Loading(_)))) =
                    &mut self.newest_load
                    && *newest_id == load
                {
                    *state = LoadState::Failed(Error::Cancelled);
                    self.stop_writing(effects);
                }
            }
            Event::Wait(waiter) => self.waiters.push(waiter),
            Event::LeaseEnded => self.leases -= 1,
            Event::Released => self.activity = Activity::Idle,
            Event::LoadEnded(result) => {
                self.activity = Activity::Idle;
                // The result is ignored if the load was superseded or cancelled meanwhile.
                if let Some((_, state)) = &mut self.newest_load
                    && let LoadState::Loading(steps) = state
                {
                    *state = match result {
                        Ok(()) => {
                            effects.became_valid(steps);
                            LoadState::Valid(steps.clone())
                        }
                        Err(error) => LoadState::Failed(error),
                    };
                }
            }
        }
        self.try_start_load(effects);
        self.answer_waiters(effects);
    }

    fn stop_writing(&self, effects: &mut impl Effects<R>) {
        if self.activity == Activity::Writing {
            effects.cancel_load();
        }
    }

    /// Starts the waiting load if the memory is free. If only the kernels of earlier leases still
    /// block it, watches for their end.
    fn try_start_load(&mut self, effects: &mut impl Effects<R>) {
        let Some((load, state)) = &mut self.newest_load else { return };
        let LoadState::Waiting(steps) = state else { return };
        if self.leases > 0 || self.activity != Activity::Idle {
            return;
        }
        if effects.is_released() {
            effects.start_load(*load, steps);
            *state = LoadState::Loading(steps.clone());
            self.activity = Activity::Writing;
            return;
        }
        match effects.watch_releases() {
            Ok(()) => self.activity = Activity::Releasing,
            Err(error) => *state = LoadState::Failed(error),
        }
    }

    fn answer_waiters(&mut self, effects: &mut impl Effects<R>) {
        for waiter in std::mem::take(&mut self.waiters) {
            match self.answer_for(&waiter) {
                Ok(None) if waiter.wait_mode != WaitMode::NoWait => {
                    if !effects.is_abandoned(&waiter.reply) {
                        self.waiters.push(waiter);
                    }
                }
                answer => {
                    if matches!(answer, Ok(Some(_))) {
                        self.leases += 1;
                    }
                    effects.answer(waiter.reply, answer);
                }
            }
        }
    }

    /// The reply that `waiter` would get now, or `None` if its load is still pending.
    fn answer_for(&self, waiter: &Waiter<R>) -> Result<Option<Indices>> {
        let slot = self.number;
        let (newest_id, state) = self.newest_load.as_ref().ok_or(Error::SlotEmpty { slot })?;
        match state {
            _ if waiter.load.is_some_and(|load| load != *newest_id) => {
                Err(Error::Superseded { slot })
            }
            LoadState::Valid(steps) => Ok(Some(steps.clone())),
            LoadState::Failed(error) => Err(error.clone()),
            LoadState::Waiting(_) if self.leases > 0 && waiter.wait_mode == WaitMode::ForLoad => {
                Err(Error::SlotLeased { slot })
            }
            LoadState::Waiting(_) | LoadState::Loading(_) => Ok(None),
        }
    }
}
