//! A series: lists its files and variables, and looks a variable up by name.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::file_variable::FileVariable;
use super::scan::{Scan, VariableFiles};
use super::scanned_file::ScannedFile;
use super::skipped::Skipped;
use super::variable_info::VariableInfo;
use crate::dataset::cf::roles::data_variables;
use crate::{Error, Result};

/// NetCDF files that hold one run of steps. Clones share one scan.
///
/// A series is a snapshot of its files' headers, and keeps no file open. A variable may be in all of
/// the files or, as in CMIP, in a separate set of files.
///
/// ```
/// let series = ncfeed::Series::open("data/storm")?;
/// let steps = series.steps("T")?;
/// assert_eq!(steps.time(0).unwrap().to_string(), "2020-08-01T01:30:00");
/// assert_eq!(steps.nearest("2020-08-02T05:00".parse()?), Some(9));
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Clone)]
pub struct Series {
    /// One scan, or one for each series that was joined. Never empty.
    pub(in crate::dataset) scans: Arc<[Scan]>,
}

impl Series {
    /// All files, in order. [`Steps::paths`](crate::Steps::paths) gives the files of one variable.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files().map(ScannedFile::path).collect::<Vec<_>>().into_iter()
    }

    /// The files that [`SeriesBuilder::skip_bad_files`](crate::SeriesBuilder::skip_bad_files) left out.
    pub fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.scans.iter().flat_map(|scan| &scan.skipped)
    }

    /// The formats that occur among the files: `CDF-1`, `CDF-2`, `CDF-5` or `NetCDF-4`.
    pub fn formats(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let formats = self.files().map(|scanned| scanned.header().format);
        formats.filter(|format| seen.insert(*format)).map(|format| format.to_string()).collect()
    }

    /// The variables of all files, including those in groups.
    pub fn variables(&self) -> Vec<VariableInfo> {
        let mut variables = Vec::new();
        for scan in self.scans.iter() {
            for (scanned, indices) in scan.first_appearances() {
                let data_indices = data_variables(scanned.header());
                for index in indices {
                    let first = FileVariable::new(scanned, index);
                    variables.push(VariableInfo::new(scan, &first, data_indices.contains(&index)));
                }
            }
        }
        variables
    }

    /// Looks up one variable, by `name` or `group/name`.
    pub fn variable(&self, name: &str) -> Result<VariableInfo> {
        let VariableFiles { scan, files } = self.find(name)?;
        let first = &files[0];
        let is_data = data_variables(first.header()).contains(&first.index);
        Ok(VariableInfo::new(scan, first, is_data))
    }

    /// The only data variable. If there is not exactly one, the error lists them.
    pub fn only_variable(&self) -> Result<VariableInfo> {
        let mut variables = self.variables();
        variables.retain(VariableInfo::is_data);
        if variables.len() == 1 {
            return Ok(variables.remove(0));
        }
        let names: Vec<&str> = variables.iter().map(VariableInfo::name).collect();
        let message = format!(
            "the series of {} has {} data variables, so name the one to load: {}",
            self.first_path().display(),
            names.len(),
            names.join(", ")
        );
        Err(Error::InvalidArgument(message.trim_end_matches([':', ' ']).into()))
    }

    /// Looks up a variable by its full name, or else by a short name that only one scan has.
    pub(in crate::dataset) fn find(&self, name: &str) -> Result<VariableFiles<'_>> {
        let name = name.strip_prefix('/').unwrap_or(name);
        let by_full_name =
            self.scans.iter().find_map(|scan| scan.find(name.strip_prefix(&scan.prefix)?));
        if let Some(variable) = by_full_name {
            return Ok(variable);
        }
        let mut by_short_name: Vec<_> =
            self.scans.iter().filter_map(|scan| scan.find(name)).collect();
        if by_short_name.len() > 1 {
            let full_names: Vec<_> =
                by_short_name.iter().map(|variable| variable.scan.full_name(name)).collect();
            return Err(Error::InvalidArgument(format!(
                "{name} is in several joined series; name one of: {}",
                full_names.join(", ")
            )));
        }
        by_short_name.pop().ok_or_else(|| Error::UnknownVariable {
            path: self.first_path().into(),
            name: name.into(),
            known: self.variables().iter().map(|variable| variable.name().into()).collect(),
        })
    }

    /// The file that stands for the series in messages.
    pub(in crate::dataset) fn first_path(&self) -> &Path {
        self.scans[0].files[0].path()
    }

    fn files(&self) -> impl Iterator<Item = &ScannedFile> {
        self.scans.iter().flat_map(|scan| scan.files.iter().map(Arc::as_ref))
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Series({} files from {})", self.files().count(), self.first_path().display())
    }
}
