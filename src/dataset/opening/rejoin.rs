//! Joins newer scans as the earlier ones were joined.

use std::sync::Arc;

use crate::Result;
use crate::dataset::catalog::join::{common_times, timelines};
use crate::dataset::catalog::{Scan, Series};

impl Series {
    /// The series with a newer scan in place of each of its own.
    pub(super) fn with_scans(&self, mut scans: Vec<Scan>) -> Result<Self> {
        // The scans of one join on common times are neighbours, and share those times.
        let join_of = |scan: &Scan| scan.kept_times.as_ref().map(Arc::as_ptr);
        let mut rest = &mut scans[..];
        for old_scans in self.scans.chunk_by(|a, b| join_of(a) == join_of(b)) {
            let (joined, later) = rest.split_at_mut(old_scans.len());
            if old_scans[0].kept_times.is_some() {
                let kept_times = common_times(&timelines(joined))?.map(Arc::new);
                joined.iter_mut().for_each(|scan| scan.kept_times = kept_times.clone());
            }
            rest = later;
        }
        Ok(Self::of_scans(scans))
    }
}
