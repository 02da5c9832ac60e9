//! The readers' queue.
//!
//! Loads are served in the order they were asked for, whenever they start. A file is opened and
//! planned only when reads are about to run out: early enough that no reader idles, late enough that
//! few files are open.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};

use super::progress::{Load, Share};
use crate::format::{Piece, Source};

pub(super) enum Task {
    Open(Share),
    /// About a batch of pieces.
    Read(Arc<Opened>, Vec<Piece>),
}

impl Task {
    pub fn load(&self) -> &Arc<Load> {
        match self {
            Self::Open(share) => &share.load,
            Self::Read(opened, _) => &opened.share.load,
        }
    }
}

/// A share whose file is open.
pub(super) struct Opened {
    pub source: Source,
    /// Last, so that the file is closed by the time the load reports.
    pub share: Share,
}

pub(super) struct TaskQueue {
    state: Mutex<State>,
    changed: Condvar,
    /// With fewer reads than this queued, opening goes first.
    low_water: usize,
    /// The number of the earliest load that has a task queued.
    earliest: AtomicU64,
}

/// Both lists are in the order of their loads' numbers.
#[derive(Default)]
struct State {
    opens: VecDeque<Task>,
    reads: VecDeque<Task>,
    closed: bool,
}

impl State {
    /// The loads of the first open and the first read.
    fn firsts(&self) -> [u64; 2] {
        [&self.opens, &self.reads]
            .map(|tasks| tasks.front().map_or(u64::MAX, |task| task.load().number))
    }
}

impl TaskQueue {
    pub fn new(low_water: usize) -> Self {
        let earliest = u64::MAX.into();
        Self { state: Mutex::default(), changed: Condvar::new(), low_water, earliest }
    }

    pub fn push(&self, tasks: impl IntoIterator<Item = Task>) {
        let mut state = self.state.lock();
        for task in tasks {
            let list = match task {
                Task::Open(_) => &mut state.opens,
                Task::Read(..) => &mut state.reads,
            };
            let number = task.load().number;
            list.insert(list.partition_point(|other| other.load().number <= number), task);
            self.earliest.fetch_min(number, Ordering::Relaxed);
            self.changed.notify_one();
        }
    }

    /// Waits for a task. `None` once the queue is closed, whatever is left in it.
    pub fn pop(&self) -> Option<Task> {
        let mut state = self.state.lock();
        while !state.closed {
            let [open, read] = state.firsts();
            let opens_first = open < read || state.reads.len() < self.low_water;
            let open = if opens_first { state.opens.pop_front() } else { None };
            if let Some(task) = open.or_else(|| state.reads.pop_front()) {
                let [open, read] = state.firsts();
                self.earliest.store(open.min(read), Ordering::Relaxed);
                return Some(task);
            }
            self.changed.wait(&mut state);
        }
        None
    }

    /// Whether a load that was asked for before this one waits for a reader.
    pub fn has_earlier_than(&self, load: &Load) -> bool {
        self.earliest.load(Ordering::Relaxed) < load.number
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
    }
}
