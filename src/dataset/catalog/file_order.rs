//! Puts the files of a scan in order, and decides what becomes of those without a time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::dating::no_date_in_name;
use super::discover::natural_order;
use super::scanned_file::ScannedFile;
use crate::Result;
use crate::dataset::cf::TimeSource;
use crate::dataset::cf::roles::main_variable;

/// Files that are dated only as a whole follow the others, and files without times come last. Ties
/// go by name. `are_times_named` says that the caller chose where the times come from.
pub(super) fn sort_by_time(files: &mut [Arc<ScannedFile>], are_times_named: bool) {
    files.sort_by(|a, b| natural_order(a.path(), b.path()));
    let has_time = |scanned: &Arc<ScannedFile>| scanned.first_time().is_some();
    let is_partly_dated = files.iter().any(has_time) && !files.iter().all(has_time);
    let kept_by_name =
        if is_partly_dated && !are_times_named { in_order_by_name(files) } else { HashSet::new() };
    files.sort_by_cached_key(|scanned| {
        let time = scanned.first_time().filter(|_| !kept_by_name.contains(&Arc::as_ptr(scanned)));
        (time.is_none(), time.is_some() && scanned.primary_times().is_none(), time)
    });
}

/// The files without conventional times whose names order them rightly, as far as their times tell.
/// Moving those that have a time ahead of the others would scramble them. `files` are sorted by name.
fn in_order_by_name(files: &[Arc<ScannedFile>]) -> HashSet<*const ScannedFile> {
    let mut by_main_variable: HashMap<_, Vec<_>> = HashMap::new();
    for scanned in files.iter().filter(|scanned| !has_conventional_times(scanned)) {
        by_main_variable.entry(main_name(scanned)).or_default().push(scanned);
    }
    let is_in_order = |set: &Vec<&Arc<ScannedFile>>| {
        set.iter().filter_map(|scanned| scanned.first_time()).is_sorted()
    };
    by_main_variable.into_values().filter(is_in_order).flatten().map(Arc::as_ptr).collect()
}

fn has_conventional_times(scanned: &ScannedFile) -> bool {
    let source = scanned.primary_time_entry.map(|entry| scanned.time_entries[entry].source);
    source.is_some_and(|source| source.is_conventional(scanned.header()))
}

/// Refuses a file whose name does not fit `pattern`, unless its variables are static: it shares no
/// main variable with another file, and some other file's name does fit.
pub(super) fn check_names_fit(files: &[Arc<ScannedFile>], pattern: &str) -> Result<()> {
    let (fitting, others): (Vec<_>, Vec<_>) = files.iter().partition(|scanned| {
        scanned.time_entries.iter().any(|entry| entry.source == TimeSource::FileName)
    });
    if others.is_empty() {
        return Ok(());
    }
    let dated_mains: HashSet<&str> =
        fitting.iter().filter_map(|scanned| main_name(scanned)).collect();
    let mut static_mains = HashSet::new();
    for scanned in others {
        let has_dated_main = dated_mains.iter().any(|name| scanned.header().find(name).is_some());
        let has_steps_elsewhere = main_name(scanned).is_some_and(|name| {
            !static_mains.insert(name) || fitting.iter().any(|other| is_dated(other, name))
        });
        if fitting.is_empty() || has_dated_main || has_steps_elsewhere {
            return Err(no_date_in_name(&scanned.metadata, pattern));
        }
    }
    Ok(())
}

fn is_dated(scanned: &ScannedFile, name: &str) -> bool {
    scanned.header().find(name).is_some_and(|index| scanned.stepping[index].time_entry.is_some())
}

fn main_name(scanned: &ScannedFile) -> Option<&str> {
    main_variable(scanned.header()).map(|index| &*scanned.header().variables[index].name)
}
