//! The sources of a variable's times, as a table in the order in which they are tried.
//!
//! docs/formats.md has the same table. Finding a source reads nothing but the header.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::coordinates::{
    auxiliary_coordinates, calendar_name, has_time_units, is_marked_as_time, micros_per_lead_unit,
    time_units,
};
use super::time::DigitLayout;
use crate::layout::{Dimension, Header, Variable};

/// Where times come from. Each number is a position in the header's variables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TimeSource {
    /// CF's counts of a unit since an origin.
    Counts {
        index: usize,
    },
    /// Rows of characters, or strings.
    Text {
        index: usize,
    },
    /// FVCOM's `Itime` and `Itime2`.
    DaysAndMillis {
        days: usize,
        millis: usize,
    },
    /// IOAPI's `TFLAG`.
    DateFlags {
        index: usize,
    },
    /// Numbers such as 20200131, perhaps with CAM's `datesec`.
    Digits {
        index: usize,
        seconds: Option<usize>,
    },
    /// A forecast's one reference time, and the lead time of each step.
    LeadTimes {
        lead: usize,
        reference: usize,
    },
    /// The global attributes that say when the file's data start.
    Coverage,
    FileName,
    /// Counts or text, as a saved series of version 1 holds them. Its decoder knew fewer spellings,
    /// and did not round `f32` values.
    SavedInVersion1 {
        index: usize,
    },
}

impl TimeSource {
    /// Whether a convention, a mark or the name `valid_time` says that this is the whole time of the data.
    pub fn is_vouched_for(self, header: &Header) -> bool {
        matches!(self, Self::DateFlags { .. } | Self::Digits { seconds: Some(_), .. })
            || self
                .indices()
                .map(|index| &header.variables[index])
                .any(|variable| is_marked_as_time(variable) || variable.base_name() == "valid_time")
    }

    /// Whether CF or WRF ties this source to the data, in units that have one meaning.
    pub fn is_conventional(self, header: &Header) -> bool {
        match self {
            Self::Counts { index } => {
                let time = &header.variables[index];
                let names_time = |variable: &Variable| {
                    auxiliary_coordinates(header, variable).any(|named| named == index)
                };
                time_units(time).is_some_and(|units| !units.counts_months())
                    && (time.is_coordinate()
                        || header.variables.iter().any(|variable| names_time(variable)))
            }
            Self::Text { index } => header.variables[index].base_name() == "Times",
            Self::DaysAndMillis { .. } | Self::SavedInVersion1 { .. } => true,
            _ => false,
        }
    }

    /// Whether the file says which calendar these times are in, if only by CF's or a model's default.
    pub fn states_calendar(self, header: &Header) -> bool {
        match self {
            Self::Coverage | Self::FileName | Self::DateFlags { .. } => false,
            Self::Text { index } | Self::Digits { index, .. } => {
                let variable = &header.variables[index];
                is_model_clock(variable) || !calendar_name(variable).is_empty()
            }
            _ => true,
        }
    }

    /// The variables that are read, the main one first.
    pub fn indices(self) -> impl Iterator<Item = usize> {
        let indices = match self {
            Self::Counts { index }
            | Self::Text { index }
            | Self::DateFlags { index }
            | Self::SavedInVersion1 { index } => [Some(index), None],
            Self::DaysAndMillis { days, millis } => [Some(days), Some(millis)],
            Self::Digits { index, seconds } => [Some(index), seconds],
            Self::LeadTimes { lead, reference } => [Some(lead), Some(reference)],
            Self::Coverage | Self::FileName => [None, None],
        };
        indices.into_iter().flatten()
    }

    /// How the variable at `index` holds times, judged by its type, name and units.
    pub fn of_variable(header: &Header, index: usize) -> Self {
        let variable = &header.variables[index];
        let companion = |name| {
            header.find_near(variable, name).filter(|&other| {
                let other = &header.variables[other];
                other.dtype.is_some() && other.dimensions == variable.dimensions
            })
        };
        match variable.base_name() {
            _ if variable.dtype.is_none() => Self::Text { index },
            "TFLAG" if matches!(&variable.dimensions[..], [_, _, pair] if pair.len == 2) => {
                Self::DateFlags { index }
            }
            "Itime" => match companion("Itime2") {
                Some(millis) => Self::DaysAndMillis { days: index, millis },
                None => Self::Counts { index },
            },
            _ if holds_digits(variable) => Self::Digits { index, seconds: companion("datesec") },
            _ => Self::Counts { index },
        }
    }

