//! The line in which parcels wait for a wave, and what it tells readers about the device's load.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::parcel::Parcel;

#[derive(Default)]
pub(in crate::load) struct Line {
    state: Mutex<State>,
    /// For the one wave that is gathering.
    has_news: Condvar,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    /// In the order of their loads' numbers, each with the time that it came.
    parcels: VecDeque<(Parcel, Instant)>,
    promised: usize,
    closed: bool,
}

/// Says that a parcel is on its way, until it is dropped.
pub(in crate::load) struct Promise(Arc<Line>);

impl Drop for Promise {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.promised -= 1;
        if state.promised == 0 {
            self.0.has_news.notify_one();
        }
    }
}

impl Line {
    pub fn promise(self: &Arc<Self>) -> Promise {
        self.state.lock().promised += 1;
        Promise(Arc::clone(self))
    }

    /// Waits until fewer than `length` parcels are in line. Gives up if one of them has waited for
    /// longer than `patience`.
    pub fn has_room(&self, length: usize, patience: Duration) -> bool {
        let mut state = self.state.lock();
        while state.parcels.len() >= length
            && let Some(oldest) = state.parcels.iter().map(|&(_, came)| came).min()
        {
            if oldest.elapsed() > patience {
                return false;
            }
            self.has_room.wait_until(&mut state, oldest + patience);
        }
        true
    }

    pub fn push(&self, parcel: Parcel) {
        let mut state = self.state.lock();
        let at = state.parcels.partition_point(|(other, _)| other.number() <= parcel.number());
        state.parcels.insert(at, (parcel, Instant::now()));
        self.has_news.notify_one();
    }

    /// Waits until a parcel is in line, and says so; or until none is and the line is closed.
    pub(super) fn wait(&self) -> bool {
        let mut state = self.state.lock();
        self.has_news.wait_while(&mut state, |state| state.parcels.is_empty() && !state.closed);
        !state.parcels.is_empty()
    }

    /// As [`Self::wait`], but only for a parcel that is promised, and no longer than until `deadline`.
    pub(super) fn wait_until(&self, deadline: Instant) -> bool {
        let mut state = self.state.lock();
        let is_worth_it = |state: &mut State| state.parcels.is_empty() && state.promised > 0;
        self.has_news.wait_while_until(&mut state, is_worth_it, deadline);
        !state.parcels.is_empty()
    }

    /// The first parcel, unless there is none. One that does not fit stays, and is an error.
    pub(super) fn pop(&self, fits: impl FnOnce(&Parcel) -> bool) -> Result<Option<Parcel>, ()> {
        let mut state = self.state.lock();
        if state.parcels.front().is_some_and(|(parcel, _)| !fits(parcel)) {
            return Err(());
        }
        self.has_room.notify_one();
        Ok(state.parcels.pop_front().map(|(parcel, _)| parcel))
    }

    /// No more will come. Those in line are still served.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.has_news.notify_all();
    }
}
