//! Finds the Zarr stores that a path stands for.

use std::io::ErrorKind;
use std::path::Path;

use super::options::SeriesBuilder;
use crate::format::{find_store, is_icechunk};
use crate::layout::ZarrRoot;
use crate::store::FileLocation;
use crate::util::parallel;
use crate::{Error, Result};

/// Whether a path has the extension of a store anywhere, as `a.zarr/group` and `a.zarr-v3` have.
pub(super) fn is_named_like_store(path: &Path) -> bool {
    path.to_string_lossy().contains(".zarr")
}

pub(super) fn has_store_extension(path: &Path) -> bool {
    path.extension() == Some("zarr".as_ref())
}

/// The store at a URL that may as well be a file or a prefix. A server may refuse the keys of a store
/// that is none, and whatever reads the URL next reports a refusal that matters.
pub(super) fn store_unless_refused(
    given: &FileLocation,
    options: &SeriesBuilder,
) -> Result<Option<FileLocation>> {
    match find_store(given, &options.cancel) {
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied => Ok(None),
        outcome => outcome,
    }
}

/// The stores among the folders that `given` holds or matches. An array of a store that is among them
/// is no store of its own.
pub(super) fn stores_among(
    given: &FileLocation,
    folders: &[FileLocation],
    options: &SeriesBuilder,
) -> Result<Vec<FileLocation>> {
    if is_icechunk(folders) {
        let fault =
            "it is an Icechunk repository, which ncfeed does not read; write it out as Zarr";
        return Err(Error::unsupported(&given.path, fault));
    }
    let find = |folder: &FileLocation, (): &mut ()| match is_named_like_store(&folder.path) {
        _ if options.cancel.is_cancelled() => Err(Error::Cancelled),
        // A store that has lost its root stays in the list, so that the scan reports it.
        true if has_store_extension(&folder.path) => {
            let rootless = || folder.clone().with_document(ZarrRoot::Node3.document());
            Ok(find_store(folder, &options.cancel)?.or_else(|| Some(rootless())))
        }
        true => find_store(folder, &options.cancel),
        false => store_unless_refused(folder, options),
    };
    let threads = options.scan_threads(given.is_remote());
    let mut stores: Vec<_> = parallel::map(folders, threads, find)?.into_iter().flatten().collect();
    stores.sort_by(|a, b| a.path.cmp(&b.path));
    stores.dedup_by(|next, outer| next.path.starts_with(&outer.path));
    Ok(stores)
}
