//! The parsers of one open file, and the choice of which reads its header.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

use super::file_index::FileIndex;
use super::libnetcdf::{LibraryFile, LocalFile, check_for_libnetcdf};
use super::reader::Reader;
use super::refusal::Refusal;
use super::sniff::{Signature, sniff};
use super::{classic, hdf5, limits, writer, zarr};
use crate::codec::Codec;
use crate::layout::{Dimension, Format, Header, Route, Variable};
use crate::store::{CancelFlag, FileHandle, FileLocation, LocalCopy, is_url};
use crate::{Error, Result};

/// The reason for the library path under [`Reader::Library`].
const ASKED_FOR: &str = "it was asked for";

/// Why a header is read.
pub(super) enum HeaderUse<'a> {
    /// For the first time. The memo has what the headers of earlier files held.
    Scan(&'a mut hdf5::HeaderMemo),
    /// To compare it with the scanned one.
    Comparison,
}

/// Each parser starts when it is first needed.
pub(super) struct Parsers {
    path: PathBuf,
    absolute: PathBuf,
    pub handle: Arc<dyn FileHandle>,
    pub index: Arc<FileIndex>,
    /// Set if the file is a Zarr store. `handle` is then the document at its root.
    pub zarr: Option<zarr::OpenStore>,
    hdf5: OnceCell<hdf5::Parser>,
    library: OnceCell<Arc<LibraryFile>>,
}

impl Parsers {
    pub fn new(
        location: FileLocation,
        handle: Arc<dyn FileHandle>,
        index: Arc<FileIndex>,
        cancel: &CancelFlag,
    ) -> Self {
        let zarr = location.store.document().map(|root_key| zarr::OpenStore {
            path: location.path.clone(),
            folder: location.folder(),
            root_key,
            root: Arc::clone(&handle),
            cancel: cancel.clone(),
        });
        Self {
            path: location.path,
            absolute: location.absolute,
            zarr,
            handle,
            index,
            hdf5: OnceCell::new(),
            library: OnceCell::new(),
        }
    }

    pub fn hdf5_bytes(&self) -> hdf5::MetadataBytes {
        hdf5::MetadataBytes::new(&self.path, &self.handle, &self.index.pages)
    }

    pub fn hdf5(&self) -> Result<&hdf5::Parser, Refusal> {
        get_or_try_init(&self.hdf5, || hdf5::Parser::open(self.hdf5_bytes()))
    }

    pub fn library(&self) -> Result<&Arc<LibraryFile>> {
        get_or_try_init(&self.library, || {
            let mut shared = self.index.library.lock();
            if let Some(file) = shared.upgrade() {
                return Ok(file);
            }
            let file = Arc::new(LibraryFile::open(&self.path, self.local_file()?)?);
            *shared = Arc::downgrade(&file);
            Ok(file)
        })
    }

    /// The file itself, or a checked copy if it is remote.
    fn local_file(&self) -> Result<LocalFile> {
        if !is_url(&self.absolute) {
            return Ok(LocalFile::original(&self.absolute, self.handle.version()));
        }
        let mut kept = self.index.local_copy.lock();
        if let Some(copy) = &*kept {
            return Ok(LocalFile::copy(Arc::clone(copy)));
        }
        let copy = LocalCopy::of(&*self.handle).map_err(|cause| Error::io(&self.path, cause))?;
        let copy = Arc::new(copy);
        check_for_libnetcdf(&self.path, LocalFile::copy(Arc::clone(&copy)))?;
        Ok(LocalFile::copy(Arc::clone(kept.insert(copy))))
    }

    /// Refuses a remote file that is too large to be fetched for libnetcdf.
    fn check_library_copy(&self, reason: &str) -> Result<()> {
        match is_url(&self.absolute) {
            true => limits::check_library_copy(&self.path, self.handle.version().len, reason),
            false => Ok(()),
        }
    }

    pub fn read_header(&self, reader: Reader, purpose: HeaderUse<'_>) -> Result<Header> {
        if let Some(store) = &self.zarr {
            return store.read_header();
        }
        let signature = sniff(&self.path, &*self.handle);
        // A file that is being written may have no signature yet, so this check comes first.
        match (&signature, &purpose) {
            (Ok(Signature::Hdf5 { superblock }), _) => {
                writer::check_hdf5(&self.path, &*self.handle, superblock)?;
            }
            (_, HeaderUse::Scan(_)) => writer::check(&self.path, &*self.handle)?,
            // Appending to a classic file leaves the records that were scanned as they are.
            (_, HeaderUse::Comparison) => {}
        }
        match (signature?, purpose) {
            (Signature::Classic { version }, _) => self.classic_header(version, reader),
            (Signature::Hdf5 { .. }, HeaderUse::Scan(memo)) => self.hdf5_header(reader, memo),
            (Signature::Hdf5 { .. }, HeaderUse::Comparison) => {
                self.hdf5_header(reader, &mut Default::default())
            }
        }
    }

