//! The public methods of [`Series`], which tie the catalog, the checks and the selection together.
//!
//! `join` is in `validate`, `refresh` is in `opening`, and `to_bytes` and `from_bytes` are in `persist`.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::catalog::{
    Allow, FileVariable, Scan, ScannedFile, Series, SeriesBuilder, Skipped, Steps, VariableFiles,
    VariableInfo,
};
use super::cf::roles::data_variables;
use super::cf::{Attributes, packing};
use super::select::{Channel, Dimension, Geometry, frame_dimensions};
use super::validate::{check_no_steps_lost, common_steps, consistency};
use crate::decode::Transform;
use crate::store::retry::with_reopening;
use crate::{DType, Error, Output, Result};

impl Series {
    /// Opens a file, a folder, a glob or an index, local or remote, and orders the files by their first times.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open([path])
    }

    /// Opens files in the order given.
    pub fn from_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::builder().keep_order(true).open(paths)
    }

    /// Starts from the default options.
    pub fn builder() -> SeriesBuilder {
        SeriesBuilder::new()
    }

    /// All files, in order. [`Steps::paths`] gives the files of one variable.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files().map(ScannedFile::path).collect::<Vec<_>>().into_iter()
    }

    /// The files that [`SeriesBuilder::skip_bad_files`] left out.
    pub fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.scans.iter().flat_map(|scan| &scan.skipped)
    }

    /// The formats that occur among the files: `CDF-1`, `CDF-2`, `CDF-5` or `NetCDF-4`.
    pub fn formats(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let formats = self.files().map(|scanned| scanned.header().format);
        formats.filter(|format| seen.insert(*format)).map(|format| format.to_string()).collect()
    }

    /// Reads the global attributes of one of [`Self::paths`]: those of its root group, sorted by name.
    pub fn global_attributes(&self, file: usize) -> Result<Attributes> {
        let scanned = self.files().nth(file).ok_or_else(|| {
            let count = self.files().count();
            Error::InvalidArgument(format!("there is no file {file}: the series has {count}"))
        })?;
        with_reopening(|| scanned.reopen()?.shown_global_attributes()).map(Attributes::new)
    }

    /// The variables of all files, including those in groups.
    pub fn variables(&self) -> Vec<VariableInfo> {
        self.describe_variables()
    }

    /// Looks up one variable, by `name` or `group/name`.
    pub fn variable(&self, name: &str) -> Result<VariableInfo> {
        let VariableFiles { scan, files } = self.find(name)?;
        let first = &files[0];
        let is_data = data_variables(first.header()).contains(&first.index);
        Ok(VariableInfo::new(scan, first, is_data))
    }

    /// The series of only the files that have a variable. Where variables have files of their own, as in CMIP,
    /// each set repeats the time coordinate; in this series the coordinate has the steps of that one variable.
    #[doc(hidden)]
    pub fn files_with(&self, variable: &str) -> Result<Self> {
        let VariableFiles { scan, files } = self.find(variable)?;
        let files = files.iter().map(|file| Arc::clone(&file.scanned)).collect();
        Ok(Self::of_scans([Scan { files, lookups: Arc::default(), ..scan.clone() }]))
    }

    /// The same series, with one more difference between its files [allowed](SeriesBuilder::allow).
    #[doc(hidden)]
    pub fn allowing(&self, difference: Allow) -> Self {
        let allowing =
            |scan: &Scan| Scan { options: scan.options.clone().allow(difference), ..scan.clone() };
        Self::of_scans(self.scans.iter().map(allowing).collect::<Vec<_>>())
    }

    /// The only data variable, or the only one that is not `f16`. If there is not exactly one, the error lists them.
    pub fn only_variable(&self) -> Result<VariableInfo> {
        let mut variables = self.variables();
        variables.retain(VariableInfo::is_data);
        let is_not_half = |variable: &&VariableInfo| variable.dtype() != Some(DType::F16);
        let not_half: Vec<_> = variables.iter().filter(is_not_half).collect();
        if let ([only], _) | (_, &[only]) = (&variables[..], &not_half[..]) {
            return Ok(only.clone());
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

    /// The steps of a variable through all of its files, with their times.
    pub fn steps(&self, variable: &str) -> Result<Steps> {
        let found = self.find(variable)?;
        // Aligning may read files. Only text needs it here, because text is read through its steps.
        let is_numeric = found.files[0].variable().dtype.is_some();
        let variable = if is_numeric { found } else { self.find_aligned(variable)? };
        check_no_steps_lost(&variable)?;
        Ok(variable.unchecked_steps())
    }

    /// The steps that the data variables share, or an error if their steps differ. Variables that do
    /// not change with time are ignored, unless there are no others.
    pub fn common_steps(&self) -> Result<Steps> {
        let mut variables = Vec::new();
        for variable in self.variables().iter().filter(|variable| variable.is_data()) {
            variables.push((variable.name().to_owned(), self.steps(variable.name())?));
        }
        common_steps(variables, self.first_path())
    }

    /// The dimensions of a channel's frames, with their coordinates, as its first file has them.
    pub fn dimensions(&self, channel: &Channel) -> Result<Vec<Dimension>> {
        frame_dimensions(&self.find_aligned(channel.variable())?.files[0], channel)
    }

    /// Where the points of a channel's frame at `step` lie. It checks the variable's files, so while playing
    /// prefer [`Field::geometry`](crate::Field::geometry).
    pub fn geometry(&self, channel: &Channel, step: usize) -> Result<Geometry> {
        Geometry::of_step(&self.find_aligned(channel.variable())?, channel, step)
    }

    /// Whether frames of `f32` round none of a channel's values, before they are normalised.
    pub(crate) fn is_exact_in_f32(&self, channel: &Channel) -> Result<bool> {
        let is_unpacked_in_f32 = |file: &FileVariable| {
            let decoding =
                packing::decoding(&file.scanned.metadata, file.variable(), Output::F32, false);
            decoding.is_ok_and(|decoding| !decoding.narrows())
        };
        let files = self.find(channel.variable())?.files;
        Ok(channel.transform() == Transform::IDENTITY && files.iter().all(is_unpacked_in_f32))
    }

    /// Checks that a variable can be loaded, as building a buffer does: that its files agree in
    /// their grid, units and calendar, and do not overlap in time.
    pub fn check(&self, variable: &str) -> Result<()> {
        let variable = self.find_aligned(variable)?;
        check_no_steps_lost(&variable)?;
        consistency::check(&variable.files, &variable.scan.options)
    }
}
