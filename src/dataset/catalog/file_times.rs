//! Reads and decodes one source of a file's times.

use super::whole_variable;
use crate::dataset::cf::{
    Calendar, DigitLayout, MAX_EXACT_F32, MPAS_CALENDAR_ATTRIBUTE, Time, TimeSource, calendar_name,
    calendar_of, coverage_start, is_coverage_attribute, is_model_clock, micros_per_lead_unit,
    packing, round_f32_times, time_units,
};
use crate::decode::{Decoding, Number};
use crate::format::{OpenFile, STRING_ROW_BYTES};
use crate::layout::Variable;
use crate::{DType, Error, Result};

/// A source that has been read.
pub(crate) struct TimeEntry {
    pub source: TimeSource,
    /// The times, or the reason why they cannot be decoded.
    pub times: Result<DecodedTimes, String>,
}

/// About 3,000 years. A longer lead time is a fill value.
const MAX_LEAD_MILLIS: f64 = 1e14;

/// The values of a source of times, of which at least one is a valid time.
pub(crate) struct DecodedTimes {
    pub values: Vec<Option<Time>>,
    /// Where `values` correct the rounding of floats: the times that those floats give as they
    /// stand. Series and positions that ncfeed 0.1 saved were made from these.
    pub uncorrected: Option<Box<[Option<Time>]>>,
    pub calendar: Calendar,
    /// The first valid time in stored order, which need not be the earliest.
    pub first: Time,
    pub earliest: Time,
    pub latest: Time,
}

impl DecodedTimes {
    /// Returns `None` if no value is a time.
    pub(super) fn new(values: Vec<Option<Time>>, calendar: Calendar) -> Option<Self> {
        let valid = || values.iter().flatten().copied();
        let first = valid().next()?;
        let earliest = valid().min()?;
        let latest = valid().max()?;
        Some(Self { values, uncorrected: None, calendar, first, earliest, latest })
    }

    /// Whether the valid times only rise, or only fall.
    pub fn are_in_order(&self) -> bool {
        let valid = || self.values.iter().flatten();
        valid().is_sorted() || valid().rev().is_sorted()
    }

    /// Whether the valid times of neighbouring steps are equal, for each such pair.
    pub(super) fn repeats(&self) -> impl Iterator<Item = bool> {
        let valid = self.values.iter().flatten();
        valid.clone().zip(valid.skip(1)).map(|(earlier, later)| earlier == later)
    }

    pub(super) fn are_all_midnight(&self) -> bool {
        self.values.iter().flatten().all(|time| time.time_of_day().is_zero())
    }

    pub fn uncorrected_values(&self) -> &[Option<Time>] {
        self.uncorrected.as_deref().unwrap_or(&self.values)
    }
}

impl TimeEntry {
    /// Whether the file still holds these times. `reader` must have read the entries before this one.
    pub(super) fn is_unchanged(&self, reader: &mut TimeReader<'_>) -> Result<bool> {
        let current = reader.read(self.source)?;
        Ok(match (self.source, &self.times, &current) {
            (TimeSource::FileName, ..) => true,
            // What had no time then may have one now.
            (TimeSource::SavedInVersion1 { .. }, Err(_), _) => true,
            (TimeSource::SavedInVersion1 { .. }, Ok(saved), Ok(current)) => {
                let mut pairs = saved.values.iter().zip(current.uncorrected_values());
                pairs.all(|(saved, current)| saved.is_none() || saved == current)
            }
            (_, Ok(scanned), Ok(current)) => scanned.values == current.values,
            (_, scanned, current) => scanned.is_err() && current.is_err(),
        })
    }
}

/// Reads the sources of one file, which share one size limit.
pub(super) struct TimeReader<'a> {
    open: &'a OpenFile,
    values_read: usize,
}

impl<'a> TimeReader<'a> {
    pub fn new(open: &'a OpenFile) -> Self {
        Self { open, values_read: 0 }
    }

    /// The outer error means that the file is bad. The inner one says why these times cannot be
    /// decoded, which leaves the data readable.
    pub fn read(&mut self, source: TimeSource) -> Result<Result<DecodedTimes, String>> {
        match self.count_towards_limit(source).and_then(|()| self.decode(source)) {
            Ok(Some(times)) => Ok(Ok(times)),
            Ok(None) => {
                let holder = match source.indices().next() {
                    Some(index) => describe_time_variable(self.variable(index)),
                    None => "the file".into(),
                };
                Ok(Err(format!("{holder} holds no time that can be decoded")))
            }
            Err(Error::Unsupported { detail, .. }) => Ok(Err(detail)),
            Err(Error::MissingFilter { name, filter, .. }) => {
                Ok(Err(format!("{name} needs the {filter} filter")))
            }
            Err(error) => Err(error),
        }
    }

