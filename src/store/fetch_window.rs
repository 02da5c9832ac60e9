//! Decides when a remote store may start each of the requests that it makes ahead of their reads.
//!
//! Requests start in the order of their loads. Three limits hold them back: the number in transit, the
//! bytes in transit, and the bytes that are in transit or wait to be read. The limit on the bytes in
//! transit follows the link. It grows while requests end soon, and shrinks when they queue, so on a slow
//! link the first frame does not share the bandwidth with a gigabyte of later ones.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

const MIN_TRANSIT_BYTES: u64 = 32 << 20;
/// A request that takes less than this shows that the link has room.
const SHORT_TRANSIT: Duration = Duration::from_secs(1);
/// A request that takes more than this has queued.
const LONG_TRANSIT: Duration = Duration::from_secs(2);

pub(crate) struct FetchWindow {
    max_requests: usize,
    max_bytes: u64,
    /// No permit is dropped under this lock, because dropping one takes it.
    state: Mutex<State>,
}

/// A load's part in a window.
#[derive(Clone, Copy)]
pub(crate) struct WindowShare<'a> {
    pub window: &'a Arc<FetchWindow>,
    pub load_number: u64,
}

/// A request's place in the queue. The lowest starts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    /// False once a thread waits for the request.
    is_ahead_of_need: bool,
    load_number: u64,
    sequence: u64,
}

struct State {
    queue: BTreeMap<Turn, Queued>,
    next_sequence: u64,
    latest_started_load: u64,
    requests_in_transit: usize,
    bytes_in_transit: u64,
    max_bytes_in_transit: u64,
    bytes_held: u64,
}

struct Queued {
    bytes: u64,
    start: oneshot::Sender<Permits>,
}

pub(super) struct Permits {
    pub transit: TransitPermit,
    pub memory: MemoryPermit,
}

/// Counts a request as in transit until it is dropped.
pub(super) struct TransitPermit {
    window: Arc<FetchWindow>,
    bytes: u64,
}

/// Counts a request's bytes as held until it is dropped.
pub(super) struct MemoryPermit {
    window: Arc<FetchWindow>,
    bytes: u64,
}

impl FetchWindow {
    pub fn new(max_requests: usize, max_bytes: u64) -> Arc<Self> {
        let state = State {
            queue: BTreeMap::new(),
            next_sequence: 0,
            latest_started_load: 0,
            requests_in_transit: 0,
            bytes_in_transit: 0,
            max_bytes_in_transit: MIN_TRANSIT_BYTES,
            bytes_held: 0,
        };
        Arc::new(Self { max_requests, max_bytes, state: Mutex::new(state) })
    }

    /// Queues a request, which may start when its permits arrive. Dropping the receiver withdraws it.
    pub(super) fn enqueue(
        self: &Arc<Self>,
        load_number: u64,
        bytes: u64,
    ) -> (Turn, oneshot::Receiver<Permits>) {
        let (start, permits) = oneshot::channel();
        let mut state = self.state.lock();
        let turn = Turn { is_ahead_of_need: true, load_number, sequence: state.next_sequence };
        state.next_sequence += 1;
        state.queue.insert(turn, Queued { bytes, start });
        self.start_what_fits(state);
        (turn, permits)
    }

    /// Moves a request that a thread waits for to the front. It is exempt from the limit on memory,
    /// because the bytes that fill the memory may be waiting for that very thread.
    pub(super) fn hurry(self: &Arc<Self>, turn: Turn) {
        let mut state = self.state.lock();
        if let Some(queued) = state.queue.remove(&turn) {
            state.queue.insert(Turn { is_ahead_of_need: false, ..turn }, queued);
            self.start_what_fits(state);
        }
    }

