//! Opens files, folders, globs and indexes as a series.

use std::path::{Path, PathBuf};

use super::earlier::EarlierScans;
use super::moved::follow_index;
use super::watch::wait_for_first_scan;
use crate::dataset::catalog::{Origin, Scan, Series, SeriesBuilder, Source, expand_all, is_index};
use crate::dataset::persist::SavedIndex;
use crate::store::{SavedFor, Stores, is_url};
use crate::util::escape::format_escaped;
use crate::{Error, Result, StorageOptions};

enum GivenPath {
    Files(PathBuf),
    Index(Box<SavedIndex>),
}

impl SeriesBuilder {
    /// Scans files, Zarr stores, folders and globs. Each may be a URL: `s3://`, `gs://`, `az://`, `http://`,
    /// `https://` or `file://`.
    ///
    /// A path that ends in `.ncfeed` is an [index](Self::index), and stands for its files. Options that
    /// have their defaults here are taken from it.
    pub fn open(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Series> {
        let stores = Stores::new(&self.storage);
        let given = paths.into_iter().map(|path| read_if_index(path.as_ref(), &stores));
        let scan = self.open_given(given.collect::<Result<_>>()?)?;
        Ok(Series::of_scans([scan]))
    }

    fn open_given(mut self, given: Vec<GivenPath>) -> Result<Scan> {
        self.storage = common_storage(&given, &self.storage)?;
        for item in &given {
            if let GivenPath::Index(index) = item {
                self = self.or_saved(&index.options());
            }
        }
        let stores = Stores::new(&self.storage);
        let is_remote = |item: &GivenPath| matches!(item, GivenPath::Files(path) if is_url(path));
        let _connections = given.iter().any(is_remote).then(|| stores.stay_connected());

        // A local file's inode differs on another machine. Its first load checks it against the scan.
        let mut earlier =
            EarlierScans::new(|file, tag| tag.version.has_same_len_and_mtime(&file.version));
        let mut locations = Vec::new();
        let mut sources = Vec::new();
        let mut skipped = Vec::new();
        let mut index_paths = Vec::new();
        let mut accepts_copies = false;
        let paths = given.iter().filter_map(|item| match item {
            GivenPath::Files(path) => Some(path),
            GivenPath::Index(_) => None,
        });
        if self.follows && given.iter().all(|item| matches!(item, GivenPath::Files(_))) {
            let sources = paths.map(|path| Source::new(path)).collect::<Result<_>>()?;
            return wait_for_first_scan(self, Origin { stores, sources, accepts_copies });
        }
        let mut expansions = expand_all(&paths.collect::<Vec<_>>(), &stores, &self)?.into_iter();
        for item in given {
            match item {
                GivenPath::Files(path) => {
                    locations.extend(expansions.next().expect("each path has an expansion"));
                    sources.push(Source::new(&path)?);
                }
                GivenPath::Index(index) => {
                    let path = index.path.clone();
                    let scan = index.into_scan(&stores, &self)?;
                    if scan.options.scans_like(&self) {
                        earlier.add_with_consolidated_stores(&scan);
                        locations.extend(scan.files.iter().map(|file| file.metadata.location()));
                    } else {
                        warn(
                            &path,
                            "it was written with other options, so its files are scanned again",
                        );
                        for file in scan.files.iter() {
                            locations.push(match file.metadata.is_zarr_store() {
                                true => file.metadata.location(),
                                false => stores.locate(&file.metadata.absolute)?,
                            });
                        }
                    }
                    sources.extend(scan.origin.sources.iter().cloned());
                    accepts_copies |= scan.origin.accepts_copies;
                    skipped.extend(scan.skipped);
                    index_paths.push(path);
                }
            }
        }

        let origin = Origin { stores, sources: sources.into(), accepts_copies };
        // A single file has no other grid to be compared with.
        let mut scan =
            self.scan(origin, &locations, locations.len() > 1, |location| earlier.find(location))?;
        if let changed @ 1.. = earlier.changed_count() {
            let advice = "and were scanned again; run `ncfeed index` again";
            warn(&index_paths[0], &format!("{changed} file(s) have changed since, {advice}"));
        }
        skipped.iter().for_each(|file| log::warn!("skipped {}", file.error()));
        scan.skipped.extend(skipped);
        Ok(scan)
    }
}

/// The caller's options, with the server that an index names. No other path may be sent to that server.
fn common_storage(given: &[GivenPath], storage: &StorageOptions) -> Result<StorageOptions> {
    let mut needed = Vec::new();
    for item in given {
        match item {
            GivenPath::Files(path) if is_url(path) => needed.push(storage.clone()),
            GivenPath::Index(index) if index.files().any(|file| is_url(file.path)) => {
                needed.push(index.storage_options(storage)?);
            }
            _ => {}
        }
    }
    let agree =
        |pair: &[StorageOptions]| pair[0].saved(SavedFor::Index).eq(pair[1].saved(SavedFor::Index));
    if !needed.windows(2).all(agree) {
        let fault = "an index names another endpoint, region or account than the other paths have; \
                     give those as storage options, or open the paths apart and join the series";
        return Err(Error::InvalidArgument(fault.into()));
    }
    Ok(needed.pop().unwrap_or_else(|| storage.clone()))
}

fn read_if_index(path: &Path, stores: &Stores) -> Result<GivenPath> {
    let location = stores.locate(path)?;
    // A folder may have the extension too.
    if !is_index(&location.path) || location.absolute.is_dir() {
        return Ok(GivenPath::Files(path.into()));
    }
    let mut index = SavedIndex::parse(&location.path, location.read()?)?;
    follow_index(&mut index, &location, stores)?;
    Ok(GivenPath::Index(index.into()))
}

fn warn(index: &Path, what: &str) {
    log::warn!("{}", format_escaped!("{}: {what}", index.display()));
}
