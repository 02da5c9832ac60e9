//! Shares the process's file descriptors between its scans and buffers.
//!
//! The limit on descriptors is the process's, so the state here is too. Each scan and buffer plans for
//! a part of the free descriptors. The program and other buffers can still take the rest, so work that finds
//! none free waits for other work to close its files. It fails only if no other work has a file open.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::handle::FileHandle;
use crate::Result;

/// Other threads open files for a moment without a [`FileUse`], so even work that runs alone is tried
/// a few times, with a pause.
const ATTEMPTS_ALONE: usize = 4;
const PAUSE: Duration = Duration::from_millis(5);

static USES: Mutex<Uses> = Mutex::new(Uses { running: 0, ended: 0 });
static USE_ENDED: Condvar = Condvar::new();
/// Held by the one thread that tries again, so that two cannot keep taking each other's descriptors.
static RETRY_TURN: Mutex<()> = Mutex::new(());
/// The files of all [`KeptFiles`], the least recently used first.
static KEPT: Mutex<Vec<KeptFile>> = Mutex::new(Vec::new());
static SPARES_TAKEN: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Whether this thread is within [`when_available`], and so has a [`FileUse`] that cannot end yet.
    static IS_IN_ATTEMPT: Cell<bool> = const { Cell::new(false) };
}

/// How many files one scan or one buffer should have open at once: a quarter of the process's limit, and
/// at most half of the descriptors that are free now.
pub(crate) fn max_open_files() -> usize {
    let limit = process_limit();
    // The listing takes a descriptor itself, for which other work may be waiting.
    let _file_use = FileUse::begin();
    let in_use = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count);
    (limit / 4).min(limit.saturating_sub(in_use) / 2).clamp(1, 4096)
}

fn process_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 256, rlim_max: 0 };
    // SAFETY: the call writes only `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    usize::try_from(limit.rlim_cur).unwrap_or(usize::MAX)
}

/// A permit to keep a file open between reads, rather than open it for each. An eighth of the process's
/// descriptors are available as such permits.
pub(crate) struct SpareDescriptor(());

impl SpareDescriptor {
    pub fn take() -> Option<Self> {
        static MAX: LazyLock<usize> = LazyLock::new(|| process_limit() / 8);
        let taken_before = SPARES_TAKEN.fetch_add(1, Relaxed);
        Some(Self(())).filter(|_| taken_before < *MAX)
    }
}

impl Drop for SpareDescriptor {
    fn drop(&mut self) {
        SPARES_TAKEN.fetch_sub(1, Relaxed);
    }
}

#[derive(Clone, Copy)]
struct Uses {
    running: usize,
    ended: u64,
}

/// Counts work that has a file open and will close it unprompted. Drop it after the file.
pub(crate) struct FileUse(());

impl FileUse {
    pub fn begin() -> Self {
        USES.lock().running += 1;
        Self(())
    }
}

impl Drop for FileUse {
    fn drop(&mut self) {
        let mut uses = USES.lock();
        uses.running -= 1;
        uses.ended += 1;
        USE_ENDED.notify_all();
    }
}

/// Runs `open`, and runs it again for as long as it lacks descriptors that other work will free.
///
/// This waits for other [`FileUse`]s to end, so none of those may need the calling thread. A call from
/// within `open` does not wait, and leaves that to the outer call.
pub(crate) fn when_available<T>(mut open: impl FnMut() -> Result<T>) -> Result<(T, FileUse)> {
    let mut attempt = || {
        let file_use = FileUse::begin();
        let _restore = RestoreAttemptFlag(IS_IN_ATTEMPT.replace(true));
        open().map(|value| (value, file_use))
    };
    match attempt() {
        Err(error) if error.is_out_of_descriptors() && !IS_IN_ATTEMPT.get() => {}
        outcome => return outcome,
    }
    let _turn = RETRY_TURN.lock();
    let mut attempts_alone = 0;
    loop {
        // The attempt ends one use itself.
        let ended_if_alone = USES.lock().ended + 1;
        close_kept_files(|_| true);
        let error = match attempt() {
            Err(error) if error.is_out_of_descriptors() => error,
            outcome => return outcome,
        };
        let mut uses = USES.lock();
        USE_ENDED.wait_while(&mut uses, |uses| uses.running > 0 && uses.ended == ended_if_alone);
        if uses.ended == ended_if_alone {
            attempts_alone += 1;
            if attempts_alone == ATTEMPTS_ALONE {
                return Err(error);
            }
            USE_ENDED.wait_for(&mut uses, PAUSE);
        }
    }
}

/// Sets [`IS_IN_ATTEMPT`] back, also after a panic.
struct RestoreAttemptFlag(bool);

impl Drop for RestoreAttemptFlag {
    fn drop(&mut self) {
        IS_IN_ATTEMPT.set(self.0);
    }
}

/// The files that one buffer keeps open between loads. They are closed when descriptors run out.
pub(crate) struct KeptFiles {
    owner: u64,
    max_own: usize,
    /// The limit for the files of all owners together.
    max_in_process: usize,
}

struct KeptFile {
    owner: u64,
    key: usize,
    handle: Arc<dyn FileHandle>,
}

impl KeptFiles {
    pub fn new(max_own: usize, max_in_process: usize) -> Self {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        Self { owner: OWNERS.fetch_add(1, Relaxed), max_own, max_in_process }
    }

    pub fn get(&self, key: usize) -> Option<Arc<dyn FileHandle>> {
        let mut kept = KEPT.lock();
        let position = kept.iter().position(|file| self.has_key(file, key))?;
        kept[position..].rotate_left(1);
        kept.last().map(|file| Arc::clone(&file.handle))
    }

    /// Keeps `handle`, and closes the least recently used files that are then over a limit.
    pub fn insert(&self, key: usize, handle: Arc<dyn FileHandle>) {
        let mut kept = KEPT.lock();
        let mut evicted: Vec<_> = kept.extract_if(.., |file| self.has_key(file, key)).collect();
        kept.push(KeptFile { owner: self.owner, key, handle });
        let is_own = |file: &KeptFile| file.owner == self.owner;
        let own_excess =
            kept.iter().filter(|file| is_own(file)).count().saturating_sub(self.max_own);
        evicted.extend(kept.extract_if(.., |file| is_own(file)).take(own_excess));
        let excess = kept.len().saturating_sub(self.max_in_process);
        evicted.extend(kept.drain(..excess));
        // Closing a file can wait for a server, so the lock is released first.
        drop((kept, evicted));
    }

    pub fn remove(&self, key: usize) {
        close_kept_files(|file| self.has_key(file, key));
    }

    fn has_key(&self, file: &KeptFile, key: usize) -> bool {
        file.owner == self.owner && file.key == key
    }
}

impl Drop for KeptFiles {
    fn drop(&mut self) {
        close_kept_files(|file| file.owner == self.owner);
    }
}

fn close_kept_files(is_chosen: impl Fn(&KeptFile) -> bool) {
    let _closed_after_the_lock: Vec<_> =
        KEPT.lock().extract_if(.., |file| is_chosen(file)).collect();
}
