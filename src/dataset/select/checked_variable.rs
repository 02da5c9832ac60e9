//! A variable whose files have been checked once, and of which many regions and steps are then read.
//!
//! Resolving a channel takes time for each file. Here only the files that hold the wanted steps are resolved.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::channel::Channel;
use super::file_selection::FileSelection;
use super::output::OutputOptions;
use super::resolved_channel::{ResolvedChannel, checked_steps};
use crate::dataset::catalog::{FileVariable, Scan, Series, Steps, VariableFiles};
use crate::dataset::cf::roles::data_variables;
use crate::format::limits;
use crate::{Error, Result};

/// All that a [`CheckedVariable`] depends on in a channel.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct VariableKey {
    variable: String,
    is_static: Option<bool>,
}

impl VariableKey {
    pub fn of(channel: &Channel) -> Self {
        Self { variable: channel.variable().into(), is_static: channel.is_static }
    }
}

pub(crate) struct CheckedVariable {
    pub steps: Steps,
    /// Whether the first step stands for all steps.
    pub is_static: bool,
    pub has_times: bool,
    /// Whether it is a dimension's coordinate, whose copies the check of a grid compares.
    is_coordinate: bool,
    /// The length of all its files.
    file_bytes: u64,
    scan: Scan,
}

impl CheckedVariable {
    pub fn new(series: &Series, channel: &Channel) -> Result<Self> {
        let variable = series.find_aligned(channel.variable())?;
        let is_static = channel.is_static.unwrap_or_else(|| is_static_by_default(&variable));
        let steps = checked_steps(&variable, channel, is_static)?;
        let file_bytes = steps.files.iter().map(|file| file.scanned.metadata.bytes());
        Ok(Self {
            is_static,
            has_times: steps.calendar().is_some(),
            is_coordinate: steps.files[0].variable().is_coordinate(),
            file_bytes: file_bytes.fold(0, u64::saturating_add),
            scan: variable.scan.clone(),
            steps,
        })
    }

    /// Refuses far more steps than the files can hold, before listing them takes memory.
    pub fn check_plausible_step_count(&self, count: usize) -> Result<()> {
        let first = &self.steps.files[0];
        let name = first.variable_name();
        limits::check_plausible_size(first.path(), self.file_bytes, name, [count, 0], false)
    }

    /// For a static variable in several files, the step of the copy that must equal the first.
    pub fn copy_to_compare(&self) -> Option<usize> {
        (self.steps.files.len() > 1 && !self.is_coordinate).then(|| self.steps.len() - 1)
    }

    /// The error for a copy that does not equal the first.
    pub fn copies_differ(&self) -> Error {
        let files = &self.steps.files;
        files[files.len() - 1].mismatch(format!(
            "{} has no time, but is not the same as in {}; make it a static channel if the \
             first file's is meant, or say that it is not static if each file's is",
            files[0].variable_name(),
            files[0].path().display()
        ))
    }

    /// The channel in the files that hold `steps`, and what each of those files contributes to the frames. The
    /// steps must exist, and may have any order and repeat.
    pub fn select(
        &self,
        channel: &Channel,
        output: OutputOptions,
        steps: &[usize],
    ) -> Result<(ResolvedChannel, Vec<FileSelection>)> {
        let (subset, steps) = self.steps.in_files_of(steps);
        let distinct_count = steps.len().min(subset.len());
        let first = &self.steps.files[0];
        let resolved =
            ResolvedChannel::of_steps(&self.scan, first, subset, channel, self.is_static, output)?;
        resolved.check_plausible_size(distinct_count)?;
        let byte_count = resolved.frame_bytes().saturating_mul(steps.len());
        if isize::try_from(byte_count).is_err() {
            return Err(Error::out_of_host_memory(byte_count));
        }

        let mut by_file: BTreeMap<usize, FileSelection> = BTreeMap::new();
        let mut first_frame = 0;
        for ascending in steps.chunk_by(|earlier, later| earlier < later) {
            for mut selection in resolved.file_selections(&ascending.iter().copied().collect()) {
                let offset = (first_frame * resolved.frame_len()) as u64;
                selection.boxes.iter_mut().for_each(|part| part.target += offset);
                match by_file.entry(selection.file_number) {
                    Entry::Occupied(known) => known.into_mut().boxes.append(&mut selection.boxes),
                    Entry::Vacant(entry) => drop(entry.insert(selection)),
                }
            }
            first_frame += ascending.len();
        }
        Ok((resolved, by_file.into_values().collect()))
    }
}

/// As if the variable were loaded together with the data variables of its scan. If none of those has steps,
/// each file is one step of them.
fn is_static_by_default(variable: &VariableFiles<'_>) -> bool {
    let VariableFiles { scan, files } = variable;
    let has_stepped_data = |file_number: usize| {
        let indices = data_variables(scan.files[file_number].header());
        indices.into_iter().any(|index| !scan.file_variable(file_number, index).looks_static())
    };
    let is_data = || data_variables(files[0].header()).contains(&files[0].index);
    files.iter().all(FileVariable::looks_static)
        && (!is_data() || scan.variable_index().first_files().any(has_stepped_data))
}
