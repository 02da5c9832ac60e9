//! Device memory in which a compressed chunk is put together from parts, if it is too large for a
//! staging buffer.
//!
//! A chunk that finds no room waits in a list, and occupies no thread. Otherwise all fetch threads
//! could wait for room that only queued parts would free.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use crate::device::Memory;
use crate::load::by_load::ByLoad;
use crate::load::metrics::{Counter, Counters};
use crate::load::tables::ALIGNMENT;
use crate::store::CancelFlag;
use crate::{Device, Result};

pub(in crate::load) struct Arena {
    memory: Memory,
    /// No reservation or request is dropped under this lock, because dropping a reservation takes it.
    state: Mutex<State>,
    /// The fetch threads that have nothing to read while filled reservations take the whole arena.
    fetch_threads: usize,
    counters: Arc<Counters>,
}

#[derive(Default)]
struct State {
    /// The ranges of all reservations, in rising order.
    used: Vec<Range<usize>>,
    waiting: ByLoad<Request>,
}

struct Request {
    len: usize,
    cancel: CancelFlag,
    when_reserved: Box<dyn FnOnce(Reservation) + Send>,
}

/// A part of the arena. It is free again when dropped, so it must outlive the work queued on it.
pub(in crate::load) struct Reservation {
    arena: Arc<Arena>,
    offset: usize,
    len: usize,
    /// When the last of its bytes arrived.
    filled_at: OnceLock<Instant>,
}

impl Reservation {
    pub fn address(&self) -> usize {
        self.arena.memory.address() + self.offset
    }

    /// From now on, the reservation waits for the device rather than for storage.
    pub fn mark_filled(&self) {
        self.filled_at.get_or_init(Instant::now);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(filled_at) = self.filled_at.get() {
            // No thread blocks on the arena, so the metrics get the time of those that this kept idle.
            let Arena { memory, fetch_threads, counters, .. } = &*self.arena;
            let idle_threads = (fetch_threads * self.len) as f64 / memory.len() as f64;
            counters.add_time(Counter::AwaitingStaging, filled_at.elapsed().mul_f64(idle_threads));
        }
        self.arena.state.lock().used.retain(|range| range.start != self.offset);
        self.arena.serve_requests();
    }
}

impl State {
    /// Takes the first gap that holds `len` bytes, and returns its offset.
    fn take_gap(&mut self, len: usize, capacity: usize) -> Option<usize> {
        let starts = [0].into_iter().chain(self.used.iter().map(|range| range.end));
        let ends = self.used.iter().map(|range| range.start).chain([capacity]);
        let (index, (start, _)) =
            starts.zip(ends).enumerate().find(|(_, (start, end))| end - start >= len)?;
        self.used.insert(index, start..start + len);
        Some(start)
    }
}

impl Arena {
    /// `bytes` is a multiple of 16.
    pub fn new(
        device: &Device,
        bytes: usize,
        fetch_threads: usize,
        counters: &Arc<Counters>,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            memory: Memory::new(device, bytes)?,
            state: Mutex::default(),
            fetch_threads,
            counters: Arc::clone(counters),
        }))
    }

    /// Calls `when_reserved`, on any thread, once earlier loads are served and `len` bytes are free.
    /// If the load is cancelled first, `when_reserved` is dropped instead.
    pub fn reserve(
        self: &Arc<Self>,
        len: usize,
        load_number: u64,
        cancel: &CancelFlag,
        when_reserved: impl FnOnce(Reservation) + Send + 'static,
    ) {
        let len = len.next_multiple_of(ALIGNMENT);
        assert!(
            (1..=self.memory.len()).contains(&len),
            "a reservation is empty or exceeds the arena"
        );
        let request =
            Request { len, cancel: cancel.clone(), when_reserved: Box::new(when_reserved) };
        self.state.lock().waiting.push(load_number, request);
        self.serve_requests();
    }

    fn serve_requests(self: &Arc<Self>) {
        while let Some((request, offset)) = self.next_request() {
            if let Some(offset) = offset {
                let Request { len, when_reserved, .. } = request;
                let arena = Arc::clone(self);
                when_reserved(Reservation { arena, offset, len, filled_at: OnceLock::new() });
            }
        }
    }

    /// The first request, if it need wait no longer. It has an offset unless it is cancelled.
    fn next_request(&self) -> Option<(Request, Option<usize>)> {
        let mut state = self.state.lock();
        let first = state.waiting.first()?;
        let len = first.len;
        let offset = match first.cancel.is_cancelled() {
            true => None,
            false => Some(state.take_gap(len, self.memory.len())?),
        };
        Some((state.waiting.pop()?, offset))
    }

    /// Drops the requests that are waiting. No thread may reserve after this.
    pub fn close(&self) {
        let waiting = std::mem::take(&mut self.state.lock().waiting);
        drop(waiting);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn reservations_go_to_the_earliest_load_that_still_wants_one() {
        let arena = Arena::new(&Device::host(), 160, 1, &Arc::new(Counters::new(true))).unwrap();
        let (sender, reserved) = mpsc::channel();
        let reserve = |len, load_number| {
            let cancel = CancelFlag::default();
            let sender = sender.clone();
            arena.reserve(len, load_number, &cancel, move |reservation| {
                sender.send((load_number, reservation)).unwrap();
            });
            cancel
        };
        let next = || reserved.try_recv().ok();
        let place =
            |(load_number, reservation): &(u64, Reservation)| (*load_number, reservation.offset);

        reserve(50, 1);
        reserve(64, 2);
        let [first, second] = [next().unwrap(), next().unwrap()];
        assert_eq!([place(&first), place(&second)], [(1, 0), (2, 64)]);

        let cancelled = reserve(160, 3);
        reserve(16, 5);
        reserve(64, 4);
        assert!(next().is_none(), "a small request has overtaken a large one");
        cancelled.cancel();
        drop(first);
        assert_eq!(
            [next(), next()].map(|reservation| place(&reservation.unwrap())),
            [(4, 0), (5, 128)]
        );
        assert!(next().is_none());
    }
}
