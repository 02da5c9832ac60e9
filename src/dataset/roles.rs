//! Tells data from the variables that describe it.

use std::collections::HashSet;

use crate::layout::Header;

const REFERRING: [&str; 5] =
    ["coordinates", "bounds", "climatology", "grid_mapping", "formula_terms"];

/// The indices of the numeric variables that are not coordinates, bounds or grid mappings.
pub(super) fn data_variables(header: &Header) -> Vec<usize> {
    let mut referred_to = HashSet::new();
    for variable in header.variables.iter() {
        let names =
            REFERRING.iter().filter_map(|key| variable.text(key)).flat_map(str::split_whitespace);
        let names = names.filter_map(|name| name.trim_end_matches(',').rsplit('/').next());
        referred_to.extend(names.filter(|&name| name != variable.own_name()));
    }
    let is_data = |&index: &usize| {
        let variable = &header.variables[index];
        variable.dtype.is_some()
            && !variable.is_coordinate()
            && !referred_to.contains(variable.own_name())
    };
    (0..header.variables.len()).filter(is_data).collect()
}

/// The variable that a file is about: the first of its largest data variables.
pub(super) fn main_variable(header: &Header) -> Option<usize> {
    let size = |&index: &usize| {
        (header.variables[index].elements(), header.variables[index].dimensions.len())
    };
    data_variables(header).into_iter().rev().max_by_key(size)
}
