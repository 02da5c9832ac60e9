//! Where a file lies, and whether a path is a URL.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::handle::{CacheTag, CancelFlag, FileHandle, Store};
use super::local::LocalStore;
use super::reads::read_whole;
use crate::{Error, Result};

/// After these, one slash will do: Python's `pathlib` makes `s3:/bucket` of `s3://bucket`.
const KNOWN_SCHEMES: [&[u8]; 5] = [b"s3", b"gs", b"az", b"http", b"https"];

/// A file, and the store that has it. Neither path holds a password or a query.
#[derive(Debug, Clone)]
pub(crate) struct FileLocation {
    /// As the caller gave it, for messages.
    pub path: PathBuf,
    /// Names the file from any directory. libnetcdf never takes a local one for a URL.
    pub absolute: PathBuf,
    pub store: Arc<dyn Store>,
}

/// What a folder holds, or what a glob matches.
pub(crate) struct Listed {
    pub files: Vec<FileLocation>,
    pub folders: Vec<FileLocation>,
}

impl FileLocation {
    pub fn local(path: &Path) -> Result<Self> {
        let absolute = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        Ok(Self { path: path.into(), absolute, store: LocalStore::shared() })
    }

    /// For bytes that are in no file. `name` is for messages.
    pub fn nowhere(name: &Path) -> Self {
        Self { path: name.into(), absolute: PathBuf::new(), store: LocalStore::shared() }
    }

    pub fn is_remote(&self) -> bool {
        is_url(&self.absolute)
    }

    pub fn cache_tag(&self) -> Result<CacheTag> {
        self.store.cache_tag(&self.absolute).map_err(|cause| self.error(cause))
    }

    pub fn open(&self) -> Result<Arc<dyn FileHandle>> {
        self.open_unless(&CancelFlag::default())
    }

    pub fn open_unless(&self, cancel: &CancelFlag) -> Result<Arc<dyn FileHandle>> {
        self.store.open_unless(&self.absolute, cancel).map_err(|cause| self.error(cause))
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        read_whole(&self.path, &*self.open()?)
    }

    pub fn error(&self, cause: io::Error) -> Error {
        Error::io(&self.path, cause)
    }
}

pub(crate) fn is_url(path: &Path) -> bool {
    // A pasted URL may start with a space. Taken for a file, it would be shown with its secrets.
    let text = path.as_os_str().as_bytes().trim_ascii_start();
    let scheme_len = text.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let (scheme, rest) = text.split_at(scheme_len);
    scheme_len > 0
        && (rest.starts_with(b"://") || rest.starts_with(b":/") && KNOWN_SCHEMES.contains(&scheme))
}

/// The local path of a `file://` URL. Anything else stays as it is.
pub(crate) fn without_file_scheme(path: &Path) -> Cow<'_, Path> {
    let Some(rest) = path.as_os_str().as_bytes().strip_prefix(b"file://") else {
        return path.into();
    };
    let encoded = rest.strip_prefix(b"localhost").filter(|rest| rest.starts_with(b"/"));
    let decoded = percent_encoding::percent_decode(encoded.unwrap_or(rest)).collect();
    PathBuf::from(OsString::from_vec(decoded)).into()
}