    fn start_what_fits(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let mut starting = Vec::new();
        while let Some((&turn, first)) = state.queue.first_key_value() {
            let is_withdrawn = first.start.is_closed();
            if !is_withdrawn && !self.fits(&state, turn, first.bytes) {
                break;
            }
            let first = state.queue.remove(&turn).expect("it was just found");
            if !is_withdrawn {
                state.requests_in_transit += 1;
                state.bytes_in_transit += first.bytes;
                state.bytes_held += first.bytes;
                if turn.is_ahead_of_need {
                    state.latest_started_load = state.latest_started_load.max(turn.load_number);
                }
                starting.push(first);
            }
        }
        drop(state);
        for Queued { bytes, start } in starting {
            let transit = TransitPermit { window: Arc::clone(self), bytes };
            let memory = MemoryPermit { window: Arc::clone(self), bytes };
            drop(start.send(Permits { transit, memory }));
        }
    }

    fn fits(&self, state: &State, turn: Turn, bytes: u64) -> bool {
        let is_within = |in_use: u64, limit: u64| in_use == 0 || in_use + bytes <= limit;
        // Files are located in any order, so some memory is kept for a load that others have overtaken.
        let was_overtaken = turn.load_number < state.latest_started_load;
        let max_bytes = if was_overtaken { self.max_bytes } else { self.max_bytes / 4 * 3 };
        state.requests_in_transit < self.max_requests
            && is_within(state.bytes_in_transit, state.max_bytes_in_transit)
            && (!turn.is_ahead_of_need || is_within(state.bytes_held, max_bytes))
    }
}

impl TransitPermit {
    /// Ends the transit of a request whose bytes took `duration` to arrive.
    pub fn arrive_after(self, duration: Duration) {
        let mut state = self.window.state.lock();
        let limit = match duration {
            _ if duration < SHORT_TRANSIT => state.max_bytes_in_transit + 2 * self.bytes,
            _ if duration > LONG_TRANSIT => {
                state.max_bytes_in_transit.saturating_sub(self.bytes / 2)
            }
            _ => state.max_bytes_in_transit,
        };
        state.max_bytes_in_transit = limit.min(self.window.max_bytes).max(MIN_TRANSIT_BYTES);
    }
}

impl Drop for TransitPermit {
    fn drop(&mut self) {
        let mut state = self.window.state.lock();
        state.requests_in_transit -= 1;
        state.bytes_in_transit -= self.bytes;
        self.window.start_what_fits(state);
    }
}

impl Drop for MemoryPermit {
    fn drop(&mut self) {
        let mut state = self.window.state.lock();
        state.bytes_held -= self.bytes;
        self.window.start_what_fits(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_load_starts_first_and_a_withdrawn_request_never() {
        let window = FetchWindow::new(1, 100);
        let running = window.enqueue(5, 1).1.try_recv().unwrap();
        let [later, withdrawn, earlier] = [7, 1, 6].map(|load| window.enqueue(load, 1).1);
        drop((withdrawn, running));
        let running = earlier.try_recv().unwrap();
        assert!(later.try_recv().is_err());
        drop(running);
        assert!(later.try_recv().is_ok());
    }

    #[test]
    fn full_memory_holds_back_all_but_an_overtaken_load_and_what_is_waited_for() {
        let window = FetchWindow::new(9, 100);
        let unread = window.enqueue(5, 70).1.try_recv().unwrap().memory;
        let (turn, hurried) = window.enqueue(6, 40);
        let patient = window.enqueue(6, 10).1;
        let overtaken = window.enqueue(4, 30).1.try_recv().unwrap();
        assert!(hurried.try_recv().is_err());
        window.hurry(turn);
        let hurried = hurried.try_recv().unwrap();
        assert!(patient.try_recv().is_err());
        drop((unread, overtaken));
        assert!(patient.try_recv().is_ok());
        drop(hurried);
    }

    #[test]
    fn more_bytes_are_in_transit_while_requests_end_soon_and_fewer_when_they_queue() {
        let window = FetchWindow::new(1000, 1 << 30);
        let round = |seconds| {
            let queued: Vec<_> = (0..500).map(|_| window.enqueue(0, 1 << 20).1).collect();
            let started: Vec<_> = queued.iter().flat_map(|permits| permits.try_recv()).collect();
            drop(queued);
            let count = started.len();
            for permits in started {
                permits.transit.arrive_after(Duration::from_secs(seconds));
            }
            count
        };
        assert_eq!([0, 0, 3, 3, 3, 3, 3].map(round), [32, 96, 288, 144, 72, 36, 32]);
    }
}
