//! Inflates on the device. Chunks cross the bus compressed, as they lie in the file.
//!
//! ```text
//! fetch ─▶ CompressedUpload ─▶ InflateQueue ─▶ InflateWorker: gather and copy ─▶ inflate ─▶ decode
//! ```
//!
//! A GPU inflates one chunk no faster than a core does, but it inflates hundreds at once. So a
//! worker gathers the uploads of any files and loads into one launch.

pub(crate) mod kernel;
mod queue;
mod scratch;
mod upload;
mod worker;

pub(super) use self::queue::{ExpectedUpload, InflateQueue};
pub(super) use self::scratch::ScratchSize;
pub(super) use self::upload::CompressedUpload;
pub(super) use self::worker::InflateWorker;
