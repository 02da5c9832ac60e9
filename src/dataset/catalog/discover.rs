//! Expands a path, a folder or a glob, local or remote, into a list of files or of Zarr stores.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::options::SeriesBuilder;
use super::wildcards;
use super::zarr_stores::{
    has_store_extension, is_named_like_store, store_unless_refused, stores_among,
};
use crate::format::{find_store, has_netcdf_extension, is_known_netcdf, looks_like_netcdf};
use crate::store::retry::with_reopening;
use crate::store::{FileLocation, Listed, Stores, is_url, without_file_scheme};
use crate::util::escape::format_escaped;
use crate::util::parallel;
use crate::{Error, Result};

const ARCHIVE_EXTENSIONS: [&str; 5] = ["gz", "bz2", "xz", "zst", "zip"];

/// Each of these may list and probe on many threads of its own.
const MAX_CONCURRENT_URLS: usize = 16;

/// For each path, what it [stands for](expand).
pub(crate) fn expand_all(
    paths: &[impl AsRef<Path> + Sync],
    stores: &Stores,
    options: &SeriesBuilder,
) -> Result<Vec<Vec<FileLocation>>> {
    let has_urls = paths.iter().any(|path| is_url(path.as_ref()));
    let threads = if has_urls { MAX_CONCURRENT_URLS } else { 1 };
    parallel::map(paths, threads, |path, (): &mut ()| expand(path.as_ref(), stores, options))
}

/// The files or the Zarr stores that `path` stands for, in natural order. A folder or a glob stands for
/// stores only if it has no NetCDF files.
fn expand(path: &Path, stores: &Stores, options: &SeriesBuilder) -> Result<Vec<FileLocation>> {
    let path = without_file_scheme(path);
    let given = stores.locate(&path)?;
    let listed = match given.is_remote() {
        true => list_remote(&path, &given, stores, options)?,
        false => list_local(&given, options)?,
    };
    let Listed { files: candidates, folders } = match listed {
        Expansion::One(file) => return Ok(vec![file]),
        Expansion::Listed(listed) => listed,
    };

    let threads = if given.is_remote() { options.scan_threads(true) } else { 1 };
    let sniff = |file: &FileLocation, (): &mut ()| match options.cancel.is_cancelled() {
        true => Err(Error::Cancelled),
        false => Ok(!is_index(&file.path) && looks_like_netcdf(file)),
    };
    let are_netcdf = parallel::map(&candidates, threads, sniff)?;
    let zipped_stores = zipped_stores(&candidates, &folders);
    let mut files = files_of_series(candidates, &are_netcdf);
    if files.is_empty() && given.is_remote() && !is_glob(&given.path) {
        files.extend(find_store(&given, &options.cancel)?);
    }
    if files.is_empty() {
        files = stores_among(&given, &folders, options)?;
        files.extend(zipped_stores);
    } else if let Some(store) = folders.iter().find(|folder| has_store_extension(&folder.path)) {
        let message = format_escaped!("{} is left out, beside NetCDF files", store.path.display());
        log::warn!("{message}; name the Zarr stores apart to read them");
    }
    files.sort_by(|a, b| natural_order(&a.path, &b.path));
    if files.is_empty() { Err(Error::NoFiles { path: given.path }) } else { Ok(files) }
}

enum Expansion {
    /// A file or a Zarr store.
    One(FileLocation),
    Listed(Listed),
}

/// Whether the path has the extension of an index.
pub(crate) fn is_index(path: &Path) -> bool {
    path.extension() == Some("ncfeed".as_ref())
}

fn is_glob(path: &Path) -> bool {
    path.to_str().is_some_and(wildcards::has_wildcard)
}

