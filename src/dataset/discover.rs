//! Turns a path, a folder or a glob into files.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::format::looks_like_netcdf;
use crate::{Error, Result};

/// The files that `path` stands for, in natural order. A name that exists is never a glob.
pub(super) fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let pattern = path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists());
    let mut found = match pattern {
        Some(pattern) => matches(pattern)?,
        None if path.is_dir() => entries(path).map_err(|cause| Error::io(path, cause))?,
        None => return Ok(vec![path.into()]),
    };
    // Hidden names are passed over unless the caller spelled out their dot.
    let spelled = hidden_names(path);
    found.retain(|path| hidden_names(path) <= spelled && !path.is_dir());
    let (mut found, others): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|path| looks_like_netcdf(path));
    if !others.is_empty() {
        // An empty `wrfout_d01_..._06` beside `wrfout_d01_..._00` is a step, and must be reported.
        let known: HashSet<_> = found.iter().map(|path| without_digits(path)).collect();
        let is_step =
            |path: &PathBuf| known.contains(&without_digits(path)) || is_only_packed(path);
        found.extend(others.into_iter().filter(is_step));
    }
    found.sort_by(|a, b| natural_order(a, b));
    if found.is_empty() { Err(Error::NoFiles { path: path.into() }) } else { Ok(found) }
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    // The glob crate takes a last `**` to mean folders only.
    let whole = if pattern.ends_with("**") { format!("{pattern}/*") } else { pattern.to_owned() };
    let paths = glob::glob(&whole)
        .map_err(|fault| Error::InvalidArgument(format!("{pattern}: {fault}")))?;
    let unreadable = |fault: glob::GlobError| {
        Error::io(fault.path(), std::io::Error::from(fault.error().kind()))
    };
    paths.map(|path| path.map_err(unreadable)).collect()
}

/// As `a.nc.gz` is, where there is no `a.nc`.
fn is_only_packed(path: &Path) -> bool {
    let is_packed =
        ["gz", "bz2", "xz", "zst", "zip"].iter().any(|own| path.extension() == Some(own.as_ref()));
    let unpacked = path.with_extension("");
    is_packed && !unpacked.exists() && looks_like_netcdf(&unpacked)
}

fn hidden_names(path: &Path) -> usize {
    let is_hidden = |part: &Component<'_>| matches!(part, Component::Normal(name) if name.as_bytes().starts_with(b"."));
    path.components().filter(is_hidden).count()
}

/// A file's name, with a zero for each digit.
pub(super) fn without_digits(path: &Path) -> Vec<u8> {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect()
}

/// Compares runs of digits by value, so that `day2` comes before `day10`.
pub(super) fn natural_order(a: &Path, b: &Path) -> Ordering {
    fn runs(bytes: &[u8]) -> impl Iterator<Item = (u8, usize, &[u8])> {
        bytes.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| {
            let value = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (if run[0].is_ascii_digit() { b'0' } else { run[0] }, value.len(), value)
        })
    }
    let [a, b] = [a, b].map(|path| path.as_os_str().as_bytes());
    // The names of an archive differ only near their ends.
    let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let start = a[..same].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
    runs(&a[start..]).cmp(runs(&b[start..])).then_with(|| a.cmp(b))
}
