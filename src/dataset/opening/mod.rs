//! The three ways to a scan: opening paths, refreshing a series, and writing an index.
//!
//! Each lists files, and hands the catalog the earlier scans of those that have not changed.

mod earlier;
mod index;
mod moved;
mod open;
mod refresh;
