//! [`Frames`], [`Batches`] and [`Samples`]: iterators over the windows of a series, which prefetch their data.
//!
//! ```text
//! builder ─▶ resolve ─▶ order/ ───────▶ budget/ ──────▶ prefetch/ ─────▶ iterator ─▶ batch/
//! options    checks     windows,        sizes of        schedule, rings   Frames      Batches
//!                       shuffle, shard  blocks, slots   and loads
//! ```
//!
//! For stacks, `sample/` works out the windows, and `crop/` their crops. `start` joins all these parts.
//! Saved positions depend on everything in `order/`, so that is frozen.

mod batch;
mod budget;
mod builder;
mod crop;
mod errors;
mod follow;
mod follower;
mod frame;
mod gap_warning;
mod iterator;
mod means;
mod netcdf_writer;
mod order;
mod periods;
mod pinned_orders;
mod prefetch;
mod resolve;
mod resources;
mod run;
mod run_source;
mod sample;
mod stack;
mod start;
mod statistics;
mod switch;

pub use self::batch::array::{Batch, Sample};
pub use self::batch::batches::Batches;
pub use self::batch::info::BatchInfo;
pub use self::batch::samples::Samples;
pub use self::builder::FramesBuilder;
pub(crate) use self::errors::steps_have_no_times;
pub use self::frame::{Frame, Window};
pub use self::iterator::Frames;
pub use self::means::{Means, MeansBuilder};
pub use self::netcdf_writer::NetcdfWriter;
pub use self::order::epoch::Shuffle;
pub use self::order::position::Position;
pub(crate) use self::periods::{Periods, StepSelection};
pub use self::prefetch::prefetcher::OnBadFile;
pub use self::run::Run;
pub use self::stack::{Forcing, Stack};
pub use self::statistics::StatisticsBuilder;
