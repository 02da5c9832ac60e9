//! The options of the subcommands that load, and the frames that they describe.

use std::num::NonZeroUsize;
use std::ops::{Bound, RangeInclusive};

use ncfeed::{
    Channel, DType, Frames, FramesBuilder, Inflate, Output, Placement, Result, Series, Span, Steps,
    Time, Transfer, VariableInfo,
};

use crate::error::CommandError;
use crate::escape::format_escaped;
use crate::region_options::RegionOptions;
use crate::selected_steps::SelectedSteps;
use crate::series_options::{LOADING_HEADING, SELECTION_HEADING, SeriesOptions};
use crate::syntax::{IndexRange, Period, parse_index_range, parse_size};

#[derive(clap::Args)]
pub struct Options {
    /// A numeric variable, or group/name; not needed where there is one data variable. info,
    /// stats, mean and an export to NetCDF take several
    #[arg(help_heading = SELECTION_HEADING, short, long, value_name = "V[,V...]")]
    var: Vec<String>,

    /// Only these steps: one, or a Python slice
    #[arg(help_heading = SELECTION_HEADING, short = 't', long, value_name = "I|A:B[:S]", value_parser = parse_index_range, allow_hyphen_values = true)]
    steps: Option<IndexRange>,

    /// Only steps from this date on, such as 2020-01-31 or 2020-01-31T18:00
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "DATE", value_parser = Time::period, allow_hyphen_values = true)]
    from: Option<RangeInclusive<Time>>,

    /// Only steps up to this date, inclusive: 2020-01 includes all of January
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "DATE", value_parser = Time::period, allow_hyphen_values = true)]
    to: Option<RangeInclusive<Time>>,

    #[command(flatten)]
    pub region: RegionOptions,

    #[command(flatten)]
    series: SeriesOptions,

    /// Where frames are delivered
    #[arg(help_heading = LOADING_HEADING, short, long, value_name = "auto|host|cuda:N", default_value = "auto")]
    device: String,

    /// Where deflate, zstd and LZ4 are decompressed
    #[arg(help_heading = LOADING_HEADING, long, value_name = "auto|cpu|gpu", default_value_t)]
    inflate: Inflate,

    /// Let inflating stop after the last wanted value of a chunk; damage can then go unnoticed
    #[arg(help_heading = LOADING_HEADING, long)]
    no_verify_checksums: bool,

    /// Maximum reads in flight on high-latency storage [default: 32, or --threads; 512 for URLs]
    #[arg(help_heading = LOADING_HEADING, long, value_name = "N")]
    reads: Option<NonZeroUsize>,

    /// Where the threads run: near the GPU, on any CPU, or on a list such as 0-7,16
    #[arg(help_heading = LOADING_HEADING, long, value_name = "near|any|LIST", default_value = "near")]
    placement: Placement,

    /// How bytes get to the device: pageable, pinned, in-place, zero-copy or unified
    #[arg(help_heading = LOADING_HEADING, long, value_name = "STRATEGY", default_value_t)]
    transfer: Transfer,

    /// Device memory to use, such as 512M [default: 4G, up to 8G for very large chunks, and at most a
    /// quarter of what is free]
    #[arg(help_heading = LOADING_HEADING, long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<usize>,
}

impl Options {
    pub fn open_series(&self) -> Result<Series, CommandError> {
        self.series.open(|builder, paths| builder.open(paths))
    }

    /// Waits until the series has a complete step.
    pub fn open_followed_series(&self, follows_open_files: bool) -> Result<Series, CommandError> {
        self.series.open(|builder, paths| {
            builder.follow(true).follow_open_files(follows_open_files).open(paths)
        })
    }

    /// The variables that `--var` names, each once and in the order given.
    pub fn named_variables(&self, series: &Series) -> Result<Vec<VariableInfo>> {
        let mut variables: Vec<VariableInfo> = Vec::new();
        for text in &self.var {
            // A variable's name may hold a comma.
            let is_list = text.contains(',') && series.variable(text).is_err();
            for name in text.split(|letter| is_list && letter == ',') {
                let variable = series.variable(name)?;
                if variables.iter().all(|known| known.name() != variable.name()) {
                    variables.push(variable);
                }
            }
        }
        Ok(variables)
    }