/// Asks first for what the URL's name makes likeliest. `url` is `given` with its secrets.
fn list_remote(
    url: &Path,
    given: &FileLocation,
    stores: &Stores,
    options: &SeriesBuilder,
) -> Result<Expansion> {
    let name = given.path.to_string_lossy();
    let is_glob = is_glob(&given.path);
    // This saves a listing for each of many files. A slash at the end makes any name a prefix.
    if has_netcdf_extension(&given.path) && !name.ends_with('/') && !is_glob {
        return Ok(Expansion::One(given.clone()));
    }
    let looks_for_store_first = is_named_like_store(&given.path) && !is_glob;
    if looks_for_store_first && let Some(store) = store_unless_refused(given, options)? {
        return Ok(Expansion::One(store));
    }
    // `*.zarr/` means the stores, and not what they hold.
    let matches_stores = is_glob && name.ends_with(".zarr/");
    let url = url
        .to_str()
        .filter(|_| matches_stores)
        .map_or(url, |url| url.trim_end_matches('/').as_ref());
    let listed = stores.list(url, &options.cancel);

    // A server that lists nothing may still have a store.
    let may_be_store = match &listed {
        // A server may answer every path below a file with that file.
        Ok(None) => given.path.extension().is_none() && !is_known_netcdf(given),
        Ok(Some(_)) => false,
        Err(Error::Io { cause, .. }) => {
            matches!(cause.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported)
        }
        Err(_) => false,
    };
    if may_be_store
        && !is_glob
        && !looks_for_store_first
        && let Ok(Some(store)) = find_store(given, &options.cancel)
    {
        return Ok(Expansion::One(store));
    }
    Ok(listed?.map_or_else(|| Expansion::One(given.clone()), Expansion::Listed))
}

/// A path that exists is never taken for a glob.
fn list_local(given: &FileLocation, options: &SeriesBuilder) -> Result<Expansion> {
    let path = &given.path;
    let glob = path.to_str().filter(|_| is_glob(path) && !path.exists());
    let (folders, files): (Vec<_>, Vec<_>) = match glob {
        Some(glob) => {
            with_reopening(|| wildcards::matches(glob))?.into_iter().partition(|path| path.is_dir())
        }
        None if !path.is_dir() => return Ok(Expansion::One(given.clone())),
        None => match find_store(given, &options.cancel)? {
            Some(store) => return Ok(Expansion::One(store)),
            None => {
                with_reopening(|| visible_entries(path).map_err(|cause| Error::io(path, cause)))?
            }
        },
    };
    let locate = |paths: Vec<PathBuf>| {
        paths.iter().map(|path| FileLocation::local(path)).collect::<Result<_>>()
    };
    Ok(Expansion::Listed(Listed { files: locate(files)?, folders: locate(folders)? }))
}

/// The NetCDF files, and the others whose names show that they should have been.
fn files_of_series(candidates: Vec<FileLocation>, are_netcdf: &[bool]) -> Vec<FileLocation> {
    if !are_netcdf.contains(&false) {
        return candidates;
    }
    let marked = || candidates.iter().zip(are_netcdf);
    let netcdf_paths =
        || marked().filter(|(_, is_netcdf)| **is_netcdf).map(|(file, _)| &*file.path);
    let extracted: HashSet<&Path> = netcdf_paths().collect();
    // An empty `wrfout_d01_..._06` beside `wrfout_d01_..._00` is a lost step. It stays in the
    // list, so that the scan reports it.
    let patterns: HashSet<_> = netcdf_paths().map(name_pattern).collect();
    let belongs = |(file, is_netcdf): &(&FileLocation, &bool)| {
        **is_netcdf
            || patterns.contains(&name_pattern(&file.path))
            || is_unextracted_archive(file, &extracted)
    };
    marked().filter(belongs).map(|(file, _)| file.clone()).collect()
}

/// Each `a.zarr.zip` without an `a.zarr`, for the scan to refuse.
fn zipped_stores(files: &[FileLocation], folders: &[FileLocation]) -> Vec<FileLocation> {
    let is_unextracted = |file: &&FileLocation| {
        let extracted = file.path.with_extension("");
        file.path.extension() == Some("zip".as_ref())
            && has_store_extension(&extracted)
            && !folders.iter().any(|folder| folder.path == extracted)
    };
    files.iter().filter(is_unextracted).cloned().collect()
}

/// The subfolders, and then the files.
fn visible_entries(folder: &Path) -> io::Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().as_bytes().starts_with(b"."));
    // The listing gives each entry's type, so only a link needs a call of its own.
    let (folders, files): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| {
        !entry.file_type().is_ok_and(|kind| kind.is_file()) && entry.path().is_dir()
    });
    let paths = |entries: Vec<fs::DirEntry>| entries.iter().map(fs::DirEntry::path).collect();
    Ok((paths(folders), paths(files)))
}

/// True for `a.nc.gz` where there is no `a.nc`.
fn is_unextracted_archive(file: &FileLocation, netcdf_paths: &HashSet<&Path>) -> bool {
    let has_extension = |extension: &&str| file.path.extension() == Some(extension.as_ref());
    let extracted = file.path.with_extension("");
    ARCHIVE_EXTENSIONS.iter().any(has_extension)
        && has_netcdf_extension(&extracted)
        && !netcdf_paths.contains(&*extracted)
        && !extracted.exists()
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
