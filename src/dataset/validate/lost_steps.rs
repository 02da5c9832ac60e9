//! Decides whether a file that lacks a variable belongs to another set, or is a hole in this one.
//!
//! The files of `va` take nothing from `ua`, because they cover the same times as the files of `ua`.
//! A file in which `t2m` is absent or renamed would silently take steps from `t2m`.
//! docs/series.md has the rules, in the order in which they are applied here.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use crate::dataset::catalog::{
    FileSteps, FileVariable, Scan, ScannedFile, Steps, VariableFiles, name_pattern,
};
use crate::dataset::cf::Time;
use crate::layout::Variable;
use crate::{Error, Result};

/// Refuses a file of the scan that lacks the variable, but seems to hold steps that belong to it.
/// Returns a warning for a file where that is unlikely, but cannot be ruled out.
pub(crate) fn check_no_steps_lost(variable: &VariableFiles<'_>) -> Result<Option<String>> {
    let VariableFiles { scan, files } = variable;
    if files.len() == scan.files.len() {
        return Ok(None);
    }
    let coverage = Coverage::new(variable);
    let file_sets = scan.file_sets();
    let mut with_variable = HashSet::new();
    let mut with_variable_by_set = vec![0; file_sets.sets.len()];
    for (file_number, _) in scan.variable_index().files_with(files[0].variable_name()) {
        with_variable.insert(file_number);
        if let Some(set) = file_sets.set_of_file[file_number] {
            with_variable_by_set[set] += 1;
        }
    }

    for file_number in &file_sets.without_data {
        let scanned = &scan.files[*file_number];
        if !with_variable.contains(file_number) && coverage.lacks_steps_of(scanned) {
            return Err(coverage.lost_steps_error(scanned));
        }
    }

    // Most sets of a folder have the same times, which are then compared only once.
    let mut comparisons = vec![None; file_sets.sets.len()];
    let mut warning = None;
    for (set, with_variable_count) in file_sets.sets.iter().zip(with_variable_by_set) {
        let mut other_set = Cow::Borrowed(&set.files[..]);
        let comparison = if with_variable_count == 0 {
            let known = &mut comparisons[set.first_with_same_steps];
            *known.get_or_insert_with(|| coverage.compare_times(&other_set))
        } else {
            let numbered = set.file_numbers.iter().zip(&set.files);
            let without_variable = numbered.filter(|(number, _)| !with_variable.contains(number));
            other_set = without_variable.map(|(_, file)| file.clone()).collect();
            coverage.compare_times(&other_set)
        };
        if let Some(doubtful) = coverage.check_other_set(&other_set, comparison)? {
            warning.get_or_insert(format!(
                "{} has no {}, and is taken for another kind of file",
                doubtful.path().display(),
                files[0].variable_name()
            ));
        }
    }
    Ok(warning)
}

/// The times and file names that the variable's files cover.
struct Coverage<'a> {
    scan: &'a Scan,
    files: &'a [FileVariable],
    spans: TimeSpans,
    name_patterns: HashSet<Vec<u8>>,
    is_static: bool,
}

/// How the times of a set of files that lack the variable lie to those of the variable's files.
#[derive(Clone, Copy)]
enum TimeComparison {
    /// The variable's files cover every step of the set.
    Covered,
    Uncovered {
        /// The position in the set of the first file with a step that is not covered.
        first_suspect: usize,
        /// Whether the two have more in common than their ends.
        overlaps: bool,
    },
}

impl<'a> Coverage<'a> {
    fn new(variable: &'a VariableFiles<'a>) -> Self {
        let VariableFiles { scan, files } = variable;
        Self {
            scan,
            files,
            spans: TimeSpans::of(files),
            name_patterns: name_patterns(files),
            is_static: files.iter().all(FileVariable::looks_static),
        }
    }

    fn compare_times(&self, set: &[FileVariable]) -> TimeComparison {
        match set.iter().position(|file| self.lacks_steps_of(&file.scanned)) {
            None => TimeComparison::Covered,
            Some(first_suspect) => {
                let overlaps = TimeSpans::of(set).overlap(&self.spans);
                TimeComparison::Uncovered { first_suspect, overlaps }
            }
        }
    }