    /// The named variables, or else the only data variable. The region is checked against them.
    pub fn variables(&self, series: &Series) -> Result<Vec<VariableInfo>, CommandError> {
        let mut variables = self.named_variables(series)?;
        if variables.is_empty() {
            variables.push(series.only_variable()?);
        }
        self.region.check(series, &variables)?;
        Ok(variables)
    }

    /// As [`Self::variables`], for a subcommand that takes one.
    pub fn variable(&self, series: &Series) -> Result<VariableInfo, CommandError> {
        let mut variables = self.variables(series)?;
        if variables.len() > 1 {
            let names: Vec<&str> = variables.iter().map(VariableInfo::name).collect();
            return Err(CommandError::Usage(format!(
                "--var names {}, but there is room for one variable; run the command for each",
                names.join(", ")
            )));
        }
        Ok(variables.remove(0))
    }

    fn step_span(&self) -> Span {
        self.steps.map_or((..).into(), IndexRange::span)
    }

    /// The periods that the dates leave of `variable`, or `None` if no date is given.
    fn periods(&self, variable: &VariableInfo) -> Result<Option<Vec<Period>>, CommandError> {
        let from = self.from.as_ref().map(|period| *period.start());
        let to = self.to.as_ref().map(|period| *period.end());
        let mut given = self.region.dates(variable);
        if from.or(to).is_some() {
            let [from, to] = [from, to].map(|end| end.map_or(Bound::Unbounded, Bound::Included));
            given.push(("--from or --to".into(), vec![(from, to)]));
        }
        match &given[..] {
            [(first, _), (second, _), ..] => {
                Err(CommandError::Usage(format!("{first} cannot be combined with {second}")))
            }
            _ => Ok(given.pop().map(|(_, periods)| periods)),
        }
    }

    /// The steps that satisfy `--steps` and the dates.
    pub fn select_steps(
        &self,
        variable: &VariableInfo,
        steps: &Steps,
    ) -> Result<SelectedSteps, CommandError> {
        let span = self.step_span();
        let range = span.bounds(steps.len())?;
        let Some(periods) = self.periods(variable)?.filter(|_| !steps.is_empty()) else {
            return Ok(SelectedSteps::Strided { range, stride: span.stride() });
        };
        if self
            .from
            .as_ref()
            .zip(self.to.as_ref())
            .is_some_and(|(from, to)| from.start() > to.end())
        {
            return Err(CommandError::Usage("--from is later than --to".into()));
        }
        if steps.calendar().is_none() {
            let path = steps.path(0).map(Into::into).unwrap_or_default();
            return Err(CommandError::NoTimes { path, name: variable.name().into() });
        }
        let mut in_period: Vec<usize> =
            periods.into_iter().flat_map(|period| steps.between(period)).collect();
        in_period.sort_unstable();
        in_period.dedup();
        in_period.retain(|step| {
            range.contains(step) && (step - range.start).is_multiple_of(span.stride())
        });
        Ok(SelectedSteps::Listed(in_period))
    }

    /// Like [`Self::select_steps`], with a warning if no step is selected. A single step that the
    /// variable lacks is an error, and so is a period of `--at` or `--between`.
    pub fn select_steps_or_warn(
        &self,
        series: &Series,
        variable: &VariableInfo,
    ) -> Result<SelectedSteps, CommandError> {
        let name = variable.name();
        let steps = series.steps(name)?;
        if let Some(step) = self.steps.filter(|step| step.is_absent_among(steps.len())) {
            let count = steps.len();
            let fault = format!("--steps {step}: {name} has {count} steps, numbered from 0");
            return Err(CommandError::Usage(fault));
        }
        let selected = self.select_steps(variable, &steps)?;
        let span = steps.time(0).zip(steps.time(steps.len().saturating_sub(1)));
        let span =
            span.map(|(first, last)| format!(", from {first} to {last}")).unwrap_or_default();
        let extent = format!("{name} has {}{span}", steps.len());
        for (option, periods) in self.region.dates(variable) {
            if periods.into_iter().any(|period| steps.between(period).is_empty()) {
                let fault = format!("{option} names a period without steps: {extent}");
                return Err(CommandError::Usage(fault));
            }
        }
        if selected.count() == 0 && !steps.is_empty() {
            let options = self.options_that_leave_no_step(variable, &steps)?;
            log::warn!("no step is selected by {}", format_escaped!("{options}: {extent}"));
        }
        Ok(selected)
    }

