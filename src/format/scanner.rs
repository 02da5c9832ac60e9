//! Reads the headers of files for the first time.

use std::path::Path;
use std::sync::Arc;

use super::file::FileMetadata;
use super::hdf5::HeaderMemo;
use super::open_file::OpenFile;
use super::parsers::{HeaderUse, Parsers};
use super::reader::Reader;
use crate::store::LocalStore;
use crate::{Error, Result};

/// Scans file after file on one thread. What a file has in common with the previous one is parsed
/// and stored once.
#[derive(Default)]
pub(crate) struct Scanner {
    memo: HeaderMemo,
    previous: Option<Arc<FileMetadata>>,
}

impl Scanner {
    pub fn scan(&mut self, path: &Path, reader: Reader, allows_touched: bool) -> Result<OpenFile> {
        let store = LocalStore::shared();
        let absolute = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        let handle = store.open(&absolute).map_err(|cause| Error::io(path, cause))?;
        let version = handle.version();
        let parsers = Parsers::new(path, &absolute, handle, Arc::default());
        let mut header = parsers.read_header(reader, HeaderUse::Scan(&mut self.memo))?;
        if let Some(previous) = &self.previous {
            header.share_with(&previous.header);
        }
        let path = path.into();
        let file = FileMetadata { path, absolute, header, reader, version, store, allows_touched };
        let file = Arc::clone(self.previous.insert(file.into()));
        Ok(OpenFile { file, parsers })
    }
}
