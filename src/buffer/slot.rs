//! The slot protocol, as a state machine with no threads and no device in it.

use crate::format::Indices;
use crate::{Error, Result};

/// Names one load of a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct LoadId(pub u64);

/// How the newest load stands.
enum State {
    /// Asked for, but the memory is not free yet.
    Waiting(Indices),
    Loading(Indices),
    Valid(Indices),
    Failed(Error),
}

/// What, apart from leases, keeps a load from starting.
#[derive(PartialEq, Eq)]
enum Activity {
    Idle,
    /// Kernels of earlier leases may still read the memory.
    Releasing,
    /// A load's reads, copies or kernels have not all ended. It may have been superseded.
    Writing,
}

pub(super) struct Slot {
    number: usize,
    /// `None` until the first load.
    newest: Option<(LoadId, State)>,
    activity: Activity,
    /// Granted only while the newest load is valid, so never while one is writing.
    leases: usize,
}

impl Slot {
    pub fn new(number: usize) -> Self {
        Self { number, newest: None, activity: Activity::Idle, leases: 0 }
    }

    /// From here on, no earlier load's data is handed out.
    pub fn request(&mut self, load: LoadId, steps: Indices) {
        self.newest = Some((load, State::Waiting(steps)));
    }

    /// Fails `load` if it is the newest and has not finished. Returns whether it did.
    pub fn abandon(&mut self, load: LoadId, error: Error) -> bool {
        let Some((newest, state @ (State::Waiting(_) | State::Loading(_)))) = &mut self.newest
        else {
            return false;
        };
        if *newest == load {
            *state = State::Failed(error);
        }
        *newest == load
    }

    /// The load that can start, once the release events have fired.
    pub fn next_load(&self) -> Option<(LoadId, Indices)> {
        match &self.newest {
            Some((load, State::Waiting(steps)))
                if self.leases == 0 && self.activity == Activity::Idle =>
            {
                Some((*load, steps.clone()))
            }
            _ => None,
        }
    }

    pub fn releasing(&mut self) {
        self.activity = Activity::Releasing;
    }

    pub fn released(&mut self) {
        self.activity = Activity::Idle;
    }

    pub fn started(&mut self, load: LoadId, steps: Indices) {
        self.newest = Some((load, State::Loading(steps)));
        self.activity = Activity::Writing;
    }

    /// The load that was writing has ended. Returns its steps if the slot is valid now.
    pub fn ended(&mut self, outcome: Result<()>) -> Option<Indices> {
        self.activity = Activity::Idle;
        // If it was superseded or cancelled meanwhile, its outcome counts for nothing.
        let (_, state) = self.newest.as_mut()?;
        let State::Loading(steps) = &*state else { return None };
        let valid = outcome.is_ok().then(|| steps.clone());
        *state = outcome.map_or_else(State::Failed, |()| State::Valid(steps.clone()));
        valid
    }

    /// The answer for a caller who wants `load`, or else the newest; `None` if there is none yet.
    pub fn answer(&self, load: Option<LoadId>, waits_for_leases: bool) -> Option<Result<Indices>> {
        let slot = self.number;
        let Some((newest, state)) = &self.newest else {
            return Some(Err(Error::SlotEmpty { slot }));
        };
        match state {
            _ if load.is_some_and(|load| load != *newest) => Some(Err(Error::Superseded { slot })),
            State::Valid(steps) => Some(Ok(steps.clone())),
            State::Failed(error) => Some(Err(error.clone())),
            State::Waiting(_) if self.leases > 0 && !waits_for_leases => {
                Some(Err(Error::SlotLeased { slot }))
            }
            State::Waiting(_) | State::Loading(_) => None,
        }
    }

    pub fn lease(&mut self) {
        self.leases += 1;
    }

    pub fn end_lease(&mut self) {
        self.leases -= 1;
    }
}
