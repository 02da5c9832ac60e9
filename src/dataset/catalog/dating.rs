//! Gives each variable of a file its step dimension and its times, reading each source at most once.

use foldhash::HashMap;

use super::file_times::{DecodedTimes, TimeEntry, TimeReader};
use super::options::SeriesBuilder;
use crate::dataset::cf::roles::main_variable;
use crate::dataset::cf::{
    Calendar, Candidate, Evidence, NamePattern, SearchKey, StepDim, TimeSource, TimeSources,
    has_time_units, is_named_like_date, states_units,
};
use crate::format::{FileMetadata, OpenFile};
use crate::layout::{Dimension, Header, Variable};
use crate::{DType, Error, Result};

/// How one variable divides into steps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stepping {
    /// The position of the step dimension among the variable's dimensions.
    pub step_axis: Option<usize>,
    /// What `step_axis` would be under [`StepDim::Auto`].
    pub time_axis: Option<usize>,
    /// The entry that holds the times of the steps.
    pub time_entry: Option<usize>,
}

/// The options that decide steps and times, checked.
pub(super) struct DatingOptions<'a> {
    step_dim: &'a StepDim,
    time_var: Option<&'a str>,
    name_pattern: Option<NamePattern<'a>>,
}

impl<'a> DatingOptions<'a> {
    pub fn new(options: &'a SeriesBuilder) -> Result<Self> {
        if options.time_var.is_some() && options.time_from_name.is_some() {
            return Err(Error::InvalidArgument(
                "time_var (--time-var) and time_from_name (--time-from-name) both say where the \
                 times come from; give one of them"
                    .into(),
            ));
        }
        Ok(Self {
            step_dim: &options.step_dim,
            time_var: options.time_var.as_deref(),
            name_pattern: options.time_from_name.as_deref().map(NamePattern::new).transpose()?,
        })
    }
}

/// The variable that `time_var` names: by its path, or else by a name that only one variable has.
pub(super) fn find_time_var(header: &Header, name: &str) -> Option<usize> {
    header.find(name.trim_start_matches('/')).or_else(|| {
        let indices = 0..header.variables.len();
        let mut namesakes = indices.filter(|&index| header.variables[index].base_name() == name);
        namesakes.next().filter(|_| namesakes.next().is_none())
    })
}

/// The error for a file that lacks the variable which `time_var` names.
pub(super) fn no_time_var(file: &FileMetadata, name: &str) -> Error {
    let times = file.header.variables.iter().filter(|variable| has_time_units(variable));
    let names: Vec<&str> = times.map(|variable| &*variable.name).take(8).collect();
    let hint = match &names[..] {
        [] => String::new(),
        _ => format!("; those with the units of a time are {}", names.join(", ")),
    };
    Error::mismatch(&file.path, format!("it has no variable {name:?} to take times from{hint}"))
}

pub(super) fn no_date_in_name(file: &FileMetadata, pattern: &str) -> Error {
    Error::mismatch(&file.path, format!("its name gives no date by the pattern {pattern:?}"))
}

/// The fields are those of a scanned file.
pub(super) struct Dating {
    pub stepping: Vec<Stepping>,
    pub entries: Vec<TimeEntry>,
    pub primary_entry: Option<usize>,
    pub file_entry: Option<usize>,
}

pub(super) fn date_file(open: &OpenFile, options: &DatingOptions<'_>) -> Result<Dating> {
    let header = &open.file.header;
    let mut dater = Dater {
        open,
        header,
        options,
        reader: TimeReader::new(open),
        sources: TimeSources::new(header),
        entries: Vec::new(),
        entry_by_source: HashMap::default(),
        entry_by_search: HashMap::default(),
        best_entries: HashMap::default(),
    };
    let mut dated: Vec<Dated> =
        header.variables.iter().map(|variable| dater.date(variable)).collect::<Result<_>>()?;
    let mut file_entry = None;
    match (options.time_var, &options.name_pattern) {
        (Some(name), _) => dater.date_by_variable(name, &mut dated)?,
        (None, Some(pattern)) => dater.date_by_name(pattern, &mut dated)?,
        (None, None) => file_entry = dater.date_by_whole_file(&mut dated)?,
    }
    Ok(Dating {
        primary_entry: dater.primary_entry(&dated),
        stepping: dated.iter().map(|dated| dated.stepping).collect(),
        entries: dater.entries,
        file_entry,
    })
}

