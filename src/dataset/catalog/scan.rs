//! The result of scanning one list of paths, and the files in it that have a given variable.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::file_sets::FileSets;
use super::file_variable::FileVariable;
use super::options::SeriesBuilder;
use super::origin::Origin;
use super::scanned_file::ScannedFile;
use super::skipped::Skipped;
use super::steps::Steps;
use super::variable_index::VariableIndex;
use crate::dataset::cf::Time;

/// The files of one call to `open`.
#[derive(Clone)]
pub(crate) struct Scan {
    /// What the names of its variables start with: nothing, or a name and a slash for each join.
    pub prefix: String,
    /// In order, and never empty.
    pub files: Arc<[Arc<ScannedFile>]>,
    pub skipped: Vec<Skipped>,
    pub options: SeriesBuilder,
    pub origin: Origin,
    /// After a join on common times, the only times whose steps count.
    pub kept_times: Option<Arc<HashSet<Time>>>,
    pub lookups: Arc<Lookups>,
}

/// What is derived from a scan's files on first use.
#[derive(Default)]
pub(crate) struct Lookups {
    variable_index: OnceLock<VariableIndex>,
    file_sets: OnceLock<FileSets>,
}

/// One variable, in each file of a scan that has it.
pub(crate) struct VariableFiles<'a> {
    pub scan: &'a Scan,
    /// In order, and never empty.
    pub files: Arc<[FileVariable]>,
}

impl Scan {
    pub fn variable_index(&self) -> &VariableIndex {
        self.lookups.variable_index.get_or_init(|| VariableIndex::new(&self.files))
    }

    pub fn file_sets(&self) -> &FileSets {
        self.lookups.file_sets.get_or_init(|| FileSets::new(&self.files))
    }

    /// The variable at `index` of a file's header, as the scan's options present it.
    pub fn file_variable(&self, file_number: usize, index: usize) -> FileVariable {
        let variable = FileVariable::new(&self.files[file_number], index);
        match &self.options.coalesce {
            Some(dimension) => variable.coalescing(dimension),
            None => variable,
        }
    }

    /// Looks up a variable by its name in the files, without the prefix.
    pub fn find(&self, name: &str) -> Option<VariableFiles<'_>> {
        let found = self.variable_index().files_with(name).into_iter();
        let mut files: Vec<FileVariable> =
            found.map(|(file_number, index)| self.file_variable(file_number, index)).collect();
        // A variable's times need not be those that its files are ordered by.
        if !self.options.keep_order && files.iter().all(|file| file.times().is_some()) {
            files.sort_by_key(|file| file.times().map(|times| times.first));
        }
        (!files.is_empty()).then(|| VariableFiles { scan: self, files: files.into() })
    }

    /// The name by which the series knows a variable of this scan.
    pub fn full_name(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    /// The number of each file that has variables which no earlier file has, with their indices.
    pub fn first_appearances(&self) -> impl Iterator<Item = (usize, Vec<usize>)> {
        let mut seen = HashSet::new();
        self.variable_index().first_files().filter_map(move |file_number| {
            let variables = &self.files[file_number].header().variables;
            let new_indices: Vec<usize> =
                (0..variables.len()).filter(|&index| seen.insert(&variables[index].name)).collect();
            (!new_indices.is_empty()).then_some((file_number, new_indices))
        })
    }
}

impl VariableFiles<'_> {
    /// The variable's steps, with no check that other files of the scan should have had it too.
    pub fn unchecked_steps(&self) -> Steps {
        let files = Arc::clone(&self.files);
        match &self.scan.kept_times {
            Some(kept_times) => Steps::at_times(files, kept_times),
            None if self.scan.options.drop_repeats => Steps::without_repeats(files),
            None => Steps::all(files),
        }
    }
}