    /// The dimensions of `variable`, the source's main one, along which it has one time for each index.
    pub fn dimensions(self, variable: &Variable) -> &[Dimension] {
        let inner_count = match self {
            Self::DateFlags { .. } => 2,
            _ => usize::from(variable.is_chars),
        };
        &variable.dimensions[..variable.dimensions.len().saturating_sub(inner_count)]
    }
}

/// A source that may hold a variable's times.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub source: TimeSource,
    pub evidence: Evidence,
}

/// Why a source is taken for a variable's times, and so what is asked of its values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// The file or its convention says so. Values that cannot be decoded call for a warning.
    Declared,
    /// Only its name suggests it, so values that cannot be decoded are simply no times.
    Name,
    /// No other time lies along the dimension. The values must be in order, which those of a list
    /// of events, or of a date that is itself data, are not.
    Elimination,
}

type Find = fn(&Search<'_, '_>) -> Vec<TimeSource>;

const SOURCES: [(Find, Evidence); 11] = [
    (dimension_coordinate, Evidence::Declared),
    (auxiliary_times, Evidence::Declared),
    (model_clock, Evidence::Declared),
    (scalar_times, Evidence::Declared),
    (coordinate_in_months, Evidence::Declared),
    (named_by_time_attribute, Evidence::Declared),
    (date_flags, Evidence::Name),
    (only_time_variable, Evidence::Elimination),
    (spelt_out_dates, Evidence::Name),
    (lead_times, Evidence::Declared),
    (reference_times, Evidence::Declared),
];

/// The exact times that models write: WRF's and FVCOM's text, MPAS's, and FVCOM's integers.
const MODEL_CLOCK_NAMES: [&str; 5] =
    ["Times", "xtime", "xtime_startMonthly", "xtime_startDaily", "Itime"];

/// The name of a time of the data has one of these words.
const TIME_WORDS: [&str; 13] = [
    "time",
    "times",
    "xtime",
    "itime",
    "t",
    "date",
    "dates",
    "datetime",
    "timestamp",
    "day",
    "juld",
    "jd",
    "mjd",
];

/// The other words that such a name may have. Any further word, as in `launch_time` or
/// `time_of_max`, makes it the time of something else.
#[rustfmt::skip]
const QUALIFIERS: [&str; 27] = [
    "stamp", "string", "str", "text", "char", "iso", "utc", "julian", "unix", "value", "values",
    "valid", "obs", "observation", "measurement", "sample", "record", "step", "data",
    "model", "ocean", "scrum", "counter", "centered", "instant", "offset", "mid",
];

/// Besides a coordinate, what may hold a lead time or a time of day.
const PARTIAL_TIME_NAMES: [&str; 4] = ["time", "Time", "TIME", "hour"];

/// Bounds the work for one variable, whatever the header holds.
const MAX_SPELT_OUT_CANDIDATES: usize = 4;

/// Finds the sources of times in one header.
pub(crate) struct TimeSources<'a> {
    header: &'a Header,
    /// Made in one pass over the header, when a variable first needs it.
    by_place: OnceCell<HashMap<Place<'a>, Unattached>>,
}

/// A group, and a dimension in it. Without a dimension, the place of what has a single value.
#[derive(PartialEq, Eq, Hash)]
struct Place<'a> {
    group: &'a str,
    dimension: Option<(&'a str, usize)>,
}

/// The variables of one place that look like times, whether or not another variable names them.
#[derive(Default)]
struct Unattached {
    counts: Vec<usize>,
    /// Those of `counts` that are marked as time, or named `time`.
    marked_counts: Vec<usize>,
    spelt_out: Vec<TimeSource>,
}

impl Unattached {
    fn only_count(&self) -> Option<TimeSource> {
        match (&self.counts[..], &self.marked_counts[..]) {
            (&[index], _) | (_, &[index]) => Some(TimeSource::Counts { index }),
            _ => None,
        }
    }

    fn spelt_out(&self) -> impl Iterator<Item = TimeSource> {
        self.spelt_out.iter().copied().take(MAX_SPELT_OUT_CANDIDATES)
    }
}

/// All that the sources of a variable's times depend on. Most variables of a file have the same.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct SearchKey<'a> {
    place: Place<'a>,
    is_unlimited: bool,
    attributes: [Option<&'a str>; 2],
}

