//! Finds the steps that all data variables of a series share.

use std::path::Path;

use super::same_steps::check_same_steps;
use crate::dataset::catalog::{FileVariable, Steps};
use crate::{Error, Result};

/// The steps that the named variables share. Static variables, then those that store a single step,
/// and then those that have one left, are ignored unless there are no others. An error names
/// `series_path`.
pub(crate) fn common_steps(
    mut variables: Vec<(String, Steps)>,
    series_path: &Path,
) -> Result<Steps> {
    let is_stepped = |steps: &Steps| !steps.files.iter().all(FileVariable::looks_static);
    // A join on common times leaves an invariant no step at all, unless its date is one of them.
    let is_not_invariant = |steps: &Steps| {
        steps.files.iter().map(FileVariable::step_count).fold(0, usize::saturating_add) != 1
    };
    let is_not_single_step = |steps: &Steps| steps.len() != 1;
    for is_preferred in [is_stepped, is_not_invariant, is_not_single_step] {
        if variables.iter().any(|(_, steps)| is_preferred(steps)) {
            variables.retain(|(_, steps)| is_preferred(steps));
        }
    }

    let ambiguous = |cause: &str| {
        let detail = format!("{cause}, so name the variable to step through");
        Error::mismatch(series_path, detail)
    };
    let (first_name, first_steps) =
        variables.first().ok_or_else(|| ambiguous("there is no data variable"))?;
    for (name, steps) in &variables {
        if check_same_steps(name, steps, first_name, first_steps).is_err() {
            return Err(ambiguous(&format!("{first_name} and {name} differ in their steps")));
        }
    }
    Ok(first_steps.clone())
}