    /// Judges a set of files that lack the variable. Returns a file to warn of, if in doubt.
    fn check_other_set<'b>(
        &self,
        set: &'b [FileVariable],
        comparison: TimeComparison,
    ) -> Result<Option<&'b FileVariable>> {
        let TimeComparison::Uncovered { first_suspect, overlaps } = comparison else {
            return Ok(None);
        };
        let suspect = &set[first_suspect];

        let is_same_kind_of_file = self.has_variable_like(suspect.variable());
        if self.is_static_in_one_file() && !is_same_kind_of_file {
            return Ok(None);
        }
        if is_same_kind_of_file || (suspect.looks_static() && !self.is_static) {
            return Err(self.lost_steps_error(&suspect.scanned));
        }

        if overlaps {
            return Ok(None);
        }

        let suspects = || set.iter().filter(|file| self.lacks_steps_of(&file.scanned));
        let is_named_alike =
            |file: &&FileVariable| self.name_patterns.contains(&name_pattern(file.path()));
        if let Some(named_alike) = suspects().find(is_named_alike) {
            return Err(self.lost_steps_error(&named_alike.scanned));
        }

        let spans = TimeSpans::of(set);
        let pair_up_without_times =
            spans.is_empty() && self.spans.is_empty() && set.len() == self.files.len();
        if pair_up_without_times || suspects().all(is_named_after_its_variable) {
            return Ok(None);
        }

        if self.alternates_with(set, &spans) || is_either_a_distant_single_step(self.files, set) {
            return Ok(Some(suspect));
        }
        Err(self.lost_steps_error(&suspect.scanned))
    }

    fn lost_steps_error(&self, scanned: &ScannedFile) -> Error {
        let detail = format!(
            "it has no {}, which {} has, so its steps would be lost; \
             leave it out if it belongs to another series",
            self.files[0].variable_name(),
            self.files[0].path().display()
        );
        Error::mismatch(scanned.path(), detail)
    }

    fn is_static_in_one_file(&self) -> bool {
        self.is_static && self.files.len() == 1
    }

    /// Whether `other` has steps that the variable's files do not cover.
    fn lacks_steps_of(&self, other: &Arc<ScannedFile>) -> bool {
        let is_covered = |&time| self.spans.touch(TimeSpan { start: time, end: time });
        match FileSteps::of(other) {
            FileSteps::Timed(times) => {
                !self.is_static_in_one_file() && !times.iter().flatten().all(is_covered)
            }
            FileSteps::Untimed => true,
            // For a variable without a step dimension, every file would be a step.
            FileSteps::None => self.is_static,
        }
    }

    /// Whether one of the files has a variable of the same name and number of dimensions.
    fn has_variable_like(&self, variable: &Variable) -> bool {
        let name = self.files[0].variable_name();
        self.scan.variable_index().occurs_with(name, &variable.name, variable.dimensions.len())
    }

    /// Whether a set with one name pattern is interleaved in time with the variable's files, as
    /// files of means are with files of instantaneous values.
    fn alternates_with(&self, set: &[FileVariable], spans: &TimeSpans) -> bool {
        name_patterns(set).len() == 1
            && set.len() > 1
            && spans.total().is_some_and(|span| self.spans.touch(span))
    }
}

fn name_patterns(files: &[FileVariable]) -> HashSet<Vec<u8>> {
    files.iter().map(|file| name_pattern(file.path())).collect()
}

/// Whether one set is a single step over two intervals from the other, as a file of constants is.
fn is_either_a_distant_single_step(a: &[FileVariable], b: &[FileVariable]) -> bool {
    let a = Steps::all(a.into());
    let b = Steps::all(b.into());
    let (single, other) = if a.len() == 1 { (a, b) } else { (b, a) };
    let is_distant = || {
        let calendar = other.first_calendar()?;
        let span = TimeSpans::of(&other.files).total()?;
        let time = calendar.micros(single.time(0)?);
        let distance = (calendar.micros(span.start) - time).max(time - calendar.micros(span.end));
        Some(distance > 2 * other.interval()?.as_micros() as i128)
    };
    single.len() == 1 && is_distant() == Some(true)
}

/// True for `ua` in CMIP's `ua_day_...`.
fn is_named_after_its_variable(file: &FileVariable) -> bool {
    let stem = file.path().file_stem().unwrap_or_default().to_string_lossy();
    let words = stem.replace(['.', '-'], "_");
    format!("_{words}_").contains(&format!("_{}_", file.variable().base_name()))
}

/// Includes both ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TimeSpan {
    start: Time,
    end: Time,
}

/// The time spans of some files, for binary search.
struct TimeSpans {
    /// Sorted by start. Each end is raised to the latest end so far.
    sorted: Vec<TimeSpan>,
}

impl TimeSpans {
    fn of(files: &[FileVariable]) -> Self {
        let mut sorted: Vec<_> = files
            .iter()
            .filter_map(|file| file.scanned.primary_times())
            .map(|times| TimeSpan { start: times.earliest, end: times.latest })
            .collect();
        sorted.sort_unstable();
        for position in 1..sorted.len() {
            sorted[position].end = sorted[position].end.max(sorted[position - 1].end);
        }
        Self { sorted }
    }

    fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    /// From the earliest time to the latest.
    fn total(&self) -> Option<TimeSpan> {
        Some(TimeSpan { start: self.sorted.first()?.start, end: self.sorted.last()?.end })
    }

    /// Whether any file's span has a time in common with `target`, if only an end.
    fn touch(&self, target: TimeSpan) -> bool {
        let started = self.sorted.partition_point(|span| span.start <= target.end);
        self.sorted[..started].last().is_some_and(|span| span.end >= target.start)
    }

    /// As [`Self::touch`], but a shared end counts only if `target` is a single time.
    fn overlap_span(&self, target: TimeSpan) -> bool {
        if target.start == target.end {
            return self.touch(target);
        }
        let started = self.sorted.partition_point(|span| span.start < target.end);
        self.sorted[..started].last().is_some_and(|span| span.end > target.start)
    }

    /// Files that share only an end follow each other, and do not overlap.
    fn overlap(&self, other: &Self) -> bool {
        self.sorted.iter().any(|&span| other.overlap_span(span))
            || other.sorted.iter().any(|&span| self.overlap_span(span))
    }
}
