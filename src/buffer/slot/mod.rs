//! The slot protocol, as a state machine with no threads and no device in it.
//!
//! The IO worker feeds it events and does what it asks. The tests walk all its interleavings.

#[cfg(test)]
mod walk;

use crate::layout::Indices;
use crate::{Error, Result};

/// Names one load of a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LoadId(pub u64);

/// What can happen to a slot. `R` is the way back to a caller.
#[derive(Debug, Clone)]
pub(super) enum Event<R> {
    /// From here on, no earlier load's data is handed out.
    Load(LoadId, Indices),
    Cancel(LoadId),
    Wait(Waiter<R>),
    LeaseEnded,
    /// The release events that were watched have fired.
    Released,
    /// Nothing writes to the memory any more.
    LoadEnded(Result<()>),
}

#[derive(Debug, Clone)]
pub(super) struct Waiter<R> {
    /// `None` is whichever is newest.
    pub load: Option<LoadId>,
    pub patience: Patience,
    pub reply: R,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Patience {
    /// Answer now, with `None` if need be.
    None,
    /// Wait for the load, but not for a lease: the caller may hold it.
    ForLoad,
    /// Wait for both. The caller has a timeout, or knows that it holds no lease.
    ForLeases,
}

/// What a slot asks of the world. None of it waits.
pub(super) trait Effects<R> {
    /// Whether the kernels of all earlier leases have finished.
    fn is_released(&self) -> bool;

    /// Arranges for [`Event::Released`].
    fn watch_releases(&mut self) -> Result<()>;

    /// Starts writing the memory, and arranges for [`Event::LoadEnded`].
    fn start(&mut self, load: LoadId, steps: &Indices);

    /// Tells the load that is writing to end early.
    fn stop(&mut self);

    fn became_valid(&mut self, steps: &Indices);

    /// Steps are a lease, which ends with [`Event::LeaseEnded`] even if nobody takes it.
    fn answer(&mut self, reply: R, answer: Result<Option<Indices>>);

    fn has_given_up(&self, reply: &R) -> bool;
}

/// How the newest load stands.
#[derive(Debug, Clone)]
enum State {
    /// Asked for, but the memory is not free yet.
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
    /// A load's reads, copies or kernels have not all ended. It may have been superseded.
    Writing,
}

#[derive(Debug, Clone)]
pub(super) struct Slot<R> {
    number: usize,
    /// `None` until the first load.
    newest: Option<(LoadId, State)>,
    activity: Activity,
    /// Granted only while the newest load is valid, so never while one is writing.
    leases: usize,
    waiters: Vec<Waiter<R>>,
}

impl<R> Slot<R> {
    pub fn new(number: usize) -> Self {
        Self { number, newest: None, activity: Activity::Idle, leases: 0, waiters: Vec::new() }
    }

    pub fn apply(&mut self, event: Event<R>, effects: &mut impl Effects<R>) {
        match event {
            Event::Load(load, steps) => {
                self.newest = Some((load, State::Waiting(steps)));
                self.stop_writing(effects);
            }
            Event::Cancel(load) => {
                if let Some((newest, state @ (State::Waiting(_) | State::Loading(_)))) =
                    &mut self.newest
                    && *newest == load
                {
                    *state = State::Failed(Error::Cancelled);
                    self.stop_writing(effects);
                }
            }
            Event::Wait(waiter) => self.waiters.push(waiter),
            Event::LeaseEnded => self.leases -= 1,
            Event::Released => self.activity = Activity::Idle,
            Event::LoadEnded(outcome) => {
                self.activity = Activity::Idle;
                // If it was superseded or cancelled meanwhile, its outcome counts for nothing.
                if let Some((_, state)) = &mut self.newest
                    && let State::Loading(steps) = state
                {
                    let valid = outcome.map(|()| steps.clone());
                    let valid = valid.inspect(|steps| effects.became_valid(steps));
                    *state = valid.map_or_else(State::Failed, State::Valid);
                }
            }
        }
        self.advance(effects);
        self.answer_waiters(effects);
    }

    fn stop_writing(&self, effects: &mut impl Effects<R>) {
        if self.activity == Activity::Writing {
            effects.stop();
        }
    }

    /// Starts the waiting load, or waits for the last thing in its way.
    fn advance(&mut self, effects: &mut impl Effects<R>) {
        let Some((load, state)) = &mut self.newest else { return };
        let State::Waiting(steps) = state else { return };
        if self.leases > 0 || self.activity != Activity::Idle {
            return;
        }
        if effects.is_released() {
            effects.start(*load, steps);
            (*state, self.activity) = (State::Loading(steps.clone()), Activity::Writing);
            return;
        }
        match effects.watch_releases() {
            Ok(()) => self.activity = Activity::Releasing,
            Err(error) => *state = State::Failed(error),
        }
    }

    fn answer_waiters(&mut self, effects: &mut impl Effects<R>) {
        for waiter in std::mem::take(&mut self.waiters) {
            match self.answer(&waiter) {
                Ok(None) if waiter.patience != Patience::None => {
                    self.waiters.extend((!effects.has_given_up(&waiter.reply)).then_some(waiter));
                }
                answer => {
                    self.leases += usize::from(matches!(answer, Ok(Some(_))));
                    effects.answer(waiter.reply, answer);
                }
            }
        }
    }

    /// `None` if there is none yet.
    fn answer(&self, waiter: &Waiter<R>) -> Result<Option<Indices>> {
        let slot = self.number;
        let (newest, state) = self.newest.as_ref().ok_or(Error::SlotEmpty { slot })?;
        match state {
            _ if waiter.load.is_some_and(|load| load != *newest) => Err(Error::Superseded { slot }),
            State::Valid(steps) => Ok(Some(steps.clone())),
            State::Failed(error) => Err(error.clone()),
            State::Waiting(_) if self.leases > 0 && waiter.patience == Patience::ForLoad => {
                Err(Error::SlotLeased { slot })
            }
            State::Waiting(_) | State::Loading(_) => Ok(None),
        }
    }
}
