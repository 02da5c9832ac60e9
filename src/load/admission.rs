//! A queue of jobs for a pool of threads, with limits on open files, planned chunks and bytes in flight.
//!
//! Jobs start in the order of their loads, and only when their [`Cost`] is within the limits. A job
//! that must wait stays in the queue, where an earlier load can still overtake it. A job that opens
//! a file starts only when the queued reads run low, or all belong to later loads. That is early
//! enough that no thread idles, and late enough that few files are open. Chunks that wait for the
//! arena are not in the queue, so among very large chunks only the limits hold files back. Remote
//! files are opened as soon as the limits allow, because their store then starts to fetch.
//!
//! The pool may have spare threads. They work only while reads wait for storage, because when reads
//! hit the page cache, more threads than cores would only get in each other's way.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::by_load::ByLoad;
use crate::util::idle::IdleCondvar;

/// After descriptors have run out, one more file may be open for each 32 that have been closed.
const CLOSES_PER_RAISE: usize = 32;

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    /// The threads that always work.
    pub threads: usize,
    /// `threads` plus the spare threads.
    pub max_threads: usize,
    pub open_files: usize,
    /// Whether a file is opened however many reads are queued.
    pub opens_early: bool,
    /// A job that plans more chunks than this limit runs when no other chunks are planned.
    pub planned_chunks: usize,
    /// A job that is larger than this limit runs when no other bytes are in flight.
    pub bytes_in_flight: usize,
}

/// What a job counts against the limits.
#[derive(Debug, Clone, Copy)]
pub(super) enum Cost {
    /// An open file, of which this many chunks are planned.
    OpenFile {
        chunks: usize,
    },
    Bytes(usize),
}

/// Counts a job's cost against the limits until it is dropped.
pub(super) struct Permit {
    queue: Weak<dyn Release>,
    cost: Cost,
}

/// Hides the type of the queue's jobs from a permit, which those jobs may hold.
trait Release: Send + Sync {
    fn release(&self, cost: Cost);
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(queue) = self.queue.upgrade() {
            queue.release(self.cost);
        }
    }
}

pub(super) struct AdmissionQueue<Job> {
    limits: Limits,
    /// No job or permit is dropped under this lock, because dropping a permit takes it.
    state: Mutex<State<Job>>,
    /// Wakes a working thread when a job may be able to start.
    changed: IdleCondvar,
    /// Wakes the spare threads when more of them should work.
    spares_wanted: IdleCondvar,
    /// Threads whose numbers are below this work, and the others sleep.
    working_threads: AtomicUsize,
    /// The number of the earliest load that has a job in the queue.
    earliest_load: AtomicU64,
}

struct State<Job> {
    /// The jobs that cost an open file, each with its number of chunks.
    opens: ByLoad<(usize, Job)>,
    /// The jobs that cost bytes, each with that cost.
    reads: ByLoad<(usize, Job)>,
    open_files: usize,
    /// [`Limits::open_files`], or fewer after descriptors have run out.
    max_open_files: usize,
    closes_since_shortage: usize,
    planned_chunks: usize,
    bytes_in_flight: usize,
    /// The reads that have started, and whose permits are not yet dropped.
    reads_in_flight: usize,
    /// The load of the read that started last.
    last_read_load: u64,
    is_closed: bool,
}

impl<Job> State<Job> {
    fn is_empty(&self) -> bool {
        self.opens.is_empty() && self.reads.is_empty()
    }

    /// Takes the job that should start now, if one can, and counts its cost.
    fn admit(&mut self, limits: &Limits, working_threads: usize) -> Option<(Job, Cost)> {
        let reading_load =
            if self.reads.is_empty() { self.last_read_load } else { self.reads.first_load() };
        let open_is_earliest = self.opens.first_load() < reading_load;
        // Reads in flight count too, because those that wait for a core keep their files open.
        let reads_run_low = self.reads.len() + self.reads_in_flight < 3 * working_threads;
        if (limits.opens_early || open_is_earliest || reads_run_low)
            && self.open_files < self.max_open_files
            && let Some(&(chunks, _)) = self.opens.first()
            && fits(chunks, self.planned_chunks, limits.planned_chunks)
        {
            self.open_files += 1;
            self.planned_chunks += chunks;
            return self.opens.pop().map(|(_, job)| (job, Cost::OpenFile { chunks }));
        }
        let &(bytes, _) = self.reads.first()?;
        if !fits(bytes, self.bytes_in_flight, limits.bytes_in_flight) {
            return None;
        }
        self.bytes_in_flight += bytes;
        self.reads_in_flight += 1;
        self.last_read_load = reading_load;
        self.reads.pop().map(|(_, job)| (job, Cost::Bytes(bytes)))
    }
}

/// A cost that is over the limit fits once nothing else is in use, and no cost always fits.
fn fits(cost: usize, in_use: usize, limit: usize) -> bool {
    cost == 0 || in_use == 0 || in_use.saturating_add(cost) <= limit
}

