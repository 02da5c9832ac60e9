//! The ways to a scan: opening paths, refreshing or watching a series, and writing an index.
//!
//! Each lists files, and hands the catalog the earlier scans of those that have not changed.

mod complete_files;
mod earlier;
mod index;
mod moved;
mod open;
mod refresh;
mod rejoin;
mod watch;

pub(crate) use watch::SeriesWatch;
