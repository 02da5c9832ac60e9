//! Divides a load into file requests: one for each channel and file, except that channels which may want
//! the same compressed chunks share a request, so that each chunk is read and decompressed once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::channels::{ChannelState, RequestedChannel, RequestedChannels};
use super::file_read::FileRequest;
use super::progress::{Load, LoadRequest};
use super::sizing::Sizing;
use crate::dataset::{FileSelection, Patch, ResolvedChannel};
use crate::format::limits::MAX_CHUNKS_IN_LOAD;
use crate::format::split_for_locating;
use crate::layout::chunk_ranges;
use crate::{Device, Result};

pub(crate) struct RequestPlanner {
    channels: Vec<Arc<ChannelState>>,
    /// For each variable, the indices of its channels.
    variables: Vec<Vec<usize>>,
    max_chunks_per_request: usize,
}

/// What one channel takes from one file.
struct ChannelSelection<'a> {
    state: &'a Arc<ChannelState>,
    target_offset: usize,
    patches: Option<&'a [Patch]>,
    selection: FileSelection,
}

/// Selections from one file that become one request.
struct SharedChunks<'a> {
    selections: Vec<ChannelSelection<'a>>,
    /// Along each axis, the numbers of the chunks around all selections. `None` if sharing saves no work.
    chunks: Option<Vec<Range<usize>>>,
}

impl RequestPlanner {
    pub fn new(device: &Device, channels: &[Arc<ResolvedChannel>], sizing: Sizing) -> Result<Self> {
        let max_chunks_per_request = sizing.options.host_limits.chunks_per_request();
        let mut variables: Vec<Vec<usize>> = Vec::new();
        for (index, channel) in channels.iter().enumerate() {
            let is_same_variable = |other: usize| channels[other].can_share_chunks(channel);
            match variables.iter_mut().find(|others| is_same_variable(others[0])) {
                Some(others) => others.push(index),
                None => variables.push(vec![index]),
            }
        }
        let channels = channels.iter().map(|channel| ChannelState::new(device, channel));
        Ok(Self { channels: channels.collect::<Result<_>>()?, variables, max_chunks_per_request })
    }

    /// The elements that a load writes.
    pub fn elements(&self, request: &LoadRequest) -> u64 {
        let elements_of = |index: usize| match request.patches.get(&index) {
            Some(patches) => patches.iter().map(Patch::elements).sum(),
            None => self.channels[index].channel.frame_len() * request.steps.len(),
        };
        let wanted = (0..self.channels.len()).filter(|&index| request.offsets[index].is_some());
        wanted.map(elements_of).sum::<usize>() as u64
    }

    /// The requests that together write each of those elements once.
    pub(super) fn file_requests<'a>(
        &'a self,
        request: &'a LoadRequest,
        load: &Arc<Load>,
    ) -> impl Iterator<Item = FileRequest> {
        let shared =
            self.variables.iter().flat_map(|channels| self.shared_chunks(request, channels));
        shared.flat_map(move |shared| {
            let (selection, channels) = join_selections(shared.selections, request.steps.len());
            self.split(selection, channels.0.len()).map(move |selection| FileRequest {
                load: Arc::clone(load),
                selection,
                channels: channels.clone(),
            })
        })
    }

    /// Groups what the channels of one variable take from each file.
    fn shared_chunks<'a>(
        &'a self,
        request: &'a LoadRequest,
        channels: &[usize],
    ) -> Vec<SharedChunks<'a>> {
        let mut selections = Vec::new();
        for &index in channels {
            let Some(target_offset) = request.offsets[index] else { continue };
            let state = &self.channels[index];
            let patches = request.patches.get(&index).map(Vec::as_slice);
            let of_channel = match patches {
                Some(patches) => state.channel.patch_selections(&request.steps, patches),
                None => state.channel.file_selections(&request.steps),
            };
            for selection in of_channel {
                selections.push(ChannelSelection { state, target_offset, patches, selection });
            }
        }
        selections.sort_by_key(|taken| taken.selection.file_number);

        let mut groups: Vec<SharedChunks<'_>> = Vec::new();
        for selection in selections {
            let mut group = SharedChunks::of(selection);
            let file_start = groups.partition_point(|other| other.file() < group.file());
            while let Some(position) =
                groups[file_start..].iter().position(|other| other.should_join(&group))
            {
                group = groups.remove(file_start + position).joined(group);
            }
            groups.push(group);
        }
        groups
    }

    /// The selection in parts of so few chunks that several parts can be planned at once. Nearly always
    /// there is one part.
    fn split(
        &self,
        mut selection: FileSelection,
        channels: usize,
    ) -> impl Iterator<Item = FileSelection> + use<> {
        let boxes = std::mem::take(&mut selection.boxes);
        let max_chunks = self.max_chunks_per_request.div_ceil(channels) as u64;
        let parts = split_for_locating(selection.variable(), boxes, max_chunks);
        parts.into_iter().map(move |boxes| {
            let mut part = selection.clone();
            part.boxes = boxes;
            part
        })
    }
}

