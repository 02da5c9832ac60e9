//! Tells a variable that has its own set of files from one that a file of its set lacks.
//!
//! The files of `va` are no loss to `ua`, because they run beside its own. A file in which `t2m` is
//! absent or renamed would take steps away from it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::Time;
use super::home::Home;
use super::member::Member;
use super::roles::main_variable;
use crate::Result;

/// Files by the name and rank of their main variable, each as that variable's home.
pub(super) fn by_main_variable<'a>(
    members: impl Iterator<Item = &'a Arc<Member>>,
) -> Vec<Vec<Home>> {
    let mut sets: BTreeMap<_, Vec<Home>> = BTreeMap::new();
    for member in members {
        let Some(index) = main_variable(&member.file.header) else { continue };
        let main = &member.file.header.variables[index];
        let home = Home { member: Arc::clone(member), index };
        sets.entry((&main.name, main.dimensions.len())).or_default().push(home);
    }
    sets.into_values().collect()
}

/// Refuses a file of `members` that is not among `homes`, but seems to hold steps that they lack.
pub(super) fn check_none_is_lost(members: &[Arc<Member>], homes: &[Home]) -> Result<()> {
    let is_static = homes.iter().all(Home::looks_static);
    if homes.len() == members.len() || (is_static && homes.len() == 1) {
        return Ok(());
    }
    let own: HashSet<_> = homes.iter().map(|home| Arc::as_ptr(&home.member)).collect();
    let covered = Coverage::of(homes);
    for set in by_main_variable(members.iter().filter(|member| !own.contains(&Arc::as_ptr(member))))
    {
        let main = set[0].variable();
        let is_same_kind = homes
            .iter()
            .filter_map(|home| Home::find(&home.member, &main.name))
            .any(|found| found.variable().dimensions.len() == main.dimensions.len());
        let runs_beside = match (Coverage::of(&set).whole(), covered.whole()) {
            (Some(span), Some(_)) => covered.meets(span),
            _ => set.len() == homes.len(),
        };
        let is_harmless = |other: &&Home| {
            let has_no_steps = other.len() == 0 || (other.looks_static() && !is_static);
            let is_covered =
                span(other).is_some_and(|(a, b)| covered.meets((a, a)) && covered.meets((b, b)));
            has_no_steps || is_covered || (!is_same_kind && (runs_beside || is_named_for_it(other)))
        };
        if let Some(lacking) = set.iter().find(|other| !is_harmless(other)) {
            let (name, other) = (&homes[0].variable().name, homes[0].path().display());
            return Err(lacking.mismatch(format!(
                "it has no {name}, which {other} has, so its steps would be lost; \
                 leave it out if it belongs to another series"
            )));
        }
    }
    Ok(())
}

/// As CMIP's `ua_day_...` is.
fn is_named_for_it(home: &Home) -> bool {
    let file =
        home.path().file_stem().unwrap_or_default().to_string_lossy().replace(['.', '-'], "_");
    format!("_{file}_").contains(&format!("_{}_", home.variable().own_name()))
}

fn span(home: &Home) -> Option<(Time, Time)> {
    home.member.times().map(|times| (times.earliest, times.latest))
}

/// The spans of some files, by their starts. Each end is the latest so far.
struct Coverage(Vec<(Time, Time)>);

impl Coverage {
    fn of(homes: &[Home]) -> Self {
        let mut spans: Vec<_> = homes.iter().filter_map(span).collect();
        spans.sort_unstable();
        for at in 1..spans.len() {
            spans[at].1 = spans[at].1.max(spans[at - 1].1);
        }
        Self(spans)
    }

    fn whole(&self) -> Option<(Time, Time)> {
        Some((self.0.first()?.0, self.0.last()?.1))
    }

    /// Whether any of the files reaches into a span.
    fn meets(&self, (start, end): (Time, Time)) -> bool {
        self.0[..self.0.partition_point(|own| own.0 <= end)]
            .last()
            .is_some_and(|own| own.1 >= start)
    }
}
