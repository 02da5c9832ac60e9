//! Finds the frames of a Zarr array that have no stored chunk at all.
//!
//! An absent chunk holds the fill value. But some archives lay their time axis out years ahead of their
//! data, and a model should not be trained on those years unawares.

use super::channels::RequestedChannel;
use super::file_read::FileRequest;
use super::progress::BadFrames;
use crate::Error;
use crate::layout::{Piece, PieceSource};

/// Lists such frames as bad if the caller wants them left out, and else warns once for each channel.
pub(super) fn report_absent_frames(request: &FileRequest, pieces: &[Piece]) {
    let fills = pieces.iter().filter(|piece| matches!(piece.source, PieceSource::InMemory(_)));
    for copy in fills.flat_map(|piece| &piece.copies) {
        let channel = request.channels.channel_of(copy);
        let frames = request.channels.frames_of(copy);
        // A box has equally many elements in each of its frames.
        let elements = copy.elements() / frames.len() as u64;
        let absent: Vec<_> =
            frames.filter(|&frame| is_wholly_absent_with(channel, frame, elements)).collect();
        if absent.is_empty() {
            continue;
        }
        if request.selection.skips_absent {
            let error = Error::Absent {
                path: request.selection.file().path.clone(),
                name: channel.state.channel.name.clone(),
            };
            let frames = absent.into_iter().map(|frame| (frame, error.clone()));
            request.load.add_bad_frames(frames.collect::<BadFrames>());
        } else {
            channel.state.absence_warning.call_once(|| {
                log::warn!(
                    "{} has frames with no stored chunk, which hold only its fill value; if they \
                     are no data, choose other times, or give a loader the option skip_absent",
                    request.describe()
                );
            });
        }
    }
}

/// Adds `elements` to the frame's count of absent ones. Returns whether all that the load takes of the frame is now absent.
fn is_wholly_absent_with(channel: &RequestedChannel, frame: usize, elements: u64) -> bool {
    let wanted = match &channel.patch_elements {
        Some(by_frame) => by_frame.get(&frame).copied(),
        None => Some(channel.state.channel.frame_len() as u64),
    };
    let mut absent_elements = channel.absent_elements.lock();
    let absent = absent_elements.entry(frame).or_default();
    *absent += elements;
    Some(*absent) == wanted
}
