//! Prepares a file's present header for comparison with one that an earlier release may have scanned.
//!
//! A saved series keeps what its release knew. That release may have taken a type for not numeric, or
//! left to libnetcdf a file that the direct path reads now. Neither is a change in the file.

use crate::DType;
use crate::layout::{Attribute, Header, PHONY_PREFIX, Route, Variable};

/// `current`, without what the release that read `scanned` could not have known.
pub(super) fn as_known_to_scan(current: Header, scanned: &Header) -> Header {
    if current.variables == scanned.variables {
        return current;
    }
    // libnetcdf passes over some datasets. It listed plain HDF5 even where zstd kept every route direct.
    let was_listed_by_library =
        scanned.variables.iter().any(|before| !before.is_direct() || has_phony_dimension(before));
    let mut variables: Vec<(Option<usize>, Variable)> = Vec::new();
    for now in current.variables.iter() {
        match scanned.find(&now.name) {
            Some(position) => {
                variables.push((Some(position), as_known(now, &scanned.variables[position])));
            }
            None if was_listed_by_library && (now.is_enum() || now.stored_type().is_none()) => {}
            None => variables.push((None, Variable::clone(now))),
        }
    }
    // The order of the variables has differed between releases, and between the paths.
    variables.sort_by_key(|(position, _)| position.unwrap_or(usize::MAX));
    Header::new(current.format, variables.into_iter().map(|(_, variable)| variable).collect())
}

fn has_phony_dimension(variable: &Variable) -> bool {
    variable.dimensions.iter().any(|dimension| dimension.name.starts_with(PHONY_PREFIX))
}

fn as_known(now: &Variable, before: &Variable) -> Variable {
    let mut known = now.clone();
    // The numbers in these names depend on which datasets libnetcdf passes over.
    for (dimension, earlier) in known.dimensions.iter_mut().zip(&before.dimensions) {
        if dimension.name.starts_with(PHONY_PREFIX) && earlier.name.starts_with(PHONY_PREFIX) {
            dimension.name.clone_from(&earlier.name);
        }
    }
    // Where libnetcdf had skipped an enum, its dimensions were chosen among those of other variables.
    if before.is_enum() && !before.is_direct() && now.extent == before.extent {
        known.dimensions.clone_from(&before.dimensions);
    }
    let has_become_numeric = before.stored_type().is_none() && now.dtype.is_some();
    if has_become_numeric || (!before.is_direct() && now.stored_type().is_none()) {
        // Its values cannot be loaded, so only its shape counts.
        let extent = if now.shape() == before.shape() { &before.extent } else { &now.extent };
        return Variable { dimensions: known.dimensions, extent: extent.clone(), ..before.clone() };
    }
    let has_f16 = now.dtype == Some(DType::F16)
        || now
            .attributes
            .iter()
            .any(|(_, value)| matches!(value, Attribute::Numbers(DType::F16, _)));
    if matches!(before.route, Route::Library { .. }) && (now.route != before.route || has_f16) {
        known.route = before.route.clone();
        // libnetcdf widens float16, and still does when it is asked for the variable as scanned.
        if now.dtype == Some(DType::F16) && before.dtype == Some(DType::F32) {
            known.dtype = before.dtype;
        }
        if decodes_alike(now, before) {
            known.attributes = before.attributes.clone();
        }
    }
    // libnetcdf lists attributes in their stored order, and the direct path by name.
    let is_kept = |attribute| before.attributes.contains(attribute);
    if now.attributes.len() == before.attributes.len() && now.attributes.iter().all(is_kept) {
        known.attributes = before.attributes.clone();
    }
    known
}

/// Whether the attributes that bear on values are equal, whatever their order and their types.
fn decodes_alike(now: &Variable, before: &Variable) -> bool {
    let names = now.attributes.iter().chain(&*before.attributes).map(|(name, _)| name);
    names.filter(|name| Attribute::bears_on_values(name)).all(|name| {
        let numbers = |variable| Variable::numbers(variable, name).map(|(_, values)| values);
        now.text(name) == before.text(name) && numbers(now) == numbers(before)
    })
}
