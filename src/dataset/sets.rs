//! Tells a variable that has its own set of files from one that a file of its set lacks.
//!
//! The files of `va` are no loss to `ua`, because they run beside its own. A file in which `t2m` is
//! absent or renamed would take steps away from it. docs/series.md has the rules in order.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::discover::without_digits;
use super::home::FileVariable;
use super::member::ScannedFile;
use super::roles::main_variable;
use super::{Steps, Time};
use crate::layout::Variable;
use crate::{Error, Result};

/// Files by the name and rank of their main variable, each as that variable's home.
pub(super) fn by_main_variable<'a>(
    members: impl Iterator<Item = &'a Arc<ScannedFile>>,
) -> Vec<Vec<FileVariable>> {
    let mut sets: BTreeMap<_, Vec<FileVariable>> = BTreeMap::new();
    for member in members {
        let Some(index) = main_variable(&member.file.header) else { continue };
        let main = &member.file.header.variables[index];
        let home = FileVariable { member: Arc::clone(member), index };
        sets.entry((&main.name, main.dimensions.len())).or_default().push(home);
    }
    sets.into_values().collect()
}

/// Refuses a file of `members` that is not among `homes`, but seems to hold steps that they lack.
/// Returns a warning where that is unlikely, but cannot be ruled out.
pub(super) fn check_none_is_lost(
    members: &[Arc<ScannedFile>],
    homes: &[FileVariable],
) -> Result<Option<String>> {
    if homes.len() == members.len() {
        return Ok(None);
    }
    let own = Own::new(homes);
    let is_own: HashSet<_> = homes.iter().map(|home| Arc::as_ptr(&home.member)).collect();
    let others = || members.iter().filter(|member| !is_own.contains(&Arc::as_ptr(member)));
    let (name, first) = (&homes[0].variable().name, homes[0].path().display());
    let lost = |member: &ScannedFile| {
        let fault = format!(
            "it has no {name}, which {first} has, so its steps would be lost; \
             leave it out if it belongs to another series"
        );
        Err(Error::mismatch(&member.file.path, fault))
    };
    if let Some(bare) = others()
        .find(|other| own.lacks_steps_of(other) && main_variable(&other.file.header).is_none())
    {
        return lost(bare);
    }
    let mut warning = None;
    for set in by_main_variable(others()) {
        let mut suspects = set.iter().filter(|other| own.lacks_steps_of(&other.member)).peekable();
        let Some(&suspect) = suspects.peek() else { continue };
        let is_same_kind = own.has(suspect.variable());
        if own.is_lone_static() && !is_same_kind {
            continue;
        }
        if is_same_kind || (suspect.looks_static() && !own.is_static) {
            return lost(&suspect.member);
        }
        let spans = Spans::of(&set);
        if spans.overlap(&own.spans) {
            continue;
        }
        if let Some(namesake) =
            suspects.clone().find(|other| own.names.contains(&without_digits(other.path())))
        {
            return lost(&namesake.member);
        }
        let are_twins = spans.0.is_empty() && own.spans.0.is_empty() && set.len() == homes.len();
        if are_twins || suspects.all(is_named_for_it) {
            continue;
        }
        if !own.alternates_with(&set, &spans) && !are_far_apart(homes, &set) {
            return lost(&suspect.member);
        }
        let path = suspect.path().display();
        warning
            .get_or_insert(format!("{path} has no {name}, and is taken for another kind of file"));
    }
    Ok(warning)
}

/// What is known of the files that have the variable.
struct Own<'a> {
    homes: &'a [FileVariable],
    spans: Spans,
    /// Of the files, without their digits.
    names: HashSet<Vec<u8>>,
    is_static: bool,
}

impl<'a> Own<'a> {
    fn new(homes: &'a [FileVariable]) -> Self {
        let is_static = homes.iter().all(FileVariable::looks_static);
        let names = homes.iter().map(|home| without_digits(home.path())).collect();
        Self { homes, spans: Spans::of(homes), names, is_static }
    }

