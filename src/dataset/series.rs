//! A series: scanned files, in order.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::discover::{expand, natural_order};
use super::steps::{Times, time_candidates};
use super::time::TimeUnits;
use super::{StepDim, Steps, Time, VariableInfo, default_threads, values};
use crate::format::{NcFile, Variable};
use crate::{DType, Error, Reader, Result};

/// NetCDF files that hold one run of steps. Clones share one scan.
///
/// A series is a snapshot of its files' headers, and keeps none of them open.
///
/// ```
/// let series = ncfeed::Series::open("data/storm")?;
/// let steps = series.steps("T")?;
/// assert_eq!(steps.time(0).unwrap().to_string(), "2020-08-01T01:30:00");
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Clone)]
pub struct Series {
    /// Never empty.
    pub(super) members: Arc<[Member]>,
    pub(super) options: SeriesBuilder,
}

/// Options for opening a [`Series`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SeriesBuilder {
    reader: Reader,
    pub(super) step_dim: StepDim,
    pub(super) valid_range: bool,
    keep_order: bool,
    threads: usize,
}

/// A file of a series.
pub(super) struct Member {
    pub file: Arc<NcFile>,
    /// By the index of a variable that may be a time: its times, or why it has none.
    times: HashMap<usize, Result<Times, String>>,
    first_time: Option<Time>,
}

impl Series {
    /// Opens a file, a folder or a glob, and orders the files by their first times.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open([path])
    }

    /// Opens files in the order given.
    pub fn from_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::builder().keep_order(true).open(paths)
    }

    /// Starts from the default options.
    pub fn builder() -> SeriesBuilder {
        let (reader, step_dim, threads) = (Reader::Auto, StepDim::Auto, default_threads());
        SeriesBuilder { reader, step_dim, valid_range: true, keep_order: false, threads }
    }

    /// The files, in the order in which they are numbered.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.members.iter().map(|member| &*member.file.path)
    }

    /// The first file's format: `CDF-1`, `CDF-2`, `CDF-5` or `NetCDF-4`.
    pub fn format(&self) -> String {
        self.members[0].file.header.format.to_string()
    }

    /// The variables of the first file, groups included.
    pub fn variables(&self) -> Vec<VariableInfo> {
        (0..self.members[0].file.header.variables.len())
            .map(|at| VariableInfo::new(self, at))
            .collect()
    }

    /// One variable of the first file, by `name` or `group/name`.
    pub fn variable(&self, name: &str) -> Result<VariableInfo> {
        Ok(VariableInfo::new(self, self.members[0].file.find(name)?))
    }

    /// The one data variable, or an error that lists them if there is not exactly one.
    pub fn only_variable(&self) -> Result<VariableInfo> {
        let mut data = self.variables();
        data.retain(VariableInfo::is_data);
        if data.len() == 1 {
            return Ok(data.remove(0));
        }
        let names: Vec<&str> = data.iter().map(VariableInfo::name).collect();
        let (path, count) = (self.members[0].file.path.display(), names.len());
        let fault = format!(
            "{path} has {count} data variables, so name the one to load: {}",
            names.join(", ")
        );
        Err(Error::InvalidArgument(fault.trim_end_matches([':', ' ']).into()))
    }

    /// The steps of a variable through all files, with their times.
    pub fn steps(&self, variable: &str) -> Result<Steps> {
        let files = self.members.iter().map(|member| {
            let variable = &member.file.header.variables[member.file.find(variable)?];
            let axis = self.step_axis(member, variable);
            let times = member.times_of(variable, axis).ok().flatten();
            Ok((axis.map_or(1, |axis| variable.dimensions[axis].len), times.cloned()))
        });
        Ok(Steps::new(files.collect::<Result<Vec<_>>>()?))
    }

    pub(super) fn step_axis(&self, member: &Member, variable: &Variable) -> Option<usize> {
        self.options.step_dim.axis(&member.file.header, variable).map(|(axis, _)| axis)
    }

    pub(crate) fn file(&self, file: usize) -> Result<&Arc<NcFile>> {
        self.members.get(file).map(|member| &member.file).ok_or_else(|| {
            let count = self.members.len();
            Error::InvalidArgument(format!(
                "there is no file {file}: the series has {count}, numbered from 0"
            ))
        })
    }

    /// The decoded values of a variable of one dimension, as the bytes of `dtype`.
    pub(crate) fn read_axis(&self, file: usize, name: &str, dtype: DType) -> Result<Vec<u8>> {
        let file = self.file(file)?;
        let index = file.find(name)?;
        match file.header.variables[index].dimensions.len() {
            0 | 1 => values::converted(file, index, dtype, self.options.valid_range),
            rank => Err(Error::mismatch(
                &file.path,
                format!("{name} is no axis: it has {rank} dimensions"),
            )),
        }
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Series({} files from {})",
            self.members.len(),
            self.members[0].file.path.display()
        )
    }
}

impl SeriesBuilder {
    /// Which code reads the files. [`Reader::Auto`] by default.
    pub fn reader(self, reader: Reader) -> Self {
        Self { reader, ..self }
    }

    /// Which dimension is stepped along. [`StepDim::Auto`] by default.
    pub fn step_dim(self, step_dim: StepDim) -> Self {
        Self { step_dim, ..self }
    }

