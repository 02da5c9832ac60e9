//! The public tools for the caller's own data: folds, arrays, cached data and groups of devices.
//!
//! They share a device's streams, staging and cache with the loads, but no load passes through them.

mod array;
mod cache;
mod cached;
mod fold;
mod group;

pub(crate) use self::array::ReadableArray;
pub use self::array::{Array, Pending};
pub use self::cache::Cache;
pub use self::cached::{Cached, Resident};
pub use self::fold::{Fold, FoldBuilder, Phases};
pub use self::group::{Group, Member};