impl<'a> SearchKey<'a> {
    pub fn new(variable: &'a Variable, dimension: Option<&'a Dimension>) -> Self {
        Self {
            place: Place::new(group_of(variable), dimension),
            is_unlimited: dimension.is_some_and(|dimension| dimension.unlimited),
            attributes: ["coordinates", "time"].map(|name| variable.text(name)),
        }
    }
}

impl<'a> Place<'a> {
    fn new(group: &'a str, dimension: Option<&'a Dimension>) -> Self {
        Self { group, dimension: dimension.map(|dimension| (&*dimension.name, dimension.len)) }
    }
}

impl<'a> TimeSources<'a> {
    pub fn new(header: &'a Header) -> Self {
        Self { header, by_place: OnceCell::new() }
    }

    /// What may hold the times of `variable` along `dimension`, best first. Later rows of the table
    /// are searched only when the iterator reaches them.
    pub fn candidates<'s>(
        &'s self,
        variable: &'a Variable,
        dimension: Option<&'a Dimension>,
    ) -> impl Iterator<Item = Candidate> + use<'s, 'a> {
        let search = Search { sources: self, variable, dimension };
        SOURCES.into_iter().flat_map(move |(find, evidence)| {
            find(&search).into_iter().map(move |source| Candidate { source, evidence })
        })
    }

    /// The exact times that may stand beside the floating-point times of the variable at `index`.
    pub fn exact_times_beside(&self, index: usize) -> Vec<TimeSource> {
        let variable = &self.header.variables[index];
        model_clock(&Search { sources: self, variable, dimension: variable.dimensions.first() })
    }

    /// The variables with a single value that may date the whole file of `variable`, best first.
    pub fn single_times(&self, variable: &'a Variable) -> Vec<TimeSource> {
        let Some(unattached) = self.nearest(variable, None) else { return Vec::new() };
        unattached.only_count().into_iter().chain(unattached.spelt_out()).collect()
    }

    /// A variable that says something about the times along `dimension`, but gives no dates: a lead
    /// time in plain hours, or a time of day. Ask only where the coordinate could not be decoded.
    pub fn partial_time(
        &self,
        variable: &Variable,
        dimension: Option<&Dimension>,
    ) -> Option<usize> {
        let header = self.header;
        let coordinate = dimension.and_then(|dimension| header.coordinate(variable, dimension));
        let named = PARTIAL_TIME_NAMES.iter().filter_map(|name| header.find_near(variable, name));
        let is_beside = |&index: &usize| {
            let other = &header.variables[index];
            let fits = match dimension.filter(|dimension| dimension.len != 1) {
                Some(dimension) => other.dimensions == std::slice::from_ref(dimension),
                None => other.elements() == 1,
            };
            fits && !has_time_units(other)
        };
        coordinate.into_iter().chain(named.filter(is_beside)).find(|&index| {
            let other = &header.variables[index];
            TimeSource::of_variable(header, index) == TimeSource::Counts { index }
                && (states_units(other) || other.base_name() == "hour")
        })
    }

    /// Looks from the group of `variable` outwards.
    fn nearest(
        &self,
        variable: &'a Variable,
        dimension: Option<&'a Dimension>,
    ) -> Option<&Unattached> {
        let by_place = self.by_place.get_or_init(|| unattached_by_place(self.header));
        let groups = variable.name.rmatch_indices('/').map(|(at, _)| &variable.name[..=at]);
        groups.chain([""]).find_map(|group| by_place.get(&Place::new(group, dimension)))
    }
}