impl<Job: Send + 'static> AdmissionQueue<Job> {
    pub fn new(limits: Limits) -> Arc<Self> {
        let state = State {
            opens: ByLoad::default(),
            reads: ByLoad::default(),
            open_files: 0,
            max_open_files: limits.open_files,
            closes_since_shortage: 0,
            planned_chunks: 0,
            bytes_in_flight: 0,
            reads_in_flight: 0,
            last_read_load: 0,
            is_closed: false,
        };
        Arc::new(Self {
            limits,
            state: Mutex::new(state),
            changed: IdleCondvar::default(),
            spares_wanted: IdleCondvar::default(),
            working_threads: limits.threads.into(),
            earliest_load: u64::MAX.into(),
        })
    }

    pub fn push(&self, load_number: u64, jobs: impl IntoIterator<Item = (Job, Cost)>) {
        let mut state = self.state.lock();
        for (job, cost) in jobs {
            match cost {
                Cost::OpenFile { chunks } => state.opens.push(load_number, (chunks, job)),
                Cost::Bytes(bytes) => state.reads.push(load_number, (bytes, job)),
            }
            self.earliest_load.fetch_min(load_number, Relaxed);
            self.changed.notify_one();
        }
    }

    /// Waits for a job that may start. `None` once the queue is closed, whatever is left in it.
    /// Threads are numbered from 0, and the spare threads have the highest numbers.
    pub fn pop(self: &Arc<Self>, thread_number: usize) -> Option<(Job, Permit)> {
        let mut state = self.state.lock();
        while !state.is_closed {
            let working_threads = self.working_threads.load(Relaxed);
            if thread_number >= working_threads {
                // This thread may have been woken for a job, which another must now take.
                self.changed.notify_one();
                self.spares_wanted.wait(&mut state);
            } else if let Some((job, cost)) = state.admit(&self.limits, working_threads) {
                let earliest_load = state.opens.first_load().min(state.reads.first_load());
                self.earliest_load.store(earliest_load, Relaxed);
                // One released permit may let several jobs start.
                if !state.is_empty() {
                    self.changed.notify_one();
                }
                let queue: Weak<Self> = Arc::downgrade(self);
                return Some((job, Permit { queue, cost }));
            } else {
                self.changed.wait(&mut state);
            }
        }
        None
    }

    /// Whether a job is waiting whose load was requested before load `load_number`.
    pub fn has_earlier_than(&self, load_number: u64) -> bool {
        self.earliest_load.load(Relaxed) < load_number
    }

    /// Lowers the limit on open files, after the job that calls this has found no descriptor free.
    ///
    /// Returns whether other jobs have files open. If none has, none will until the caller's permit is dropped.
    pub fn lower_open_files(&self) -> bool {
        let mut state = self.state.lock();
        let others = state.open_files.saturating_sub(1);
        state.max_open_files = state.max_open_files.min(others).max(1);
        state.closes_since_shortage = 0;
        others > 0
    }

    pub fn has_spare_threads(&self) -> bool {
        self.limits.max_threads > self.limits.threads
    }

    /// Puts two more spare threads to work, after a read that had to wait for storage.
    pub fn add_working_threads(&self) {
        let max_threads = self.limits.max_threads;
        let more = |working: usize| (working < max_threads).then(|| max_threads.min(working + 2));
        if self.working_threads.fetch_update(Relaxed, Relaxed, more).is_ok() {
            // Under the lock, so that a spare thread which is about to sleep cannot miss this.
            let _state = self.state.lock();
            self.spares_wanted.notify_all();
        }
    }

    /// Sends one spare thread to sleep, after a read that did not have to wait.
    pub fn remove_working_thread(&self) {
        let fewer = |working: usize| (working > self.limits.threads).then(|| working - 1);
        let _ = self.working_threads.fetch_update(Relaxed, Relaxed, fewer);
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
        self.spares_wanted.notify_all();
    }
}

