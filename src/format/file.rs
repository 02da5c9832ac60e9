//! A scanned file: its header, and what is needed to tell that it is still the same file.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::header::{Format, Header, Route, Variable};
use super::sniff::sniff;
use super::{Refusal, classic, hdf5, library};
use crate::{DType, Error, Result};

/// Which code reads the files. Both paths give the same bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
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

/// No descriptor is kept open: a series may have more files than a process may open.
#[derive(Debug)]
pub(crate) struct NcFile {
    /// As the caller gave it, for messages.
    pub path: PathBuf,
    /// Survives a change of directory, and is never taken for a URL by libnetcdf.
    pub(super) absolute: PathBuf,
    pub header: Header,
    pub reader: Reader,
    stamp: Stamp,
}

#[derive(Debug, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    len: u64,
    modified: Option<SystemTime>,
}

impl From<Metadata> for Stamp {
    fn from(about: Metadata) -> Self {
        Self { inode: about.ino(), len: about.len(), modified: about.modified().ok() }
    }
}

impl NcFile {
    pub fn scan(path: &Path, reader: Reader) -> Result<Self> {
        let absolute = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        let (file, stamp) = open(path, &absolute)?;
        let header = read_header(path, &absolute, &file, stamp.len, reader)?;
        Ok(Self { path: path.into(), absolute, header, reader, stamp })
    }

    /// The index of the variable `name`.
    pub fn find(&self, name: &str) -> Result<usize> {
        self.header.find(name.strip_prefix('/').unwrap_or(name)).ok_or_else(|| {
            let known =
                self.header.variables.iter().map(|variable| variable.name.clone()).collect();
            Error::UnknownVariable { path: self.path.clone(), name: name.into(), known }
        })
    }

    /// The stored type of a variable, which must be numeric.
    pub fn numeric_type(&self, variable: &Variable) -> Result<DType> {
        variable.dtype.ok_or_else(|| {
            let fault = format!("{} is text or of a user-defined type, not numeric", variable.name);
            Error::unsupported(&self.path, fault)
        })
    }

    /// Refuses a variable that needs the library path where that is forbidden.
    pub fn check_route(&self, variable: &Variable) -> Result<()> {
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
        Ok(())
    }

    /// Opens the file, and gives its length now. It may have grown, but `variable` must mean what
    /// it meant when the file was scanned.
    pub(super) fn reopen(&self, variable: &Variable) -> Result<(Arc<File>, u64)> {
        let (file, stamp) = open(&self.path, &self.absolute)?;
        if stamp.inode != self.stamp.inode {
            return Err(Error::Changed { path: self.path.clone() });
        }
        if stamp != self.stamp {
            let header = read_header(&self.path, &self.absolute, &file, stamp.len, self.reader)?;
            let now = header.find(&variable.name).map(|at| &header.variables[at]);
            if !now.is_some_and(|now| has_only_grown(variable, now)) {
                return Err(Error::Changed { path: self.path.clone() });
            }
        }
        Ok((file, stamp.len))
    }
}

fn has_only_grown(before: &Variable, now: &Variable) -> bool {
    let mut shrunk = now.clone();
    let dimensions = shrunk.dimensions.iter_mut().zip(&before.dimensions);
    for ((now, before), (extent, earlier)) in
        dimensions.zip(shrunk.extent.iter_mut().zip(&before.extent))
    {
        if before.unlimited {
            now.len = now.len.min(before.len);
            *extent = *earlier.min(extent);
        }
    }
    shrunk == *before
}

fn open(path: &Path, absolute: &Path) -> Result<(Arc<File>, Stamp)> {
    let failed = |cause| Error::io(path, cause);
    // Without the flag, opening a named pipe would wait for a writer.
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(absolute).map_err(failed)?;
    let about = file.metadata().map_err(failed)?;
    if !about.is_file() {
        return Err(failed(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")));
    }
    Ok((Arc::new(file), about.into()))
}

fn read_header(
    path: &Path,
    absolute: &Path,
    file: &Arc<File>,
    len: u64,
    reader: Reader,
) -> Result<Header> {
    let format = sniff(path, file, len)?;
    // This runs for the library path too: libnetcdf reads a truncated classic file as zeros.
    let direct = match format {
        Format::Classic(version) => Ok(classic::read_header(path, file, len, version)?),
        Format::Netcdf4 => hdf5::read_header(path, file, len),
    };
    let reason = match (direct, reader) {
        (Err(Refusal::Fault(error)), _) => return Err(error),
        (_, Reader::Library) => "it was asked for".to_owned(),
        (Ok(header), _) => return Ok(header),
        (Err(Refusal::Unrecognised(reason)), Reader::Auto) => reason,
        (Err(Refusal::Unrecognised(reason)), Reader::Direct) => {
            return Err(Error::unsupported(
                path,
                format!("the direct path cannot read it: {reason}"),
            ));
        }
    };
    library::read_header(path, absolute, format, &reason)
}
