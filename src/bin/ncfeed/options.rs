//! The options of the subcommands that load, and the frames that they describe.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::{Bound, RangeInclusive};

use ncfeed::{
    Channel, DType, Frames, FramesBuilder, Inflate, Output, Placement, Result, Series, Span, Steps,
    Time, Transfer, VariableInfo,
};

use crate::error::CommandError;
use crate::escape::escape_controls;
use crate::selected_steps::SelectedSteps;
use crate::series_options::{LOADING_HEADING, SELECTION_HEADING, SeriesOptions};
use crate::syntax::{parse_selection, parse_size, parse_span};

#[derive(clap::Args)]
pub struct Options {
    /// A numeric variable, or group/name; not needed where there is one data variable
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "V")]
    pub var: Option<String>,

    /// Only these steps, as a Python slice
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "A:B[:S]", value_parser = parse_span, allow_hyphen_values = true)]
    steps: Option<Span>,

    /// Only steps from this date on, such as 2020-01-31 or 2020-01-31T18:00
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "DATE", value_parser = Time::period, allow_hyphen_values = true)]
    from: Option<RangeInclusive<Time>>,

    /// Only steps up to this date, inclusive: 2020-01 includes all of January
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "DATE", value_parser = Time::period, allow_hyphen_values = true)]
    to: Option<RangeInclusive<Time>>,

    /// Only these indices of a dimension; may be repeated for others
    #[arg(help_heading = SELECTION_HEADING, long, value_name = "DIM=A:B[:S]", value_parser = parse_selection)]
    select: Vec<(String, Span)>,

    #[command(flatten)]
    series: SeriesOptions,

    /// Where frames are delivered
    #[arg(help_heading = LOADING_HEADING, long, value_name = "auto|host|cuda:N", default_value = "auto")]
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

    /// Waits until the series has a complete file.
    pub fn open_followed_series(&self) -> Result<Series, CommandError> {
        self.series.open(|builder, paths| builder.follow(true).open(paths))
    }

    pub fn variable(&self, series: &Series) -> Result<VariableInfo, CommandError> {
        let variable = self
            .var
            .as_ref()
            .map_or_else(|| series.only_variable(), |name| series.variable(name))?;
        self.check_select(std::slice::from_ref(&variable))?;
        Ok(variable)
    }

    /// Checks that each `--select` names a frame dimension of one of `variables`, and warns if it
    /// selects no index.
    pub fn check_select(&self, variables: &[VariableInfo]) -> Result<(), CommandError> {
        let dimensions: BTreeSet<_> = variables.iter().flat_map(frame_dimensions).collect();
        for (index, (name, span)) in self.select.iter().enumerate() {
            let is_step_dimension = |variable: &VariableInfo| {
                variable.step_axis().is_some_and(|axis| variable.dimensions()[axis] == name)
            };
            let reason = match dimensions.iter().rfind(|(other_name, _)| other_name == name) {
                _ if self.select[..index].iter().any(|(other_name, _)| other_name == name) => {
                    "it is given twice".into()
                }
                Some(&(_, len)) => {
                    if span.bounds(len)?.is_empty() {
                        log::warn!(
                            "--select {}={span} leaves none of its {len} indices",
                            escape_controls(name)
                        );
                    }
                    continue;
                }
                None if variables.iter().any(is_step_dimension) => {
                    "it is the step dimension; use --steps".into()
                }
                None => {
                    let mut names: Vec<_> = dimensions.iter().map(|(name, _)| *name).collect();
                    names.dedup();
                    format!("there is no such dimension; frames have: {}", names.join(", "))
                }
            };
            return Err(CommandError::Usage(format!("cannot select {name:?}: {reason}")));
        }
        Ok(())
    }

    /// The steps that satisfy `--steps`, `--from` and `--to`.
    pub fn select_steps(
        &self,
        variable: &VariableInfo,
        steps: &Steps,
    ) -> Result<SelectedSteps, CommandError> {
        let from = self.from.as_ref().map(|period| *period.start());
        let to = self.to.as_ref().map(|period| *period.end());
        let span = self.steps.unwrap_or((..).into());
        let range = span.bounds(steps.len())?;
        if from.or(to).is_none() || steps.is_empty() {
            return Ok(SelectedSteps::Strided { range, stride: span.stride() });
        }
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(CommandError::Usage("--from is later than --to".into()));
        }
        if steps.calendar().is_none() {
            let path = steps.path(0).map(Into::into).unwrap_or_default();
            return Err(CommandError::NoTimes { path, name: variable.name().into() });
        }
        let [from, to] = [from, to].map(|end| end.map_or(Bound::Unbounded, Bound::Included));
        let mut in_period = steps.between((from, to));
        in_period.retain(|step| {
            range.contains(step) && (step - range.start).is_multiple_of(span.stride())
        });
        Ok(SelectedSteps::Listed(in_period))
    }

    /// Like [`Self::select_steps`], with a warning if no step is selected.
    pub fn select_steps_or_warn(
        &self,
        series: &Series,
        variable: &VariableInfo,
    ) -> Result<SelectedSteps, CommandError> {
        let name = variable.name();
        let steps = series.steps(name)?;
        let selected = self.select_steps(variable, &steps)?;
        if selected.count() == 0 && !steps.is_empty() {
            let span = steps.time(0).zip(steps.time(steps.len() - 1));
            let span =
                span.map(|(first, last)| format!(", from {first} to {last}")).unwrap_or_default();
            log::warn!("no step is selected: {} has {}{span}", escape_controls(name), steps.len());
        }
        Ok(selected)
    }

    /// The shape of a frame of `variable`, after `--select`.
    pub fn frame_shape(&self, variable: &VariableInfo) -> Vec<usize> {
        let selected = |(dimension, len): (&str, usize)| {
            let found = self.select.iter().find(|(name, _)| name == dimension);
            let count = |span: Span| Some(span.bounds(len).ok()?.step_by(span.stride()).len());
            found.and_then(|(_, span)| count(*span)).unwrap_or(len)
        };
        frame_dimensions(variable).map(selected).collect()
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

    /// As [`Self::selected_frames`], with the steps that have yet to be written.
    pub fn followed_frames(
        &self,
        series: &Series,
        variable: &VariableInfo,
    ) -> Result<FramesBuilder, CommandError> {
        // The steps so far show whether the options make sense.
        self.select_steps(variable, &series.steps(variable.name())?)?;
        let builder = self.frames(series, self.channel(variable))?.follow(true);
        let builder = builder.steps(self.steps.unwrap_or((..).into()));
        let from =
            self.from.as_ref().map_or(Bound::Unbounded, |period| Bound::Included(*period.start()));
        let to = self.to.as_ref().map_or(Bound::Unbounded, |period| Bound::Included(*period.end()));
        Ok(if self.from.is_some() || self.to.is_some() {
            builder.times((from, to))
        } else {
            builder
        })
    }

    /// The region of `variable` that `--select` leaves.
    pub fn channel(&self, variable: &VariableInfo) -> Channel {
        let select = |channel: Channel, (name, span): &(String, Span)| channel.select(name, *span);
        self.select.iter().fold(Channel::new(variable.name()), select)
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

/// The name and length of each dimension of a frame, before `--select`.
fn frame_dimensions(variable: &VariableInfo) -> impl Iterator<Item = (&str, usize)> {
    let dimensions = variable.dimensions().into_iter().zip(variable.shape()).enumerate();
    dimensions
        .filter(|(axis, _)| Some(*axis) != variable.step_axis())
        .map(|(_, dimension)| dimension)
}

/// `f32`, or `f64` for stored types that `f32` would round.
pub fn lossless_output(variable: &VariableInfo) -> Output {
    let fits_f32 = variable.dtype().is_some_and(|dtype| dtype == DType::F32 || dtype.size() <= 2);
    if fits_f32 { Output::F32 } else { Output::F64 }
}