/// What has been found for one variable.
struct Dated {
    stepping: Stepping,
    /// The entry along its time dimension, which orders files whichever dimension is stepped along.
    ordering_entry: Option<usize>,
}

impl Dated {
    fn is_static(&self) -> bool {
        self.stepping.time_axis.or(self.ordering_entry).is_none()
    }
}

struct Dater<'a> {
    open: &'a OpenFile,
    header: &'a Header,
    options: &'a DatingOptions<'a>,
    reader: TimeReader<'a>,
    sources: TimeSources<'a>,
    /// In the order in which they were read.
    entries: Vec<TimeEntry>,
    entry_by_source: HashMap<TimeSource, usize>,
    entry_by_search: HashMap<SearchKey<'a>, Option<usize>>,
    /// For each entry that was chosen: itself, or the exact times that replace it.
    best_entries: HashMap<usize, usize>,
}

impl<'a> Dater<'a> {
    fn date(&mut self, variable: &'a Variable) -> Result<Dated> {
        let time_axis = match StepDim::Auto.choose(self.header, variable) {
            Some(chosen) => Some(chosen.axis),
            None => self.axis_of_dates(variable)?,
        };
        let step_axis = self.step_axis(variable, time_axis);
        let ordering_entry = self.search(variable, time_axis)?;
        let time_entry =
            if step_axis == time_axis { ordering_entry } else { self.search(variable, step_axis)? };
        Ok(Dated { stepping: Stepping { step_axis, time_axis, time_entry }, ordering_entry })
    }

    fn step_axis(&self, variable: &Variable, time_axis: Option<usize>) -> Option<usize> {
        match self.options.step_dim {
            StepDim::Auto => time_axis,
            rule => rule.choose(self.header, variable).map(|chosen| chosen.axis),
        }
    }

    /// A dimension such as ERA5's `date` is stepped along only if times are found for it.
    fn axis_of_dates(&mut self, variable: &'a Variable) -> Result<Option<usize>> {
        let axis = variable.dimensions.iter().position(is_named_like_date);
        let entry = if axis.is_some() { self.search(variable, axis)? } else { None };
        Ok(axis.filter(|_| self.has_times(entry)))
    }

    /// The entry of the first candidate that decodes, or else of the first that should have.
    fn search(&mut self, variable: &'a Variable, axis: Option<usize>) -> Result<Option<usize>> {
        let dimension = axis.map(|axis| &variable.dimensions[axis]);
        let key = SearchKey::new(variable, dimension);
        if let Some(&entry) = self.entry_by_search.get(&key) {
            return Ok(entry);
        }
        let mut found = None;
        for Candidate { source, evidence } in self.sources.candidates(variable, dimension) {
            let entry =
                read_once(&mut self.reader, &mut self.entries, &mut self.entry_by_source, source)?;
            let times = match &self.entries[entry].times {
                Ok(times) => times,
                Err(_) => {
                    found = found.or((evidence != Evidence::Name).then_some(entry));
                    continue;
                }
            };
            if evidence != Evidence::Declared {
                let are_all_alike = times.repeats().min() == Some(true);
                if are_all_alike || (evidence == Evidence::Elimination && !times.are_in_order()) {
                    continue;
                }
                if let Some(index) = self.sources.partial_time(variable, dimension)
                    && !can_replace_partial_time(times, source.is_vouched_for(self.header))
                {
                    // Its entry holds the reason for the warning.
                    let partial = TimeSource::Counts { index };
                    let entry = read_once(
                        &mut self.reader,
                        &mut self.entries,
                        &mut self.entry_by_source,
                        partial,
                    )?;
                    found = found.or(Some(entry));
                    continue;
                }
            }
            found = Some(entry);
            break;
        }
        let found = found.map(|entry| self.prefer_exact(entry)).transpose()?;
        self.entry_by_search.insert(key, found);
        Ok(found)
    }

