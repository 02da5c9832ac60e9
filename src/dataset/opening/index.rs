//! Writes an index, or brings one up to date.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::earlier::EarlierScans;
use super::moved::{folder_of, follow_listing, without_parent_steps};
use crate::dataset::catalog::{
    Origin, ScannedFile, Series, SeriesBuilder, Source, expand_all, is_index,
};
use crate::dataset::persist::{SavedIndex, encode_index};
use crate::store::retry::with_reopening;
use crate::store::{FileLocation, Stores, is_url};
use crate::util::parallel;
use crate::{Error, Result};

impl SeriesBuilder {
    /// As [`Self::open`], and writes the headers, times and chunk tables to the index `out`, whose name must
    /// end in `.ncfeed`. The index appears whole or not at all. If it exists, only the files that are new or
    /// have changed are scanned, and options that have their defaults here are taken from it.
    ///
    /// ```
    /// use ncfeed::Series;
    ///
    /// let folder = tempfile::tempdir()?;
    /// let index = folder.path().join("storm.ncfeed");
    /// Series::builder().index(["data/storm"], &index)?;
    /// assert_eq!(Series::open(&index)?.steps("T")?.len(), 29);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn index(
        mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        out: impl AsRef<Path>,
    ) -> Result<Series> {
        let paths = paths.into_iter().map(|path| absolute_path(path.as_ref()));
        let paths = paths.collect::<Result<Vec<_>>>()?;
        let out = out.as_ref();
        let out_stores = Stores::new(&self.storage);
        let target = out_stores.locate(out)?;
        if !is_index(&target.path) {
            let fault =
                format!("{}: the name of an index must end in .ncfeed", target.path.display());
            return Err(Error::InvalidArgument(fault));
        }
        let previous = read_previous(&target)?;
        if let Some(previous) = &previous {
            self.storage = previous.storage_options(&self.storage)?;
            self = self.or_saved(&previous.options());
        }
        let stores = Stores::new(&self.storage);
        let _connections = paths.iter().any(|path| is_url(path)).then(|| stores.stay_connected());

        for path in &paths {
            let name = stores.locate(path)?.path;
            if is_index(&name) && !name.is_dir() {
                let fault =
                    format!("{}: an index is made of files, not of indexes", name.display());
                return Err(Error::InvalidArgument(fault));
            }
        }
        let locations = expand_all(&paths, &stores, &self)?.concat();
        let mut earlier = EarlierScans::new(|file, tag| {
            tag.version == file.version
                && file.saved_tables.get().is_some_and(|tables| tables.tag == tag)
        });
        if let Some(mut previous) = previous.filter(|index| index.options().scans_like(&self)) {
            follow_listing(&mut previous, &locations);
            earlier.add(&previous.into_scan(&stores, &self)?);
        }
        let sources = paths.iter().map(|path| Source::new(path)).collect::<Result<_>>()?;
        let origin = Origin { stores: stores.clone(), sources, accepts_copies: false };
        let scan = self.scan(origin, &locations, true, |location| earlier.find(location))?;

        let threads = scan.options.scan_threads(locations.iter().any(FileLocation::is_remote));
        parallel::map(&scan.files, threads, |file, (): &mut ()| list_tables(file, &scan.options))?;
        out_stores.write(out, encode_index(&scan, &folder_of(&target)))?;
        if locations.iter().any(|file| file.is_remote() && file.path != file.absolute) {
            log::warn!(
                "an index keeps no query of a URL, so its readers must give the storage option query"
            );
        }
        let scanned = locations.len() - earlier.reused_count();
        log::info!("the index lists {} file(s), of which {scanned} were scanned", scan.files.len());
        Ok(Series::of_scans([scan]))
    }
}

/// A path that means the same from any directory, and after a move. A URL keeps its secrets.
fn absolute_path(given: &Path) -> Result<PathBuf> {
    let absolute = Stores::absolute(given)?;
    Ok(if is_url(&absolute) { given.into() } else { without_parent_steps(&absolute) })
}

/// `None` if there is no index, or only a damaged one. Any other file is not to be overwritten.
fn read_previous(target: &FileLocation) -> Result<Option<SavedIndex>> {
    match target.read() {
        Ok(bytes) if bytes.is_empty() => Ok(None),
        Ok(bytes) => match SavedIndex::parse(&target.path, bytes) {
            Err(Error::Damaged { .. }) => Ok(None),
            Err(Error::NotNetcdf { path, .. }) => Err(Error::InvalidArgument(format!(
                "{} exists, and is no index; remove it, or choose another name",
                path.display()
            ))),
            outcome => outcome.map(Some),
        },
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn list_tables(file: &Arc<ScannedFile>, options: &SeriesBuilder) -> Result<()> {
    if options.cancel.is_cancelled() {
        return Err(Error::Cancelled);
    }
    if file.metadata.saved_tables.get().is_none() {
        let tables = with_reopening(|| file.reopen()?.list_tables())?;
        file.metadata.saved_tables.get_or_init(|| tables);
    }
    Ok(())
}