    /// How far rounding to `f32` may have moved the counts at `index`, in microseconds. `None` if
    /// they are integers, or finer than `f32`.
    pub fn f32_rounding_micros(&self, index: usize) -> Result<Option<f64>> {
        let variable = self.variable(index);
        let is_float = matches!(variable.dtype, Some(DType::F32 | DType::F64));
        let Some(units) = time_units(variable).filter(|_| is_float) else { return Ok(None) };
        let mut largest = 0f64;
        for value in self.numbers(index)?.map(Number::as_f64).filter(|value| value.is_finite()) {
            if f64::from(value as f32) != value {
                return Ok(None);
            }
            largest = largest.max(value.abs());
        }
        // The writer may have rounded more than once.
        Ok(Some(2.0 * f64::from(f32::EPSILON) * largest * units.micros_per_unit()))
    }

    fn variable(&self, index: usize) -> &'a Variable {
        &self.open.file.header.variables[index]
    }

    fn count_towards_limit(&mut self, source: TimeSource) -> Result<()> {
        for index in source.indices() {
            whole_variable::check_len(self.open, index, self.values_read)?;
            self.values_read += self.variable(index).elements();
        }
        Ok(())
    }

    fn decode(&self, source: TimeSource) -> Result<Option<DecodedTimes>> {
        match source {
            TimeSource::SavedInVersion1 { index } if self.variable(index).is_chars => {
                self.text(index)
            }
            TimeSource::Counts { index } | TimeSource::SavedInVersion1 { index } => {
                self.counts(index)
            }
            TimeSource::Text { index } => self.text(index),
            TimeSource::DaysAndMillis { days, millis } => self.days_and_millis(days, millis),
            TimeSource::DateFlags { index } => self.date_flags(index),
            TimeSource::Digits { index, seconds } => self.digits(index, seconds),
            TimeSource::LeadTimes { lead, reference } => self.valid_times(lead, reference),
            TimeSource::Coverage => {
                let start = coverage_start(&self.open.global_texts(is_coverage_attribute)?);
                Ok(DecodedTimes::new(vec![start], Calendar::Standard))
            }
            TimeSource::FileName => Ok(None),
        }
    }

    fn counts(&self, index: usize) -> Result<Option<DecodedTimes>> {
        let variable = self.variable(index);
        let Some(units) = time_units(variable) else { return Ok(None) };
        let is_f32 = variable.dtype == Some(DType::F32);
        let epsilon = if is_f32 { f32::EPSILON.into() } else { f64::EPSILON };
        let mut are_all_countable = true;
        let times = self.collect(self.numbers(index)?.map(|value| {
            are_all_countable &= units.can_count(value);
            units.time(value, epsilon)
        }))?;
        if !are_all_countable {
            return Ok(None);
        }
        if !is_f32 || packing::is_packed(variable) {
            return Ok(DecodedTimes::new(times, units.calendar));
        }
        let floats = self.collect(self.numbers(index)?.map(|value| value.as_f64() as f32))?;
        let mut rounded = self.collect(times.iter().copied())?;
        round_f32_times(&mut rounded, &floats, &units);
        let uncorrected = (rounded != times).then(|| times.into());
        let decoded = DecodedTimes::new(rounded, units.calendar);
        Ok(decoded.map(|decoded| DecodedTimes { uncorrected, ..decoded }))
    }

    fn text(&self, index: usize) -> Result<Option<DecodedTimes>> {
        let variable = self.variable(index);
        let (bytes, row_len) = if variable.is_chars {
            let bytes = whole_variable::read_bytes(self.open, index, &Decoding::raw(DType::U8))?;
            (bytes, variable.dimensions.last().map_or(1, |row| row.len.max(1)))
        } else {
            (self.open.string_rows(index)?, STRING_ROW_BYTES)
        };
        let calendar = self.calendar_of_text(variable)?;
        let is_wrf = variable.base_name() == "Times";
        let parse = |row: &[u8]| {
            let text = str::from_utf8(row.split(|&byte| byte == 0).next()?).ok()?;
            let as_wrf = if is_wrf { Time::from_wrf(row) } else { None };
            as_wrf.or_else(|| calendar.time_from_text(text))
        };
        let times = self.collect(bytes.chunks(row_len).map(parse))?;
        // WRF and MPAS write whole times, and a restart may repeat one.
        let is_complete = is_model_clock(variable) || !lack_time_of_day(&times);
        Ok(DecodedTimes::new(times, calendar).filter(|_| is_complete))
    }

    fn calendar_of_text(&self, variable: &Variable) -> Result<Calendar> {
        let mut name = calendar_name(variable).to_owned();
        if name.is_empty() && variable.base_name().starts_with("xtime") {
            let mut found = self.open.global_texts(|name| name == MPAS_CALENDAR_ATTRIBUTE)?;
            name = found.pop().map(|(_, text)| text).unwrap_or_default();
        }
        // ISO 8601's calendar is the default, and what the models mean by "gregorian".
        let named = Calendar::parse(&name).filter(|&calendar| calendar != Calendar::Standard);
        Ok(named.unwrap_or(Calendar::ProlepticGregorian))
    }

    fn days_and_millis(&self, days: usize, millis: usize) -> Result<Option<DecodedTimes>> {
        match self.counts(days)? {
            Some(days) => self.plus_time_of_day(days, millis, 1000),
            None => Ok(None),
        }
    }

    fn valid_times(&self, lead: usize, reference: usize) -> Result<Option<DecodedTimes>> {
        let unit = micros_per_lead_unit(self.variable(lead));
        let Some((start, unit)) = self.counts(reference)?.zip(unit) else { return Ok(None) };
        let valid_time = |lead: Number| {
            let millis = (lead.as_f64() * unit as f64 / 1000.0).round();
            (millis.abs() < MAX_LEAD_MILLIS)
                .then(|| start.calendar.shift(start.first, millis as i64 * 1000))
        };
        Ok(DecodedTimes::new(self.collect(self.numbers(lead)?.map(valid_time))?, start.calendar))
    }

    /// `TFLAG` has a date and a time for each step and variable. A variable that was not written has none.
    fn date_flags(&self, index: usize) -> Result<Option<DecodedTimes>> {
        let calendar = Calendar::ProlepticGregorian;
        let variable_count = self.variable(index).dimensions.get(1).map_or(1, |list| list.len);
        let flags = self.collect(self.integers(index)?)?;
        let time_of_step = |flags: &[Option<i64>]| {
            let mut pairs = flags.chunks_exact(2);
            pairs.find_map(|pair| calendar.time_from_day_of_year(pair[0]?, pair[1]?))
        };
        let steps = flags.chunks(variable_count.saturating_mul(2).max(1));
        Ok(DecodedTimes::new(self.collect(steps.map(time_of_step))?, calendar))
    }

    fn digits(&self, index: usize, seconds: Option<usize>) -> Result<Option<DecodedTimes>> {
        let variable = self.variable(index);
        let Some(calendar) = calendar_of(variable) else { return Ok(None) };
        let stated_layout = variable.text("units").and_then(DigitLayout::from_units);
        // Unless the file says more, 200101 may be YYYYMM or YYMMDD as well as a day of the year 20.
        let smallest = if stated_layout.is_some() || seconds.is_some() { 0 } else { 10_000_000 };
        let largest = if variable.dtype == Some(DType::F32) { MAX_EXACT_F32 } else { i64::MAX };
        let mut are_all_dates = true;
        let times = self.collect(self.numbers(index)?.map(|value| {
            let number = integer(value).filter(|number| (smallest..=largest).contains(number));
            let layout = stated_layout.unwrap_or(DigitLayout::YYYYMMDD);
            let time = number.and_then(|number| calendar.time_from_digits(number, layout));
            are_all_dates &= time.is_some() || value.as_f64().is_nan();
            time
        }))?;
        match (DecodedTimes::new(times, calendar).filter(|_| are_all_dates), seconds) {
            (Some(days), Some(seconds)) => self.plus_time_of_day(days, seconds, 1_000_000),
            (days, _) => Ok(days.filter(|days| !lack_time_of_day(&days.values))),
        }
    }

    fn plus_time_of_day(
        &self,
        days: DecodedTimes,
        index: usize,
        micros_per_unit: i64,
    ) -> Result<Option<DecodedTimes>> {
        let add = |(day, count): (&Option<Time>, Option<i64>)| {
            let count = i32::try_from(count?).ok()?;
            Some(days.calendar.shift((*day)?, i64::from(count) * micros_per_unit))
        };
        let times = self.collect(days.values.iter().zip(self.integers(index)?).map(add))?;
        Ok(DecodedTimes::new(times, days.calendar))
    }

    /// Archives copy the first file's valid range into every later file, so it is not applied.
    fn numbers(&self, index: usize) -> Result<impl ExactSizeIterator<Item = Number> + use<>> {
        whole_variable::read_numbers(self.open, index, false)
    }

    fn integers(&self, index: usize) -> Result<impl ExactSizeIterator<Item = Option<i64>> + use<>> {
        Ok(self.numbers(index)?.map(integer))
    }

    fn collect<T>(&self, values: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
        whole_variable::try_collect(&self.open.file.path, values)
    }
}

/// `None` for a missing value, or one with a fraction.
fn integer(value: Number) -> Option<i64> {
    match value {
        Number::Int(value) => value.try_into().ok(),
        Number::Float(value) => (value.fract() == 0.0).then_some(value as i64),
    }
}

/// Whether all times are midnight and some repeat, as where another variable holds the hours.
fn lack_time_of_day(times: &[Option<Time>]) -> bool {
    times.iter().flatten().all(|time| time.time_of_day().is_zero())
        && times.windows(2).any(|pair| pair[0].is_some() && pair[0] == pair[1])
}

/// A time variable's name with its units and calendar, for messages.
pub(crate) fn describe_time_variable(variable: &Variable) -> String {
    let name = &variable.name;
    let units = variable.text("units").unwrap_or_default();
    match calendar_name(variable) {
        _ if variable.dtype.is_none() => name.clone(),
        "" => format!("{name} (units {units:?})"),
        calendar => format!("{name} (units {units:?}, calendar {calendar:?})"),
    }
}