    fn read(&mut self, source: TimeSource) -> Result<usize> {
        read_once(&mut self.reader, &mut self.entries, &mut self.entry_by_source, source)
    }

    fn has_times(&self, entry: Option<usize>) -> bool {
        entry.is_some_and(|entry| self.entries[entry].times.is_ok())
    }

    fn prefer_exact(&mut self, entry: usize) -> Result<usize> {
        if let Some(&best) = self.best_entries.get(&entry) {
            return Ok(best);
        }
        let best = self.exact_replacement(entry)?.unwrap_or(entry);
        self.best_entries.insert(entry, best);
        Ok(best)
    }

    /// The entry of a model's exact times, if those at `entry` are their rounded floats.
    fn exact_replacement(&mut self, entry: usize) -> Result<Option<usize>> {
        let TimeEntry { source: TimeSource::Counts { index }, times: Ok(_) } = self.entries[entry]
        else {
            return Ok(None);
        };
        let exact_sources = self.sources.exact_times_beside(index);
        if exact_sources.is_empty() {
            return Ok(None);
        }
        let Some(rounding) = self.reader.f32_rounding_micros(index)? else { return Ok(None) };
        // A coordinate that disagrees by more was edited on purpose. WRF's `XTIME` is only a counter,
        // which drifts, and ignores the calendar that the model ran in.
        let variable = &self.header.variables[index];
        let is_counter = variable.dtype == Some(DType::F32) && !variable.is_coordinate();
        let tolerance = if is_counter { f64::INFINITY } else { rounding };
        for source in exact_sources {
            let exact_entry = self.read(source)?;
            let Ok([TimeEntry { times: Ok(rounded), .. }, TimeEntry { times: Ok(exact), .. }]) =
                self.entries.get_disjoint_mut([entry, exact_entry])
            else {
                continue;
            };
            if rounded.values == exact.values {
                return Ok(None);
            }
            if confirms(exact, rounded, tolerance) {
                exact.uncorrected = Some(rounded.uncorrected_values().into());
                exact.calendar = rounded.calendar;
                return Ok(Some(exact_entry));
            }
        }
        Ok(None)
    }

    /// The entry of the largest variable with times.
    fn primary_entry(&self, dated: &[Dated]) -> Option<usize> {
        let sizes = self.header.variables.iter().map(|variable| variable.elements());
        let with_times = sizes
            .zip(dated)
            .filter(|(size, dated)| *size > 0 && self.has_times(dated.ordering_entry));
        with_times.rev().max_by_key(|(size, _)| *size)?.1.ordering_entry
    }

    fn step_count(&self, index: usize, dated: &[Dated]) -> usize {
        let dimensions = &self.header.variables[index].dimensions;
        dated[index].stepping.step_axis.map_or(1, |axis| dimensions[axis].len)
    }

    /// The variables that one time for the whole file would date. Beside data that have a time
    /// dimension, a variable without one is static.
    fn single_steps(&self, dated: &[Dated]) -> Vec<usize> {
        let main = main_variable(self.header);
        // The main variable may be a mesh. What has at most two values for each step is a time or its bounds.
        let is_stepped_data = |index: usize| {
            let variable = &self.header.variables[index];
            dated[index].stepping.time_axis.is_some_and(|axis| {
                let is_field = variable.elements() / variable.dimensions[axis].len.max(1) > 2;
                Some(index) == main || (is_field && variable.dtype.is_some())
            })
        };
        let is_snapshot = !(0..dated.len()).any(is_stepped_data);
        let is_single_step = |&index: &usize| {
            let is_static = dated[index].stepping.time_axis.is_none()
                && (!is_snapshot || self.header.variables[index].is_coordinate());
            !is_static && self.step_count(index, dated) == 1
        };
        (0..dated.len()).filter(is_single_step).collect()
    }

