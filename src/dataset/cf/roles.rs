//! Tells data variables from the coordinates, bounds and grid mappings that describe them.

use std::collections::HashSet;

use crate::layout::Header;

/// The attributes whose values are the names of other variables.
const REFERENCE_ATTRIBUTES: [&str; 5] =
    ["coordinates", "bounds", "climatology", "grid_mapping", "formula_terms"];

/// The indices of the numeric variables that are not coordinates, bounds or grid mappings.
/// Enums and booleans are flags about the others, and count only where there are no others.
pub(crate) fn data_variables(header: &Header) -> Vec<usize> {
    let mut referenced = HashSet::new();
    for variable in header.variables.iter() {
        let references = REFERENCE_ATTRIBUTES
            .iter()
            .filter_map(|attribute| variable.text(attribute))
            .flat_map(str::split_whitespace);
        let names = references.filter_map(|path| path.trim_end_matches(',').rsplit('/').next());
        referenced.extend(names.filter(|&name| name != variable.base_name()));
    }
    let is_data = |&index: &usize| {
        let variable = &header.variables[index];
        variable.dtype.is_some()
            && !variable.is_coordinate()
            && !referenced.contains(variable.base_name())
    };
    let (flags, others): (Vec<usize>, Vec<usize>) = (0..header.variables.len())
        .filter(is_data)
        .partition(|&index| header.variables[index].is_enum());
    if others.is_empty() { flags } else { others }
}

/// The index of a file's main variable: its largest data variable, or the first of several.
pub(crate) fn main_variable(header: &Header) -> Option<usize> {
    data_variables(header).into_iter().rev().max_by_key(|&index| {
        let variable = &header.variables[index];
        (variable.elements(), variable.dimensions.len())
    })
}