    /// Whether values outside `valid_range`, `valid_min` and `valid_max` are missing. They are by
    /// default, as in netCDF4-python; xarray keeps them.
    pub fn valid_range(self, valid_range: bool) -> Self {
        Self { valid_range, ..self }
    }

    /// Whether files stay in the order given, rather than in time order.
    pub fn keep_order(self, keep_order: bool) -> Self {
        Self { keep_order, ..self }
    }

    /// How many files are scanned at once. One for each core by default.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Scans files, folders and globs.
    pub fn open(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Series> {
        let paths = paths
            .into_iter()
            .map(|path| expand(path.as_ref()))
            .collect::<Result<Vec<_>>>()?
            .concat();
        if paths.is_empty() {
            return Err(Error::InvalidArgument("a series needs at least one file".into()));
        }
        let mut members = self.scan_all(&paths)?;
        if !self.keep_order {
            let key = |member: &Member| (member.first_time.is_none(), member.first_time);
            members.sort_by(|a, b| {
                key(a).cmp(&key(b)).then_with(|| natural_order(&a.file.path, &b.file.path))
            });
        }
        Ok(Series { members: members.into(), options: self })
    }

    /// The error is that of the earliest bad file, whichever thread finds it.
    fn scan_all(&self, paths: &[PathBuf]) -> Result<Vec<Member>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut scanned = Vec::new();
            loop {
                let at = next.fetch_add(1, Ordering::Relaxed);
                let Some(path) = paths.get(at) else { return scanned };
                let member =
                    self.scan(path).inspect_err(|_| next.store(paths.len(), Ordering::Relaxed));
                scanned.push((at, member));
            }
        };
        let mut scanned = thread::scope(|scope| {
            // A helper that cannot start leaves its share to the others.
            let spawn = |_| {
                thread::Builder::new().name("ncfeed-scan".into()).spawn_scoped(scope, work).ok()
            };
            let helpers: Vec<_> = (1..self.threads.min(paths.len())).filter_map(spawn).collect();
            let mut scanned = work();
            for helper in helpers {
                scanned
                    .extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            scanned
        });
        scanned.sort_by_key(|(at, _)| *at);
        scanned.into_iter().map(|(_, member)| member).collect()
    }

    fn scan(&self, path: &Path) -> Result<Member> {
        let file = Arc::new(NcFile::scan(path, self.reader)?);
        let header = &file.header;
        if let StepDim::Named(name) = &self.step_dim
            && !header.variables.iter().flat_map(|v| &v.dimensions).any(|d| d.name == *name)
        {
            return Err(Error::mismatch(
                path,
                format!("no variable has a dimension {name:?} to step along"),
            ));
        }
        let mut member =
            Member { file: Arc::clone(&file), times: HashMap::new(), first_time: None };
        let mut dated_size = 0;
        for variable in &header.variables {
            // Files are ordered by their time dimension, whatever is stepped along.
            let [own, automatic] =
                [&self.step_dim, &StepDim::Auto].map(|by| by.axis(header, variable).map(|a| a.0));
            for at in [own, automatic]
                .into_iter()
                .flat_map(|axis| time_candidates(header, variable, axis))
            {
                if let Entry::Vacant(entry) = member.times.entry(at) {
                    entry.insert(read_times(&file, at)?);
                }
            }
            // Where variables differ in their times, the largest speaks for the file.
            let size =
                variable.dimensions.iter().fold(1usize, |size, d| size.saturating_mul(d.len));
            let first = member
                .times_of(variable, automatic)
                .ok()
                .flatten()
                .and_then(|times| *times.first()?);
            if first.is_some() && size > dated_size {
                (member.first_time, dated_size) = (first, size);
            }
        }
        Ok(member)
    }
}

impl Member {
    /// Whether the steps that were scanned still have their times.
    pub fn has_same_times(&self) -> Result<bool> {
        for (&index, times) in &self.times {
            if read_times(&self.file, index)? != *times {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The times of a variable's steps: from its first candidate that decodes, or why none does.
    pub fn times_of(
        &self,
        variable: &Variable,
        axis: Option<usize>,
    ) -> Result<Option<&Times>, &str> {
        let candidates = time_candidates(&self.file.header, variable, axis);
        let outcomes = || candidates.iter().filter_map(|at| self.times.get(at));
        let best = outcomes().find(|times| times.is_ok()).or_else(|| outcomes().next());
        best.map(|times| times.as_ref().map_err(String::as_str)).transpose()
    }
}

/// The outer error is a fault of the file; the inner one leaves its data readable.
fn read_times(file: &Arc<NcFile>, index: usize) -> Result<Result<Times, String>> {
    let variable = &file.header.variables[index];
    let [units, calendar] =
        ["units", "calendar"].map(|name| variable.text(name).unwrap_or_default());
    let Some(parsed) = TimeUnits::parse(units, calendar) else {
        let calendar =
            if calendar.is_empty() { String::new() } else { format!(" in calendar {calendar:?}") };
        return Ok(Err(format!("{} has units {units:?}{calendar}", variable.name)));
    };
    // Archives copy a first file's valid range into every later one, so it is not applied.
    match values::decoded(file, index, false) {
        Ok(values) => Ok(Ok(values.into_iter().map(|value| parsed.time(value)).collect())),
        Err(Error::Unsupported { detail, .. }) => Ok(Err(detail)),
        Err(error) => Err(error),
    }
}
