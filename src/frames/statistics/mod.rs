//! Computes [`Statistics`](crate::Statistics) in one pass over frames.
//!
//! ```text
//! builder ─▶ planes, sequence ─▶ pass ◀── run_source
//! options    what is counted     │        runs of frames
//!                                └─────── earlier
//!                                         the frames that a tendency subtracts
//! ```

mod builder;
mod earlier;
mod pass;
mod planes;
mod sequence;

pub use self::builder::StatisticsBuilder;
