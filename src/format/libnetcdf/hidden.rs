//! Adds to libnetcdf's variables those of user-defined types that it has skipped, as the direct path
//! describes them.

use std::collections::HashSet;

use crate::format::hdf5::UserDefinedVariable;
use crate::layout::{Dimension, PHONY_PREFIX, Route, Variable};

pub(super) fn add_hidden(
    variables: &mut Vec<Variable>,
    user_defined: Vec<UserDefinedVariable>,
    reason: &str,
) {
    let listed: HashSet<String> = variables.iter().map(|variable| variable.name.clone()).collect();
    for UserDefinedVariable { position, mut variable } in user_defined {
        if !listed.contains(&variable.name) {
            name_dimensions(&mut variable, variables);
            variable.route = Route::Library { reason: reason.into() };
            variables.insert(position.min(variables.len()), variable);
        }
    }
}

/// Names the dimensions of a plain HDF5 dataset as libnetcdf does: each is the first of its group that
/// has its length and that the variable does not have yet, or else a new one.
fn name_dimensions(variable: &mut Variable, others: &[Variable]) {
    let group = |variable: &Variable| variable.name.rfind('/').unwrap_or(0);
    let own_group = variable.name[..group(variable)].to_owned();
    for axis in 0..variable.dimensions.len() {
        let wanted = &variable.dimensions[axis];
        if !wanted.name.is_empty() {
            continue;
        }
        let fits = |known: &&Dimension| {
            (known.len, known.unlimited) == (wanted.len, wanted.unlimited)
                && !variable.dimensions.contains(known)
        };
        let neighbours = others.iter().filter(|other| other.name[..group(other)] == own_group);
        let known = neighbours.flat_map(|other| &other.dimensions).find(fits);
        let new_name = || {
            let all = others.iter().chain([&*variable]).flat_map(|other| &other.dimensions);
            let numbers =
                all.filter_map(|known| known.name.strip_prefix(PHONY_PREFIX)?.parse().ok());
            format!("{PHONY_PREFIX}{}", numbers.max().map_or(0, |last: u32| u64::from(last) + 1))
        };
        variable.dimensions[axis].name = known.map_or_else(new_name, |known| known.name.clone());
    }
}
