//! Computes [`Means`] in one pass over frames.
//!
//! ```text
//! builder ─▶ groups ──────────▶ by_point, or by_plane ─▶ record ─▶ file
//! options    of each step,      sums on the device       Means     NetCDF
//!            and its weight
//! ```

mod builder;
mod by_plane;
mod by_point;
mod file;
mod groups;
mod merge;
mod record;

pub use self::builder::MeansBuilder;
pub use self::record::Means;
