//! A scanned file that is open again, and the check that it still holds what was scanned.

use std::sync::Arc;

use super::comparison::as_known_to_scan;
use super::file::FileMetadata;
use super::file_index::FileIndex;
use super::parsers::{HeaderUse, Parsers};
use super::zarr::gives_same_values;
use crate::layout::{Attribute, Format, Header, Route, Variable};
use crate::store::{Advice, CancelFlag, FileHandle, FileVersion, advised};
use crate::{Error, Result};

pub(crate) struct OpenFile {
    pub file: Arc<FileMetadata>,
    pub(super) parsers: Parsers,
}

impl FileMetadata {
    /// Opens the file as it is now, with an empty index. See [`OpenFile::check_header`].
    pub fn open(self: &Arc<Self>) -> Result<OpenFile> {
        let cancel = CancelFlag::default();
        let handle = advised(&self.location().open()?, Advice::Scan(&cancel));
        Ok(OpenFile::new(self, handle, Arc::default(), &cancel))
    }
}

impl OpenFile {
    /// `index` must belong to the version that `handle` has open.
    pub fn new(
        file: &Arc<FileMetadata>,
        handle: Arc<dyn FileHandle>,
        index: Arc<FileIndex>,
        cancel: &CancelFlag,
    ) -> Self {
        let parsers = Parsers::new(file.location(), handle, index, cancel);
        Self { file: Arc::clone(file), parsers }
    }

    pub fn version(&self) -> FileVersion {
        self.parsers.handle.version()
    }

    /// Whether the file has been written to since it was scanned, or is another file.
    pub fn differs_from_scan(&self) -> bool {
        self.version() != self.file.version
    }

    /// Runs `check`, unless this version of the file has passed it before.
    pub fn check_once(&self, check: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut is_checked = self.parsers.index.is_checked.lock();
        if !*is_checked {
            check()?;
            *is_checked = true;
        }
        Ok(())
    }

    /// Whether this is the file that had the version `earlier`, with another length than the scan saw.
    /// Such a file passes [`Self::check_header`] only if it was appended to.
    pub fn is_resized_version_of(&self, earlier: &FileVersion) -> bool {
        self.version().is_same_file(earlier) && self.version().len != self.file.version.len
    }

    /// Refuses a file that neither looks as it was scanned, nor is the scanned one with more steps.
    pub fn check_header(&self) -> Result<()> {
        let holds_scanned = match &self.parsers.zarr {
            _ if !self.differs_from_scan() => true,
            Some(store) => has_arrays_of(&store.read_header()?, &self.file.header),
            None => self.looks_as_scanned()? || self.was_appended_to()?,
        };
        if holds_scanned { Ok(()) } else { Err(Error::Changed { path: self.file.path.clone() }) }
    }

    fn current_header(&self) -> Result<Header> {
        let current = self.parsers.read_header(self.file.reader, HeaderUse::Comparison)?;
        Ok(as_known_to_scan(current, &self.file.header))
    }

    /// The inode does not count here: a file has another on each machine, and FUSE mounts make them up.
    fn looks_as_scanned(&self) -> Result<bool> {
        let now = self.version();
        let scanned = &self.file.version;
        Ok(now.len == scanned.len
            && (now.has_same_mtime(scanned) || self.file.allows_touched)
            && self.current_header()?.variables == self.file.header.variables)
    }

    fn was_appended_to(&self) -> Result<bool> {
        if !self.version().is_same_file(&self.file.version) {
            return Ok(false);
        }
        let scanned = &self.file.header;
        let current = self.current_header()?;
        // A classic file gets its records before its header counts them. The length of a NetCDF-4
        // file proves nothing: the same steps written again may compress less well.
        let has_uncounted_records =
            current.format != Format::Netcdf4 && self.version().len > self.file.version.len;
        let is_longer = has_uncounted_records || total_extent(&current) > total_extent(scanned);
        let is_kept = |before: &Arc<Variable>| {
            let now = current.find(&before.name).map(|position| &current.variables[position]);
            now.is_some_and(|now| has_only_grown(before, now))
        };
        Ok(is_longer && scanned.variables.iter().all(is_kept))
    }
}

/// A store's root is written anew for each append and each new attribute, so only its arrays count.
fn has_arrays_of(current: &Header, scanned: &Header) -> bool {
    scanned.variables.iter().all(|before| {
        let now = current.find(&before.name).map(|position| &current.variables[position]);
        now.is_some_and(|now| match (&before.route, &now.route) {
            // The position of the sliced array may change, and that array is compared itself.
            (Route::Slice(before), Route::Slice(now)) => before.index == now.index,
            _ => gives_same_values(before, now),
        })
    })
}

fn total_extent(header: &Header) -> u128 {
    header.variables.iter().flat_map(|variable| &variable.extent).map(|&len| len as u128).sum()
}

/// Whether `now` differs from `before` only by being longer along unlimited dimensions.
fn has_only_grown(before: &Variable, now: &Variable) -> bool {
    let before = without_descriptive_attributes(before);
    let mut cut_back = without_descriptive_attributes(now);
    let ndim = before.dimensions.len().min(cut_back.dimensions.len());
    for axis in (0..ndim).filter(|&axis| before.dimensions[axis].unlimited) {
        let len = &mut cut_back.dimensions[axis].len;
        *len = before.dimensions[axis].len.min(*len);
        cut_back.extent[axis] = before.extent[axis].min(cut_back.extent[axis]);
    }
    cut_back == before
}

/// A program that appends may keep attributes such as `actual_range` up to date.
fn without_descriptive_attributes(variable: &Variable) -> Variable {
    let mut variable = variable.clone();
    Arc::make_mut(&mut variable.attributes).retain(|(name, _)| Attribute::bears_on_values(name));
    variable
}
