//! Training batches: several samples, copied into one array for each stack on the device.

pub(super) mod array;
mod assembler;
pub(super) mod batches;
mod forcings;
pub(super) mod info;
pub(super) mod plan;
pub(super) mod samples;
