//! Finds the files of an index after they have moved.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use crate::dataset::persist::{IndexedFile, SavedIndex};
use crate::store::{FileLocation, FileVersion, Stores, is_url};
use crate::{Error, Result};

/// How well the file in some place agrees with an entry of an index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    None,
    SameLength,
    /// The time of modification, or the ETag, agrees too.
    SameVersion,
}

/// The folder in which the index at `location` really lies.
pub(super) fn folder_of(location: &FileLocation) -> PathBuf {
    let is_link = !location.is_remote() && location.absolute.is_symlink();
    let target = is_link.then(|| location.absolute.canonicalize().ok()).flatten();
    let path = target.unwrap_or_else(|| without_parent_steps(&location.absolute));
    path.parent().unwrap_or(&path).into()
}

/// An absolute path with no `..`, which would stop leading anywhere after a move. Links after the last
/// `..` stay, because they may be the archive's lasting name.
pub(super) fn without_parent_steps(absolute: &Path) -> PathBuf {
    let ends_with_step = |path: &&Path| path.components().next_back() == Some(Component::ParentDir);
    let resolve =
        |start: &Path| Some(start.canonicalize().ok()?.join(absolute.strip_prefix(start).ok()?));
    let start = absolute.ancestors().find(ends_with_step).filter(|_| !is_url(absolute));
    start.and_then(resolve).unwrap_or_else(|| absolute.into())
}

/// For an index that now lies at `location`: if its files have moved with it, relocates them.
pub(super) fn follow_index(
    index: &mut SavedIndex,
    location: &FileLocation,
    stores: &Stores,
) -> Result<()> {
    let old_folder = index.folder().to_owned();
    let new_folder = folder_of(location);
    let folders = index.files().filter_map(|file| file.path.parent()).chain([&*old_folder]);
    let Some(from) = common_folder(folders).map(Path::to_owned) else { return Ok(()) };
    let depth_of_index = old_folder.components().count() - from.components().count();
    let to = new_folder.ancestors().nth(depth_of_index);
    let Some(to) = to.filter(|&to| to != from && (is_url(to) || to.is_absolute())) else {
        return Ok(());
    };

    // An archive may lose its oldest files, or its newest.
    let ends = [index.files().next(), index.files().next_back()];
    let likeness_in = |folder: &Path| -> Result<Likeness> {
        let mut best = Likeness::None;
        for IndexedFile { path, document, version } in ends.into_iter().flatten() {
            let mut moved = folder.join(path.strip_prefix(&from).expect("it is the common folder"));
            moved.extend(document);
            best = best.max(likeness(&moved, version, stores)?);
        }
        Ok(best)
    };
    let has_moved = match likeness_in(to)? {
        Likeness::None => false,
        // Other files may have the same names and lengths, so the indexed ones win if they are still there.
        Likeness::SameLength if !is_url(to) && !is_url(&from) => {
            likeness_in(&from)? != Likeness::SameVersion
        }
        _ => true,
    };
    if has_moved {
        log::info!("the files of {:?} have moved with it, from {from:?} to {to:?}", location.path);
        index.relocate(&from, to);
        index.accept_copies();
    }
    Ok(())
}

fn likeness(path: &Path, indexed: FileVersion, stores: &Stores) -> Result<Likeness> {
    match stores.locate(path).and_then(|location| location.cache_tag()) {
        Ok(tag) if tag.version.has_same_len_and_mtime(&indexed) => Ok(Likeness::SameVersion),
        Ok(tag) if tag.version.len == indexed.len => Ok(Likeness::SameLength),
        // A server that fails may still have the file.
        Err(Error::Io { path, cause }) if is_url(&path) && cause.kind() != ErrorKind::NotFound => {
            Err(Error::Io { path, cause })
        }
        _ => Ok(Likeness::None),
    }
}

/// If none of an index's files is among those that are `listed`, takes its local archive to have moved
/// there. A file's entry is still used only if its inode agrees. An ETag says nothing of another URL.
pub(super) fn follow_listing(index: &mut SavedIndex, listed: &[FileLocation]) {
    let listed_paths: HashSet<&Path> = listed.iter().map(|file| &*file.absolute).collect();
    let folders = index.files().filter_map(|file| file.path.parent());
    if !index.files().any(|file| listed_paths.contains(file.path))
        && let Some(from) = common_folder(folders).map(Path::to_owned)
        && let Some(to) = common_folder(listed_paths.iter().filter_map(|file| file.parent()))
        && from.is_absolute()
        && to.is_absolute()
    {
        index.relocate(&from, to);
    }
}

/// The deepest folder that holds all of `folders`. `None` if some are local and others remote.
fn common_folder<'a>(mut folders: impl Iterator<Item = &'a Path>) -> Option<&'a Path> {
    let first = folders.next()?;
    let common = folders.try_fold(first, |common, folder| {
        common.ancestors().find(|above| folder.starts_with(above))
    });
    common.filter(|common| !common.as_os_str().is_empty())
}
