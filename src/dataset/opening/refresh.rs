//! Brings a series up to date with its folders and globs.

use std::sync::Arc;

use super::earlier::EarlierScans;
use crate::Result;
use crate::dataset::catalog::join::{common_times, timelines};
use crate::dataset::catalog::{Scan, Series, SeriesBuilder, Source, expand_all};
use crate::store::{CancelFlag, is_url};

impl Series {
    /// The series with the files and steps that have arrived since it was opened, and without the files
    /// that have gone. Only files that are new or have changed are scanned. `self` stays as it is.
    ///
    /// A series that was opened from an index looks in the paths that the index was written from. A join on
    /// common times finds those again.
    pub fn refresh(&self) -> Result<Self> {
        let mut scans = self.scans.iter().map(refresh_scan).collect::<Result<Vec<_>>>()?;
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
        Ok(Self { scans: scans.into() })
    }
}

fn refresh_scan(old: &Scan) -> Result<Scan> {
    // The flag belonged to the first scan.
    let options = SeriesBuilder { cancel: CancelFlag::default(), ..old.options.clone() };
    let origin = old.origin.clone();
    let is_remote = origin.sources.iter().any(|source| is_url(&source.absolute));
    let _connections = is_remote.then(|| origin.stores.stay_connected());
    let paths: Vec<_> = origin.sources.iter().map(Source::path).collect();
    let locations = expand_all(&paths, &origin.stores, &options)?.concat();
    let mut earlier = EarlierScans::new(|file, tag| tag.version == file.version);
    earlier.add(old);
    let scan =
        options.scan(origin, &locations, locations.len() > 1, |location| earlier.find(location))?;
    Ok(Scan { prefix: old.prefix.clone(), ..scan })
}
