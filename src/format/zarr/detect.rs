//! Tells whether a folder or a prefix is a Zarr store.

use std::io::ErrorKind;

use crate::layout::ZarrRoot;
use crate::store::{CancelFlag, FileLocation, OpenOptions};
use crate::{Error, Result};

/// The first whose document exists counts.
const ROOTS: [ZarrRoot; 4] =
    [ZarrRoot::Node3, ZarrRoot::Consolidated2, ZarrRoot::Array2, ZarrRoot::Group2];

/// The folder as one file of a series, if it is a store. A remote folder costs one round trip.
pub(crate) fn find_store(
    folder: &FileLocation,
    cancel: &CancelFlag,
) -> Result<Option<FileLocation>> {
    let documents = ROOTS.map(ZarrRoot::document);
    let keys = documents.map(String::from);
    let files = folder.folder();
    let options = OpenOptions { head_bytes: 0, cancel, share: None };
    let mut refusal = None;
    for (document, opened) in documents.into_iter().zip(files.open_all(&keys, options)) {
        match opened {
            Ok(Some(_)) => return Ok(Some(folder.clone().with_document(document))),
            Ok(None) => {}
            // A bucket that forbids listing gives this answer for a key that it lacks, too.
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => refusal = Some(cause),
            Err(cause) => return Err(Error::io(&folder.path.join(document), cause)),
        }
    }
    refusal.map_or(Ok(None), |cause| Err(folder.error(cause)))
}

/// Whether these are the subfolders of an Icechunk repository.
pub(crate) fn is_icechunk(subfolders: &[FileLocation]) -> bool {
    let has = |name: &str| subfolders.iter().any(|folder| folder.path.ends_with(name));
    has("snapshots") && ["refs", "manifests", "transactions"].into_iter().any(has)
}