impl<Job: Send> Release for AdmissionQueue<Job> {
    fn release(&self, cost: Cost) {
        let mut state = self.state.lock();
        match cost {
            Cost::OpenFile { chunks } => {
                state.open_files -= 1;
                state.planned_chunks -= chunks;
                state.closes_since_shortage += 1;
                if state.closes_since_shortage.is_multiple_of(CLOSES_PER_RAISE) {
                    state.max_open_files = self.limits.open_files.min(state.max_open_files + 1);
                }
            }
            Cost::Bytes(bytes) => {
                state.bytes_in_flight -= bytes;
                state.reads_in_flight -= 1;
            }
        }
        if !state.is_empty() {
            self.changed.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits {
        threads: 1,
        max_threads: 4,
        open_files: 1,
        opens_early: false,
        planned_chunks: 10,
        bytes_in_flight: 10,
    };
    const OPEN: Cost = Cost::OpenFile { chunks: 0 };

    /// What `pop` gives, or `None` where it would wait.
    fn try_pop(queue: &Arc<AdmissionQueue<char>>) -> Option<(char, Permit)> {
        let (job, cost) = queue.state.lock().admit(&LIMITS, 1)?;
        let queue: Weak<AdmissionQueue<char>> = Arc::downgrade(queue);
        Some((job, Permit { queue, cost }))
    }

    #[test]
    fn a_read_waits_for_bytes_and_an_earlier_load_overtakes_it() {
        let queue = AdmissionQueue::new(LIMITS);
        queue.push(5, [('a', Cost::Bytes(6)), ('b', Cost::Bytes(6))]);
        let first = try_pop(&queue).unwrap();
        assert!(first.0 == 'a' && try_pop(&queue).is_none());
        queue.push(4, [('c', Cost::Bytes(4))]);
        assert!(queue.has_earlier_than(5));
        assert_eq!(try_pop(&queue).unwrap().0, 'c');
        drop(first);
        assert_eq!(try_pop(&queue).unwrap().0, 'b');
    }

    #[test]
    fn a_read_beyond_the_limit_runs_alone() {
        let queue = AdmissionQueue::new(LIMITS);
        queue.push(0, [('a', Cost::Bytes(1)), ('b', Cost::Bytes(99)), ('c', Cost::Bytes(1))]);
        for expected in ['a', 'b', 'c'] {
            let (job, _permit) = try_pop(&queue).unwrap();
            assert!(job == expected && try_pop(&queue).is_none());
        }
    }

    #[test]
    fn a_file_is_opened_when_reads_run_low_and_another_is_closed() {
        let queue = AdmissionQueue::new(LIMITS);
        queue.push(0, ['r', 's', 't'].map(|job| (job, Cost::Bytes(1))));
        queue.push(1, [('o', OPEN), ('p', OPEN)]);
        let mut reads: Vec<_> = std::iter::from_fn(|| try_pop(&queue)).collect();
        assert_eq!(reads.iter().map(|(job, _)| job).collect::<String>(), "rst");
        reads.pop();
        let open = try_pop(&queue).unwrap();
        assert!(open.0 == 'o' && try_pop(&queue).is_none());
        drop(open);
        assert_eq!(try_pop(&queue).unwrap().0, 'p');
    }

    #[test]
    fn an_earlier_load_opens_its_file_however_many_reads_are_in_flight() {
        let queue = AdmissionQueue::new(LIMITS);
        queue.push(5, ['r', 's', 't'].map(|job| (job, Cost::Bytes(1))));
        let _reads: Vec<_> = std::iter::from_fn(|| try_pop(&queue)).collect();
        queue.push(4, [('o', OPEN)]);
        assert_eq!(try_pop(&queue).unwrap().0, 'o');
    }

    #[test]
    fn a_file_waits_until_the_chunks_that_are_planned_leave_room_for_its_own() {
        let queue = AdmissionQueue::new(Limits { open_files: 9, ..LIMITS });
        queue.push(
            0,
            [('a', 6), ('b', 4), ('c', 1)].map(|(job, chunks)| (job, Cost::OpenFile { chunks })),
        );
        let mut open: Vec<_> = std::iter::from_fn(|| try_pop(&queue)).collect();
        assert_eq!(open.len(), 2);
        open.pop();
        assert_eq!(try_pop(&queue).unwrap().0, 'c');
    }

    #[test]
    fn fewer_files_are_open_after_a_shortage_and_then_more_again() {
        let queue = AdmissionQueue::new(Limits { open_files: 3, ..LIMITS });
        queue.push(0, [('o', OPEN); 200]);
        let open_all = || Vec::from_iter(std::iter::from_fn(|| try_pop(&queue)));
        for (open_files, has_others) in [(3, true), (2, true), (1, false)] {
            let open = open_all();
            assert_eq!((open.len(), queue.lower_open_files()), (open_files, has_others));
        }
        let mut counts: Vec<usize> = (0..60).map(|_| open_all().len()).collect();
        counts.dedup();
        assert_eq!(counts, [1, 2, 3]);
    }

    #[test]
    fn a_dropped_permit_wakes_a_waiting_thread_and_closing_ends_it() {
        let queue = AdmissionQueue::new(LIMITS);
        queue.push(0, [('a', Cost::Bytes(10)), ('b', Cost::Bytes(10))]);
        let first = queue.pop(0);
        std::thread::scope(|scope| {
            let working = scope.spawn(|| queue.pop(0).map(|(job, _)| job));
            let spare = scope.spawn(|| queue.pop(3).map(|(job, _)| job));
            drop(first);
            assert_eq!(working.join().unwrap(), Some('b'));
            queue.close();
            assert_eq!(spare.join().unwrap(), None);
        });
    }
}
