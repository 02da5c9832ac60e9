//! Checks stacks against the series, and turns them into loaded channels, windows and a [`SamplePlan`].

use std::ops::Range;
use std::sync::Arc;

use super::layout::BatchLayout;
use super::loaded::LoadedChannels;
use super::plan::{
    AnchoredSteps, IndexGrid, Part, PartContent, SamplePlan, StackPlan, VariablePart,
    WindowNumbering,
};
use super::step_table::{Lookup, StepTable};
use crate::dataset::ResolvedChannel;
use crate::error::check_count;
use crate::frames::builder::FramesBuilder;
use crate::frames::crop::crops::{Crops, StackGrid};
use crate::frames::errors::in_stack;
use crate::frames::order::sources::{Source, Sources};
use crate::frames::order::windows::{MAX_STEPS, Windows};
use crate::frames::periods::ChosenSteps;
use crate::frames::stack::{Stack, StackEntry};
use crate::{Error, Result};

/// The most frames in all windows of a source, each of which takes some bytes of host memory.
const MAX_LISTED_FRAMES: usize = 1 << 28;

pub(crate) struct ResolvedStacks {
    pub channels: Vec<Arc<ResolvedChannel>>,
    pub sources: Sources,
    pub plan: SamplePlan,
}

/// The steps of one frame of a window, anchor after anchor.
type Column = Vec<usize>;

struct Resolver<'a> {
    builder: &'a FramesBuilder,
    loaded: &'a LoadedChannels,
    table: StepTable<'a>,
    /// By loaded channel, the distinct columns that the stacks take of it, in the order of their steps.
    columns: Vec<Vec<Column>>,
}

impl ResolvedStacks {
    pub fn new(builder: &FramesBuilder, stacks: &[(String, Stack)]) -> Result<Self> {
        check_count("stacks", stacks.len(), usize::MAX)?;
        for (number, (name, stack)) in stacks.iter().enumerate() {
            if stacks[..number].iter().any(|(other, _)| other == name) {
                return Err(Error::InvalidArgument(format!("two stacks are named {name}")));
            }
            let checked = check_count("channels", stack.entries.len(), usize::MAX)
                .and(check_count("offsets in a window", stack.offsets.len(), MAX_STEPS));
            checked.map_err(|error| in_stack(name, error))?;
        }
        let loaded = LoadedChannels::new(builder, stacks)?;
        let on_lead_timeline = loaded.channels.iter().filter(|channel| channel.timeline == Some(0));
        let lead_channels: Vec<&ResolvedChannel> =
            on_lead_timeline.map(|channel| &*channel.first).collect();
        let chosen = ChosenSteps::new(&builder.step_selection, &builder.periods, &lead_channels)?;
        let offsets = stacks.iter().flat_map(|(_, stack)| stack.offsets.iter().copied());
        let table = StepTable::new(
            &loaded.timelines,
            &chosen,
            &builder.periods,
            offsets,
            builder.window_shape,
        )?;

        let mut resolver = Resolver { builder, loaded: &loaded, table, columns: Vec::new() };
        let anchor_count = resolver.look_up_steps(stacks)?;
        let numbering = WindowNumbering {
            drawn: loaded.drawn.clone(),
            anchor_count,
            repeats: builder.crops_per_frame,
        };
        let sources = resolver.sources(&numbering)?;
        let mut plans = resolver.stack_plans(stacks)?;

        let grids: Vec<_> = plans
            .iter()
            .map(|plan| StackGrid { stack_name: &plan.name, dimensions: &plan.grid })
            .collect();
        let crops = Crops::new(&builder.crop, &grids, builder.seed)?;
        for (number, plan) in plans.iter_mut().enumerate() {
            for (axis, len) in plan.crop_shape.iter_mut().enumerate() {
                if let Some(crop_len) = crops.len_along(number, axis) {
                    *len = crop_len;
                    plan.is_cropped = true;
                }
            }
        }
        Ok(Self {
            channels: loaded
                .channels
                .iter()
                .map(|channel| Arc::clone(channel.in_buffer()))
                .collect(),
            sources,
            plan: SamplePlan { stacks: plans, crops: crops.into(), numbering },
        })
    }
}

