//! Groups files into sets by their main variable, such as CMIP's `ua_*.nc` and `va_*.nc`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::file_variable::FileVariable;
use super::scanned_file::ScannedFile;
use crate::dataset::cf::Time;
use crate::dataset::cf::roles::main_variable;

/// The files of a scan, by the name of their main variable and its number of dimensions. Files go by
/// their numbers in the scan.
pub(crate) struct FileSets {
    pub sets: Vec<FileSet>,
    /// For each file, a position in `sets`. A file without data is in no set.
    pub set_of_file: Vec<Option<usize>>,
    pub without_data: Vec<usize>,
}

#[derive(Default)]
pub(crate) struct FileSet {
    /// The main variable in each file.
    pub files: Vec<FileVariable>,
    pub file_numbers: Vec<usize>,
    /// The position of the first set whose files have the same [`FileSteps`] as this set's.
    pub first_with_same_steps: usize,
}

/// The steps of a file as a whole.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum FileSteps<'a> {
    Timed(&'a [Option<Time>]),
    Untimed,
    /// Every variable is static or empty.
    None,
}

impl<'a> FileSteps<'a> {
    pub fn of(scanned: &'a Arc<ScannedFile>) -> Self {
        let has_steps = |index| {
            let variable = FileVariable::new(scanned, index);
            !variable.looks_static() && variable.step_count() > 0
        };
        match scanned.primary_times() {
            Some(times) => Self::Timed(&times.values),
            None if (0..scanned.stepping.len()).any(has_steps) => Self::Untimed,
            None => Self::None,
        }
    }
}

impl FileSets {
    pub fn new(files: &[Arc<ScannedFile>]) -> Self {
        let mut by_main_variable: BTreeMap<_, FileSet> = BTreeMap::new();
        let mut without_data = Vec::new();
        for (file_number, scanned) in files.iter().enumerate() {
            let Some(index) = main_variable(scanned.header()) else {
                without_data.push(file_number);
                continue;
            };
            let main = &scanned.header().variables[index];
            let set = by_main_variable.entry((&main.name, main.dimensions.len())).or_default();
            set.files.push(FileVariable::new(scanned, index));
            set.file_numbers.push(file_number);
        }

        let mut sets: Vec<FileSet> = by_main_variable.into_values().collect();
        let mut set_of_file = vec![None; files.len()];
        let mut first_with_steps = HashMap::new();
        for (position, set) in sets.iter_mut().enumerate() {
            let mut steps = Vec::new();
            for &file_number in &set.file_numbers {
                set_of_file[file_number] = Some(position);
                steps.push(FileSteps::of(&files[file_number]));
            }
            set.first_with_same_steps = *first_with_steps.entry(steps).or_insert(position);
        }
        Self { sets, set_of_file, without_data }
    }
}
