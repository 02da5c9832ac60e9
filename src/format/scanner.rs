//! Reads the headers of files for the first time.

use std::path::Path;
use std::sync::Arc;

use super::file::FileMetadata;
use super::hdf5::HeaderMemo;
use super::open_file::OpenFile;
use super::parsers::{HeaderUse, Parsers};
use super::reader::Reader;
use crate::Result;
use crate::store::{Advice, CancelFlag, FileHandle, FileLocation, InMemoryFile, advised};

/// Scans file after file on one thread. What a file has in common with the previous one is parsed
/// and stored once.
#[derive(Default)]
pub(crate) struct Scanner {
    memo: HeaderMemo,
    previous: Option<Arc<FileMetadata>>,
}

#[derive(Default)]
pub(crate) struct ScanOptions {
    pub reader: Reader,
    pub allows_touched: bool,
    /// Whether a program has the file open, and has finished every record but the last.
    pub is_open: bool,
    pub cancel: CancelFlag,
}

impl ScanOptions {
    pub fn with_reader(reader: Reader) -> Self {
        Self { reader, ..Self::default() }
    }
}

impl Scanner {
    pub fn scan(&mut self, location: &FileLocation, options: &ScanOptions) -> Result<OpenFile> {
        let handle =
            advised(&location.open_unless(&options.cancel)?, Advice::Scan(&options.cancel));
        self.scan_handle(location.clone(), handle, options)
    }

    /// Scans the contents of a file, which cannot be opened again. `name` is for messages.
    pub fn scan_bytes(&mut self, name: &Path, bytes: Vec<u8>) -> Result<OpenFile> {
        let options = ScanOptions::with_reader(Reader::Direct);
        self.scan_handle(FileLocation::nowhere(name), Arc::new(InMemoryFile(bytes)), &options)
    }

    fn scan_handle(
        &mut self,
        location: FileLocation,
        handle: Arc<dyn FileHandle>,
        options: &ScanOptions,
    ) -> Result<OpenFile> {
        let ScanOptions { reader, allows_touched, .. } = *options;
        let version = handle.version();
        let parsers = Parsers::new(location.clone(), handle, Arc::default(), &options.cancel);
        let mut header = match options.is_open {
            true => parsers.read_header_of_open_file()?,
            false => parsers.read_header(reader, HeaderUse::Scan(&mut self.memo))?,
        };
        if let Some(previous) = &self.previous {
            header.share_with(&previous.header);
        }
        let file = FileMetadata::new(location, header, reader, version, allows_touched);
        let file = Arc::clone(self.previous.insert(file.into()));
        Ok(OpenFile { file, parsers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::{Route, Variable};

    /// Without their routes, the order of their attributes, and the filters of what cannot be read.
    fn variables(path: &Path, reader: Reader) -> Vec<Variable> {
        let location = FileLocation::local(path).unwrap();
        let open = Scanner::default().scan(&location, &ScanOptions::with_reader(reader)).unwrap();
        let comparable = |variable: &Arc<Variable>| {
            assert_eq!(variable.is_direct(), reader == Reader::Direct);
            let mut variable = Variable::clone(variable);
            variable.route = Route::Library { reason: String::new() };
            Arc::make_mut(&mut variable.attributes).sort_by(|a, b| a.0.cmp(&b.0));
            if variable.stored_type().is_none() {
                variable.codecs = Default::default();
            }
            variable
        };
        open.file.header.variables.iter().map(comparable).collect()
    }

    #[test]
    fn both_paths_give_the_same_header_for_plain_hdf5() {
        let files = "no_scales.h5 all_scales.h5 later_scales.h5 lengths.h5 symbol_tables.h5 \
                     name_order.h5 creation_order.h5 scales.h5 added_to.nc types.h5 storage.h5 zstd.h5";
        for file in files.split_whitespace() {
            let path = Path::new("tests/fixtures/plain").join(file);
            let direct = variables(&path, Reader::Direct);
            assert_eq!(direct, variables(&path, Reader::Library), "{file}");
        }
    }
}
