//! Carries out a load, in stages that each have a module.
//!
//! ```text
//!                      ┌─ plain bytes ──────────────────────────────┐
//! start ─▶ locate ─▶ fetch ─ compressed ─▶ cpu: decompress ─────────┴▶ upload ─▶ decode kernel
//!                      └──── compressed ─▶ gpu: upload ─▶ inflate kernel ──────▶ decode kernel
//! ```
//!
//! Read `loader` first, which starts the threads, and then follow the arrows. Every job and upload
//! in flight holds an `Arc` of its `Load`. The load reports its outcome when the last `Arc` is
//! dropped.

mod absent_frames;
mod admission;
mod attempt;
mod by_load;
mod channels;
mod cpu;
mod fetch;
mod file_read;
mod findings;
pub(crate) mod gpu;
mod host_limits;
mod index_cache;
mod loader;
mod locate;
mod metrics;
mod options;
mod progress;
mod range_warning;
mod requests;
mod sizing;
pub(crate) mod tables;
pub(crate) mod upload;
mod workload;

pub(crate) use self::gpu::kernel::resident_spans;
pub(crate) use self::host_limits::HostLimits;
pub(crate) use self::index_cache::IndexCache;
pub(crate) use self::loader::Loader;
pub(crate) use self::metrics::{Counter, Counters};
pub use self::metrics::{Metrics, Stage};
pub use self::options::Inflate;
pub(crate) use self::options::LoaderOptions;
pub(crate) use self::progress::{BadFrames, LoadRequest, Patches};
pub(crate) use self::requests::RequestPlanner;
pub(crate) use self::sizing::Sizing;
