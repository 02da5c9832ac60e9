//! Finds a variable's auxiliary coordinates, and reads the attributes of a time coordinate.

use super::time::{Calendar, Offset, TimeUnits};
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

/// The length of a variable's unit, if that is a plain duration such as `hours`, as a lead time's is.
pub(crate) fn micros_per_lead_unit(variable: &Variable) -> Option<i64> {
    variable.dtype?;
    match format!("1 {}", variable.text("units")?).parse() {
        Ok(Offset::Micros(micros)) => Some(micros),
        _ => None,
    }
}

/// `None` if the units or the calendar are not understood.
pub(crate) fn time_units(variable: &Variable) -> Option<TimeUnits> {
    let calendar = calendar_of(variable)?;
    let units = variable.text("units")?;
    // Ferret may give the origin in an attribute of its own.
    TimeUnits::parse(units, calendar).or_else(|| {
        TimeUnits::parse(&format!("{units} since {}", variable.text("time_origin")?), calendar)
    })
}

pub(crate) fn calendar_of(variable: &Variable) -> Option<Calendar> {
    // A calendar that the file defines itself must not be taken for the default one.
    if variable.attribute("month_lengths").is_some() {
        return None;
    }
    Calendar::parse(calendar_name(variable))
}

/// Empty if the variable names no calendar.
pub(crate) fn calendar_name(variable: &Variable) -> &str {
    variable.text("calendar").or_else(|| variable.text("calendar_type")).unwrap_or_default()
}
