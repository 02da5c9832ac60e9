//! Lists the steps that each sample takes of each loaded channel, and groups the channels into sources.

use std::rc::Rc;
use std::sync::Arc;

use super::loaded::LoadedChannels;
use super::plan::{AnchoredSteps, WindowNumbering};
use super::step_table::{Column, CompleteTable, Lookup, StepTable};
use crate::frames::errors::in_stack;
use crate::frames::order::sources::{Source, Sources};
use crate::frames::order::windows::{MAX_STEPS, Windows};
use crate::frames::stack::Stack;
use crate::{Error, Result};

/// The most frames in all windows of a source, each of which takes some bytes of host memory.
const MAX_LISTED_FRAMES: usize = 1 << 28;

pub(super) struct SampleSteps<'a> {
    loaded: &'a LoadedChannels,
    table: CompleteTable,
    /// By loaded channel, the distinct columns that the stacks take of it, in the order of their steps.
    columns: Vec<Vec<Column>>,
}

fn lookups(stack: &Stack, timeline: usize) -> impl Iterator<Item = Lookup> {
    let holds_last_value = stack.holds_last_value && timeline > 0;
    stack.offsets.iter().map(move |&offset| Lookup { timeline, offset, holds_last_value })
}

impl<'a> SampleSteps<'a> {
    /// Adds the columns of all `stacks` to the empty `table`.
    pub fn new(
        loaded: &'a LoadedChannels,
        stacks: &[(String, Stack)],
        mut table: StepTable<'_>,
    ) -> Result<Self> {
        for (number, (name, stack)) in stacks.iter().enumerate() {
            let timelines = loaded.stepped_channels(number).map(|(_, timeline)| timeline);
            for timeline in timelines.chain([loaded.forcing_timeline(number, stack)]) {
                let added = lookups(stack, timeline).try_for_each(|lookup| table.add(lookup));
                added.map_err(|error| in_stack(name, error))?;
            }
        }
        let table = table.keep_complete_anchors();

        let mut columns = vec![Vec::new(); loaded.channels.len()];
        for (number, (_, stack)) in stacks.iter().enumerate() {
            for (index, timeline) in loaded.stepped_channels(number) {
                columns[index]
                    .extend(lookups(stack, timeline).map(|lookup| Rc::clone(table.column(lookup))));
            }
        }
        for of_channel in &mut columns {
            of_channel.sort_unstable();
            of_channel.dedup();
        }
        Ok(Self { loaded, table, columns })
    }

    pub fn anchor_count(&self) -> usize {
        self.table.anchor_count
    }

    /// The lead channel's source comes first.
    pub fn sources(&self, numbering: &WindowNumbering) -> Result<Sources> {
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

    /// As [`VariablePart::frames`](super::plan::VariablePart::frames).
    pub fn frames_of(&self, channel: usize, stack: &Stack) -> Vec<usize> {
        let Some(timeline) = self.loaded.channels[channel].timeline else { return Vec::new() };
        let frame_of = |lookup| {
            let column = self.table.column(lookup);
            self.columns[channel].partition_point(|other| other < column)
        };
        lookups(stack, timeline).map(frame_of).collect()
    }

    pub fn anchored_steps(&self, stack: &Stack, timeline: usize) -> AnchoredSteps {
        let columns: Vec<&Column> =
            lookups(stack, timeline).map(|lookup| self.table.column(lookup)).collect();
        let of_anchor = |anchor: usize| columns.iter().map(move |column| column[anchor]);
        let steps: Vec<usize> = (0..self.anchor_count()).flat_map(of_anchor).collect();
        let channel = Arc::clone(&self.loaded.timelines[timeline]);
        AnchoredSteps { channel, windows: Windows::listed(&steps, columns.len()).into() }
    }
}
