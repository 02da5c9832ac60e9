//! Expands a path, a folder or a glob into a list of files.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::wildcards;
use crate::format::looks_like_netcdf;
use crate::store::retry::with_reopening;
use crate::{Error, Result};

const ARCHIVE_EXTENSIONS: [&str; 5] = ["gz", "bz2", "xz", "zst", "zip"];

/// The files that `path` stands for, in natural order. A path that exists is never taken for a glob.
pub(super) fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let glob = path.to_str().filter(|text| wildcards::has_wildcard(text) && !path.exists());
    let candidates = match glob {
        Some(glob) => {
            let mut matches = with_reopening(|| wildcards::matches(glob))?;
            matches.retain(|path| !path.is_dir());
            matches
        }
        None if path.is_dir() => {
            with_reopening(|| visible_files(path).map_err(|cause| Error::io(path, cause)))?
        }
        None => return Ok(vec![path.into()]),
    };
    let (mut files, not_netcdf): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|path| looks_like_netcdf(path));
    if !not_netcdf.is_empty() {
        // An empty `wrfout_d01_..._06` beside `wrfout_d01_..._00` is a lost step. It stays in the
        // list, so that the scan reports it.
        let patterns: HashSet<_> = files.iter().map(|path| name_pattern(path)).collect();
        let belongs_to_series =
            |path: &PathBuf| patterns.contains(&name_pattern(path)) || is_unextracted_archive(path);
        files.extend(not_netcdf.into_iter().filter(belongs_to_series));
    }
    files.sort_by(|a, b| natural_order(a, b));
    if files.is_empty() { Err(Error::NoFiles { path: path.into() }) } else { Ok(files) }
}

fn visible_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().as_bytes().starts_with(b"."));
    // The listing gives each entry's type, so only a link needs a call of its own.
    entries.retain(|entry| {
        entry.file_type().is_ok_and(|kind| kind.is_file()) || !entry.path().is_dir()
    });
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}

/// True for `a.nc.gz` where there is no `a.nc`.
fn is_unextracted_archive(path: &Path) -> bool {
    let is_archive =
        ARCHIVE_EXTENSIONS.iter().any(|extension| path.extension() == Some(extension.as_ref()));
    let extracted = path.with_extension("");
    is_archive && !extracted.exists() && looks_like_netcdf(&extracted)
}

/// A file's name with every digit set to zero. Files that differ only in their date share it.
pub(crate) fn name_pattern(path: &Path) -> Vec<u8> {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect()
}

/// Compares runs of digits by value, so that `day2` comes before `day10`.
pub(super) fn natural_order(a: &Path, b: &Path) -> Ordering {
    let a = a.as_os_str().as_bytes();
    let b = b.as_os_str().as_bytes();
    // The paths of a series differ only near their ends, so skip to the token where they do.
    let common_len = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let last_non_digit = a[..common_len].iter().rposition(|byte| !byte.is_ascii_digit());
    let start = last_non_digit.map_or(0, |position| position + 1);
    name_tokens(&a[start..]).cmp(name_tokens(&b[start..])).then_with(|| a.cmp(b))
}

/// A run of digits, or any other single byte. The derived order is the natural one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NameToken<'a> {
    /// The byte, or `0` for any number.
    class: u8,
    len: usize,
    /// The token without leading zeros.
    significant: &'a [u8],
}

fn name_tokens(name: &[u8]) -> impl Iterator<Item = NameToken<'_>> {
    name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|token| {
        let leading_zeros = token.iter().take_while(|&&digit| digit == b'0').count();
        let significant = &token[leading_zeros..];
        let class = if token[0].is_ascii_digit() { b'0' } else { token[0] };
        NameToken { class, len: significant.len(), significant }
    })
}
