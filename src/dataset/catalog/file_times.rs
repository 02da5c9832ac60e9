//! Reads and decodes one time variable of a file: CF numbers, or WRF's text.

use super::whole_variable;
use crate::dataset::cf::{Calendar, Time, TimeUnits};
use crate::decode::Decoding;
use crate::format::OpenFile;
use crate::layout::Variable;
use crate::{DType, Error, Result};

/// The values of a time variable, of which at least one is a valid time.
#[derive(PartialEq)]
pub(crate) struct DecodedTimes {
    pub values: Vec<Option<Time>>,
    pub calendar: Calendar,
    /// The first valid time in stored order, which need not be the earliest.
    pub first: Time,
    pub earliest: Time,
    pub latest: Time,
}

impl DecodedTimes {
    /// Returns `None` if no value is a time.
    fn new(values: Vec<Option<Time>>, calendar: Calendar) -> Option<Self> {
        let valid = || values.iter().flatten().copied();
        let first = valid().next()?;
        let earliest = valid().min()?;
        let latest = valid().max()?;
        Some(Self { values, calendar, first, earliest, latest })
    }
}

/// The outer error means that the file is bad. The inner one says why these times cannot be decoded,
/// which leaves the data readable.
///
/// All time variables of a file share one size limit, of which `values_read` are already used.
pub(super) fn read_times(
    open: &OpenFile,
    index: usize,
    values_read: usize,
) -> Result<Result<DecodedTimes, String>> {
    let variable = &open.file.header.variables[index];
    let read = if variable.is_chars { read_wrf_times } else { read_cf_times };
    match whole_variable::check_len(open, index, values_read).and_then(|()| read(open, index)) {
        Ok(Some(times)) => Ok(Ok(times)),
        Ok(None) => {
            let variable = describe_time_variable(variable);
            Ok(Err(format!("{variable} holds no time that can be decoded")))
        }
        Err(Error::Unsupported { detail, .. }) => Ok(Err(detail)),
        Err(Error::MissingFilter { name, filter, .. }) => {
            Ok(Err(format!("{name} needs the {filter} filter")))
        }
        Err(error) => Err(error),
    }
}

fn read_cf_times(open: &OpenFile, index: usize) -> Result<Option<DecodedTimes>> {
    let variable = &open.file.header.variables[index];
    let Some(units) = time_units(variable) else { return Ok(None) };
    let epsilon =
        if variable.dtype == Some(DType::F32) { f32::EPSILON.into() } else { f64::EPSILON };
    // Archives copy the first file's valid range into every later file, so it is not applied.
    let numbers = whole_variable::read_numbers(open, index, false)?;
    let times = numbers.map(|value| units.time(value, epsilon));
    let times = whole_variable::try_collect(&open.file.path, times)?;
    Ok(DecodedTimes::new(times, units.calendar))
}

fn read_wrf_times(open: &OpenFile, index: usize) -> Result<Option<DecodedTimes>> {
    let row_len = open.file.header.variables[index].dimensions[1].len;
    let text = whole_variable::read_bytes(open, index, &Decoding::raw(DType::U8))?;
    let times = text.chunks(row_len.max(1)).map(Time::from_wrf);
    let times = whole_variable::try_collect(&open.file.path, times)?;
    Ok(DecodedTimes::new(times, Calendar::ProlepticGregorian))
}

fn time_units(variable: &Variable) -> Option<TimeUnits> {
    // A calendar that the file defines itself must not be taken for the default one.
    if variable.attribute("month_lengths").is_some() {
        return None;
    }
    let calendar = Calendar::parse(calendar_name(variable))?;
    TimeUnits::parse(variable.text("units")?, calendar)
}

fn calendar_name(variable: &Variable) -> &str {
    variable.text("calendar").or_else(|| variable.text("calendar_type")).unwrap_or_default()
}

/// A time variable's name with its units and calendar, for messages.
pub(crate) fn describe_time_variable(variable: &Variable) -> String {
    let name = &variable.name;
    let units = variable.text("units").unwrap_or_default();
    match calendar_name(variable) {
        _ if variable.is_chars => name.clone(),
        "" => format!("{name} (units {units:?})"),
        calendar => format!("{name} (units {units:?}, calendar {calendar:?})"),
    }
}
