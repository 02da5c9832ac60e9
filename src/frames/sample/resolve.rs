//! Checks stacks against the series, and turns them into loaded channels, windows and a [`SamplePlan`].

use std::sync::Arc;

use super::layout::BatchLayout;
use super::loaded::LoadedChannels;
use super::plan::{
    AnchoredSteps, IndexGrid, Part, PartContent, SamplePlan, StackPlan, VariablePart,
    WindowNumbering,
};
use super::sample_steps::SampleSteps;
use super::stack_planner::StackPlanner;
use super::step_table::StepTable;
use crate::dataset::ResolvedChannel;
use crate::error::check_count;
use crate::frames::builder::FramesBuilder;
use crate::frames::crop::crops::{Crops, StackGrid};
use crate::frames::errors::in_stack;
use crate::frames::order::sources::Sources;
use crate::frames::order::windows::MAX_STEPS;
use crate::frames::periods::ChosenSteps;
use crate::frames::stack::Stack;
use crate::{Error, Result};

pub(crate) struct ResolvedStacks {
    pub channels: Vec<Arc<ResolvedChannel>>,
    pub sources: Sources,
    pub plan: SamplePlan,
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

        let steps = SampleSteps::new(&loaded, stacks, table)?;
        let numbering = WindowNumbering {
            drawn: loaded.drawn.clone(),
            anchor_count: steps.anchor_count(),
            repeats: builder.crops_per_frame,
        };
        let sources = steps.sources(&numbering)?;
        let mut plans =
            StackPlanner { builder, loaded: &loaded, steps: &steps }.stack_plans(stacks)?;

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
        grid_channel: layout.grid_channel,
        forcing_steps: steps.clone(),
        lead_micros: 0,
        steps,
    };
    let numbering =
        WindowNumbering { drawn: IndexGrid::default(), anchor_count: windows.len(), repeats: 1 };
    Ok(SamplePlan { stacks: vec![stack], crops: Arc::default(), numbering })
}