    fn is_lone_static(&self) -> bool {
        self.is_static && self.homes.len() == 1
    }

    fn lacks_steps_of(&self, other: &Arc<ScannedFile>) -> bool {
        if let Some(times) = other.times() {
            return !self.is_lone_static()
                && !times.values.iter().flatten().all(|&time| self.spans.reach((time, time)));
        }
        let mut variables = (0..other.stepping.len())
            .map(|index| FileVariable { member: Arc::clone(other), index });
        // Where the variable has no step dimension, each file would be a step.
        self.is_static || variables.any(|home| !home.looks_static() && home.len() > 0)
    }

    fn has(&self, variable: &Variable) -> bool {
        let mut found =
            self.homes.iter().filter_map(|home| FileVariable::find(&home.member, &variable.name));
        found.any(|found| found.variable().dimensions.len() == variable.dimensions.len())
    }

    /// As files of instants and of means do, with names of their own.
    fn alternates_with(&self, set: &[FileVariable], spans: &Spans) -> bool {
        let names: HashSet<_> = set.iter().map(|home| without_digits(home.path())).collect();
        names.len() == 1
            && set.len() > 1
            && spans.whole().is_some_and(|span| self.spans.reach(span))
    }
}

/// Whether one set is a single step that does not continue the other, as a file of constants is.
fn are_far_apart(a: &[FileVariable], b: &[FileVariable]) -> bool {
    let [a_steps, b_steps] = [a, b].map(|homes| Steps::new(homes.into(), None));
    let (single, run) = if a_steps.len() == 1 { (a_steps, b_steps) } else { (b_steps, a_steps) };
    let is_far = || {
        let (time, calendar) = (single.time(0)?, run.own_calendar()?);
        let (first, last) = Spans::of(&run.homes).whole()?;
        let [time, first, last] = [time, first, last].map(|time| calendar.micros(time));
        Some((first - time).max(time - last) > 2 * run.interval()?.as_micros() as i128)
    };
    single.len() == 1 && is_far() == Some(true)
}

/// As CMIP's `ua_day_...` is.
fn is_named_for_it(home: &FileVariable) -> bool {
    let file =
        home.path().file_stem().unwrap_or_default().to_string_lossy().replace(['.', '-'], "_");
    format!("_{file}_").contains(&format!("_{}_", home.variable().own_name()))
}

/// The times that some files span, by their starts. Each end is the latest so far.
struct Spans(Vec<(Time, Time)>);

impl Spans {
    fn of(homes: &[FileVariable]) -> Self {
        let times = homes.iter().filter_map(|home| home.member.times());
        let mut spans: Vec<_> = times.map(|times| (times.earliest, times.latest)).collect();
        spans.sort_unstable();
        for at in 1..spans.len() {
            spans[at].1 = spans[at].1.max(spans[at - 1].1);
        }
        Self(spans)
    }

    fn whole(&self) -> Option<(Time, Time)> {
        Some((self.0.first()?.0, self.0.last()?.1))
    }

    /// Whether any of the files reaches into a span, if only at its end.
    fn reach(&self, (start, end): (Time, Time)) -> bool {
        self.0[..self.0.partition_point(|own| own.0 <= end)]
            .last()
            .is_some_and(|own| own.1 >= start)
    }

    /// Files that only meet in one time follow each other; they do not overlap.
    fn overlap(&self, other: &Self) -> bool {
        let lies_in = |spans: &Self, &(start, end): &(Time, Time)| match start == end {
            true => spans.reach((start, end)),
            false => spans.0[..spans.0.partition_point(|own| own.0 < end)]
                .last()
                .is_some_and(|own| own.1 > start),
        };
        self.0.iter().any(|span| lies_in(other, span))
            || other.0.iter().any(|span| lies_in(self, span))
    }
}
