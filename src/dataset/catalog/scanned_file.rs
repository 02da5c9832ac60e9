//! One file of a series: its metadata, and the times and coordinates that the scan read from it.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::dating::{Dating, DatingOptions, Stepping, date_file};
use super::file_times::{DecodedTimes, TimeEntry, TimeReader};
use super::whole_variable;
use crate::dataset::cf::Time;
use crate::format::{FileMetadata, OpenFile};
use crate::layout::{Header, Variable};
use crate::store::retry::with_reopening;
use crate::{DType, Error, Result};

/// The scan reads coordinates up to this length. Longer ones are read when they are needed.
const MAX_SCANNED_COORDINATE_LEN: usize = 1 << 14;

/// An *index* is a position in the header's variables, and an *entry* one in `time_entries`.
pub(crate) struct ScannedFile {
    pub metadata: Arc<FileMetadata>,
    /// One per variable. Files with the same structure share the list.
    pub stepping: Arc<[Stepping]>,
    /// Every source of times that was tried, in that order.
    pub time_entries: Vec<TimeEntry>,
    /// The entry of the largest variable that has times of its own.
    pub primary_time_entry: Option<usize>,
    /// The entry that dates the file as a whole, where its main variable has no times. A variable
    /// with this entry may still be static.
    pub file_time_entry: Option<usize>,
    /// The coordinates read so far. Files on the same grid share the list.
    pub coordinates: Mutex<Arc<Vec<CachedCoordinate>>>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct CachedCoordinate {
    pub index: usize,
    pub values: Arc<[f64]>,
}

impl ScannedFile {
    /// Reads the file's times, and optionally its short coordinates. Whatever equals its counterpart
    /// in the `previous` file is shared with that file.
    pub(super) fn new(
        open: &OpenFile,
        options: &DatingOptions<'_>,
        with_coordinates: bool,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let Dating { stepping, mut entries, primary_entry, file_entry } = date_file(open, options)?;
        entries.shrink_to_fit();
        let mut scanned = Self {
            metadata: Arc::clone(&open.file),
            stepping: match previous {
                Some(previous) if *previous.stepping == *stepping => Arc::clone(&previous.stepping),
                _ => stepping.into(),
            },
            time_entries: entries,
            primary_time_entry: primary_entry,
            file_time_entry: file_entry,
            coordinates: Mutex::default(),
        };
        if with_coordinates {
            scanned.cache_short_coordinates(open, previous);
        }
        Ok(scanned)
    }

    /// Whether all indices, entries and axes are in range, and each coordinate has the length that
    /// the header gives. A scan guarantees this; a restored file must be checked.
    pub fn is_consistent(&self) -> bool {
        let variables = &self.header().variables;
        let is_valid_entry =
            |entry: Option<usize>| entry.is_none_or(|entry| entry < self.time_entries.len());
        let is_valid_stepping = |(stepping, variable): (&Stepping, &Arc<Variable>)| {
            let mut axes = stepping.step_axis.into_iter().chain(stepping.time_axis);
            is_valid_entry(stepping.time_entry) && axes.all(|axis| axis < variable.dimensions.len())
        };
        let is_valid_coordinate = |coordinate: &CachedCoordinate| {
            let variable = variables.get(coordinate.index);
            variable.is_some_and(|variable| variable.elements() == coordinate.values.len())
        };
        self.header().is_consistent()
            && self.stepping.len() == variables.len()
            && self.stepping.iter().zip(variables.iter()).all(is_valid_stepping)
            && is_valid_entry(self.primary_time_entry)
            && is_valid_entry(self.file_time_entry)
            && self
                .time_entries
                .iter()
                .flat_map(|entry| entry.source.indices())
                .all(|index| index < variables.len())
            && self.coordinates.lock().iter().all(is_valid_coordinate)
    }

    /// Reading these now saves opening every file again to compare grids.
    fn cache_short_coordinates(&mut self, open: &OpenFile, previous: Option<&Self>) {
        let mut coordinates = Vec::new();
        let mut values_read = 0;
        for (index, variable) in open.file.header.variables.iter().enumerate() {
            // An error is ignored here. It is reported if the coordinate is needed, and read again.
            if variable.is_coordinate()
                && variable.elements() <= MAX_SCANNED_COORDINATE_LEN
                && self.stepping[index].time_axis.is_none()
                && whole_variable::check_len(open, index, values_read).is_ok()
                && let Ok(values) = read_coordinate(open, index)
            {
                values_read += values.len();
                let values = match previous.and_then(|file| file.cached_coordinate(index)) {
                    Some(previous_values) if previous_values == values => previous_values,
                    _ => values,
                };
                coordinates.push(CachedCoordinate { index, values });
            }
        }
        *self.coordinates.get_mut() = match previous.map(|file| file.coordinates.lock().clone()) {
            Some(previous_list) if *previous_list == coordinates => previous_list,
            _ => coordinates.into(),
        };
    }

