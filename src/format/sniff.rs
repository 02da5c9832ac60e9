//! Tells from its first bytes what a file is.

use std::path::Path;

use crate::store::{FileHandle, FileLocation, InMemoryFile, Purpose, read_metadata, retry};
use crate::{Error, Result};

const HDF5_SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// Holds the signature after a user block of up to 8 KiB.
const REMOTE_START_BYTES: u64 = 16 << 10;
const GRIB: &str = "it is GRIB; ask for NetCDF, or convert it";

/// The first bytes of what a download named `.nc` can turn out to be, each with its message.
const OTHER_FORMATS: [(&[u8], &str); 11] = [
    (ZIP_SIGNATURE, "it is a zip archive; unpack it first"),
    (b"\x1f\x8b", "it is compressed with gzip; unpack it first"),
    (b"BZh", "it is compressed with bzip2; unpack it first"),
    (b"\xfd7zXZ", "it is compressed with xz; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"),
    (b"GRIB", GRIB),
    (b"ncfeed-index/", "it is an index; give its name the extension .ncfeed"),
    (b"\x0e\x03\x13\x01", "it is HDF4; convert it"),
    (b"version https://git-lfs", "it is a Git LFS pointer; run `git lfs pull`"),
    (b"{", "it is JSON, such as a server's error message saved in place of the data"),
    (b"<", "it is an HTML or XML page, such as a login form saved in place of the data"),
];

pub(super) enum Signature {
    /// CDF-1, CDF-2 or CDF-5.
    Classic { version: u8 },
    Hdf5 {
        /// The first bytes of the superblock, as far as the file has them.
        superblock: Vec<u8>,
    },
}

/// The error says what the file is instead, where that can be told.
pub(super) fn sniff(path: &Path, handle: &dyn FileHandle) -> Result<Signature> {
    let len = handle.version().len;
    let read_start = |offset: u64| {
        let mut bytes = vec![0; (len - offset).min(64) as usize];
        let outcome = handle.read_at(offset, &mut bytes, Purpose::Metadata);
        outcome.map(|()| bytes).map_err(|cause| Error::io(path, cause))
    };
    let start = read_start(0)?;
    if let [b'C', b'D', b'F', version @ (1 | 2 | 5), ..] = start[..] {
        return Ok(Signature::Classic { version });
    }
    if start.starts_with(HDF5_SIGNATURE) {
        return Ok(Signature::Hdf5 { superblock: start });
    }
    let refuse = |found| Err(Error::NotNetcdf { path: path.into(), found });
    // HDF5 may follow a user block of any content, whose size is a power of two from 512 on.
    for at in (9..63).map(|power| 1 << power).take_while(|at| at + 8 <= len) {
        let superblock = read_start(at)?;
        if superblock.starts_with(HDF5_SIGNATURE) {
            return Ok(Signature::Hdf5 { superblock });
        }
    }
    let content = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).trim_ascii_start();
    match OTHER_FORMATS.iter().find(|(magic, _)| content.starts_with(magic)) {
        Some((ZIP_SIGNATURE, _)) if is_zipped_zarr(path, &start) => {
            refuse("it is a zipped Zarr store, which ncfeed does not read; unpack it first")
        }
        Some((_, found)) => refuse(found),
        None if len == 0 => refuse("it is empty; fetch it again"),
        None if HDF5_SIGNATURE.starts_with(&start) || b"CDF".starts_with(&start) => {
            Err(Error::Truncated { path: path.into(), expected: 8, actual: len })
        }
        // A WMO bulletin puts a line of text before its GRIB message.
        None if start.windows(5).any(|bytes| bytes == b"\nGRIB") => refuse(GRIB),
        None if start.iter().all(|&byte| byte == 0) => {
            refuse("it starts with zeros, as an unfinished download can; fetch it again")
        }
        None => refuse("it starts with neither a CDF nor an HDF5 signature"),
    }
}

/// By its own name, or by that of its first member, which is among its first bytes.
fn is_zipped_zarr(path: &Path, start: &[u8]) -> bool {
    let names =
        [path.file_name().unwrap_or_default().to_string_lossy(), String::from_utf8_lossy(start)];
    let marks = [".zarr", ".zgroup", ".zattrs", ".zmetadata", "zarr.json"];
    names.iter().any(|name| marks.iter().any(|mark| name.contains(mark)))
}

pub(crate) fn has_netcdf_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    ["nc", "nc2", "nc3", "nc4", "cdf", "netcdf"].iter().any(|known| extension == *known)
}

/// Whether a file in a folder belongs to its series: by its name, or else by its first bytes.
pub(crate) fn looks_like_netcdf(file: &FileLocation) -> bool {
    match file.is_remote() {
        _ if has_netcdf_extension(&file.path) => true,
        // A failure is left for the scan to report.
        true => remote_has_signature(file).unwrap_or(true),
        false => file.absolute.is_file() && has_signature(file),
    }
}

/// Also true where a passing fault hides the signature, so that the scan reports that fault.
fn has_signature(file: &FileLocation) -> bool {
    let signature = retry::with_reopening(|| sniff(&file.path, &*file.open()?));
    signature.err().is_none_or(|error| retry::may_be_stale(&error) || error.is_out_of_descriptors())
}

/// Whether a remote file can be read, and starts as NetCDF does.
pub(crate) fn is_known_netcdf(file: &FileLocation) -> bool {
    remote_has_signature(file) == Some(true)
}

/// It takes one request. `None` if that fails.
fn remote_has_signature(file: &FileLocation) -> Option<bool> {
    let handle = file.open().ok()?;
    let start = read_metadata(&*handle, &(0..handle.version().len.min(REMOTE_START_BYTES)));
    Some(sniff(&file.path, &InMemoryFile(start.ok()?)).is_ok())
}
