//! The interface of a store.

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A place that holds files.
pub(crate) trait Store: Debug + Send + Sync {
    /// The tag that the file of this name has now.
    fn cache_tag(&self, absolute_path: &Path) -> io::Result<CacheTag>;

    /// Opens the file as it is now. This reads none of its bytes.
    fn open(&self, absolute_path: &Path) -> io::Result<Arc<dyn FileHandle>>;
}

/// An open file of a [`Store`]. Any number of threads may read through it at once.
pub(crate) trait FileHandle: Send + Sync {
    /// The tag that the file had when it was opened.
    fn cache_tag(&self) -> CacheTag;

    /// The version that the file had when it was opened.
    fn version(&self) -> FileVersion {
        self.cache_tag().version
    }

    /// The version that the open file has now.
    fn stat(&self) -> io::Result<FileVersion>;

    /// Fills `out` from `offset` on, or fails with `UnexpectedEof` if the file ends sooner.
    fn read_at(&self, offset: u64, out: &mut [u8], purpose: Purpose<'_>) -> io::Result<()>;

    /// Called before libnetcdf reads values. libnetcdf takes the file by its path and bypasses the store,
    /// so the file must be on the local file system when this returns.
    fn prepare_library_read(&self, purpose: Purpose<'_>) -> io::Result<()>;

    /// The longest run of unwanted bytes that costs less to read than to skip with a second read.
    fn max_gap(&self) -> u64;

    /// Whether a program has the file open for writing, as far as the store can tell.
    fn has_writer(&self) -> bool;
}

/// What a read is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// A header, a chunk index, or a small variable such as a coordinate.
    Metadata,
    /// The values of a load. A store may give the read up once the load is cancelled.
    Load(#[allow(dead_code, reason = "a local read cannot be given up")] &'a CancelFlag),
}

/// Tells a load to stop. Clones share the flag.
#[derive(Clone, Default)]
pub(crate) struct CancelFlag(Arc<AtomicBool>);

impl CancelFlag {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Changes whenever a file is written to or replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FileVersion {
    pub inode: u64,
    /// Nanoseconds since 1970. A new file may get the inode of a deleted one, but not its birth time.
    pub created_nanos: Option<i128>,
    pub len: u64,
    /// Seconds since 1970.
    pub modified_seconds: i64,
    pub modified_nanos: i64,
}

impl FileVersion {
    /// Whether both are versions of one file, rather than of two files with one name.
    pub fn is_same_file(&self, other: &Self) -> bool {
        self.inode == other.inode && self.created_nanos == other.created_nanos
    }

    pub fn has_same_mtime(&self, other: &Self) -> bool {
        self.modified_seconds == other.modified_seconds
            && self.modified_nanos == other.modified_nanos
    }
}

/// What was cached of a file is valid while its tag stays the same.
///
/// This is stricter than the version, because a program can overwrite a file and set its time of
/// modification back. The version stays lenient so that `chmod` or a new link does not count as a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CacheTag {
    pub version: FileVersion,
    /// The last change to the file or its status, in nanoseconds since 1970.
    pub status_changed_nanos: i128,
}
