//! Training batches: several windows, copied into one array on the device.

pub(super) mod array;
pub(super) mod batches;
mod grid;
pub(super) mod layout;
