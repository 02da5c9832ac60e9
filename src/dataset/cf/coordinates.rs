//! Finds a variable's auxiliary coordinates, and the variables that may hold the times of its steps.

use super::time::TimeUnits;
use crate::layout::{Header, Variable};

/// The indices of the variables that the `coordinates` attribute names. Unknown names are ignored.
pub(crate) fn auxiliary_coordinates<'a>(
    header: &'a Header,
    variable: &'a Variable,
) -> impl Iterator<Item = usize> + 'a {
    let names = variable.text("coordinates").unwrap_or_default().split([' ', ',', '\t', '\n']);
    names.filter_map(|name| header.find_near(variable, name))
}

pub(super) fn is_marked_as_time(variable: &Variable) -> bool {
    let marks = [("axis", "T"), ("standard_name", "time"), ("_CoordinateAxisType", "Time")];
    marks
        .iter()
        .any(|(name, mark)| variable.text(name).is_some_and(|text| text.eq_ignore_ascii_case(mark)))
}

pub(crate) fn has_time_units(variable: &Variable) -> bool {
    variable.text("units").is_some_and(TimeUnits::look_like_time)
}

/// The indices of the variables that may hold the times of `variable` along `axis`, best first.
pub(crate) fn time_candidates(
    header: &Header,
    variable: &Variable,
    axis: Option<usize>,
) -> Vec<usize> {
    let dimension = axis.map(|axis| &variable.dimensions[axis]);
    let is_numeric = |&index: &usize| header.variables[index].dtype.is_some();
    let dimension_coordinate =
        dimension.and_then(|dimension| header.coordinate(variable, dimension)).filter(is_numeric);

    let mut auxiliary: Vec<usize> =
        auxiliary_coordinates(header, variable).filter(is_numeric).collect();
    auxiliary.retain(|&index| {
        let candidate = &header.variables[index];
        let has_one_value_per_step = match &candidate.dimensions[..] {
            [] => dimension.is_none_or(|dimension| dimension.len == 1),
            [only] => Some(only) == dimension,
            _ => false,
        };
        has_one_value_per_step && has_time_units(candidate)
    });
    // A forecast also names its reference time, which is not the time of its steps.
    auxiliary.sort_by_key(|&index| {
        let candidate = &header.variables[index];
        let is_reference_time = candidate.text("standard_name") == Some("forecast_reference_time");
        (is_reference_time, !is_marked_as_time(candidate))
    });
    let (scalars, one_dimensional): (Vec<_>, Vec<_>) =
        auxiliary.iter().partition(|&&index| header.variables[index].dimensions.is_empty());

    let wrf_times = header.find_near(variable, "Times").filter(|&index| {
        let times = &header.variables[index];
        times.is_chars && matches!(&times.dimensions[..], [outer, _] if Some(outer) == dimension)
    });
    dimension_coordinate
        .into_iter()
        .chain(one_dimensional)
        .chain(wrf_times)
        .chain(scalars)
        .collect()
}
