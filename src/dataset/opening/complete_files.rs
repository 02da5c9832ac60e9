//! Finds the files that a running program has finished with, without getting in its way.
//!
//! A scan counts only if no program had the file open for writing before it or after it, and the file did
//! not change in between. No lock is taken, and libnetcdf, which would take one, is never called.
//!
//! If the caller promises that steps are written in order, a classic file that is open counts too, without
//! its last record.
//!
//! Nothing tells which steps of a fixed dimension are written. So a file that has several counts only once
//! its writer has gone on to a later file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::{HashMap, HashSet};

use crate::dataset::catalog::{
    Origin, Scan, ScanFn, ScannedFile, SeriesBuilder, Skipped, Writer, expand_all,
};
use crate::dataset::cf::roles::data_variables;
use crate::store::{FileLocation, FileVersion, Stores, is_url};
use crate::{Error, Reader, Result};

/// The coarsest clock of a file system. A write within so long of the last may leave the version as it is.
const MTIME_RESOLUTION_SECONDS: u64 = 2;

/// The complete files of one call to `open`, as they were last found.
pub(super) struct CompleteFiles {
    options: SeriesBuilder,
    origin: Origin,
    /// A file that has gone stays here, so that steps keep their numbers.
    files: Vec<Arc<ScannedFile>>,
    /// The files whose version does not vouch for their scan, so that they are scanned again.
    unsettled: HashSet<PathBuf>,
    skipped: Vec<Skipped>,
    /// Why the first incomplete file is not taken.
    pub awaited: Option<Error>,
}

impl CompleteFiles {
    pub fn new(options: SeriesBuilder, origin: Origin, known: &[Arc<ScannedFile>]) -> Result<Self> {
        if options.reader == Reader::Library {
            let fault = "files cannot be followed with the library reader, because libnetcdf's lock \
                         would make their writer fail";
            return Err(Error::InvalidArgument(fault.into()));
        }
        if !options.follows {
            check_none_awaits_successor(known)?;
        }
        let last = known.last().map(|file| file.metadata.absolute.clone());
        Ok(Self {
            options: SeriesBuilder { reader: Reader::Direct, follows: true, ..options },
            origin,
            files: known.to_vec(),
            unsettled: last.into_iter().collect(),
            skipped: Vec::new(),
            awaited: None,
        })
    }

    /// Looks at the files again, and says whether any is new or has changed.
    pub fn update(&mut self) -> Result<bool> {
        let stores = self.origin.stores.clone();
        let is_remote = self.origin.sources.iter().any(|source| is_url(&source.absolute));
        let _connections = is_remote.then(|| stores.stay_connected());
        self.awaited = None;
        let mut files = self.files.clone();
        let mut numbers: HashMap<PathBuf, usize> =
            files.iter().map(|file| file.metadata.absolute.clone()).zip(0..).collect();
        let listed = self.list_without_holes(&numbers)?;
        let locations = self.in_need_of_scan(&listed, &numbers);
        let takes_open_files = self.options.follows_open_files;
        let scan = |location: &FileLocation, scan: &mut ScanFn<'_>| {
            scan_finished_steps(location, scan, takes_open_files)
        };
        let (outcomes, writers): (Vec<_>, Vec<_>) =
            self.options.scan_apart(&locations, scan)?.into_iter().unzip();

