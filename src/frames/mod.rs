//! [`Frames`] and [`Batches`]: iterators over the windows of a series, which prefetch their data.
//!
//! ```text
//! builder ─▶ resolve ─▶ order/ ───────▶ budget/ ──────▶ prefetch/ ─────▶ iterator ─▶ batch/
//! options    checks     windows,        sizes of        schedule, rings   Frames      Batches
//!                       shuffle, shard  blocks, slots   and loads
//! ```
//!
//! `start` joins these parts. Saved positions depend on everything in `order/`, so that is frozen.

mod batch;
mod budget;
mod builder;
mod errors;
mod frame;
mod gap_warning;
mod iterator;
mod order;
mod pinned_orders;
mod prefetch;
mod resolve;
mod resources;
mod run;
mod start;
mod statistics;

pub use self::batch::array::Batch;
pub use self::batch::batches::Batches;
pub use self::builder::FramesBuilder;
pub use self::frame::{Frame, Window};
pub use self::iterator::Frames;
pub use self::order::epoch::Shuffle;
pub use self::order::position::Position;
pub use self::prefetch::prefetcher::OnBadFile;
pub use self::run::Run;
pub use self::statistics::StatisticsBuilder;
