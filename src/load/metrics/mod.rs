//! Counts work and time stage by stage, and tells which stage limits the throughput.

mod counters;
mod limit;
mod snapshot;

pub(crate) use self::counters::{Counter, Counters};
pub use self::limit::Stage;
pub use self::snapshot::Metrics;
