//! A scanned file: its header, and what is needed to tell that it is still the same file.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::header::{Dimension, Format, Header, Route, Variable};
use super::sniff::sniff;
use super::{Refusal, classic, hdf5, library};
use crate::{DType, Error, Result};

const ASKED_FOR: &str = "it was asked for";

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
    /// A new file may get the inode of one that was deleted, but not its birth time.
    identity: (u64, Option<SystemTime>),
    len: u64,
    modified: Option<SystemTime>,
}

impl From<Metadata> for Stamp {
    fn from(about: Metadata) -> Self {
        Self {
            identity: (about.ino(), about.created().ok()),
            len: about.len(),
            modified: about.modified().ok(),
        }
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

    /// Opens the file again. It may have been appended to, if `variable` still means what it meant.
    pub(super) fn reopen(&self, variable: &Variable) -> Result<Reopened> {
        let (descriptor, stamp) = open(&self.path, &self.absolute)?;
        let has_grown = stamp != self.stamp;
        if has_grown && !self.was_appended_to(variable, &descriptor, &stamp)? {
            return Err(Error::Changed { path: self.path.clone() });
        }
        Ok(Reopened { descriptor, len: stamp.len, has_grown })
    }

    fn was_appended_to(
        &self,
        variable: &Variable,
        descriptor: &Arc<File>,
        stamp: &Stamp,
    ) -> Result<bool> {
        if stamp.identity != self.stamp.identity {
            return Ok(false);
        }
        let header = read_header(&self.path, &self.absolute, descriptor, stamp.len, self.reader)?;
        let Some(now) = header.find(&variable.name).map(|at| &header.variables[at]) else {
            return Ok(false);
        };
        // A step can go into a chunk that exists, without making the file longer.
        let extents = |header: &Header| {
            header.variables.iter().flat_map(|v| &v.extent).map(|&len| len as u128).sum::<u128>()
        };
        let longer = stamp.len > self.stamp.len || extents(&header) > extents(&self.header);
        Ok(longer && has_only_grown(variable, now))
    }
}

pub(super) struct Reopened {
    pub descriptor: Arc<File>,
    pub len: u64,
    pub has_grown: bool,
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
    let (reason, records) = match (format, reader) {
        (Format::Classic(version), _) => {
            // The library path needs this too: libnetcdf reads zeros past the end of the file.
            let header = classic::read_header(path, file, len, version)?;
            if reader != Reader::Library {
                return Ok(header);
            }
            let mut dimensions = header.variables.iter().flat_map(|variable| &variable.dimensions);
            (ASKED_FOR.into(), dimensions.find(|dimension| dimension.unlimited).map(|d| d.len))
        }
        (Format::Netcdf4, Reader::Library) => {
            hdf5::check_length(path, file, len)?;
            (ASKED_FOR.into(), None)
        }
        (Format::Netcdf4, _) => match hdf5::read_header(path, file, len) {
            Ok(header) => return Ok(header),
            Err(Refusal::Fault(error)) => return Err(error),
            Err(Refusal::Unrecognised(reason)) if reader == Reader::Auto => (reason, None),
            Err(Refusal::Unrecognised(reason)) => {
                let fault = format!("the direct path cannot read it: {reason}");
                return Err(Error::unsupported(path, fault));
            }
        },
    };
    let mut header = library::read_header(path, absolute, format, &reason)?;
    // libnetcdf takes the mark of a file written as a stream for its number of records.
    for variable in &mut header.variables {
        if let (Some(records), [first @ Dimension { unlimited: true, .. }, ..]) =
            (records, &mut variable.dimensions[..])
        {
            (first.len, variable.extent[0]) = (records, records);
        }
    }
    Ok(header)
}
