//! A store that lets a test watch, delay or fail what a buffer does with its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::store::{CacheTag, FileHandle, FileVersion, Folder, LocalStore, Purpose, Store};

/// What a buffer is about to do with a file.
pub struct Access<'a> {
    file: usize,
    kind: AccessKind,
    purpose: Purpose<'a>,
}

/// The kinds of [`Access`]. A read has its offset and its length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AccessKind {
    /// The file is opened.
    Open,
    /// A read of a header, a chunk index or an axis.
    Metadata(u64, usize),
    /// A read of a load's values.
    Values(u64, usize),
    /// A read of a load's values by libnetcdf.
    LibraryValues,
}

impl Access<'_> {
    /// The file's number in the series.
    pub fn file(&self) -> usize {
        self.file
    }

    /// What is about to be done.
    pub fn kind(&self) -> AccessKind {
        self.kind
    }

    /// Whether the load that wants this read has been told to stop.
    pub fn is_cancelled(&self) -> bool {
        matches!(self.purpose, Purpose::Load(cancel) if cancel.is_cancelled())
    }
}

/// Runs before each access. It may block, fail or panic.
pub(super) type Hook = Arc<dyn Fn(&Access<'_>) -> io::Result<()> + Send + Sync>;

/// The local store, with a hook.
pub(super) struct SteeredStore {
    /// The absolute paths of the series' files, in order.
    pub paths: Vec<PathBuf>,
    pub hook: Hook,
}

impl Store for SteeredStore {
    fn cache_tag(&self, absolute_path: &Path) -> io::Result<CacheTag> {
        LocalStore.cache_tag(absolute_path)
    }

    fn open(&self, absolute_path: &Path) -> io::Result<Arc<dyn FileHandle>> {
        let file = self.paths.iter().position(|path| path == absolute_path);
        let file = file.expect("a buffer opens only the files of its series");
        (self.hook)(&Access { file, kind: AccessKind::Open, purpose: Purpose::Metadata })?;
        let local = LocalStore.open(absolute_path)?;
        Ok(Arc::new(SteeredFile { local, file, hook: Arc::clone(&self.hook) }))
    }

    fn folder(&self, absolute_path: &Path) -> Arc<dyn Folder> {
        LocalStore.folder(absolute_path)
    }
}

impl fmt::Debug for SteeredStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SteeredStore")
    }
}

struct SteeredFile {
    local: Arc<dyn FileHandle>,
    file: usize,
    hook: Hook,
}

impl FileHandle for SteeredFile {
    fn cache_tag(&self) -> CacheTag {
        self.local.cache_tag()
    }

    fn stat(&self) -> io::Result<FileVersion> {
        self.local.stat()
    }

    fn read_at(&self, offset: u64, out: &mut [u8], purpose: Purpose<'_>) -> io::Result<()> {
        let kind = match purpose {
            Purpose::Metadata => AccessKind::Metadata(offset, out.len()),
            Purpose::Load(_) => AccessKind::Values(offset, out.len()),
        };
        (self.hook)(&Access { file: self.file, kind, purpose })?;
        self.local.read_at(offset, out, purpose)
    }

    fn prepare_library_read(&self, purpose: Purpose<'_>) -> io::Result<()> {
        if let Purpose::Load(_) = purpose {
            (self.hook)(&Access { file: self.file, kind: AccessKind::LibraryValues, purpose })?;
        }
        self.local.prepare_library_read(purpose)
    }

    fn max_gap(&self) -> u64 {
        self.local.max_gap()
    }

    fn has_writer(&self) -> bool {
        self.local.has_writer()
    }
}
