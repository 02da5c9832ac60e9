//! The options that select a region of each frame: by index, by coordinate, or at stations.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::{fmt, iter};

use ncfeed::{Channel, Coordinate, Dimension, Error, Series, Station, VariableInfo};

use crate::coordinates::{describe_cell, describe_selected, extremes, format_number};
use crate::error::CommandError;
use crate::escape::{escape_controls, format_escaped};
use crate::series_options::SELECTION_HEADING;
use crate::stations::{StationList, parse_station, read_stations};
use crate::syntax::{
    IndexRange, Period, parse_date_range, parse_index_range, parse_period, split_list,
};

/// The cells of this many stations are reported one by one.
const MAX_REPORTED_STATIONS: usize = 20;

#[derive(clap::Args)]
pub struct RegionOptions {
    /// Only the points with these coordinate values, names or dates, such as lev=850,500, basin=atlantic
    /// or time=2020-01-31
    #[arg(help_heading = SELECTION_HEADING, short, long, value_name = "DIM=V[,V...]", value_parser = parse_at)]
    at: Vec<DimensionOption>,

    /// Only the points between two coordinate values or dates, inclusive; longitudes run east from A to B
    #[arg(help_heading = SELECTION_HEADING, short, long, value_name = "DIM=A:B", value_parser = parse_between)]
    between: Vec<DimensionOption>,

    /// Only the points nearest to these coordinate values
    #[arg(help_heading = SELECTION_HEADING, short, long, value_name = "DIM=V[,V...]", value_parser = parse_nearest)]
    nearest: Vec<DimensionOption>,

    /// Only these indices of a dimension: one, or a Python slice
    #[arg(help_heading = SELECTION_HEADING, short = 'i', long, value_name = "DIM=I|A:B[:S]", value_parser = parse_select)]
    select: Vec<DimensionOption>,

    /// Only the cell nearest to this place, on any grid; may be repeated
    #[arg(help_heading = SELECTION_HEADING, short = 'p', long, value_name = "[NAME=]LAT,LON", value_parser = parse_station, allow_hyphen_values = true)]
    station: Vec<Station>,

    /// As --station, for each row of a CSV file of name,lat,lon
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "X.csv", value_parser = read_stations)]
    stations: Option<StationList>,
}

/// An option that selects points of one dimension.
#[derive(Clone)]
struct DimensionOption {
    dimension: String,
    /// What follows the `=`, as it was typed.
    text: String,
    points: Points,
}

#[derive(Clone)]
enum Points {
    At(Vec<String>),
    Between(f64, f64),
    /// Years alone are numbers too, and so are `Between`.
    BetweenDates,
    Nearest(Vec<f64>),
    Indices(IndexRange),
}

impl RegionOptions {
    fn dimension_options(&self) -> impl Iterator<Item = &DimensionOption> {
        [&self.select, &self.at, &self.between, &self.nearest].into_iter().flatten()
    }

    fn options_for(&self, variable: &VariableInfo) -> impl Iterator<Item = &DimensionOption> {
        self.dimension_options().filter(|option| option.len_in(variable).is_some())
    }

    /// The options that choose steps of `variable` by their dates, each as it was typed and with its periods.
    pub fn dates(&self, variable: &VariableInfo) -> Vec<(String, Vec<Period>)> {
        let dates =
            |option: &DimensionOption| Some((option.to_string(), option.periods(variable)?));
        self.dimension_options().filter_map(dates).collect()
    }

    pub fn has_stations(&self) -> bool {
        !self.station.is_empty() || self.stations.is_some()
    }

    /// Whether the points that are taken may differ from those that were asked for.
    pub fn is_approximate(&self) -> bool {
        self.has_stations() || !self.nearest.is_empty()
    }

    /// The region of `variable`. An option is ignored if the variable lacks its dimension.
    pub fn channel(&self, variable: &VariableInfo) -> Channel {
        let whole = Channel::new(variable.name());
        let channel =
            self.options_for(variable).fold(whole, |channel, option| option.apply(channel));
        let listed = self.stations.iter().flat_map(|list| &list.0);
        match self.has_stations() {
            true => channel.stations(self.station.iter().chain(listed).cloned()),
            false => channel,
        }
    }

