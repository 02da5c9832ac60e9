//! The readers' queue.
//!
//! Loads are served in the order they were asked for, whenever they start. A file is opened and
//! planned only when reads are about to run out: early enough that no reader idles, late enough that
//! few files are open. And never are more open than a quarter of what the process may have.
//!
//! There is a reader for each core, and beyond those, spares. A spare works only while reads have to
//! wait for storage: from the page cache, more readers than cores would only get in each other's way.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex};

use super::inflate::Promise;
use super::progress::{Load, Share};
use super::reader::Held;
use super::workload::InFlight;
use crate::format::Source;
use crate::layout::Piece;
use crate::util::cores::noting_sleep;

pub(super) enum Task {
    Open(Share),
    /// About a batch of pieces, with what a reader that gave way had already read of them.
    Read(Arc<Opened>, Vec<Piece>, Held),
    /// The chunks of one parcel.
    Pack(Arc<Opened>, Vec<Piece>, Promise),
}

impl Task {
    pub fn read(opened: &Arc<Opened>, pieces: Vec<Piece>) -> Self {
        Self::Read(Arc::clone(opened), pieces, Held::default())
    }

    pub fn load(&self) -> &Arc<Load> {
        match self {
            Self::Open(share) => &share.load,
            Self::Read(opened, ..) | Self::Pack(opened, ..) => &opened.share.load,
        }
    }
}

/// A share whose file is open.
pub(super) struct Opened {
    pub source: Source,
    pub _counted: Arc<InFlight>,
    pub _open: FilePermit,
    /// Last, so that the file is closed by the time the load reports.
    pub share: Share,
}

/// Counts a file as open, until it is dropped. That must not happen under the queue's lock.
#[derive(Default)]
pub(super) struct FilePermit(Weak<TaskQueue>);

impl Drop for FilePermit {
    fn drop(&mut self) {
        let Some(queue) = self.0.upgrade() else { return };
        let mut state = queue.state.lock();
        state.files_left += 1;
        if state.files_left == 1 {
            queue.changed.notify_all();
        }
    }
}

fn most_files() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 256, rlim_max: 0 };
    // SAFETY: the call writes only `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    (limit.rlim_cur / 4).clamp(1, 4096) as usize
}

pub(super) struct TaskQueue {
    state: Mutex<State>,
    changed: Condvar,
    /// For spares that are not at work.
    widened: Condvar,
    /// How many readers are at work: those of the lowest ranks.
    working: AtomicUsize,
    /// Without the spares, and with all.
    readers: [usize; 2],
    /// The number of the earliest load that has a task queued.
    earliest: AtomicU64,
}

/// Both lists are in the order of their loads' numbers.
#[derive(Default)]
struct State {
    opens: VecDeque<Task>,
    reads: VecDeque<Task>,
    /// How many more may be opened.
    files_left: usize,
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
    pub fn new(threads: usize, reads: usize) -> Self {
        let state = Mutex::new(State { files_left: most_files(), ..State::default() });
        let (changed, widened) = Default::default();
        let (working, earliest) = (threads.into(), u64::MAX.into());
        Self { state, changed, widened, working, readers: [threads, reads], earliest }
    }

    /// Runs a read. If that sleeps, two more spares go to work, and else one fewer.
    pub fn watch<T>(&self, read: impl FnOnce() -> T) -> T {
        let [fewest, most] = self.readers;
        if fewest == most {
            return read();
        }
        let (outcome, has_slept) = noting_sleep(read);
        let change = |now: usize| {
            Some(if has_slept { now + 2 } else { now - 1 }.clamp(fewest, most))
                .filter(|&new| new != now)
        };
        if self.working.fetch_update(Ordering::Relaxed, Ordering::Relaxed, change).is_ok()
            && has_slept
        {
            let _state = self.state.lock();
            self.widened.notify_all();
        }
        outcome
    }

    pub fn push(&self, tasks: impl IntoIterator<Item = Task>) {
        let mut state = self.state.lock();
        for task in tasks {
            let list = match task {
                Task::Open(_) => &mut state.opens,
                Task::Read(..) | Task::Pack(..) => &mut state.reads,
            };
            let number = task.load().number;
            list.insert(list.partition_point(|other| other.load().number <= number), task);
            self.earliest.fetch_min(number, Ordering::Relaxed);
            self.changed.notify_one();
        }
    }

    /// Waits for a task, which comes with the count of the file that it opens, if any. `None` once the
    /// queue is closed, whatever is left in it.
    pub fn pop(self: &Arc<Self>, rank: usize) -> Option<(Task, FilePermit)> {
        let mut state = self.state.lock();
        while !state.closed {
            let working = self.working.load(Ordering::Relaxed);
            if rank >= working {
                // It may have been woken for a task.
                self.changed.notify_one();
                self.widened.wait(&mut state);
                continue;
            }
            let [open, read] = state.firsts();
            let opens_first = open < read || state.reads.len() < 2 * working;
            let opens = opens_first && state.files_left > 0 && !state.opens.is_empty();
            if let Some(task) = if opens { &mut state.opens } else { &mut state.reads }.pop_front()
            {
                state.files_left -= usize::from(opens);
                let [open, read] = state.firsts();
                self.earliest.store(open.min(read), Ordering::Relaxed);
                return Some((
                    task,
                    FilePermit(if opens { Arc::downgrade(self) } else { Weak::new() }),
                ));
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
        self.widened.notify_all();
    }
}
