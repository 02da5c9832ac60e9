//! Resolves what the caller asks for into what each file contributes.
//!
//! A [`Channel`] names a variable and a region. Checked against the files, it becomes a
//! [`ResolvedChannel`], which turns the steps of a load into one [`FileSelection`] per file.

mod areas;
mod by_coordinate;
mod by_label;
mod channel;
mod checked_variable;
mod content_key;
mod dimension;
mod file_selection;
mod geography;
mod geometry;
mod interleaving;
mod labels;
mod nearest_cell;
mod normalisation;
mod output;
mod patch;
mod region;
mod resolve;
mod resolved_channel;
mod same_points;
mod sphere;
mod station;
mod weights;

pub use channel::Channel;
pub(crate) use checked_variable::{CheckedVariable, VariableKey};
pub(crate) use content_key::ContentKey;
pub use dimension::{Coordinate, Dimension};
pub(crate) use file_selection::FileSelection;
pub(crate) use geography::{Geographic, GridAngles};
pub use geometry::{Geometry, GeometryVariable};
pub(crate) use output::OutputOptions;
pub(crate) use patch::Patch;
pub(super) use region::frame_dimensions;
pub(crate) use resolve::{resolve_apart, resolve_channels};
pub(crate) use resolved_channel::{ResolvedChannel, StoredSize};
pub use station::{Station, StationCell};
pub(crate) use weights::{GridWeights, WeightedGrid};
