//! Lists the channels that must be loaded for some stacks. Stacks that take the same variant of a channel in
//! the same type share one.

use std::sync::Arc;
use std::time::Duration;

use super::plan::IndexGrid;
use super::variants::{MEMBER_DIMENSION, SplittableChannel, index_grid};
use crate::dataset::{OutputOptions, ResolvedChannel, resolve_apart};
use crate::frames::builder::FramesBuilder;
use crate::frames::errors::in_stack;
use crate::frames::stack::{Stack, StackEntry};
use crate::{Channel, Error, Output, Result};

pub(super) struct LoadedChannels {
    pub channels: Vec<LoadedChannel>,
    /// One channel for each distinct list of steps. The first is the lead channel.
    pub timelines: Vec<Arc<ResolvedChannel>>,
    pub drawn: IndexGrid,
    pub stacks: Vec<StackChannels>,
}

pub(super) struct LoadedChannel {
    /// The channel in the first draw.
    pub first: Arc<ResolvedChannel>,
    /// The channel in one draw after another, if it differs between draws.
    pub concatenated: Option<Arc<ResolvedChannel>>,
    /// The index into the timelines, or `None` for a static channel.
    pub timeline: Option<usize>,
}

pub(super) struct StackChannels {
    pub axes: IndexGrid,
    pub output: Output,
    /// For each index of the axes, the loaded channel of each of the stack's variables.
    pub loaded: Vec<Vec<usize>>,
}

/// A channel to load, before it is checked against the files.
struct Request {
    /// One for each draw, or only one if the draws do not differ.
    variants: Vec<Channel>,
    output: OutputOptions,
    /// The first stack that takes it.
    stack: usize,
}

impl LoadedChannels {
    pub fn new(builder: &FramesBuilder, stacks: &[(String, Stack)]) -> Result<Self> {
        let splittable = splittable_channels(builder, stacks)?;
        let drawn = index_grid(&builder.drawn_dimensions, splittable.iter().flatten(), "draw")?;
        let mut requests = Vec::new();
        let mut stack_channels = Vec::new();
        for (number, (name, stack)) in stacks.iter().enumerate() {
            let added = add_requests(builder, (number, stack), &splittable, &drawn, &mut requests);
            stack_channels.push(added.map_err(|error| in_stack(name, error))?);
        }

        let variants = requests
            .iter()
            .flat_map(|request| request.variants.iter().map(|variant| (variant, request.output)));
        let mut resolved = resolve_apart(&builder.series, variants)?;
        let mut channels = Vec::new();
        for request in &requests {
            let variants: Result<_> = resolved.by_ref().take(request.variants.len()).collect();
            let loaded = variants.and_then(LoadedChannel::new);
            channels.push(loaded.map_err(|error| in_stack(&stacks[request.stack].0, error))?);
        }
        let mut loaded = Self { channels, timelines: Vec::new(), drawn, stacks: stack_channels };
        loaded.find_timelines(stacks)?;
        Ok(loaded)
    }

    /// The index and the timeline of each of the stack's channels that has steps.
    pub fn stepped_channels(&self, stack_number: usize) -> impl Iterator<Item = (usize, usize)> {
        let indices = self.stacks[stack_number].loaded.iter().flatten();
        indices.filter_map(|&index| Some((index, self.channels[index].timeline?)))
    }

    /// The timeline of the stack's first stepped channel, or else the lead channel's.
    pub fn reported_timeline(&self, stack_number: usize) -> usize {
        self.stepped_channels(stack_number).next().map_or(0, |(_, timeline)| timeline)
    }

    /// The timeline that gives a stack's forcings their times. A held value is older than its frame, so a
    /// stack that holds takes the lead channel's times.
    pub fn forcing_timeline(&self, stack_number: usize, stack: &Stack) -> usize {
        let has_forcings =
            stack.entries.iter().any(|entry| matches!(entry, StackEntry::Forcing(_)));
        if stack.holds_last_value && has_forcings {
            0
        } else {
            self.reported_timeline(stack_number)
        }
    }

    /// The lead channel is the first stepped one of a stack that does not hold its last value. If all stacks
    /// do, it is the one with the shortest interval.
    fn find_timelines(&mut self, stacks: &[(String, Stack)]) -> Result<()> {
        let mut uses = Vec::new();
        for (stack_channels, (name, stack)) in self.stacks.iter().zip(stacks) {
            uses.extend(
                stack_channels
                    .loaded
                    .iter()
                    .flatten()
                    .map(|&index| (index, name, stack.holds_last_value)),
            );
        }
        uses.sort_by_cached_key(|&(index, _, holds_last_value)| {
            holds_last_value
                .then(|| self.channels[index].first.steps.interval().unwrap_or(Duration::MAX))
        });
        for (index, stack_name, _) in uses {
            let channel = &mut self.channels[index];
            if channel.first.is_static || channel.timeline.is_some() {
                continue;
            }
            if let Some(lead) = self.timelines.first() {
                channel
                    .first
                    .check_calendar_against(lead)
                    .map_err(|error| in_stack(stack_name, error))?;
            }
            let has_same_steps =
                |other: &Arc<ResolvedChannel>| channel.first.check_steps_against(other).is_ok();
            let known = self.timelines.iter().position(has_same_steps);
            channel.timeline = Some(known.unwrap_or(self.timelines.len()));
            if known.is_none() {
                self.timelines.push(Arc::clone(&channel.first));
            }
        }
        match self.timelines.is_empty() {
            true => Err(Error::InvalidArgument("at least one variable must not be static".into())),
            false => Ok(()),
        }
    }
}