fn unattached_by_place(header: &Header) -> HashMap<Place<'_>, Unattached> {
    let mut by_place: HashMap<_, Unattached> = HashMap::default();
    for (index, variable) in header.variables.iter().enumerate() {
        if variable.dimensions.len() > 2 {
            continue;
        }
        let source = TimeSource::of_variable(header, index);
        let can_hold_times = match source {
            TimeSource::Counts { .. } => has_time_units(variable),
            _ => matches!(source, TimeSource::Text { .. } | TimeSource::Digits { .. }),
        };
        if !can_hold_times || is_reference_time(variable) {
            continue;
        }
        let is_time_of_data = is_marked_as_time(variable) || is_named_time(variable.base_name());
        let is_coordinate =
            variable.dimensions.first().is_some_and(|first| first.name == variable.base_name());
        if !is_time_of_data && !is_coordinate {
            continue;
        }
        let dimensions = source.dimensions(variable);
        let is_counts = matches!(source, TimeSource::Counts { .. });
        // A coordinate with time units has its own rows in the table.
        let is_along_one = dimensions.len() == 1 && !(is_counts && is_coordinate);
        let is_single = is_time_of_data && dimensions.iter().all(|dimension| dimension.len == 1);
        let along = is_along_one.then(|| dimensions.first());
        for dimension in along.into_iter().chain(is_single.then_some(None)) {
            let unattached = by_place.entry(Place::new(group_of(variable), dimension)).or_default();
            if is_counts {
                unattached.counts.push(index);
                if is_marked_as_time(variable) || variable.base_name().eq_ignore_ascii_case("time")
                {
                    unattached.marked_counts.push(index);
                }
            } else {
                unattached.spelt_out.push(source);
            }
        }
    }
    // A `date` may be only the day of the `time` beside it.
    let is_date = |source: &TimeSource| {
        source.indices().any(|index| !lower_case_name(&header.variables[index]).contains("time"))
    };
    by_place.values_mut().for_each(|unattached| unattached.spelt_out.sort_by_key(is_date));
    by_place
}

/// One variable's search for its times along a dimension, or without one.
#[derive(Clone, Copy)]
struct Search<'s, 'a> {
    sources: &'s TimeSources<'a>,
    variable: &'a Variable,
    dimension: Option<&'a Dimension>,
}

impl<'s, 'a> Search<'s, 'a> {
    fn variable_at(&self, index: usize) -> &'a Variable {
        &self.sources.header.variables[index]
    }

    /// The variable of this name, if it has one time for each index of the dimension.
    fn named(&self, name: &str) -> Option<TimeSource> {
        let dimension = self.dimension?;
        let index = self.sources.header.find_near(self.variable, name)?;
        let source = TimeSource::of_variable(self.sources.header, index);
        let dimensions = source.dimensions(self.variable_at(index));
        (dimensions == std::slice::from_ref(dimension)).then_some(source)
    }

    fn coordinate(&self, counts_months: bool) -> Vec<TimeSource> {
        let header = self.sources.header;
        let index =
            self.dimension.and_then(|dimension| header.coordinate(self.variable, dimension));
        let is_wanted = |&index: &usize| {
            let coordinate = self.variable_at(index);
            coordinate.dtype.is_some()
                && time_units(coordinate).is_some_and(|units| units.counts_months())
                    == counts_months
        };
        Vec::from_iter(index.filter(is_wanted).map(|index| TimeSource::Counts { index }))
    }

    /// The times in `coordinates` that `is_wanted` accepts. A forecast also names its reference
    /// time, which is not the time of its steps and so comes last.
    fn auxiliary(&self, is_wanted: impl Fn(&Variable) -> bool) -> Vec<TimeSource> {
        let is_time = |&index: &usize| {
            let time = self.variable_at(index);
            time.dtype.is_some() && is_wanted(time) && has_time_units(time)
        };
        let mut indices: Vec<usize> =
            auxiliary_coordinates(self.sources.header, self.variable).filter(is_time).collect();
        indices.sort_by_key(|&index| {
            let time = self.variable_at(index);
            (is_reference_time(time), !is_marked_as_time(time))
        });
        indices.into_iter().map(|index| TimeSource::Counts { index }).collect()
    }

    fn is_scalar_of_single_step(&self, time: &Variable) -> bool {
        time.dimensions.is_empty() && self.dimension.is_none_or(|dimension| dimension.len == 1)
    }

    fn unattached(&self) -> Option<&'s Unattached> {
        self.sources.nearest(self.variable, Some(self.dimension?))
    }
}

fn dimension_coordinate(search: &Search<'_, '_>) -> Vec<TimeSource> {
    search.coordinate(false)
}

fn auxiliary_times(search: &Search<'_, '_>) -> Vec<TimeSource> {
    search
        .auxiliary(|time| matches!(&time.dimensions[..], [only] if Some(only) == search.dimension))
}

fn model_clock(search: &Search<'_, '_>) -> Vec<TimeSource> {
    let is_exact = |source: &TimeSource| {
        matches!(source, TimeSource::Text { .. } | TimeSource::DaysAndMillis { .. })
    };
    MODEL_CLOCK_NAMES.iter().filter_map(|name| search.named(name)).filter(is_exact).collect()
}

fn scalar_times(search: &Search<'_, '_>) -> Vec<TimeSource> {
    search.auxiliary(|time| search.is_scalar_of_single_step(time) && !is_reference_time(time))
}

