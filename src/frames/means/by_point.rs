//! Averages each point over the steps of each group.
//!
//! A group has a slot of sums on the device from its first step to its last, and is then fetched while
//! later steps load. If more groups are open at once than the budget holds, the steps are reordered so
//! that some groups are finished before the others begin. A group's own steps keep their order.

use std::convert::Infallible;

use parking_lot::Mutex;

use super::groups::{GroupedStep, StepGroups};
use super::record::{ChannelMeans, PointWeights};
use crate::Result;
use crate::frames::run_source::{PlacedRun, SourceOptions};
use crate::ops::{BYTES_PER_POINT, GroupSlot, GroupStretch, PointSums, PointSumsOptions};
use crate::util::parallel;

pub(super) fn average(
    options: &SourceOptions,
    groups: &mut StepGroups,
    on_steps: &mut dyn FnMut(usize),
) -> Result<Vec<ChannelMeans>> {
    let group_count = groups.groups.len();
    let channels = options.channels().iter();
    let means = channels
        .map(|channel| ChannelMeans::new(channel, channel.frame_shape().len(), group_count));
    let mut means = means.collect::<Result<Vec<_>>>()?;
    if group_count == 0 {
        return Ok(means);
    }
    let point_count = means.iter().map(ChannelMeans::group_len).fold(0, usize::saturating_add);
    let slot_bytes = point_count.saturating_mul(BYTES_PER_POINT);
    let max_slots = (options.budget() / 2 / slot_bytes).max(1);
    if max_open_groups(&groups.steps, group_count) > max_slots {
        groups.steps.sort_by_key(|grouped| grouped.group / max_slots);
    }
    let slot_count = max_open_groups(&groups.steps, group_count);
    let mut source = options.start(groups.step_numbers(), slot_bytes * slot_count, 1)?;

    let mut sums = Vec::new();
    for channel in options.channels() {
        let sums_options = PointSumsOptions {
            dtype: channel.dtype,
            frame_len: channel.frame_len(),
            is_static: channel.is_static,
            slot_count,
            group_count,
            threads: options.threads(),
        };
        sums.push(PointSums::new(options.device(), &sums_options)?);
    }
    means.iter_mut().for_each(|means| touch_pages(&mut means.values, options.threads()));
    let mut pass = Pass {
        sums,
        means,
        unfinished: group_ends(&groups.steps, group_count),
        free_slots: (0..slot_count).collect(),
        open_groups: vec![None; group_count],
        groups,
    };
    while let Some(run) = source.next()? {
        pass.add(&run)?;
        on_steps(run.positions.len());
    }
    pass.finish_groups_before(usize::MAX)?;
    Ok(pass.means)
}

/// Takes the page faults of the result while the first steps load. Most groups of a climatology end
/// within its last cycle, where too little is left to load to hide those faults.
fn touch_pages(values: &mut [f64], threads: usize) {
    const PART_LEN: usize = 1 << 19;
    let parts: Vec<_> = values.chunks_mut(PART_LEN).map(Mutex::new).collect();
    let touch = |part: &Mutex<&mut [f64]>, (): &mut ()| {
        part.lock().fill(f64::NAN);
        Ok::<_, Infallible>(())
    };
    let Ok(_) = parallel::map(&parts, threads, touch);
}

/// The position of a group's last step.
#[derive(Clone, Copy)]
struct GroupEnd {
    position: usize,
    group: usize,
}

/// The end of each group, the latest first.
fn group_ends(steps: &[GroupedStep], group_count: usize) -> Vec<GroupEnd> {
    let mut is_seen = vec![false; group_count];
    let ends = steps
        .iter()
        .enumerate()
        .rev()
        .map(|(position, step)| GroupEnd { position, group: step.group });
    ends.filter(|end| !std::mem::replace(&mut is_seen[end.group], true)).collect()
}

/// The most groups that have begun and not ended, at any step.
fn max_open_groups(steps: &[GroupedStep], group_count: usize) -> usize {
    let mut ends = group_ends(steps, group_count);
    let mut has_begun = vec![false; group_count];
    let mut open = 0;
    let mut most = 0;
    for (position, step) in steps.iter().enumerate() {
        open += usize::from(!std::mem::replace(&mut has_begun[step.group], true));
        most = most.max(open);
        open -= usize::from(ends.pop_if(|end| end.position == position).is_some());
    }
    most
}

#[derive(Clone, Copy)]
struct OpenGroup {
    slot: usize,
    /// The sum of the weights of its steps so far.
    weight: f64,
}

struct Pass<'a> {
    /// By channel.
    sums: Vec<PointSums>,
    /// By channel.
    means: Vec<ChannelMeans>,
    groups: &'a mut StepGroups,
    /// The latest first.
    unfinished: Vec<GroupEnd>,
    free_slots: Vec<usize>,
    /// By group.
    open_groups: Vec<Option<OpenGroup>>,
}

impl Pass<'_> {
    fn add(&mut self, run: &PlacedRun) -> Result<()> {
        let mut start = run.positions.start;
        while start < run.positions.end {
            self.finish_groups_before(start)?;
            // The steps after the end of a group may need its slot.
            let next_end = self.unfinished.last().map_or(usize::MAX, |end| end.position + 1);
            let end = run.positions.end.min(next_end);
            let mut stretches = Vec::new();
            (start..end).for_each(|position| self.count_step(position, &mut stretches));
            for (sums, frames) in self.sums.iter_mut().zip(run.frames_at(start)) {
                // SAFETY: the stretches cover loaded frames of the run, and name this pass's slots and groups.
                unsafe { sums.add(frames.memory, frames.address, &stretches) }?;
            }
            start = end;
        }
        Ok(())
    }

    /// Gives the step's group a slot if it has none, and appends the step to `stretches`.
    fn count_step(&mut self, position: usize, stretches: &mut Vec<GroupStretch>) {
        let GroupedStep { group, weight, .. } = self.groups.steps[position];
        let starts_group = self.open_groups[group].is_none();
        let open = self.open_groups[group].get_or_insert_with(|| OpenGroup {
            slot: self.free_slots.pop().expect("there is a slot for each group that can be open"),
            weight: 0.0,
        });
        open.weight += weight;
        self.groups.groups[group].step_count += 1;
        let target = GroupSlot { group, slot: open.slot };
        match stretches.last_mut() {
            Some(last) if last.target == target && last.weight == weight => last.frames += 1,
            _ => stretches.push(GroupStretch { target, frames: 1, weight, starts_group }),
        }
    }

    /// Fetches the groups whose last step lies before `position`. A group whose steps were all skipped has no slot.
    fn finish_groups_before(&mut self, position: usize) -> Result<()> {
        while let Some(GroupEnd { group, .. }) =
            self.unfinished.pop_if(|end| end.position < position)
        {
            let open = self.open_groups[group].take();
            for (sums, means) in self.sums.iter().zip(&mut self.means) {
                let weights = match open {
                    Some(OpenGroup { slot, weight }) => sums
                        .take(GroupSlot { group, slot }, means.group_mut(group))?
                        .map_or(PointWeights::Same(weight), PointWeights::Each),
                    None => PointWeights::Same(0.0),
                };
                means.divide(group, weights);
            }
            self.free_slots.extend(open.map(|open| open.slot));
        }
        Ok(())
    }
}
