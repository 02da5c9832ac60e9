//! A scanned file: its header, and what is needed to tell that it is still the same file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::hdf5::AttributeMemo;
use super::input::Input;
use super::{libnetcdf, limits};
use crate::layout::{Attribute, Format, Header, Route, Variable};
use crate::store::{FileVersion, LocalStore, Store};
use crate::util::names::named;
use crate::{DType, Error, Result};

/// Which code reads the files. Both paths give the same bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum Reader {
    /// The direct path, and the library path for whatever that does not recognise.
    #[default]
    Auto,
    /// ncfeed's own parallel reader, or an error that says why it cannot be used.
    Direct,
    /// libnetcdf, which reads on one core at a time.
    Library,
}

named!(Reader, "reader": Auto = "auto", Direct = "direct", Library = "library");

/// No descriptor is kept open: a series may have more files than a process may open.
#[derive(Debug)]
pub(crate) struct FileMetadata {
    /// As the caller gave it, for messages.
    pub path: PathBuf,
    /// Survives a change of directory, and is never taken for a URL by libnetcdf.
    pub absolute: PathBuf,
    pub header: Header,
    pub reader: Reader,
    /// The version that was scanned.
    pub version: FileVersion,
    store: Arc<dyn Store>,
    /// It may then have been scanned on another machine, where it has another inode.
    is_restored: bool,
}

/// A scanned file while it is open. Whatever is read through one shares its parsed metadata.
pub(crate) struct OpenFile {
    pub file: Arc<FileMetadata>,
    pub(super) input: Input,
}

impl OpenFile {
    /// Refuses a file that is neither the scanned one, nor a copy of it, nor the same with more steps.
    pub fn check_header(&self) -> Result<()> {
        let Self { file, input } = self;
        if self.differs_from_scan() && !file.is_copy(input)? && !file.was_appended_to(input)? {
            return Err(Error::Changed { path: file.path.clone() });
        }
        Ok(())
    }

    /// Whether it has been appended to since it was scanned, or is a copy of what was.
    pub fn differs_from_scan(&self) -> bool {
        self.input.stamp != self.file.version
    }
}

/// Scans file after file on one thread. What one has in common with the last is parsed and kept once.
#[derive(Default)]
pub(crate) struct Scanner {
    memo: AttributeMemo,
    last: Option<Arc<FileMetadata>>,
}

impl Scanner {
    pub fn scan(&mut self, path: &Path, reader: Reader) -> Result<OpenFile> {
        let absolute = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        let store = LocalStore::shared();
        let input = Input::open(&*store, path, &absolute)?;
        let mut header = input.read_header(reader, Some(&mut self.memo))?;
        if let Some(last) = &self.last {
            header.share_with(&last.header);
        }
        let file = FileMetadata {
            path: path.into(),
            absolute,
            header,
            reader,
            version: input.stamp,
            store,
            is_restored: false,
        };
        Ok(OpenFile { file: Arc::clone(self.last.insert(file.into())), input })
    }
}

impl FileMetadata {
    /// A local file as an earlier scan found it, perhaps on another machine.
    pub fn restored(
        path: PathBuf,
        absolute: PathBuf,
        header: Header,
        reader: Reader,
        version: FileVersion,
    ) -> Self {
        Self {
            path,
            absolute,
            header,
            reader,
            version,
            store: LocalStore::shared(),
            is_restored: true,
        }
    }

    /// The stored type of a variable, which must be numeric.
    pub fn numeric_type(&self, variable: &Variable) -> Result<DType> {
        let (path, name) = (&self.path, &variable.name);
        variable.dtype.ok_or_else(|| Error::NotNumeric { path: path.clone(), name: name.clone() })
    }

    /// Its length when it was scanned.
    pub fn bytes(&self) -> u64 {
        self.version.len
    }

    /// Refuses a variable that is over a limit, or needs the library path where that is forbidden or
    /// of no use.
    pub fn check_route(&self, variable: &Variable) -> Result<()> {
        limits::check_variable(&self.path, variable)?;
        match &variable.route {
            Route::Library { reason } => self.allow_library(variable, reason),
            _ => Ok(()),
        }
    }

    pub(super) fn allow_library(&self, variable: &Variable, reason: &str) -> Result<()> {
        if self.reader == Reader::Direct {
            let fault = format!("the direct path cannot read {}: {reason}", variable.name);
            return Err(Error::unsupported(&self.path, fault));
        }
        libnetcdf::check_filters(&self.path, variable)
    }

    /// Opens the file as it is now, which [`OpenFile::check_header`] compares with the scan.
    pub fn open(self: &Arc<Self>) -> Result<OpenFile> {
        let input = Input::open(&*self.store, &self.path, &self.absolute)?;
        Ok(OpenFile { file: Arc::clone(self), input })
    }

    fn is_copy(&self, input: &Input) -> Result<bool> {
        Ok(self.is_restored
            && input.stamp.looks_alike(&self.version)
            && input.read_header(self.reader, None)?.variables == self.header.variables)
    }

    fn was_appended_to(&self, input: &Input) -> Result<bool> {
        if !input.stamp.is_same_file(&self.version) {
            return Ok(false);
        }
        let header = input.read_header(self.reader, None)?;
        let extents = |header: &Header| {
            header.variables.iter().flat_map(|v| &v.extent).map(|&len| len as u128).sum::<u128>()
        };
        // A classic file gets its records before it counts them. The length of any other tells
        // nothing: the same steps written again may compress less well.
        let has_uncounted = header.format != Format::Netcdf4 && input.stamp.len > self.version.len;
        let longer = has_uncounted || extents(&header) > extents(&self.header);
        Ok(longer
            && self.header.variables.iter().all(|before| {
                header
                    .find(&before.name)
                    .is_some_and(|at| has_only_grown(before, &header.variables[at]))
            }))
    }
}

fn has_only_grown(before: &Variable, now: &Variable) -> bool {
    // An appender may keep attributes such as `actual_range` up to date.
    let [before, mut shrunk] = [before, now].map(|variable| {
        let mut variable = variable.clone();
        Arc::make_mut(&mut variable.attributes)
            .retain(|(name, _)| Attribute::bears_on_values(name));
        variable
    });
    let dimensions = shrunk.dimensions.iter_mut().zip(&before.dimensions);
    for ((now, before), (extent, earlier)) in
        dimensions.zip(shrunk.extent.iter_mut().zip(&before.extent))
    {
        if before.unlimited {
            now.len = now.len.min(before.len);
            *extent = *earlier.min(extent);
        }
    }
    shrunk == before
}
