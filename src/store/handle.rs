//! The interface of a store.

use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::fetch_window::WindowShare;

/// A place that holds files.
pub(crate) trait Store: Debug + Send + Sync {
    /// The tag that the file of this name has now.
    fn cache_tag(&self, absolute_path: &Path) -> io::Result<CacheTag>;

    /// Opens the file as it is now. This reads none of its bytes.
    fn open(&self, absolute_path: &Path) -> io::Result<Arc<dyn FileHandle>>;

    /// As [`Self::open`]. A store that has to wait for a server gives up once `cancel` is set.
    fn open_unless(
        &self,
        absolute_path: &Path,
        _cancel: &CancelFlag,
    ) -> io::Result<Arc<dyn FileHandle>> {
        self.open(absolute_path)
    }

    /// The files below a folder or a prefix. This touches nothing.
    fn folder(&self, absolute_path: &Path) -> Arc<dyn Folder>;

    /// If the store takes a folder for one file, the key of the document that stands for the folder.
    fn document(&self) -> Option<&'static str> {
        None
    }
}

/// The files below a folder or a prefix, by their relative paths, which are called keys.
pub(crate) trait Folder: Send + Sync {
    /// Opens each file as it is now. A store that waits for a server asks for all at once, and stops when
    /// the result is dropped. Any number of handles may be kept, whatever the limit on descriptors.
    fn open_all<'a>(&'a self, keys: &'a [String], options: OpenOptions<'a>) -> OpenedFiles<'a>;

    /// As [`Self::open_all`], for one file.
    fn open(&self, key: &str, options: OpenOptions<'_>) -> io::Result<Option<Arc<dyn FileHandle>>> {
        self.open_all(&[key.to_owned()], options).next().expect("each key has an outcome")
    }

    /// The names of the visible folders in the one at `key`, which is empty or ends with a slash.
    fn subfolders(&self, key: &str, cancel: &CancelFlag) -> io::Result<Vec<String>>;
}

/// One for each key, with `None` only where the store says that it has no such file.
pub(crate) type OpenedFiles<'a> =
    Box<dyn Iterator<Item = io::Result<Option<Arc<dyn FileHandle>>>> + 'a>;

#[derive(Clone, Copy)]
pub(crate) struct OpenOptions<'a> {
    /// This many first bytes of each file will be read, so the store may fetch them with its version.
    pub head_bytes: u64,
    pub cancel: &'a CancelFlag,
    /// The limits that the requests share with those of other files, if any.
    pub share: Option<WindowShare<'a>>,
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

    /// Called before libnetcdf reads values. libnetcdf takes the file by its path and bypasses the store.
    fn prepare_library_read(&self, purpose: Purpose<'_>) -> io::Result<()>;

    /// The longest run of unwanted bytes that costs less to read than to skip with a second read.
    fn max_gap(&self) -> u64;

    /// Whether a program has the file open for writing, as far as the store can tell.
    fn has_writer(&self) -> bool;

    /// A handle of the same version that acts on `advice`, or `None` if the store has no use for it.
    fn advise(&self, _: Advice<'_>) -> Option<Arc<dyn FileHandle>> {
        None
    }
}

/// How a file is about to be read. A store that is slow to answer needs to know.
pub(crate) enum Advice<'a> {
    /// The whole header will be read, in many small reads. They may be given up once the flag is set.
    Scan(&'a CancelFlag),
    /// A load will look up its chunks. The reads may be given up once the flag is set.
    Locate(&'a CancelFlag),
    /// Each of these ranges will be read once. The store may fetch them all at the same time, and stops
    /// when the new handle is dropped.
    WillRead {
        ranges: &'a mut dyn Iterator<Item = Range<u64>>,
        /// The limits that the ranges share with those of other files, if any.
        share: Option<WindowShare<'a>>,
    },
}

/// The handle that acts on `advice`, which may be `handle` itself.
pub(crate) fn advised(handle: &Arc<dyn FileHandle>, advice: Advice<'_>) -> Arc<dyn FileHandle> {
    handle.advise(advice).unwrap_or_else(|| Arc::clone(handle))
}

/// What a read is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// A header, a chunk index, or a small variable such as a coordinate.
    Metadata,
    /// The values of a load. A store may give the read up once the load is cancelled.
    Load(&'a CancelFlag),
}

/// Tells a load or a scan to stop. Clones share the flag.
#[derive(Debug, Clone, Default)]
pub(crate) struct CancelFlag(pub Arc<AtomicBool>);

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
    /// The version of a remote object, from a digest of its ETag. An object is never changed in place,
    /// so each of its versions counts as another file, with another time of modification.
    pub fn of_object(len: u64, digest: [u64; 2]) -> Self {
        let [inode, modified] = digest;
        Self {
            inode,
            created_nanos: None,
            len,
            modified_seconds: modified as i64,
            modified_nanos: 0,
        }
    }

    pub fn has_same_len_and_mtime(&self, other: &Self) -> bool {
        self.len == other.len && self.has_same_mtime(other)
    }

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

impl CacheTag {
    /// A remote object has no status beside its version.
    pub fn of_object(version: FileVersion) -> Self {
        Self { version, status_changed_nanos: 0 }
    }
}