    /// The first option that selects no step by itself, or else all that are given.
    fn options_that_leave_no_step(&self, variable: &VariableInfo, steps: &Steps) -> Result<String> {
        // Each option, and whether it leaves no step.
        let mut given = Vec::new();
        if let Some(range) = self.steps {
            given.push((format!("--steps {range}"), range.span().bounds(steps.len())?.is_empty()));
        }
        if let Some(&from) = self.from.as_ref().map(RangeInclusive::start) {
            given.push(("--from".into(), steps.between(from..).is_empty()));
        }
        if let Some(period) = &self.to {
            given.push(("--to".into(), steps.between(..=*period.end()).is_empty()));
        }
        given.extend(self.region.dates(variable).into_iter().map(|(option, _)| (option, false)));
        if let Some((option, _)) = given.iter().find(|(_, leaves_none)| *leaves_none) {
            return Ok(option.clone());
        }
        let options: Vec<String> = given.into_iter().map(|(option, _)| option).collect();
        Ok(format!("{} together", options.join(" and ")))
    }

    /// A builder for the selected steps and region of `variable`.
    pub fn selected_frames(
        &self,
        series: &Series,
        variable: &VariableInfo,
    ) -> Result<FramesBuilder, CommandError> {
        let builder = self.frames(series, self.channel(variable))?;
        Ok(self.select_steps_or_warn(series, variable)?.apply_to(builder))
    }

    /// A builder for the selected steps and region of several variables together, and those steps. They are
    /// the steps of the first variable that has a step dimension or times.
    pub fn frames_of_all(
        &self,
        series: &Series,
        variables: &[VariableInfo],
    ) -> Result<(FramesBuilder, SelectedSteps), CommandError> {
        let is_timed = |name| series.steps(name).is_ok_and(|steps| steps.calendar().is_some());
        let lead = variables
            .iter()
            .min_by_key(|variable| (variable.step_axis().is_none(), !is_timed(variable.name())));
        let lead = lead.expect("there is at least one variable");
        let steps = self.select_steps_or_warn(series, lead)?;
        let channels = variables.iter().map(|variable| self.channel(variable));
        let builder = self.frames(series, self.channel(lead))?.variables(channels);
        Ok((steps.clone().apply_to(builder), steps))
    }

    /// As [`Self::selected_frames`], with the steps that have yet to be written.
    pub fn followed_frames(
        &self,
        series: &Series,
        variable: &VariableInfo,
    ) -> Result<FramesBuilder, CommandError> {
        // The steps so far show whether the options make sense.
        self.select_steps(variable, &series.steps(variable.name())?)?;
        let builder = self.frames(series, self.channel(variable))?.follow(true);
        let builder = builder.steps(self.step_span());
        Ok(match self.periods(variable)? {
            Some(periods) => builder.periods(periods),
            None => builder,
        })
    }

    /// The region of `variable` that the options leave.
    pub fn channel(&self, variable: &VariableInfo) -> Channel {
        self.region.channel(variable)
    }

    /// A builder for all steps of `channel`, with the loading options applied.
    pub fn frames(&self, series: &Series, channel: Channel) -> Result<FramesBuilder> {
        let mut builder = Frames::builder(series).variables([channel]).device(self.device.parse()?);
        builder =
            builder.transfer(self.transfer).placement(self.placement.clone()).inflate(self.inflate);
        builder = builder.verify_checksums(!self.no_verify_checksums);
        if let Some(reads) = self.reads {
            builder = builder.reads(reads.get());
        }
        if let Some(threads) = self.series.threads {
            builder = builder.threads(threads.get());
        }
        if let Some(bytes) = self.memory {
            builder = builder.memory(bytes);
        }
        Ok(builder)
    }
}

/// `f32`, or `f64` for stored types that `f32` would round.
pub fn lossless_output(variable: &VariableInfo) -> Output {
    let fits_f32 = variable.dtype().is_some_and(|dtype| dtype == DType::F32 || dtype.size() <= 2);
    if fits_f32 { Output::F32 } else { Output::F64 }
}
