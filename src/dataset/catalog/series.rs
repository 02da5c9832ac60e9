//! What a series holds, and how a variable is looked up in it. `series_api.rs` has its public methods.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::align::align;
use super::scan::{Scan, VariableFiles};
use super::scanned_file::ScannedFile;
use super::variable_info::VariableInfo;
use crate::dataset::cf::roles::data_variables;
use crate::{Error, Result};

/// NetCDF files that hold one run of steps. Clones share one scan.
///
/// A series is a snapshot of its files' headers, and keeps no local file open. A variable may be in all of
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
    read_context: Arc<ReadContext>,
}

/// What reads keep between calls. Its type is that of a higher layer.
type ReadContext = Mutex<Option<Box<dyn Any + Send>>>;

impl Series {
    pub(in crate::dataset) fn of_scans(scans: impl Into<Arc<[Scan]>>) -> Self {
        Self { scans: scans.into(), read_context: Arc::default() }
    }

    pub(crate) fn read_context(&self) -> &ReadContext {
        &self.read_context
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
            known: self
                .describe_variables()
                .iter()
                .map(|variable| variable.name().into())
                .collect(),
        })
    }

    /// As [`Self::find`], with the frames aligned if the options ask for it. That may read coordinates.
    pub(in crate::dataset) fn find_aligned(&self, name: &str) -> Result<VariableFiles<'_>> {
        let variable = self.find(name)?;
        if variable.scan.options.align { align(variable) } else { Ok(variable) }
    }

    /// Each variable of each scan, as the first file that has it describes it.
    pub(in crate::dataset) fn describe_variables(&self) -> Vec<VariableInfo> {
        let mut variables = Vec::new();
        for scan in self.scans.iter() {
            for (file_number, indices) in scan.first_appearances() {
                let data_indices = data_variables(scan.files[file_number].header());
                for index in indices {
                    let first = scan.file_variable(file_number, index);
                    let is_data = data_indices.binary_search(&index).is_ok();
                    variables.push(VariableInfo::new(scan, &first, is_data));
                }
            }
        }
        variables
    }

    /// The file that stands for the series in messages.
    pub(in crate::dataset) fn first_path(&self) -> &Path {
        self.scans[0].files[0].path()
    }

    pub(in crate::dataset) fn files(&self) -> impl Iterator<Item = &ScannedFile> {
        self.scans.iter().flat_map(|scan| scan.files.iter().map(Arc::as_ref))
    }
}

impl fmt::Debug for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Series({} files from {})", self.files().count(), self.first_path().display())
    }
}
