//! Small operations on fields. They run on the field's device, and give the same bits on each back end.

mod coarsen;
mod colour;
pub(crate) mod forcing;
pub(crate) mod gather;
mod histogram;
mod point_sums;
mod readback;
mod reduce;
mod reduce_on_host;
mod statistics;
mod values;

pub use coarsen::{CoarseField, Coarsener};
pub use colour::{Painter, Side};
pub use histogram::Histogram;
pub(crate) use point_sums::{
    BYTES_PER_POINT, GroupSlot, GroupStretch, PointSums, PointSumsOptions,
};
pub use reduce::{Reducer, Summary};
pub(crate) use statistics::{Accumulator, ChannelPlanes, FrameCopy, FrameStretch, WeightedPlanes};
