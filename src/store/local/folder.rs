//! The files below a local folder.
//!
//! A load may read thousands of them, so a handle keeps its file open only while descriptors are spare.
//! Otherwise each read opens the file, which is slow where the system resolves paths slowly.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{MAX_GAP, not_a_regular_file, open_for_reading};
use crate::error::ReadStopped;
use crate::store::descriptors::SpareDescriptor;
use crate::store::handle::{
    CacheTag, CancelFlag, FileHandle, FileVersion, Folder, OpenOptions, OpenedFiles, Purpose,
};

pub(super) struct LocalFolder(pub PathBuf);

impl Folder for LocalFolder {
    fn open_all<'a>(&'a self, keys: &'a [String], _: OpenOptions<'a>) -> OpenedFiles<'a> {
        Box::new(keys.iter().map(|key| {
            let path = self.0.join(key);
            Ok(FolderFile::open(path)?.map(|file| Arc::new(file) as Arc<dyn FileHandle>))
        }))
    }

    fn subfolders(&self, key: &str, _: &CancelFlag) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in self.0.join(key).read_dir()? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default();
            if name.as_bytes().starts_with(b".") {
                continue;
            }
            match path.metadata() {
                Ok(metadata) if metadata.is_dir() => names.extend(name.to_str().map(String::from)),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(names)
    }
}

fn metadata_if_present(path: &Path) -> io::Result<Option<Metadata>> {
    match path.metadata() {
        Ok(metadata) => Ok(Some(metadata)),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        Err(_) if is_behind_broken_link(path) => {
            Err(io::Error::new(ErrorKind::NotFound, "a link on its path leads to nothing"))
        }
        Err(_) => Ok(None),
    }
}

/// As in a git-annex repository whose contents were not fetched, or where a volume is not mounted.
fn is_behind_broken_link(path: &Path) -> bool {
    let last_entry = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
    last_entry.is_some_and(|entry| !entry.exists())
}

struct FolderFile {
    path: PathBuf,
    tag: CacheTag,
    kept_open: Option<(File, SpareDescriptor)>,
}

impl FolderFile {
    /// `None` if there is no such file.
    fn open(path: PathBuf) -> io::Result<Option<Self>> {
        let kept_open =
            SpareDescriptor::take().and_then(|spare| Some((open_for_reading(&path).ok()?, spare)));
        let metadata = match &kept_open {
            Some((file, _)) => Some(file.metadata()?),
            None => metadata_if_present(&path)?,
        };
        match metadata {
            Some(metadata) if !metadata.is_file() => Err(not_a_regular_file()),
            Some(metadata) => Ok(Some(Self { path, tag: metadata.into(), kept_open })),
            None => Ok(None),
        }
    }

    fn read_from(&self, file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let outcome = file.read_exact_at(out, offset);
        // After the read, this also finds a write that overlapped it.
        if FileVersion::from(file.metadata()?) == self.tag.version {
            outcome
        } else {
            Err(replaced())
        }
    }
}

fn replaced() -> io::Error {
    io::Error::other(ReadStopped::Replaced)
}

impl FileHandle for FolderFile {
    fn cache_tag(&self) -> CacheTag {
        self.tag
    }

    /// Every read is of the version that was opened, or fails.
    fn stat(&self) -> io::Result<FileVersion> {
        Ok(self.tag.version)
    }

    fn read_at(&self, offset: u64, out: &mut [u8], _: Purpose<'_>) -> io::Result<()> {
        if let Some((file, _)) = &self.kept_open {
            return self.read_from(file, offset, out);
        }
        match open_for_reading(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(replaced()),
            opened => self.read_from(&opened?, offset, out),
        }
    }

    fn prepare_library_read(&self, _: Purpose<'_>) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn max_gap(&self) -> u64 {
        MAX_GAP
    }

    fn has_writer(&self) -> bool {
        false
    }
}