    /// The header of a file that a program has open, with the records that are not its last.
    ///
    /// Only a classic file has one. libhdf5 rewrites the metadata of an open file in no safe order.
    pub fn read_header_of_open_file(&self) -> Result<Header> {
        let Ok(Signature::Classic { version }) = sniff(&self.path, &*self.handle) else {
            return Err(writer::being_written(&self.path));
        };
        let header = classic::read_header_before_last_record(&self.path, &*self.handle, version)?;
        match header.record_count() {
            0 => Err(writer::being_written(&self.path)),
            _ => Ok(header),
        }
    }

    fn classic_header(&self, version: u8, reader: Reader) -> Result<Header> {
        // The library path needs this parse too, because libnetcdf reads zeros past the end of a file.
        let header = classic::read_header(&self.path, &*self.handle, version)?;
        if reader != Reader::Library {
            return Ok(header);
        }
        self.check_library_copy(ASKED_FOR)?;
        let mut variables =
            self.library()?.variables(&self.path, header.format, ASKED_FOR, Vec::new())?;
        // In a file written as a stream, libnetcdf takes the placeholder for the number of records.
        let mut dimensions = header.variables.iter().flat_map(|variable| &variable.dimensions);
        if let Some(records) = dimensions.find(|dimension| dimension.unlimited) {
            for variable in &mut variables {
                if let [first @ Dimension { unlimited: true, .. }, ..] =
                    &mut variable.dimensions[..]
                {
                    first.len = records.len;
                    variable.extent[0] = records.len;
                }
            }
        }
        // libnetcdf would give zeros for what the file lacks, so the direct path reads such a variable.
        let len = self.handle.version().len;
        for (variable, parsed) in variables.iter_mut().zip(&*header.variables) {
            if classic::first_unwritten(parsed, len).is_some() {
                variable.route = parsed.route.clone();
            }
        }
        Ok(Header::new(header.format, variables))
    }

    fn hdf5_header(&self, reader: Reader, memo: &mut hdf5::HeaderMemo) -> Result<Header> {
        // The library path needs this parse too, because libnetcdf can crash on what it refuses.
        let parsed = self.hdf5().and_then(|parser| hdf5::read_header(parser, memo));
        let hdf5::Description { header, user_defined, is_plain } = match parsed {
            Ok(description) => description,
            Err(Refusal::Fault(error)) => return Err(error),
            Err(Refusal::Unrecognised(reason)) => {
                hdf5::Description { header: Err(reason), user_defined: Vec::new(), is_plain: false }
            }
        };
        let needs_precheck = header.is_err() || is_plain;
        let reason = match header {
            Ok(_) if reader == Reader::Library => ASKED_FOR.into(),
            Ok(header) => return Ok(header),
            Err(reason) if reader == Reader::Direct => {
                let fault = format!("the direct path cannot read it: {reason}");
                return Err(Error::unsupported(&self.path, fault));
            }
            Err(reason) if reader == Reader::Auto => reason,
            Err(_) => ASKED_FOR.into(),
        };
        self.check_library_copy(&reason)?;
        if needs_precheck && !is_url(&self.absolute) {
            check_for_libnetcdf(&self.path, self.local_file()?)?;
        }
        let mut variables =
            self.library()?.variables(&self.path, Format::Netcdf4, &reason, user_defined)?;
        if reader == Reader::Auto {
            variables.iter_mut().for_each(|variable| self.route_plugin_filters_directly(variable));
        }
        Ok(Header::new(Format::Netcdf4, variables))
    }

    /// libnetcdf seldom has these filters, so the direct path reads such data even under libnetcdf's header.
    fn route_plugin_filters_directly(&self, variable: &mut Variable) {
        const PLUGINS: [Codec; 4] = [Codec::Zstd, Codec::Blosc, Codec::Bzip2, Codec::Lzf];
        if variable.codecs.iter().any(|codec| PLUGINS.contains(codec))
            && variable.codecs.first_unsupported().is_none()
            && let Some(dataset) = self.hdf5().ok().and_then(|parser| parser.dataset_of(variable))
        {
            variable.route = Route::Hdf5 { dataset };
        }
    }
}

fn get_or_try_init<T, E>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
