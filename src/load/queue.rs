//! The readers' queue.
//!
//! Loads are served in the order they started. A file is opened and planned only when reads are
//! about to run out: early enough that no reader idles, late enough that few files are open.

use std::collections::VecDeque;
use std::sync::Arc;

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
}

#[derive(Default)]
struct State {
    opens: VecDeque<Task>,
    reads: VecDeque<Task>,
    closed: bool,
}

impl TaskQueue {
    pub fn new(low_water: usize) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), low_water }
    }

    pub fn push(&self, tasks: impl IntoIterator<Item = Task>) {
        let mut state = self.state.lock();
        for task in tasks {
            match task {
                Task::Open(_) => state.opens.push_back(task),
                // Files are opened side by side, so a later load may be planned first.
                Task::Read(..) => {
                    let number = task.load().number;
                    let at = state.reads.partition_point(|read| read.load().number <= number);
                    state.reads.insert(at, task);
                }
            }
            self.changed.notify_one();
        }
    }

    /// Waits for a task. `None` once the queue is closed, whatever is left in it.
    pub fn pop(&self) -> Option<Task> {
        let mut state = self.state.lock();
        while !state.closed {
            let open =
                if state.reads.len() < self.low_water { state.opens.pop_front() } else { None };
            if let Some(task) = open.or_else(|| state.reads.pop_front()) {
                return Some(task);
            }
            self.changed.wait(&mut state);
        }
        None
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
    }
}
