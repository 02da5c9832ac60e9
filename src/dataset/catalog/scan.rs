//! The result of scanning one list of paths, and the files in it that have a given variable.

use std::collections::HashSet;
use std::sync::Arc;

use super::file_variable::FileVariable;
use super::options::SeriesBuilder;
use super::scanned_file::ScannedFile;
use super::skipped::Skipped;
use super::steps::Steps;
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
    /// After a join on common times, the only times whose steps count.
    pub kept_times: Option<Arc<HashSet<Time>>>,
}

/// One variable, in each file of a scan that has it.
pub(crate) struct VariableFiles<'a> {
    pub scan: &'a Scan,
    /// In order, and never empty.
    pub files: Arc<[FileVariable]>,
}

impl Scan {
    /// Looks up a variable by its name in the files, without the prefix.
    pub fn find(&self, name: &str) -> Option<VariableFiles<'_>> {
        let mut files: Vec<FileVariable> =
            self.files.iter().filter_map(|scanned| FileVariable::find(scanned, name)).collect();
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

    /// Each file that has variables which no earlier file has, with the indices of those variables.
    pub fn first_appearances(&self) -> impl Iterator<Item = (&Arc<ScannedFile>, Vec<usize>)> {
        let mut seen = HashSet::new();
        self.files.iter().filter_map(move |scanned| {
            let variables = &scanned.header().variables;
            let new_indices: Vec<usize> =
                (0..variables.len()).filter(|&index| seen.insert(&variables[index].name)).collect();
            (!new_indices.is_empty()).then_some((scanned, new_indices))
        })
    }
}

impl VariableFiles<'_> {
    /// The variable's steps, with no check that other files of the scan should have had it too.
    pub fn unchecked_steps(&self) -> Steps {
        Steps::new(Arc::clone(&self.files), self.scan.kept_times.as_deref())
    }
}
