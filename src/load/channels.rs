//! The channels that a file request fills. There are several where channels of one variable want the same chunks.
//!
//! Planning knows only one target. So a request numbers the elements of its channels one after another, and
//! each tile is traced back to its channel when it is uploaded.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Once};

use parking_lot::Mutex;

use super::tables::ChannelTiles;
use crate::dataset::ResolvedChannel;
use crate::decode::{Decoding, StridedCopy, Tile};
use crate::device::Memory;
use crate::{Device, Result};

/// A channel, with what all its loads share.
pub(super) struct ChannelState {
    pub channel: Arc<ResolvedChannel>,
    /// The table of the channel's normalisation, on the device.
    pub normalisation: Option<Memory>,
    pub library_path_warning: Once,
    pub absence_warning: Once,
    pub overflow_warning: Once,
    pub range_warning: Arc<Once>,
}

impl ChannelState {
    pub fn new(device: &Device, channel: &Arc<ResolvedChannel>) -> Result<Arc<Self>> {
        let table = channel.normalisation().map(|table| bytemuck::cast_slice(&table.levels));
        Ok(Arc::new(Self {
            channel: Arc::clone(channel),
            normalisation: table.map(|bytes| Memory::with_contents(device, bytes)).transpose()?,
            library_path_warning: Once::new(),
            absence_warning: Once::new(),
            overflow_warning: Once::new(),
            range_warning: Arc::new(Once::new()),
        }))
    }
}

/// One channel of a file request.
pub(super) struct RequestedChannel {
    pub state: Arc<ChannelState>,
    /// The channels of a request may differ in their normalisation and their floating type.
    pub decoding: Arc<Decoding>,
    /// The byte of the load's target at which the channel's frames start.
    pub target_offset: usize,
    /// The request's number for the first element of the channel's first frame in the load.
    pub first_element: u64,
    /// How many elements the load takes of each frame, if it takes only patches.
    pub patch_elements: Option<BTreeMap<usize, u64>>,
    /// How many elements of each frame have been found to lie in absent chunks.
    pub absent_elements: Mutex<BTreeMap<usize, u64>>,
}

/// Never empty, and in ascending order of `first_element`, which starts at 0.
#[derive(Clone)]
pub(super) struct RequestedChannels(pub Arc<[RequestedChannel]>);

impl RequestedChannels {
    /// The channel that a copy writes to.
    pub fn channel_of(&self, copy: &StridedCopy) -> &RequestedChannel {
        &self.0[self.index_of(copy.target)]
    }

    /// The frames of the load that a copy writes to.
    pub fn frames_of(&self, copy: &StridedCopy) -> Range<usize> {
        let channel = self.channel_of(copy);
        let frame_len = channel.state.channel.frame_len() as u64;
        let frame_of = |element| ((element - channel.first_element) / frame_len) as usize;
        let [first, last] = copy.target_ends().map(frame_of);
        first..last + 1
    }

    /// The tiles of each channel that has any, with targets that count from the channel's first frame.
    pub fn divide(&self, mut tiles: Vec<Tile>) -> Vec<ChannelTiles> {
        tiles.sort_by_key(|tile| self.index_of(tile.target));
        let have_same_channel =
            |a: &Tile, b: &Tile| self.index_of(a.target) == self.index_of(b.target);
        let of_channel = |tiles: &[Tile]| {
            let index = self.index_of(tiles[0].target);
            let channel = &self.0[index];
            let rebase =
                |tile: &Tile| Tile { target: tile.target - channel.first_element, ..*tile };
            ChannelTiles {
                channel: index,
                frame_len: channel.state.channel.frame_len(),
                tiles: tiles.iter().map(rebase).collect(),
            }
        };
        tiles.chunk_by(have_same_channel).map(of_channel).collect()
    }

    fn index_of(&self, element: u64) -> usize {
        self.0.partition_point(|channel| channel.first_element <= element) - 1
    }
}