    /// Checks that each option names a frame dimension of one of `variables`, and selects points of it.
    /// An empty slice of indices is only a warning.
    pub fn check(&self, series: &Series, variables: &[VariableInfo]) -> Result<(), CommandError> {
        let mut seen = BTreeSet::new();
        for option in self.dimension_options() {
            let name = &option.dimension;
            let having: Vec<(&VariableInfo, usize)> = (variables.iter())
                .filter_map(|variable| Some((variable, option.len_in(variable)?)))
                .collect();
            let reason = match (seen.insert(name), having.is_empty()) {
                (false, _) => "it is given twice".into(),
                (true, true) if variables.iter().any(|own| option.periods(own).is_some()) => {
                    continue;
                }
                (true, true) => why_absent(name, variables),
                (true, false) => {
                    option.check(series, &having)?;
                    continue;
                }
            };
            return Err(CommandError::Usage(format!("cannot select {name:?}: {reason}")));
        }
        Ok(())
    }

    /// Whether any option selects from `variable`.
    pub fn applies_to(&self, variable: &VariableInfo) -> bool {
        self.options_for(variable).next().is_some() || self.has_stations()
    }

    /// Lines that say what is selected of a frame's `dimensions`, in the coordinates' units. There are
    /// none if the frame is empty, or the selected dimensions have no coordinates.
    pub fn describe(&self, dimensions: &[Dimension]) -> Vec<String> {
        if dimensions.iter().any(|dimension| dimension.len() == 0) {
            return Vec::new();
        }
        let mut parts = Vec::new();
        let mut station_lines = Vec::new();
        for dimension in dimensions {
            if let Some(cells) = dimension.stations() {
                let noun = if cells.len() == 1 { "station" } else { "stations" };
                parts.push(format!("{} {noun}", cells.len()));
                let (reported, rest) = cells.split_at(cells.len().min(MAX_REPORTED_STATIONS));
                station_lines.extend(reported.iter().map(describe_cell));
                if let Some(furthest) = rest.iter().map(|cell| cell.distance_km()).reduce(f64::max)
                {
                    let count = rest.len();
                    station_lines.push(format!("{count} more, at most {furthest:.1} km away"));
                }
            } else if let Some(option) =
                self.dimension_options().find(|option| option.dimension == dimension.name())
                && let Some(mut text) = describe_selected(dimension)
            {
                if let Points::Nearest(values) = &option.points {
                    let values: Vec<String> = values.iter().copied().map(format_number).collect();
                    text += &format!(" (nearest to {})", values.join(", "));
                }
                parts.push(text);
            }
        }
        let summary = (!parts.is_empty()).then(|| parts.join(", "));
        summary.into_iter().chain(station_lines).collect()
    }

    /// Prints [`Self::describe`] to stderr, so that stdout holds only results.
    pub fn report(&self, series: &Series, variables: &[VariableInfo]) -> ncfeed::Result<()> {
        // Each description, with the variables that it fits.
        let mut groups: Vec<(Vec<String>, Vec<&str>)> = Vec::new();
        for variable in variables.iter().filter(|variable| self.applies_to(variable)) {
            let lines = self.describe(&series.dimensions(&self.channel(variable))?);
            match groups.iter_mut().find(|(known, _)| *known == lines) {
                Some((_, names)) => names.push(variable.name()),
                None => groups.push((lines, vec![variable.name()])),
            }
        }
        for (lines, names) in groups {
            let subject = match names.len() == variables.len() {
                true => "selected".into(),
                false => format!("selected of {}", names.join(", ")),
            };
            let starts = iter::once(format!("{subject}: ")).chain(iter::repeat("  ".into()));
            for (start, line) in starts.zip(lines) {
                // The results matter more than a note that cannot be written.
                drop(writeln!(io::stderr(), "{}", format_escaped!("{start}{line}")));
            }
        }
        Ok(())
    }
}

