//! How many threads are worth starting.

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
    Share::WHOLE.default_threads(None)
}

/// One of several that divide the cores between them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Share {
    pub rank: usize,
    pub of: usize,
}

impl Share {
    pub const WHOLE: Self = Self { rank: 0, of: 1 };

    /// Its part of so many threads, and at least one.
    pub fn threads(self, all: usize) -> usize {
        (all / self.of + usize::from(self.rank < all % self.of)).max(1)
    }

    /// Its part of the cores, but no more than the `cpus` that its threads are kept on.
    pub fn default_threads(self, cpus: Option<usize>) -> usize {
        self.threads(available()).min(cpus.unwrap_or(MOST)).min(MOST)
    }
}
