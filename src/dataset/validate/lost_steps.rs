//! Decides whether a file that lacks a variable belongs to another set, or is a hole in this one.
//!
//! The files of `va` take nothing from `ua`, because they cover the same times as the files of `ua`.
//! A file in which `t2m` is absent or renamed would silently take steps from `t2m`.
//! docs/series.md has the rules, in the order in which they are applied here.

use std::collections::HashSet;
use std::sync::Arc;

use crate::dataset::catalog::{
    FileVariable, ScannedFile, Steps, VariableFiles, group_by_main_variable, name_pattern,
};
use crate::dataset::cf::Time;
use crate::dataset::cf::roles::main_variable;
use crate::layout::Variable;
use crate::{Error, Result};

/// Refuses a file of the scan that lacks the variable, but seems to hold steps that belong to it.
/// Returns a warning for a file where that is unlikely, but cannot be ruled out.
pub(crate) fn check_no_steps_lost(variable: &VariableFiles<'_>) -> Result<Option<String>> {
    let VariableFiles { scan, files } = variable;
    if files.len() == scan.files.len() {
        return Ok(None);
    }
    let coverage = Coverage::new(files);
    let with_variable: HashSet<_> = files.iter().map(|file| Arc::as_ptr(&file.scanned)).collect();
    let without_variable =
        || scan.files.iter().filter(|scanned| !with_variable.contains(&Arc::as_ptr(scanned)));

    for scanned in without_variable() {
        if coverage.lacks_steps_of(scanned) && main_variable(scanned.header()).is_none() {
            return Err(coverage.lost_steps_error(scanned));
        }
    }
    let mut warning = None;
    for other_set in group_by_main_variable(without_variable()) {
        if let Some(doubtful) = coverage.check_other_set(&other_set)? {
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
    files: &'a [FileVariable],
    spans: TimeSpans,
    name_patterns: HashSet<Vec<u8>>,
    is_static: bool,
}

impl<'a> Coverage<'a> {
    fn new(files: &'a [FileVariable]) -> Self {
        Self {
            files,
            spans: TimeSpans::of(files),
            name_patterns: name_patterns(files),
            is_static: files.iter().all(FileVariable::looks_static),
        }
    }

    /// Judges a set of files that lack the variable. Returns a file to warn of, if in doubt.
    fn check_other_set<'b>(&self, set: &'b [FileVariable]) -> Result<Option<&'b FileVariable>> {
        let suspects = || set.iter().filter(|file| self.lacks_steps_of(&file.scanned));
        let Some(suspect) = suspects().next() else { return Ok(None) };

        let is_same_kind_of_file = self.has_variable_like(suspect.variable());
        if self.is_static_in_one_file() && !is_same_kind_of_file {
            return Ok(None);
        }
        if is_same_kind_of_file || (suspect.looks_static() && !self.is_static) {
            return Err(self.lost_steps_error(&suspect.scanned));
        }

        let spans = TimeSpans::of(set);
        if spans.overlap(&self.spans) {
            return Ok(None);
        }

        let is_named_alike =
            |file: &&FileVariable| self.name_patterns.contains(&name_pattern(file.path()));
        if let Some(named_alike) = suspects().find(is_named_alike) {
            return Err(self.lost_steps_error(&named_alike.scanned));
        }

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
        if let Some(times) = other.primary_times() {
            let is_covered = |&time| self.spans.touch(TimeSpan { start: time, end: time });
            return !self.is_static_in_one_file() && !times.values.iter().flatten().all(is_covered);
        }
        let has_steps = |index| {
            let variable = FileVariable::new(other, index);
            !variable.looks_static() && variable.step_count() > 0
        };
        // For a variable without a step dimension, every file would be a step.
        self.is_static || (0..other.stepping.len()).any(has_steps)
    }

    /// Whether one of the files has a variable of the same name and number of dimensions.
    fn has_variable_like(&self, variable: &Variable) -> bool {
        self.files
            .iter()
            .filter_map(|file| FileVariable::find(&file.scanned, &variable.name))
            .any(|namesake| namesake.variable().dimensions.len() == variable.dimensions.len())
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
    let a = Steps::new(a.into(), None);
    let b = Steps::new(b.into(), None);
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