    /// The path as the caller gave it.
    pub fn path(&self) -> &Path {
        &self.metadata.path
    }

    pub fn header(&self) -> &Header {
        &self.metadata.header
    }

    /// What the file is ordered by: the first of its primary times, or else the time of the whole file.
    pub fn first_time(&self) -> Option<Time> {
        let times = self.times_at(self.primary_time_entry.or(self.file_time_entry)).ok()??;
        Some(times.first)
    }

    /// The times of the largest variable that has times of its own.
    pub fn primary_times(&self) -> Option<&DecodedTimes> {
        self.times_at(self.primary_time_entry).ok()?
    }

    /// The times of a variable's steps, or the reason why they cannot be decoded.
    pub fn times_of(&self, index: usize) -> Result<Option<&DecodedTimes>, &str> {
        self.times_at(self.stepping[index].time_entry)
    }

    /// The variable that holds the times of a variable's steps, whether they can be decoded or not.
    pub fn time_variable_of(&self, index: usize) -> Option<&Variable> {
        let entry = self.stepping[index].time_entry?;
        Some(&self.header().variables[self.time_entries[entry].source.indices().next()?])
    }

    /// Whether a variable has times in a calendar that the file states.
    pub fn states_calendar_of(&self, index: usize) -> bool {
        self.stepping[index].time_entry.is_some_and(|entry| {
            let TimeEntry { source, times } = &self.time_entries[entry];
            times.is_ok() && source.states_calendar(self.header())
        })
    }

    fn times_at(&self, entry: Option<usize>) -> Result<Option<&DecodedTimes>, &str> {
        let Some(entry) = entry else { return Ok(None) };
        self.time_entries[entry].times.as_ref().map(Some).map_err(String::as_str)
    }

    pub fn cached_coordinate(&self, index: usize) -> Option<Arc<[f64]>> {
        let coordinates = self.coordinates.lock();
        let cached = coordinates.iter().find(|coordinate| coordinate.index == index)?;
        Some(Arc::clone(&cached.values))
    }

    pub fn cache_coordinate(&self, index: usize, values: Arc<[f64]>) {
        if self.cached_coordinate(index).is_none() {
            Arc::make_mut(&mut self.coordinates.lock()).push(CachedCoordinate { index, values });
        }
    }

    /// The values of a 1-D variable, from the cache or else from the file.
    pub fn coordinate(&self, index: usize) -> Result<Arc<[f64]>> {
        match self.cached_coordinate(index) {
            Some(values) => Ok(values),
            None => with_reopening(|| read_coordinate(&self.reopen()?, index)),
        }
    }

    /// Opens the file again, and fails as [`Self::check_unchanged`] does.
    pub fn reopen(&self) -> Result<OpenFile> {
        let open = self.metadata.open()?;
        self.check_unchanged(&open)?;
        Ok(open)
    }

    /// Refuses the open file unless it holds what was scanned, perhaps with steps appended.
    pub fn check_unchanged(&self, open: &OpenFile) -> Result<()> {
        open.check_header()?;
        // A store's times are in chunks, which can be rewritten under an unchanged root.
        if !open.differs_from_scan() && !self.metadata.is_zarr_store() {
            return Ok(());
        }
        // Only the times tell appended steps from a longer file that was copied over this one.
        let mut reader = TimeReader::new(open);
        for entry in &self.time_entries {
            if !entry.is_unchanged(&mut reader)? {
                return Err(Error::Changed { path: self.path().into() });
            }
        }
        // An object that an index lists may be a copy of the scanned one, so it has no ETag to vouch for it.
        // Nor has a Zarr store that was written to.
        if open.differs_from_scan() && (self.metadata.is_remote() || self.metadata.is_zarr_store())
        {
            let coordinates = Arc::clone(&self.coordinates.lock());
            for CachedCoordinate { index, values } in coordinates.iter() {
                let now = read_coordinate(open, *index)?;
                if bytemuck::cast_slice::<_, u64>(&now) != bytemuck::cast_slice::<_, u64>(values) {
                    return Err(Error::Changed { path: self.path().into() });
                }
            }
        }
        Ok(())
    }
}

fn read_coordinate(open: &OpenFile, index: usize) -> Result<Arc<[f64]>> {
    let bytes = whole_variable::read_as(open, index, DType::F64, false)?;
    Ok(bytes.chunks_exact(size_of::<f64>()).map(bytemuck::pod_read_unaligned).collect())
}
