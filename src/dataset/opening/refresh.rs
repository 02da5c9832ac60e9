//! Brings a series up to date with its folders and globs.

use super::earlier::EarlierScans;
use super::watch::SeriesWatch;
use crate::Result;
use crate::dataset::catalog::{Scan, Series, SeriesBuilder, Source, expand_all};
use crate::store::{CancelFlag, is_url};

impl Series {
    /// The series with the files and steps that have arrived since it was opened, and without the files
    /// that have gone. Only files that are new or have changed are scanned. `self` stays as it is.
    ///
    /// A series that was opened from an index looks in the paths that the index was written from. A join on
    /// common times finds those again. A [followed](SeriesBuilder::follow) series leaves out what is
    /// incomplete, and keeps the files that have gone.
    pub fn refresh(&self) -> Result<Self> {
        if self.scans.iter().any(|scan| scan.options.follows) {
            return SeriesWatch::new(self, CancelFlag::default())?.look();
        }
        let scans = self.scans.iter().map(refresh_scan).collect::<Result<Vec<_>>>()?;
        self.with_scans(scans)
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