    /// Where the file's main variable has no times, looks for one time for the whole file.
    fn date_by_whole_file(&mut self, dated: &mut [Dated]) -> Result<Option<usize>> {
        let variables = &self.header.variables;
        let largest = (0..dated.len())
            .max_by_key(|&index| (variables[index].elements(), variables[index].dimensions.len()));
        // Nearly every file ends here, before the costlier search for its main variable.
        if largest.is_none_or(|largest| self.has_times(dated[largest].ordering_entry)) {
            return Ok(None);
        }
        let Some(main) = main_variable(self.header).filter(|&main| self.is_undated(&dated[main]))
        else {
            return Ok(None);
        };
        let main_dimension =
            dated[main].stepping.time_axis.map(|axis| &variables[main].dimensions[axis]);
        if self.sources.partial_time(&variables[main], main_dimension).is_some() {
            return Ok(None);
        }
        let mut sources = match self.step_count(main, dated) {
            1 => self.sources.single_times(&variables[main]),
            _ => Vec::new(),
        };
        if self.primary_entry(dated).is_none() {
            sources.push(TimeSource::Coverage);
        }
        for source in sources {
            // An entry of its own, because a variable that has it may still be static.
            let times = self.reader.read(source)?;
            let is_found = times.is_ok();
            if is_found || source != TimeSource::Coverage {
                self.entries.push(TimeEntry { source, times });
            }
            if is_found {
                let entry = Some(self.entries.len() - 1);
                for index in self.single_steps(dated) {
                    if self.is_undated(&dated[index]) {
                        dated[index].stepping.time_entry = entry;
                    }
                }
                return Ok(entry);
            }
        }
        Ok(None)
    }

    /// Whether a variable has no time of its own, not even one whose units cannot be decoded. Tools
    /// that cut a file keep its global attributes, so those cannot stand in for such a time.
    fn is_undated(&self, dated: &Dated) -> bool {
        [dated.ordering_entry, dated.stepping.time_entry].into_iter().flatten().all(|entry| {
            let TimeEntry { source, times } = &self.entries[entry];
            times.is_err()
                && !source.indices().any(|index| states_units(&self.header.variables[index]))
        })
    }

    fn date_by_name(&mut self, pattern: &NamePattern<'_>, dated: &mut [Dated]) -> Result<()> {
        let file = &self.open.file;
        let time = pattern.time(&file.absolute);
        let Some(times) = DecodedTimes::new(vec![time], Calendar::ProlepticGregorian) else {
            // Only the other files can tell whether such a file is a snapshot instead.
            let is_static = dated.iter().all(Dated::is_static);
            return if is_static { Ok(()) } else { Err(no_date_in_name(file, pattern.text)) };
        };
        if let Some(main) = main_variable(self.header)
            && let count @ 2.. = self.step_count(main, dated)
        {
            let detail = format!(
                "its name gives one time, but {} has {count} steps; with step_dim \"none\" \
                 (--step-dim none), each file is one step",
                self.header.variables[main].name
            );
            return Err(Error::mismatch(&file.path, detail));
        }
        self.entries.push(TimeEntry { source: TimeSource::FileName, times: Ok(times) });
        let entry = Some(self.entries.len() - 1);
        for index in self.single_steps(dated) {
            dated[index].stepping.time_entry = entry;
            dated[index].ordering_entry = entry;
        }
        Ok(())
    }

