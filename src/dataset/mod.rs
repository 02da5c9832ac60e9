//! Series, their variables and steps, and the CF conventions. Knows no device.

mod cf;
mod channel;
mod discover;
mod info;
mod series;
mod steps;
mod time;
mod values;

pub use channel::Channel;
pub(crate) use channel::{Part, Track};
pub use info::VariableInfo;
pub use series::{Series, SeriesBuilder};
pub use steps::{StepDim, Steps};
pub use time::Time;

/// One thread for each core that the process may use, up to where more stop helping.
pub(crate) fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(64)
}
