//! How many threads are worth starting, and how they share the cores.

use parking_lot::{Condvar, Mutex};

/// The most that a caller may ask for.
pub(crate) const MAX_THREADS: usize = 1024;
/// Beyond this, more stop helping.
const MOST: usize = 64;

/// The cores that the calling thread's affinity and the process's cgroup quota leave it.
fn available() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// One thread for each core that may be used.
pub(crate) fn default_threads() -> usize {
    CoreShare::WHOLE.default_threads(None)
}

/// Runs `work`, and says whether it waited for something other than a core. Only Linux tells.
pub(crate) fn noting_sleep<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let before = sleeps();
    (work(), sleeps() > before)
}

fn sleeps() -> i64 {
    #[cfg(target_os = "linux")]
    // SAFETY: all zeros are a valid `rusage`, and the call writes only that.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw
    }
    #[cfg(not(target_os = "linux"))]
    0
}

/// Lets only so many threads compute at once.
pub(crate) struct CpuPermits {
    free: Mutex<usize>,
    freed: Condvar,
}

/// Its holder waits for nothing.
pub(crate) struct CpuPermit<'a>(&'a CpuPermits);

impl CpuPermits {
    pub fn new(count: usize) -> Self {
        Self { free: count.into(), freed: Condvar::new() }
    }

    pub fn free(&self) -> usize {
        *self.free.lock()
    }

    pub fn take(&self) -> CpuPermit<'_> {
        let mut free = self.free.lock();
        self.freed.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        CpuPermit(self)
    }
}

impl Drop for CpuPermit<'_> {
    fn drop(&mut self) {
        *self.0.free.lock() += 1;
        self.0.freed.notify_one();
    }
}

/// One of several that divide the cores between them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CoreShare {
    pub rank: usize,
    pub of: usize,
}

impl CoreShare {
    pub const WHOLE: Self = Self { rank: 0, of: 1 };

    /// The share of one who divides this one again.
    pub fn divided(self, part: Self) -> Self {
        Self { rank: self.rank * part.of + part.rank, of: self.of * part.of }
    }

    /// Its part of so many threads, and at least one.
    pub fn threads(self, all: usize) -> usize {
        (all / self.of + usize::from(self.rank < all % self.of)).max(1)
    }

    /// Its part of the cores, but no more than the `cpus` that its threads are kept on.
    pub fn default_threads(self, cpus: Option<usize>) -> usize {
        self.threads(available()).min(cpus.unwrap_or(MOST)).min(MOST)
    }
}