impl<'a> SharedChunks<'a> {
    fn of(taken: ChannelSelection<'a>) -> Self {
        let selection = &taken.selection;
        let variable = selection.variable();
        // libnetcdf and the coalescer read box by box, whatever the boxes share.
        let is_read_by_chunks =
            variable.is_direct() && !variable.codecs.is_empty() && selection.coalesced.is_none();
        let chunk_shape = variable.chunks.as_ref().filter(|_| is_read_by_chunks);
        let chunks = chunk_shape.map(|shape| chunk_ranges(&selection.boxes, shape).collect());
        Self { selections: vec![taken], chunks }
    }

    fn file(&self) -> usize {
        self.selections[0].selection.file_number
    }

    /// Whether both may want the same chunks, and one request may have the chunks of both.
    fn should_join(&self, other: &Self) -> bool {
        let Some((chunks, others)) = self.chunks.as_ref().zip(other.chunks.as_ref()) else {
            return false;
        };
        let axes = || chunks.iter().zip(others);
        let overlap = axes().all(|(a, b)| a.start < b.end && b.start < a.end);
        let lens = axes().map(|(a, b)| covering(a, b).len() as u64);
        overlap && lens.fold(1, u64::saturating_mul) <= MAX_CHUNKS_IN_LOAD
    }

    fn joined(mut self, other: Self) -> Self {
        let ranges = self.chunks.iter_mut().flatten().zip(other.chunks.iter().flatten());
        for (range, other) in ranges {
            *range = covering(range, other);
        }
        self.selections.extend(other.selections);
        self
    }
}

fn elements_by_frame(patches: &[Patch]) -> BTreeMap<usize, u64> {
    let mut elements = BTreeMap::new();
    for patch in patches {
        *elements.entry(patch.frame).or_default() += patch.elements() as u64;
    }
    elements
}

fn covering(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}

/// One selection with the boxes of all, whose targets follow one another. The load has `steps` steps.
fn join_selections(
    selections: Vec<ChannelSelection<'_>>,
    steps: usize,
) -> (FileSelection, RequestedChannels) {
    let mut joined: Option<FileSelection> = None;
    let mut channels = Vec::with_capacity(selections.len());
    let mut first_element = 0;
    for ChannelSelection { state, target_offset, patches, mut selection } in selections {
        let decoding = Arc::clone(&selection.decoding);
        let state = Arc::clone(state);
        let elements = (steps * state.channel.frame_len()) as u64;
        channels.push(RequestedChannel {
            state,
            decoding,
            target_offset,
            first_element,
            patch_elements: patches.map(elements_by_frame),
            absent_elements: Mutex::default(),
        });
        selection.boxes.iter_mut().for_each(|part| part.target += first_element);
        first_element += elements;
        match &mut joined {
            Some(joined) => joined.boxes.extend(selection.boxes),
            None => joined = Some(selection),
        }
    }
    (joined.expect("a group has a selection"), RequestedChannels(channels.into()))
}