/// A count of months says less than a time beside it, which may give the day.
fn coordinate_in_months(search: &Search<'_, '_>) -> Vec<TimeSource> {
    search.coordinate(true)
}

/// ROMS names a variable's time in an attribute of its own.
fn named_by_time_attribute(search: &Search<'_, '_>) -> Vec<TimeSource> {
    Vec::from_iter(search.variable.text("time").and_then(|name| search.named(name)))
}

fn date_flags(search: &Search<'_, '_>) -> Vec<TimeSource> {
    Vec::from_iter(search.named("TFLAG"))
}

fn only_time_variable(search: &Search<'_, '_>) -> Vec<TimeSource> {
    Vec::from_iter(search.unattached().and_then(Unattached::only_count))
}

fn spelt_out_dates(search: &Search<'_, '_>) -> Vec<TimeSource> {
    search.unattached().into_iter().flat_map(Unattached::spelt_out).collect()
}

/// A time that is not marked as the reference time passes for one only beside a marked lead time.
fn lead_times(search: &Search<'_, '_>) -> Vec<TimeSource> {
    let Search { variable, dimension, .. } = *search;
    let header = search.sources.header;
    let lead = dimension.and_then(|dimension| header.coordinate(variable, dimension));
    let Some(lead) = lead.filter(|&lead| micros_per_lead_unit(search.variable_at(lead)).is_some())
    else {
        return Vec::new();
    };
    let is_marked_lead = search.variable_at(lead).text("standard_name") == Some("forecast_period");
    let is_reference = |&index: &usize| {
        let time = search.variable_at(index);
        let is_single_time = time.dtype.is_some() && time.elements() == 1 && has_time_units(time);
        is_single_time
            && (is_reference_time(time) || (is_marked_lead && time.base_name() == "time"))
    };
    let named =
        ["forecast_reference_time", "reftime", "time"].map(|name| header.find_near(variable, name));
    let mut candidates = auxiliary_coordinates(header, variable).chain(named.into_iter().flatten());
    Vec::from_iter(
        candidates.find(is_reference).map(|reference| TimeSource::LeadTimes { lead, reference }),
    )
}

fn reference_times(search: &Search<'_, '_>) -> Vec<TimeSource> {
    search.auxiliary(|time| search.is_scalar_of_single_step(time) && is_reference_time(time))
}

fn is_reference_time(variable: &Variable) -> bool {
    variable.text("standard_name") == Some("forecast_reference_time")
}

pub(crate) fn is_model_clock(variable: &Variable) -> bool {
    variable.base_name() == "Times" || variable.base_name().starts_with("xtime")
}

/// Whether the variable measures something, rather than numbers its steps.
pub(crate) fn states_units(variable: &Variable) -> bool {
    let no_units = ["", "1", "-", "none", "unitless", "dimensionless", "count", "index"];
    let is_none = |units: &str| no_units.iter().any(|none| units.trim().eq_ignore_ascii_case(none));
    variable.text("units").is_some_and(|units| !is_none(units))
}

/// Words need no separator, so this accepts `time_str`, `dateTimeUTC` and `obstime`.
fn is_named_time(name: &str) -> bool {
    let mut letters = name.to_ascii_lowercase();
    letters.retain(|letter| letter.is_alphabetic());
    // For each length of a prefix that is made of words: whether one of them can be a time word.
    let mut prefixes: Vec<Option<bool>> = vec![None; letters.len() + 1];
    prefixes[0] = Some(false);
    for start in 0..letters.len() {
        let Some(has_time_word) = prefixes[start] else { continue };
        for word in TIME_WORDS.iter().chain(&QUALIFIERS) {
            if letters.as_bytes()[start..].starts_with(word.as_bytes()) {
                let prefix = &mut prefixes[start + word.len()];
                *prefix = (*prefix).max(Some(has_time_word || TIME_WORDS.contains(word)));
            }
        }
    }
    prefixes[letters.len()] == Some(true)
}

fn holds_digits(variable: &Variable) -> bool {
    let is_date = variable.base_name().eq_ignore_ascii_case("date") && !has_time_units(variable);
    is_date || variable.text("units").and_then(DigitLayout::from_units).is_some()
}

fn lower_case_name(variable: &Variable) -> String {
    variable.base_name().to_ascii_lowercase()
}

/// The names of the variable's groups, each followed by a slash.
fn group_of(variable: &Variable) -> &str {
    &variable.name[..variable.name.len() - variable.base_name().len()]
}