impl DimensionOption {
    /// The length of the dimension in the frames of `variable`, if they have it.
    fn len_in(&self, variable: &VariableInfo) -> Option<usize> {
        frame_dimensions(variable).find(|(name, _)| *name == self.dimension).map(|(_, len)| len)
    }

    /// The periods that the option names, if it gives dates for the steps of `variable`. `time` stands for
    /// any step dimension.
    fn periods(&self, variable: &VariableInfo) -> Option<Vec<Period>> {
        let is_about_steps = steps_along(variable, &self.dimension)
            || (self.dimension == "time" && self.len_in(variable).is_none());
        match &self.points {
            _ if !is_about_steps => None,
            Points::At(dates) => dates.iter().map(|date| parse_period(date, date)).collect(),
            Points::Between(..) | Points::BetweenDates => Some(vec![parse_date_range(&self.text)?]),
            Points::Nearest(_) | Points::Indices(_) => None,
        }
    }

    fn apply(&self, channel: Channel) -> Channel {
        let name = &self.dimension;
        match &self.points {
            Points::At(labels) => channel.at_labels(name, labels),
            Points::Between(from, to) => channel.between(name, *from, *to),
            // `check` refuses dates for a dimension of the frame.
            Points::BetweenDates => channel,
            Points::Nearest(values) => channel.nearest(name, values.iter().copied()),
            Points::Indices(indices) => channel.select(name, indices.span()),
        }
    }

    /// `variables` have the dimension, and each comes with its length.
    fn check(
        &self,
        series: &Series,
        variables: &[(&VariableInfo, usize)],
    ) -> Result<(), CommandError> {
        if let Points::BetweenDates = self.points {
            let name = &self.dimension;
            let fault = format!("{self}: {name} is not the step dimension, so it takes no dates");
            return Err(CommandError::Usage(fault));
        }
        if let Points::Indices(indices) = self.points {
            let len = variables.iter().map(|&(_, len)| len).max().unwrap_or(0);
            if indices.is_absent_among(len) {
                let name = &self.dimension;
                return Err(CommandError::Usage(format!(
                    "{self}: {name} has {len} indices, numbered from 0; --at selects by coordinate"
                )));
            }
            if indices.span().bounds(len)?.is_empty() {
                log::warn!(
                    "{} leaves none of its {len} indices",
                    escape_controls(&self.to_string())
                );
            }
            return Ok(());
        }
        // Bounds and other companions of the data may lack the link to a coordinate.
        let has_data = variables.iter().any(|(variable, _)| variable.is_data());
        for (variable, _) in variables.iter().filter(|(variable, _)| variable.is_data() == has_data)
        {
            match series.dimensions(&self.apply(Channel::new(variable.name()))) {
                Err(error @ (Error::InvalidArgument(_) | Error::Mismatch { .. })) => {
                    return Err(CommandError::Usage(format!("{self}: {error}")));
                }
                dimensions => dimensions?,
            };
            self.check_open_end(series, variable)?;
        }
        Ok(())
    }

    /// A range with an open end compares longitudes as the file counts them. So its other end must not be
    /// one of the file's longitudes in the other convention.
    fn check_open_end(&self, series: &Series, variable: &VariableInfo) -> Result<(), CommandError> {
        let end = match self.points {
            Points::Between(end, f64::INFINITY) | Points::Between(f64::NEG_INFINITY, end) => end,
            _ => return Ok(()),
        };
        let dimensions = series.dimensions(&Channel::new(variable.name()))?;
        let dimension = dimensions.iter().find(|own| own.name() == self.dimension);
        let coordinate = dimension.map(Dimension::coordinate).transpose()?.flatten();
        let longitudes = coordinate.filter(Coordinate::is_longitude);
        let Some([least, greatest]) = longitudes.and_then(|found| extremes(found.values())) else {
            return Ok(());
        };
        let is_inside = |longitude: f64| least < longitude && longitude < greatest;
        if !(least..=greatest).contains(&end)
            && [end - 360.0, end + 360.0].into_iter().any(is_inside)
        {
            let [least, greatest] = [least, greatest].map(format_number);
            return Err(CommandError::Usage(format!(
                "{self}: the file counts longitudes from {least} to {greatest}; give both ends, or one of those"
            )));
        }
        Ok(())
    }
}

