//! Treats uncompressed steps that lie interleaved in a file, as in `v(lat, lon, time)`, like a time chunk.
//!
//! Reading one such step reads its neighbours too, so a block should hold them all. The order of a shuffle
//! is frozen without this knowledge, so it has its own groups.

use std::sync::Arc;

use crate::dataset::ResolvedChannel;
use crate::frames::order::blocks::ChannelGroup;
use crate::frames::order::partition::Partition;

/// The same groups, with time chunks that cut no channel's interleaved steps apart.
pub(crate) fn groups_for_reading(
    groups: &[ChannelGroup],
    channels: &[Arc<ResolvedChannel>],
) -> Vec<ChannelGroup> {
    let for_reading = |group: &ChannelGroup| {
        let used_steps = &group.windows.used_steps;
        let members = group.channels.iter().map(|&index| &channels[index]);
        let interleaved: Vec<_> = members.filter(|channel| channel.is_interleaved()).collect();
        if interleaved.is_empty() {
            return group.clone();
        }
        let are_read_together = |used_index: usize| {
            let [before, step] = [used_steps[used_index - 1], used_steps[used_index]];
            interleaved.iter().any(|channel| channel.are_interleaved(before, step))
        };
        let starts = group.boundaries.time_chunks.ranges().map(|time_chunk| time_chunk.start);
        let starts = starts.filter(|&start| start == 0 || !are_read_together(start));
        group.with_time_chunks(Partition::from_starts(starts.collect(), used_steps.len()))
    };
    groups.iter().map(for_reading).collect()
}
