//! Gives each stack its grid, and lists the parts that fill its array.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::layout::BatchLayout;
use super::loaded::LoadedChannels;
use super::plan::{Part, PartContent, StackPlan, VariablePart};
use super::sample_steps::SampleSteps;
use super::variants::lead_micros;
use crate::dataset::ResolvedChannel;
use crate::frames::builder::FramesBuilder;
use crate::frames::errors::in_stack;
use crate::frames::stack::{Stack, StackEntry};
use crate::{Error, Result};

pub(super) struct StackPlanner<'a> {
    pub builder: &'a FramesBuilder,
    pub loaded: &'a LoadedChannels,
    pub steps: &'a SampleSteps<'a>,
}

/// The variables of one stack, at the first index of its axes and in the first draw.
struct StackVariables {
    channels: Vec<Arc<ResolvedChannel>>,
    /// The dimensions that are axes or are drawn.
    split_dimensions: Vec<String>,
    /// The lead time, where a single one is selected.
    lead_micros: Option<i128>,
}

impl StackPlanner<'_> {
    pub fn stack_plans(&self, stacks: &[(String, Stack)]) -> Result<Vec<StackPlan>> {
        let mut variables = Vec::new();
        for (number, (name, _)) in stacks.iter().enumerate() {
            variables.push(self.variables_of(number).map_err(|error| in_stack(name, error))?);
        }
        let own_layout = |variables: &StackVariables| {
            BatchLayout::broadcasting(&variables.channels, &variables.split_dimensions)
        };
        let layouts = variables
            .iter()
            .filter(|variables| !variables.channels.is_empty())
            .filter_map(|variables| own_layout(variables).ok().map(|layout| (layout, variables)));
        // The first of those with the most dimensions.
        let widest = layouts.min_by_key(|(layout, _)| Reverse(layout.grid.len()));

        let plan = |number: usize, name: &str, stack: &Stack| {
            let own = &variables[number];
            let on_widest_grid = widest.as_ref().and_then(|(widest, its_variables)| {
                let layout = BatchLayout::on_grid_of(widest, &own.channels, &own.split_dimensions)?;
                Some((layout, own.lead_micros.or(its_variables.lead_micros)))
            });
            let (layout, lead_micros) =
                on_widest_grid.unwrap_or_else(|| (own_layout(own), own.lead_micros));
            self.stack_plan(number, (name, stack), &layout?, lead_micros.unwrap_or(0))
        };
        // A stack of forcings alone comes last, since it has no grid if another stack is refused.
        let mut numbers: Vec<usize> = (0..stacks.len()).collect();
        numbers.sort_by_key(|&number| variables[number].channels.is_empty());
        let mut plans = BTreeMap::new();
        for number in numbers {
            let (name, stack) = &stacks[number];
            plans.insert(number, plan(number, name, stack).map_err(|error| in_stack(name, error))?);
        }
        Ok(plans.into_values().collect())
    }

    /// Checks that the variables of a stack, and their members, fit together.
    fn variables_of(&self, stack_number: usize) -> Result<StackVariables> {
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
            if !first.is_static {
                variant.check_steps_against(first)?;
            }
        }
        let split_dimensions = stack.axes.0.iter().chain(&self.loaded.drawn.0);
        let split_dimensions: Vec<String> =
            split_dimensions.map(|dimension| dimension.name.clone()).collect();
        let mut selected_lead = None;
        for dimension in channels.iter().flat_map(|channel| channel.dimensions(0)) {
            if selected_lead.is_none()
                && dimension.len() == 1
                && split_dimensions.iter().all(|name| name != dimension.name())
            {
                selected_lead = lead_micros(&dimension)?.map(|micros| micros[0]);
            }
        }
        Ok(StackVariables { channels, split_dimensions, lead_micros: selected_lead })
    }

    fn stack_plan(
        &self,
        number: usize,
        (name, stack): (&str, &Stack),
        layout: &BatchLayout,
        lead_micros: i128,
    ) -> Result<StackPlan> {
        let stack_channels = &self.loaded.stacks[number];
        let output = stack_channels.output;
        let sentinel = stack.sentinel.or(self.builder.buffer.sentinel);
        let sentinel = self.builder.buffer.output_options(output, sentinel)?.sentinel_bits()?;

        let mut channels: Vec<(String, Range<usize>)> = Vec::new();
        let mut parts = Vec::new();
        let mut variable_numbers = 0..;
        for entry in &stack.entries {
            let first_plane = channels.last().map_or(0, |(_, planes)| planes.end);
            let (channel_name, plane_count, variable) = match entry {
                StackEntry::Forcing(forcing) if !output.is_float() => {
                    return Err(Error::InvalidArgument(format!(
                        "the forcing {forcing} cannot be {output}"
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
                        frames: self.steps.frames_of(loaded[variable], stack),
                        grid_axes: layout.channels[variable].grid_axes.clone(),
                    }),
                };
                parts.push(Part { axis_index, planes: planes.clone(), content });
            }
            channels.push((channel_name.into(), planes));
        }

        Ok(StackPlan {
            name: name.into(),
            dtype: output.decoded_type().unwrap_or(layout.dtype),
            sentinel,
            axes: stack_channels.axes.clone(),
            channels,
            grid: layout.grid.clone(),
            grid_channel: Arc::clone(&layout.grid_channel),
            is_cropped: false,
            crop_shape: layout.grid.iter().map(|dimension| dimension.len()).collect(),
            steps: self.steps.anchored_steps(stack, self.loaded.reported_timeline(number)),
            forcing_steps: self
                .steps
                .anchored_steps(stack, self.loaded.forcing_timeline(number, stack)),
            lead_micros,
            parts,
        })
    }
}