/// The plan of plain batches: all channels in one stack, whose frames are those of the windows.
pub(crate) fn plan_single_stack(
    channels: &[Arc<ResolvedChannel>],
    sources: &Sources,
) -> Result<SamplePlan> {
    let layout = BatchLayout::new(channels)?;
    let windows = sources.lead();
    let lead = sources.iter().next().map_or(0, |source| source.channels[0]);
    let steps =
        AnchoredSteps { channel: Arc::clone(&channels[lead]), windows: Arc::clone(windows) };
    let frames: Vec<usize> = (0..windows.shape.len).collect();
    let parts = layout.channels.iter().enumerate().map(|(channel, stacked)| {
        let frames = if channels[channel].is_static { Vec::new() } else { frames.clone() };
        let variable = VariablePart { channel, frames, grid_axes: stacked.grid_axes.clone() };
        Part {
            axis_index: 0,
            planes: stacked.planes.clone(),
            content: PartContent::Variable(variable),
        }
    });
    let stack = StackPlan {
        name: String::new(),
        dtype: layout.dtype,
        sentinel: None,
        axes: IndexGrid::default(),
        parts: parts.collect(),
        channels: layout
            .channels
            .into_iter()
            .map(|stacked| (stacked.name, stacked.planes))
            .collect(),
        is_cropped: false,
        crop_shape: layout.grid.iter().map(|dimension| dimension.len()).collect(),
        grid: layout.grid,
        grid_channel: Arc::clone(&channels[layout.grid_channel]),
        forcing_steps: steps.clone(),
        steps,
    };
    let numbering =
        WindowNumbering { drawn: IndexGrid::default(), anchor_count: windows.len(), repeats: 1 };
    Ok(SamplePlan { stacks: vec![stack], crops: Arc::default(), numbering })
}

fn lookups(stack: &Stack, timeline: usize) -> impl Iterator<Item = Lookup> {
    let holds_last_value = stack.holds_last_value && timeline > 0;
    stack.offsets.iter().map(move |&offset| Lookup { timeline, offset, holds_last_value })
}

