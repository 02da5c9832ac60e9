//! Computes [`Statistics`](crate::Statistics) in one pass over frames.
//!
//! ```text
//! builder ─▶ planes, sequence ─▶ pass ◀── source
//! options    what is counted     │        runs of frames
//!                                └─────── earlier
//!                                         the frames that a tendency subtracts
//! ```

mod builder;
mod earlier;
mod pass;
mod planes;
mod sequence;
mod source;

pub use self::builder::StatisticsBuilder;
