//! Finds the paths that a glob matches.
//!
//! The `glob` crate matches each name. Its own walk is not used, because that follows links in a
//! circle.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use glob::{MatchOptions, Pattern};

use crate::util::escape::format_escaped;
use crate::{Error, Result};

pub(super) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// A wildcard matches a hidden name only where the glob spells out the dot.
pub(super) fn matches(glob: &str) -> Result<Vec<PathBuf>> {
    let parse = |text: &str| {
        Pattern::new(text).map_err(|error| Error::InvalidArgument(format!("{glob}: {error}")))
    };
    parse(glob)?;
    let mut components: Vec<&str> = Path::new(glob).iter().filter_map(OsStr::to_str).collect();
    if components.last() == Some(&"**") {
        components.push("*");
    }

    let mut walk = Walk { glob, is_past_wildcard: false, unreadable: HashSet::new() };
    let mut paths = vec![PathBuf::new()];
    for component in components {
        if component == "**" {
            paths = walk.folders_below(paths)?;
        } else if has_wildcard(component) {
            paths = walk.entries_matching(&paths, &parse(component)?)?;
        } else {
            paths.iter_mut().for_each(|path| path.push(component));
        }
    }
    let mut existing = Vec::new();
    for path in paths {
        if walk.tolerate(&path, path.symlink_metadata())?.is_some() {
            existing.push(path);
        }
    }
    Ok(existing)
}

struct Walk<'a> {
    glob: &'a str,
    /// Whether the folders that are listed now were found by a wildcard, and not named by the caller.
    is_past_wildcard: bool,
    /// The paths that have been warned of.
    unreadable: HashSet<PathBuf>,
}

impl Walk<'_> {
    fn entries_matching(&mut self, folders: &[PathBuf], pattern: &Pattern) -> Result<Vec<PathBuf>> {
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let mut matching = Vec::new();
        for folder in folders {
            for entry in self.list(folder)? {
                let name = entry.file_name();
                if pattern.matches_with(&name.to_string_lossy(), options) {
                    matching.push(folder.join(name));
                }
            }
        }
        self.is_past_wildcard = true;
        Ok(matching)
    }

    /// The folders themselves and all folders below, each once however many links lead to it.
    fn folders_below(&mut self, mut folders: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        // Links wait until no folder is left, so that a folder goes by its own name if it can.
        let mut links = Vec::new();
        while let Some(folder) = folders.pop().or_else(|| links.pop()) {
            let resolved = self.tolerate(&folder, or_current(&folder).canonicalize())?;
            if !resolved.is_some_and(|resolved| seen.insert(resolved)) {
                continue;
            }
            let mut entries = self.list(&folder)?;
            self.is_past_wildcard = true;
            entries.retain(|entry| !entry.file_name().as_bytes().starts_with(b"."));
            entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.file_name()));
            for entry in entries {
                let path = folder.join(entry.file_name());
                match self.tolerate(&path, entry.file_type())? {
                    Some(file_type) if file_type.is_dir() => folders.push(path),
                    Some(file_type) if file_type.is_symlink() && path.is_dir() => links.push(path),
                    _ => {}
                }
            }
            found.push(folder);
        }
        Ok(found)
    }

    fn list(&mut self, folder: &Path) -> Result<Vec<fs::DirEntry>> {
        let entries = fs::read_dir(or_current(folder)).and_then(Iterator::collect);
        Ok(self.tolerate(folder, entries)?.unwrap_or_default())
    }

    /// Gives `None` for a path that leads nowhere. So it does, with a warning, where a wildcard led
    /// to a place that the user may not enter, such as `lost+found`.
    fn tolerate<T>(&mut self, path: &Path, outcome: io::Result<T>) -> Result<Option<T>> {
        use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
            Err(cause) if cause.raw_os_error() == Some(libc::ELOOP) => Ok(None),
            Err(cause) if cause.kind() == PermissionDenied && self.is_past_wildcard => {
                if !path.ancestors().any(|ancestor| self.unreadable.contains(ancestor)) {
                    self.unreadable.insert(path.into());
                    let path = path.display();
                    let glob = self.glob;
                    log::warn!("{}", format_escaped!("{path} is left out of {glob}: {cause}"));
                }
                Ok(None)
            }
            Err(cause) => Err(Error::io(or_current(path), cause)),
        }
    }
}

/// The walk of a relative glob starts at the empty path.
fn or_current(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}
