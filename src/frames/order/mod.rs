//! The order in which windows are played, and positions within that order.
//!
//! **Everything in this folder is frozen.** Saved positions depend on every
//! constant and every rounding here. The order is a function of the data (frame sizes, files, chunks
//! and times) and of the caller's options alone, so nothing here may import a tuning constant.
//! `tests/fixtures/orders.v1` pins the results.

pub(super) mod blocks;
pub(super) mod choice;
pub(super) mod epoch;
pub(super) mod partition;
pub(super) mod position;
pub(super) mod random;
pub(super) mod resume;
pub(super) mod shard;
pub(super) mod shuffle_budget;
pub(super) mod shuffle_plan;
pub(super) mod sources;
pub(super) mod substitutes;
pub(super) mod windows;