/// As on the command line.
impl fmt::Display for DimensionOption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flag = match self.points {
            Points::At(_) => "at",
            Points::Between(..) | Points::BetweenDates => "between",
            Points::Nearest(_) => "nearest",
            Points::Indices(_) => "select",
        };
        write!(f, "--{flag} {}={}", self.dimension, self.text)
    }
}

/// Why the frames of `variables` have no dimension of this name.
fn why_absent(name: &str, variables: &[VariableInfo]) -> String {
    if variables.iter().any(|variable| steps_along(variable, name)) {
        return "it is the step dimension; use --steps, or give dates such as 2020-01-31 to --at, \
                --between, --from or --to"
            .into();
    }
    let names: BTreeSet<&str> =
        variables.iter().flat_map(frame_dimensions).map(|(name, _)| name).collect();
    let names = Vec::from_iter(names).join(", ");
    let is_geographic = ["lat", "lon"].iter().any(|start| name.to_lowercase().starts_with(start));
    let hint = if is_geographic { "; --station takes a place on any grid" } else { "" };
    format!("there is no such dimension; frames have: {names}{hint}")
}

fn steps_along(variable: &VariableInfo, dimension: &str) -> bool {
    variable.step_axis().is_some_and(|axis| variable.dimensions()[axis] == dimension)
}

/// The name and length of each dimension of a frame, before any selection.
pub fn frame_dimensions(variable: &VariableInfo) -> impl Iterator<Item = (&str, usize)> {
    let dimensions = variable.dimensions().into_iter().zip(variable.shape()).enumerate();
    dimensions
        .filter(|(axis, _)| Some(*axis) != variable.step_axis())
        .map(|(_, dimension)| dimension)
}

fn parse_at(text: &str) -> Result<DimensionOption, &'static str> {
    const EXPECTED: &str = "expected DIM=V[,V...], such as lev=850,500";
    // A label may hold a `=` itself.
    let (dimension, values) = text.split_once('=').ok_or(EXPECTED)?;
    let points = Points::At(split_list(values).ok_or(EXPECTED)?);
    Ok(DimensionOption { dimension: dimension.into(), text: values.into(), points })
}

fn parse_between(text: &str) -> Result<DimensionOption, &'static str> {
    const EXPECTED: &str = "expected DIM=A:B with numbers or dates, such as lat=30:60, depth=:100 \
                            or time=2020-01:2020-03";
    let end = |text: &str, open: f64| if text.is_empty() { Some(open) } else { parse_finite(text) };
    parse_option(text, EXPECTED, |range| {
        let (from, to) = range.split_once(':').ok_or(EXPECTED)?;
        let ends = end(from, f64::NEG_INFINITY).zip(end(to, f64::INFINITY));
        let numbers = ends.map(|(from, to)| Points::Between(from, to));
        numbers.or_else(|| parse_date_range(range).map(|_| Points::BetweenDates)).ok_or(EXPECTED)
    })
}

fn parse_nearest(text: &str) -> Result<DimensionOption, &'static str> {
    const EXPECTED: &str = "expected DIM=V[,V...] with numbers, such as lat=48.2";
    parse_option(text, EXPECTED, |values| {
        values
            .split(',')
            .map(parse_finite)
            .collect::<Option<_>>()
            .map(Points::Nearest)
            .ok_or(EXPECTED)
    })
}

fn parse_select(text: &str) -> Result<DimensionOption, &'static str> {
    parse_option(text, "expected DIM=I or DIM=A:B, such as lev=3 or lev=0:40", |indices| {
        parse_index_range(indices).map(Points::Indices)
    })
}

fn parse_option(
    text: &str,
    expected: &'static str,
    parse_points: impl Fn(&str) -> Result<Points, &'static str>,
) -> Result<DimensionOption, &'static str> {
    let (dimension, text) = text.rsplit_once('=').ok_or(expected)?;
    Ok(DimensionOption {
        dimension: dimension.into(),
        text: text.into(),
        points: parse_points(text)?,
    })
}

fn parse_finite(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}
