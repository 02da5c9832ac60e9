//! An open file, and the choice of the parser that reads its header.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::libnetcdf::{LibraryFile, survey};
use super::sniff::sniff;
use super::{Reader, Refusal, classic, hdf5, writer};
use crate::codec::Codec;
use crate::layout::{Dimension, Format, Header, Route};
use crate::store::{FileHandle, FileVersion, Store};
use crate::{Error, Result};

const ASKED_FOR: &str = "it was asked for";

/// Each parser opens the file when it is first needed.
pub(super) struct Input {
    path: PathBuf,
    absolute: PathBuf,
    pub handle: Arc<dyn FileHandle>,
    pub stamp: FileVersion,
    parser: OnceCell<hdf5::Parser>,
    library: OnceCell<Arc<LibraryFile>>,
}

impl Input {
    pub fn open(store: &dyn Store, path: &Path, absolute: &Path) -> Result<Self> {
        let handle = store.open(absolute).map_err(|cause| Error::io(path, cause))?;
        Ok(Self {
            path: path.into(),
            absolute: absolute.into(),
            stamp: handle.version(),
            handle,
            parser: OnceCell::new(),
            library: OnceCell::new(),
        })
    }

    pub fn parser(&self) -> Result<&hdf5::Parser, Refusal> {
        get_or_make(&self.parser, || hdf5::Parser::open(&self.path, &self.handle))
    }

    pub fn library(&self) -> Result<&Arc<LibraryFile>> {
        get_or_make(&self.library, || {
            LibraryFile::open(&self.path, &self.absolute, self.stamp).map(Arc::new)
        })
    }

    /// There is a memo in a scan, and none where the header is only compared with a scanned one.
    pub fn read_header(
        &self,
        reader: Reader,
        memo: Option<&mut hdf5::AttributeMemo>,
    ) -> Result<Header> {
        let (path, file) = (&self.path, &*self.handle);
        let sniffed = sniff(path, file);
        match sniffed {
            Ok((Format::Netcdf4, superblock)) => writer::check_hdf5(path, file, superblock)?,
            // Appending to a classic file leaves the records that were scanned as they are.
            _ if memo.is_some() => writer::check(path, file)?,
            _ => {}
        }
        let (format, _) = sniffed?;
        let (reason, records) = match (format, reader) {
            (Format::Classic(version), _) => {
                // The library path needs this too: libnetcdf reads zeros past the end of the file.
                let header = classic::read_header(path, file, version)?;
                if reader != Reader::Library {
                    return Ok(header);
                }
                let mut dimensions = header.variables.iter().flat_map(|v| &v.dimensions);
                (ASKED_FOR.into(), dimensions.find(|d| d.unlimited).map(|d| d.len))
            }
            // The library path needs this too: libnetcdf can crash on what is refused here.
            (Format::Netcdf4, _) => match self.parser().and_then(|parser| {
                hdf5::read_header(parser, memo.unwrap_or(&mut Default::default()))
            }) {
                Err(Refusal::Fault(error)) => return Err(error),
                Ok(_) if reader == Reader::Library => (ASKED_FOR.into(), None),
                Ok(header) => return Ok(header),
                Err(Refusal::Unrecognised(reason)) if reader == Reader::Direct => {
                    let fault = format!("the direct path cannot read it: {reason}");
                    return Err(Error::unsupported(path, fault));
                }
                Err(Refusal::Unrecognised(reason)) => {
                    survey(path, &self.absolute, self.stamp)?;
                    (if reader == Reader::Auto { reason } else { ASKED_FOR.into() }, None)
                }
            },
        };
        let mut variables = self.library()?.variables(path, format, &reason)?;
        for variable in &mut variables {
            // libnetcdf seldom has zstd, so its header is used to read such data directly.
            if reader == Reader::Auto
                && variable.codecs.contains(&Codec::Zstd)
                && variable.codecs.first_unsupported().is_none()
                && let Some(dataset) =
                    self.parser().ok().and_then(|parser| parser.dataset_of(variable))
            {
                variable.route = Route::Hdf5 { dataset };
            }
            // libnetcdf takes the mark of a file written as a stream for its number of records.
            if let (Some(records), [first @ Dimension { unlimited: true, .. }, ..]) =
                (records, &mut variable.dimensions[..])
            {
                (first.len, variable.extent[0]) = (records, records);
            }
        }
        Ok(Header::new(format, variables))
    }
}

fn get_or_make<T, E>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
