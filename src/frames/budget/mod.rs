//! Divides the memory budget: how many steps a block has, and how many slots each ring has.

pub(super) mod advice;
mod amplification;
pub(super) mod fit;
pub(super) mod interleaving;
pub(super) mod plan;
pub(super) mod request;