impl LoadedChannel {
    fn new(variants: Vec<ResolvedChannel>) -> Result<Self> {
        let first = &variants[0];
        for other in &variants[1..] {
            if first.is_static
                || other.frame_shape() != first.frame_shape()
                || other.dtype != first.dtype
            {
                let fault = format!(
                    "{} cannot be drawn: it must have steps, and one shape and type in every draw",
                    first.name
                );
                return Err(Error::InvalidArgument(fault));
            }
            other.check_grid_against(first)?;
            other.check_steps_against(first)?;
        }
        let concatenated =
            (variants.len() > 1).then(|| ResolvedChannel::concatenate(&variants)).transpose()?;
        let first = variants.into_iter().next().expect("a request has a variant");
        Ok(Self { first: first.into(), concatenated: concatenated.map(Arc::new), timeline: None })
    }

    /// The channel that the buffer loads.
    pub fn in_buffer(&self) -> &Arc<ResolvedChannel> {
        self.concatenated.as_ref().unwrap_or(&self.first)
    }
}

/// By stack, its variables.
fn splittable_channels(
    builder: &FramesBuilder,
    stacks: &[(String, Stack)],
) -> Result<Vec<Vec<SplittableChannel>>> {
    let mut by_stack = Vec::new();
    for (name, stack) in stacks {
        let split = |channel| {
            SplittableChannel::new(&builder.series, &channel, &builder.member_names, |channel| {
                builder.with_region(channel, |_| false)
            })
        };
        let channels: Result<Vec<_>> = stack.variables().map(split).collect();
        by_stack.push(channels.map_err(|error| in_stack(name, error))?);
    }
    let all = || by_stack.iter().flatten();
    if !builder.member_names.is_empty() && !all().any(|channel| channel.has_own_members) {
        let fault =
            format!("no channel is in a joined series named {}", builder.member_names.join(" or "));
        return Err(Error::InvalidArgument(fault));
    }
    if let Some(name) = builder
        .region
        .dimension_names()
        .find(|name| all().all(|channel| channel.dimension(name).is_none()))
    {
        return Err(Error::InvalidArgument(format!(
            "no channel has a dimension {name:?} to select from"
        )));
    }
    Ok(by_stack)
}

/// The output type of all of a stack's variables. `default` is for those that have none of their own.
fn common_output(stack: &Stack, default: Output) -> Result<Output> {
    let output_of = |channel: &Channel| channel.own_output().unwrap_or(default);
    let mut channels = stack.variables();
    let Some(first) = channels.next() else { return Ok(default) };
    match channels.find(|channel| output_of(channel) != output_of(&first)) {
        None => Ok(output_of(&first)),
        Some(other) => Err(Error::InvalidArgument(format!(
            "{} cannot be stacked into a batch: it is {}, and {} is {}",
            other.name(),
            output_of(&other),
            first.name(),
            output_of(&first)
        ))),
    }
}

/// Adds the requests of one stack that are not there yet.
fn add_requests(
    builder: &FramesBuilder,
    (number, stack): (usize, &Stack),
    by_stack: &[Vec<SplittableChannel>],
    drawn: &IndexGrid,
    requests: &mut Vec<Request>,
) -> Result<StackChannels> {
    let channels = &by_stack[number];
    let mut axis_names = stack.axes.clone();
    if let Some(name) = axis_names.iter().find(|name| builder.drawn_dimensions.contains(name)) {
        return Err(Error::InvalidArgument(format!(
            "{name} is drawn as samples, so it cannot be an axis too"
        )));
    }
    let places_members =
        axis_names.iter().chain(&builder.drawn_dimensions).any(|name| name == MEMBER_DIMENSION);
    if !places_members && channels.iter().any(|channel| channel.has_own_members) {
        axis_names.insert(0, MEMBER_DIMENSION.into());
    }
    // A stack of forcings, say, takes its axes from the other stacks.
    let has_own_axes = axis_names
        .iter()
        .all(|name| channels.iter().any(|channel| channel.len_along(name).is_some()));
    let deciding_stacks = if has_own_axes { &by_stack[number..=number] } else { by_stack };
    let axes = index_grid(&axis_names, deciding_stacks.iter().flatten(), "make an axis of")?;
    let output = common_output(stack, stack.output.unwrap_or(builder.buffer.output))?;
    // Missing values are loaded as NaN, and get the stack's sentinel when they are copied.
    let output_options = builder.buffer.output_options(output, None)?;

    let mut request_for = |channel: &SplittableChannel, axis_index: usize| {
        let draw_count = if channel.varies_over(drawn) { drawn.count() } else { 1 };
        let variant = |draw| channel.variant(axes.indices(axis_index).chain(drawn.indices(draw)));
        let variants: Vec<Channel> = (0..draw_count).map(variant).collect();
        let is_same =
            |request: &Request| request.output.output == output && request.variants == variants;
        requests.iter().position(is_same).unwrap_or_else(|| {
            requests.push(Request { variants, output: output_options, stack: number });
            requests.len() - 1
        })
    };
    let at_index =
        |axis_index| channels.iter().map(|channel| request_for(channel, axis_index)).collect();
    let loaded = (0..axes.count()).map(at_index).collect();
    Ok(StackChannels { axes, output, loaded })
}