impl Resolver<'_> {
    /// Fills the table and `columns`, and returns the number of anchors.
    fn look_up_steps(&mut self, stacks: &[(String, Stack)]) -> Result<usize> {
        let loaded = self.loaded;
        let stepped_channels = |number: usize| {
            let indices = loaded.stacks[number].loaded.iter().flatten();
            indices.filter_map(|&index| Some((index, loaded.channels[index].timeline?)))
        };
        for (number, (name, stack)) in stacks.iter().enumerate() {
            let timelines = stepped_channels(number).map(|(_, timeline)| timeline);
            for timeline in timelines.chain([self.forcing_timeline(number, stack)]) {
                let added = lookups(stack, timeline).try_for_each(|lookup| self.table.add(lookup));
                added.map_err(|error| in_stack(name, error))?;
            }
        }
        let anchor_count = self.table.keep_complete_anchors();

        self.columns = vec![Vec::new(); loaded.channels.len()];
        for (number, (_, stack)) in stacks.iter().enumerate() {
            for (index, timeline) in stepped_channels(number) {
                self.columns[index]
                    .extend(lookups(stack, timeline).map(|lookup| self.table.steps(lookup)));
            }
        }
        for columns in &mut self.columns {
            columns.sort_unstable();
            columns.dedup();
        }
        Ok(anchor_count)
    }

    /// The timeline of the stack's first stepped channel, or else the lead channel's.
    fn reported_timeline(&self, stack_number: usize) -> usize {
        let mut indices = self.loaded.stacks[stack_number].loaded.iter().flatten();
        indices.find_map(|&index| self.loaded.channels[index].timeline).unwrap_or(0)
    }

    /// A value that is held is older than its frame, so its step does not date a forcing.
    fn forcing_timeline(&self, stack_number: usize, stack: &Stack) -> usize {
        let has_forcings =
            stack.entries.iter().any(|entry| matches!(entry, StackEntry::Forcing(_)));
        if stack.holds_last_value && has_forcings {
            0
        } else {
            self.reported_timeline(stack_number)
        }
    }

    /// The lead channel's source comes first.
    fn sources(&self, numbering: &WindowNumbering) -> Result<Sources> {
        let window_count = [numbering.drawn.count(), numbering.anchor_count, numbering.repeats]
            .into_iter()
            .fold(1, usize::saturating_mul);
        let channels = &self.loaded.channels;
        let mut stepped: Vec<usize> =
            (0..channels.len()).filter(|&index| channels[index].timeline.is_some()).collect();
        stepped.sort_by_key(|&index| channels[index].timeline);
        let steps_key = |index: usize| {
            (channels[index].timeline, channels[index].concatenated.is_some(), &self.columns[index])
        };

        let mut sources: Vec<Source> = Vec::new();
        for index in stepped {
            if let Some(source) =
                sources.iter_mut().find(|source| steps_key(source.channels[0]) == steps_key(index))
            {
                source.channels.push(index);
                continue;
            }
            let columns = &self.columns[index];
            if window_count > MAX_STEPS || window_count * columns.len() > MAX_LISTED_FRAMES {
                let fault = format!(
                    "{window_count} samples of {} frames are too many; take the steps in parts",
                    columns.len()
                );
                return Err(Error::InvalidArgument(fault));
            }
            let channel = &channels[index];
            let steps_per_draw =
                if channel.concatenated.is_some() { channel.first.steps.len() } else { 0 };
            let steps_of = |window: usize| {
                let first_step = numbering.draw_of(window) * steps_per_draw;
                let anchor = numbering.anchor_of(window);
                columns.iter().map(move |column| first_step + column[anchor])
            };
            let steps: Vec<usize> = (0..window_count).flat_map(steps_of).collect();
            let windows = Windows::listed(&steps, columns.len());
            channel.in_buffer().check_plausible_size(windows.used_steps.len())?;
            sources.push(Source { channels: vec![index], windows: windows.into() });
        }
        Ok(Sources::new(sources))
    }

    fn stack_plans(&self, stacks: &[(String, Stack)]) -> Result<Vec<StackPlan>> {
        let mut layouts = Vec::new();
        for (number, (name, _)) in stacks.iter().enumerate() {
            layouts.push(self.layout(number).map_err(|error| in_stack(name, error))?);
        }
        let has_grid = |number: &usize| {
            layouts[*number].as_ref().is_some_and(|layout| !layout.grid.is_empty())
        };
        let has_layout = |number: &usize| layouts[*number].is_some();
        let mut plans = Vec::new();
        for (number, (name, stack)) in stacks.iter().enumerate() {
            let own_grid = Some(number).filter(has_layout);
            let grid_stack = own_grid
                .or((0..stacks.len()).find(has_grid))
                .or((0..stacks.len()).find(has_layout));
            let grid_stack = grid_stack.expect("some stack has a variable");
            let layout = layouts[grid_stack].as_ref().expect("that stack has a layout");
            let plan = self.stack_plan(number, (name, stack), grid_stack, layout);
            plans.push(plan.map_err(|error| in_stack(name, error))?);
        }
        Ok(plans)
    }

    /// `None` for a stack of forcings alone.
    fn layout(&self, stack_number: usize) -> Result<Option<BatchLayout>> {
        let stack = &self.loaded.stacks[stack_number];
        let first_of = |&index: &usize| Arc::clone(&self.loaded.channels[index].first);
        let channels: Vec<_> = stack.loaded[0].iter().map(first_of).collect();
        for (number, channel) in channels.iter().enumerate() {
            for other in &channels[..number] {
                if other.name == channel.name {
                    return Err(Error::named_twice(&channel.name));
                }
                channel.check_grid_against(other)?;
            }
        }
        for (variant, first) in
            stack.loaded[1..].iter().flat_map(|indices| indices.iter().map(first_of).zip(&channels))
        {
            if variant.frame_shape() != first.frame_shape() || variant.dtype != first.dtype {
                let fault = format!("the members of {} differ in their shape or type", first.name);
                return Err(Error::InvalidArgument(fault));
            }
            variant.check_grid_against(first)?;
        }
        let split_dimensions = stack.axes.0.iter().chain(&self.loaded.drawn.0);
        let dropped: Vec<String> =
            split_dimensions.map(|dimension| dimension.name.clone()).collect();
        (!channels.is_empty()).then(|| BatchLayout::broadcasting(&channels, &dropped)).transpose()
    }

    /// `layout` is that of `grid_stack`, which is the stack itself if it has a variable.
    fn stack_plan(
        &self,
        number: usize,
        (name, stack): (&str, &Stack),
        grid_stack: usize,
        layout: &BatchLayout,
    ) -> Result<StackPlan> {
        let stack_channels = &self.loaded.stacks[number];
        let output = stack_channels.output;
        let sentinel = stack.sentinel.or(self.builder.buffer.sentinel);
        let sentinel = self.builder.buffer.output_options(output, sentinel)?.sentinel;

        let mut channels: Vec<(String, Range<usize>)> = Vec::new();
        let mut parts = Vec::new();
        let mut variable_numbers = 0..;
        for entry in &stack.entries {
            let first_plane = channels.last().map_or(0, |(_, planes)| planes.end);
            let (channel_name, plane_count, variable) = match entry {
                StackEntry::Forcing(forcing) if output.decoded_type().is_none() => {
                    return Err(Error::InvalidArgument(format!(
                        "the forcing {forcing} cannot be raw"
                    )));
                }
                StackEntry::Forcing(forcing) => (forcing.name(), 1, 0),
                StackEntry::Variable(_) => {
                    let variable = variable_numbers.next().unwrap_or_default();
                    let stacked = &layout.channels[variable];
                    (&*stacked.name, stacked.planes.len(), variable)
                }
            };
            if channels.iter().any(|(other, _)| other == channel_name) {
                return Err(Error::named_twice(channel_name));
            }
            let planes = first_plane..first_plane.saturating_add(plane_count);
            for (axis_index, loaded) in stack_channels.loaded.iter().enumerate() {
                let content = match entry {
                    StackEntry::Forcing(forcing) => PartContent::Forcing(*forcing),
                    StackEntry::Variable(_) => PartContent::Variable(VariablePart {
                        channel: loaded[variable],
                        frames: self.frames_of(loaded[variable], stack),
                        grid_axes: layout.channels[variable].grid_axes.clone(),
                    }),
                };
                parts.push(Part { axis_index, planes: planes.clone(), content });
            }
            channels.push((channel_name.into(), planes));
        }

        let grid_channel = self.loaded.stacks[grid_stack].loaded[0][layout.grid_channel];
        Ok(StackPlan {
            name: name.into(),
            dtype: output.decoded_type().unwrap_or(layout.dtype),
            sentinel,
            axes: stack_channels.axes.clone(),
            channels,
            grid: layout.grid.clone(),
            grid_channel: Arc::clone(&self.loaded.channels[grid_channel].first),
            is_cropped: false,
            crop_shape: layout.grid.iter().map(|dimension| dimension.len()).collect(),
            steps: self.anchored_steps(stack, self.reported_timeline(number)),
            forcing_steps: self.anchored_steps(stack, self.forcing_timeline(number, stack)),
            parts,
        })
    }

    /// As [`VariablePart::frames`].
    fn frames_of(&self, channel: usize, stack: &Stack) -> Vec<usize> {
        let Some(timeline) = self.loaded.channels[channel].timeline else { return Vec::new() };
        let frame_of = |lookup| {
            let column = self.table.steps(lookup);
            self.columns[channel].partition_point(|other| *other < column)
        };
        lookups(stack, timeline).map(frame_of).collect()
    }

    fn anchored_steps(&self, stack: &Stack, timeline: usize) -> AnchoredSteps {
        let columns: Vec<Column> =
            lookups(stack, timeline).map(|lookup| self.table.steps(lookup)).collect();
        let of_anchor = |anchor: usize| columns.iter().map(move |column| column[anchor]);
        let steps: Vec<usize> = (0..columns[0].len()).flat_map(of_anchor).collect();
        let channel = Arc::clone(&self.loaded.timelines[timeline]);
        AnchoredSteps { channel, windows: Windows::listed(&steps, columns.len()).into() }
    }
}