    /// Variables that the named one does not run along keep the times that they have.
    fn date_by_variable(&mut self, name: &str, dated: &mut [Dated]) -> Result<()> {
        let file = &self.open.file;
        let Some(time_index) = find_time_var(self.header, name) else {
            return if dated.iter().all(Dated::is_static) {
                Ok(())
            } else {
                Err(no_time_var(file, name))
            };
        };
        let time_variable = &self.header.variables[time_index];
        let source = TimeSource::of_variable(self.header, time_index);
        let refusal = |cause: &str| {
            Error::mismatch(&file.path, format!("{name} cannot date the steps: {cause}"))
        };
        let dimensions = source.dimensions(time_variable);
        if dimensions.iter().filter(|dimension| dimension.len != 1).count() > 1 {
            let names: Vec<&str> = dimensions.iter().map(|dimension| &*dimension.name).collect();
            return Err(refusal(&format!("it varies along several of {}", names.join(", "))));
        }
        let entry = self.read(source)?;
        if let Err(reason) = &self.entries[entry].times
            && time_variable.elements() > 0
        {
            return Err(refusal(reason));
        }

        for (variable, dated) in self.header.variables.iter().zip(&mut *dated) {
            let Some(axis) = axis_along(variable, dated.stepping.time_axis, dimensions) else {
                continue;
            };
            let step_axis = self.step_axis(variable, Some(axis));
            let time_entry =
                if step_axis == Some(axis) { Some(entry) } else { dated.stepping.time_entry };
            let stepping = Stepping { step_axis, time_axis: Some(axis), time_entry };
            *dated = Dated { stepping, ordering_entry: Some(entry) };
        }
        if dimensions.iter().all(|dimension| dimension.len == 1) {
            for index in self.single_steps(dated) {
                dated[index].stepping.time_entry = Some(entry);
                dated[index].ordering_entry = Some(entry);
            }
        }
        let dates_another = |index: usize| {
            !source.indices().any(|own| own == index) && dated[index].ordering_entry == Some(entry)
        };
        if !(0..dated.len()).any(dates_another) && dated.len() > source.indices().count() {
            return Err(refusal("no other variable has one step for each of its values"));
        }
        Ok(())
    }
}

fn read_once(
    reader: &mut TimeReader<'_>,
    entries: &mut Vec<TimeEntry>,
    entry_by_source: &mut HashMap<TimeSource, usize>,
    source: TimeSource,
) -> Result<usize> {
    if let Some(&entry) = entry_by_source.get(&source) {
        return Ok(entry);
    }
    entries.push(TimeEntry { source, times: reader.read(source)? });
    entry_by_source.insert(source, entries.len() - 1);
    Ok(entries.len() - 1)
}

/// Whether guessed times tell the steps apart as well as a lead time or a time of day beside them.
/// A single time may be the start of a run, and midnights may be only the days.
fn can_replace_partial_time(times: &DecodedTimes, is_vouched_for: bool) -> bool {
    match times.repeats().max() {
        Some(true) => false,
        Some(false) => is_vouched_for || !times.are_all_midnight(),
        None => is_vouched_for,
    }
}

/// Whether `exact` has a time within `tolerance` microseconds of each one that `rounded` has.
fn confirms(exact: &DecodedTimes, rounded: &DecodedTimes, tolerance: f64) -> bool {
    let micros = |time| rounded.calendar.micros(time);
    rounded.uncorrected_values().iter().zip(&exact.values).all(|pair| match pair {
        (&Some(rounded), &Some(exact)) => {
            micros(rounded).abs_diff(micros(exact)) as f64 <= tolerance
        }
        (rounded, _) => rounded.is_none(),
    })
}

/// The axis of `variable` along which a time variable with `time_dimensions` varies. If that has a
/// single value, the variable's present `time_axis` is preferred.
fn axis_along(
    variable: &Variable,
    time_axis: Option<usize>,
    time_dimensions: &[Dimension],
) -> Option<usize> {
    let axis_of = |wanted| variable.dimensions.iter().position(|dimension| dimension == wanted);
    if let Some(varying) = time_dimensions.iter().find(|dimension| dimension.len != 1) {
        return axis_of(varying);
    }
    let shared_time_axis =
        time_axis.filter(|&axis| time_dimensions.contains(&variable.dimensions[axis]));
    shared_time_axis.or_else(|| time_dimensions.iter().find_map(axis_of))
}
