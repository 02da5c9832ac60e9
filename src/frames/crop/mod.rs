//! Random crops: where each sample's crop lies in each grid, and which parts of the frames are loaded.

mod axis;
pub(super) mod crops;
pub(super) mod patches;