        let is_complete =
            |&position: &usize| outcomes[position].is_ok() && writers[position] == Writer::Gone;
        let last_complete = (0..outcomes.len()).rfind(is_complete);
        let held_back = self.awaiting_successor(&listed, &outcomes, &numbers);
        let mut has_changed = false;
        for (position, (location, outcome)) in locations.iter().zip(outcomes).enumerate() {
            let number = numbers.get(&location.absolute).copied();
            // The steps of a later file would take the numbers of those that are yet to come.
            if number.is_none() && self.awaited.is_some() {
                continue;
            }
            let scanned = match outcome {
                Ok(scanned) => scanned,
                Err(error) => {
                    let has_successor = last_complete.is_some_and(|last| last > position);
                    self.note_failure(error, number.map(|number| &*files[number]), has_successor)?;
                    continue;
                }
            };
            check_can_be_followed(&scanned)?;
            let is_open = writers[position] == Writer::AtWork;
            if is_open {
                self.awaited.get_or_insert(being_written(location));
            }
            if held_back.contains(&location.absolute) {
                continue;
            }
            match is_open || is_recent(&scanned.metadata.version) {
                true => self.unsettled.insert(location.absolute.clone()),
                false => self.unsettled.remove(&location.absolute),
            };
            match number {
                Some(number) if is_same_scan(&files[number], &scanned) => continue,
                // A writer that has opened the file again has not yet begun its next step.
                Some(number) if is_open && has_fewer_records(&scanned, &files[number]) => continue,
                Some(number) => files[number] = scanned,
                None => {
                    numbers.insert(location.absolute.clone(), files.len());
                    files.push(scanned);
                }
            }
            has_changed = true;
        }
        // Only now, because these files do not hold back those of other variables.
        if let Some(path) = held_back.into_iter().next() {
            let mend = "its step dimension is fixed, so its steps follow when a later file has been \
                        written; an unlimited dimension avoids the wait";
            self.awaited.get_or_insert(Error::BeingWritten { path, mend });
        }
        self.files = files;
        Ok(has_changed)
    }

    /// The absolute paths of the new files among `outcomes` that have to wait for a later file.
    fn awaiting_successor(
        &self,
        listed: &[FileLocation],
        outcomes: &[Result<Arc<ScannedFile>>],
        known: &HashMap<PathBuf, usize>,
    ) -> Vec<PathBuf> {
        let is_new = |file: &ScannedFile| !known.contains_key(&file.metadata.absolute);
        let scanned = outcomes.iter().flatten();
        if !scanned.clone().any(|file| is_new(file) && has_fixed_steps(file)) {
            return Vec::new();
        }
        let by_path: HashMap<&Path, _> =
            self.files.iter().chain(scanned).map(|file| (&*file.metadata.absolute, file)).collect();
        let files: Vec<_> = listed
            .iter()
            .filter_map(|location| by_path.get(&*location.absolute).map(|&file| Arc::clone(file)))
            .collect();
        (0..files.len())
            .filter(|&position| is_new(&files[position]) && awaits_successor(&files, position))
            .map(|position| files[position].metadata.absolute.clone())
            .collect()
    }

    /// The files in order, or `None` while there is none.
    pub fn to_scan(&self) -> Result<Option<Scan>> {
        if self.files.is_empty() {
            return Ok(None);
        }
        let by_path: HashMap<&Path, _> =
            self.files.iter().map(|file| (&*file.metadata.absolute, file)).collect();
        let locations: Vec<_> = self.files.iter().map(|file| file.metadata.location()).collect();
        let find = |location: &FileLocation| Some(Arc::clone(by_path[&*location.absolute]));
        // One thread, since nothing is read.
        let options = self.options.clone().threads(1);
        let scan = options.scan(self.origin.clone(), &locations, true, find)?;
        Ok(Some(Scan { skipped: self.skipped.clone(), options: self.options.clone(), ..scan }))
    }

    /// A listing may miss a file that is made while it runs, and yet have a later one. So new files count
    /// only as far as two listings agree.
    fn list_without_holes(&mut self, known: &HashMap<PathBuf, usize>) -> Result<Vec<FileLocation>> {
        let is_known = |location: &FileLocation| known.contains_key(&location.absolute);
        let first = self.list()?;
        if first.iter().all(is_known) {
            return Ok(first);
        }
        let first: HashSet<_> = first.into_iter().map(|location| location.absolute).collect();
        let mut second = self.list()?;
        let mut agrees = true;
        second.retain(|location| {
            agrees &= is_known(location) || first.contains(&location.absolute);
            agrees || is_known(location)
        });
        Ok(second)
    }

    fn list(&mut self) -> Result<Vec<FileLocation>> {
        let mut listed = Vec::new();
        for source in self.origin.sources.iter() {
            match expand_all(&[source.path()], &self.origin.stores, &self.options) {
                Ok(expansions) => listed.extend(expansions.concat()),
                Err(error @ Error::NoFiles { .. }) if self.files.is_empty() => {
                    self.awaited = Some(error);
                    return Ok(Vec::new());
                }
                Err(Error::NoFiles { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(listed)
    }

    fn in_need_of_scan(
        &self,
        listed: &[FileLocation],
        numbers: &HashMap<PathBuf, usize>,
    ) -> Vec<FileLocation> {
        let is_new = |location: &FileLocation| !numbers.contains_key(&location.absolute);
        let is_as_scanned = |location: &FileLocation| {
            let file = &self.files[numbers[&location.absolute]].metadata;
            file.reader == Reader::Direct
                && !self.unsettled.contains(&location.absolute)
                && location.cache_tag().is_ok_and(|tag| tag.version == file.version)
        };
        // The file before a new one may be open still, with steps that its writer has not flushed.
        let needs_scan = |&(position, location): &(usize, &FileLocation)| {
            is_new(location)
                || listed.get(position + 1).is_some_and(is_new)
                || !is_as_scanned(location)
        };
        listed.iter().enumerate().filter(needs_scan).map(|(_, location)| location.clone()).collect()
    }

    /// Waits for a file that cannot be scanned, unless its writer has gone on to a later one. A file that
    /// is `known` keeps its earlier scan.
    fn note_failure(
        &mut self,
        error: Error,
        known: Option<&ScannedFile>,
        has_successor: bool,
    ) -> Result<()> {
        let needs_library = known.is_some_and(|file| {
            file.metadata.reader != Reader::Direct
                && !file.header().variables.iter().all(|variable| variable.is_direct())
        });
        if error.bad_file().is_none() || needs_library {
            return Err(error);
        }
        let may_become_complete = match &error {
            Error::BeingWritten { .. } => true,
            // A file that a listing had may have been renamed since. A path that was given must exist.
            Error::Io { path, cause, .. } if cause.kind() == ErrorKind::NotFound => {
                let absolute = Stores::absolute(path)?;
                self.origin.sources.iter().all(|source| source.absolute != absolute)
            }
            Error::Io { .. } => false,
            _ => !has_successor,
        };
        if may_become_complete {
            self.awaited.get_or_insert(error);
        } else if !self.options.skip_bad_files || known.is_some() {
            return Err(error);
        } else if self.skipped.iter().all(|file| file.error().path() != error.path()) {
            log::warn!("skipped {error}");
            self.skipped.push(Skipped::whole_file(error));
        }
        Ok(())
    }
}

/// The scan of the steps that are complete, and whether the writer is at work on another.
fn scan_finished_steps(
    location: &FileLocation,
    scan: &mut ScanFn<'_>,
    takes_open_files: bool,
) -> (Result<Arc<ScannedFile>>, Writer) {
    match scan_at_rest(location, scan) {
        Err(error @ Error::BeingWritten { .. }) if takes_open_files => {
            (scan(Writer::AtWork).or(Err(error)), Writer::AtWork)
        }
        outcome => (outcome, Writer::Gone),
    }
}

/// Runs `scan`, and takes whatever it gives for a sign of writing unless the file was at rest throughout.
fn scan_at_rest(location: &FileLocation, scan: &mut ScanFn<'_>) -> Result<Arc<ScannedFile>> {
    // An object is never changed in place, and a Zarr store is only scanned to be refused.
    if location.is_remote() || location.store.document().is_some() {
        return scan(Writer::Gone);
    }
    let before = version_at_rest(location)?;
    let outcome = scan(Writer::Gone);
    if version_at_rest(location)? == before { outcome } else { Err(being_written(location)) }
}

/// The file's version, unless a program has it open for writing.
pub(super) fn version_at_rest(location: &FileLocation) -> Result<FileVersion> {
    let handle = location.open()?;
    match handle.has_writer() {
        true => Err(being_written(location)),
        false => handle.stat().map_err(|cause| location.error(cause)),
    }
}

fn being_written(location: &FileLocation) -> Error {
    let mend = "its steps follow when the program that writes it has closed it";
    Error::BeingWritten { path: location.path.clone(), mend }
}

fn check_can_be_followed(file: &ScannedFile) -> Result<()> {
    let fault =
        "a Zarr store cannot be followed, because nothing tells when a step of it is complete";
    if file.metadata.is_zarr_store() { Err(Error::unsupported(file.path(), fault)) } else { Ok(()) }
}

/// A series that was opened without `follow` has taken every file, and cannot give one up.
fn check_none_awaits_successor(files: &[Arc<ScannedFile>]) -> Result<()> {
    let fault = "its step dimension is fixed, so nothing tells which steps are written; open the \
                 series with follow, or use an unlimited dimension";
    match (0..files.len()).find(|&position| awaits_successor(files, position)) {
        Some(position) => Err(Error::unsupported(files[position].path(), fault)),
        None => Ok(()),
    }
}

/// Whether a file has fixed steps, and no later file has any of its variables. Files are compared by
/// their times, and else by their positions.
fn awaits_successor(files: &[Arc<ScannedFile>], position: usize) -> bool {
    let file = &files[position];
    let is_successor = |other_position: usize| {
        let other = &files[other_position];
        let is_later = match file.first_time().zip(other.first_time()) {
            Some((time, other_time)) => (other_time, other_position) > (time, position),
            None => other_position > position,
        };
        let is_in_other = |(index, _): (usize, _)| {
            other.header().find(&file.header().variables[index].name).is_some()
        };
        is_later && step_axes(file).any(is_in_other)
    };
    has_fixed_steps(file) && !(position + 1..files.len()).chain(0..position).any(is_successor)
}

/// Whether a variable has several steps along a dimension of fixed length.
fn has_fixed_steps(file: &ScannedFile) -> bool {
    step_axes(file).any(|(index, axis)| {
        let dimension = &file.header().variables[index].dimensions[axis];
        !dimension.unlimited && dimension.len > 1
    })
}

/// The index and the step axis of each data variable that has one.
fn step_axes(file: &ScannedFile) -> impl Iterator<Item = (usize, usize)> {
    let indices = data_variables(file.header()).into_iter();
    indices.filter_map(|index| Some((index, file.stepping[index].step_axis?)))
}

fn is_recent(version: &FileVersion) -> bool {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    version.modified_seconds.abs_diff(now as i64) <= MTIME_RESOLUTION_SECONDS
}

fn has_fewer_records(a: &ScannedFile, b: &ScannedFile) -> bool {
    a.header().record_count() < b.header().record_count()
}

fn is_same_scan(a: &ScannedFile, b: &ScannedFile) -> bool {
    a.metadata.version == b.metadata.version
        && a.metadata.reader == b.metadata.reader
        && a.header().variables == b.header().variables
}
