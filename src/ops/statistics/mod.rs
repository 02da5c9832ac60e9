//! Accumulates the statistics of planes on a stream, with one launch for many frames and channels.

mod accumulator;
mod kernel;
mod on_host;
mod task;
mod weighted_planes;

pub(crate) use accumulator::{Accumulator, ChannelPlanes, FrameCopy, FrameStretch};
pub(crate) use weighted_planes::WeightedPlanes;
