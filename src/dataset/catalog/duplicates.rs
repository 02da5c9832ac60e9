//! Drops a file that the paths reach twice, as through a link or two globs.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

use super::scanned_file::ScannedFile;
use crate::dataset::cf::Time;

/// What two paths to one inode must also share, to be one file of the series.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// The file dates its steps, so a second name for it would only repeat them.
    FirstTime(Time),
    /// The file's name, in its folder with links resolved. Two names of a file without times are
    /// two steps: tools that save space link files whose contents happen to be equal.
    Entry(PathBuf),
}

/// Keeps the first occurrence of each file.
pub(super) fn drop_duplicates(files: &mut Vec<Arc<ScannedFile>>) {
    let mut paths_to_inode: HashMap<u64, usize> = HashMap::default();
    for scanned in files.iter() {
        *paths_to_inode.entry(scanned.metadata.version.inode).or_default() += 1;
    }
    let mut kept: HashMap<(u64, Identity), Vec<Arc<ScannedFile>>> = HashMap::default();
    files.retain(|scanned| {
        let inode = scanned.metadata.version.inode;
        if paths_to_inode[&inode] == 1 {
            return true;
        }
        // Files on different file systems may have the same inode number.
        let candidates = kept.entry((inode, identity(scanned))).or_default();
        if let Some(earlier) = candidates.iter().find(|earlier| are_alike(earlier, scanned)) {
            log::debug!("{:?} is left out, because it is {:?}", scanned.path(), earlier.path());
            return false;
        }
        candidates.push(Arc::clone(scanned));
        true
    });
}

fn identity(scanned: &ScannedFile) -> Identity {
    let path = &scanned.metadata.absolute;
    // Objects with equal contents have equal versions, but are copies, and not links.
    if scanned.metadata.is_remote() {
        return Identity::Entry(path.clone());
    }
    if let Some(times) = scanned.primary_times() {
        return Identity::FirstTime(times.first);
    }
    let resolved = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    Identity::Entry(resolved().unwrap_or_else(|| path.clone()))
}

fn are_alike(a: &ScannedFile, b: &ScannedFile) -> bool {
    a.metadata.version == b.metadata.version && a.header().variables == b.header().variables
}
