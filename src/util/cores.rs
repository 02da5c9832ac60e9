//! How many threads are worth starting, and how they share the cores.

/// The most threads that a caller may ask for.
pub(crate) const MAX_THREADS: usize = 1024;
/// More threads than this stop helping.
const MAX_DEFAULT_THREADS: usize = 64;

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

/// How often this thread has given up its core to wait.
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

/// The part of the cores that goes to one of several processes or group members.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CoreShare {
    pub rank: usize,
    pub count: usize,
}

impl CoreShare {
    pub const WHOLE: Self = Self { rank: 0, count: 1 };

    /// The share that `part` is of this share.
    pub fn divided(self, part: Self) -> Self {
        Self { rank: self.rank * part.count + part.rank, count: self.count * part.count }
    }

    /// This share of `all` threads, and at least one.
    pub fn threads(self, all: usize) -> usize {
        (all / self.count + usize::from(self.rank < all % self.count)).max(1)
    }

    /// This share of the cores, but no more than the number of `cpus` that its threads are bound to.
    pub fn default_threads(self, cpus: Option<usize>) -> usize {
        self.threads(available()).min(cpus.unwrap_or(MAX_DEFAULT_THREADS)).min(MAX_DEFAULT_THREADS)
    }
}
