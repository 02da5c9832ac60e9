//! The most that a file may claim. docs/formats.md has the same in a table.
//!
//! A few bytes of metadata can describe terabytes, and what was never written takes no space. So
//! whatever costs memory or time is held to a limit first, or to the length of its file.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::layout::{NON_COORDINATE_PREFIX, Route, Variable};
use crate::{Error, Result};

/// What a header may take to read and to keep, together.
const MAX_HEADER_BYTES: u64 = 128 << 20;
/// netCDF's own limit, and the size of the buffers that libnetcdf copies names into.
const MAX_NAME_BYTES: usize = 256;
/// A link to a group from within that group would make the nesting endless.
const MAX_GROUP_DEPTH: usize = 64;
/// HDF5's own limits.
const MAX_DIMENSIONS: usize = 32;
const MAX_CHUNK_BYTES: u64 = u32::MAX as u64;
/// Keeps every index, stride and count of bytes within 63 bits.
const MAX_VARIABLE_VALUES: u64 = 1 << 59;
/// Each chunk takes a few hundred bytes to plan.
pub(crate) const MAX_CHUNKS_IN_LOAD: u64 = 1 << 22;
/// A time axis or a coordinate is held in memory whole.
const MAX_AXIS_VALUES: u64 = 1 << 26;

/// A remote file that only libnetcdf reads is fetched whole, up to this length.
const MAX_COPIED_BYTES: u64 = 128 << 20;

/// No request tells the size of a Zarr store, so it counts as a file of this length.
pub(super) const ZARR_STORE_BYTES: u64 = 256 << 10;

/// Bounds steps, and the values of an axis. Each takes some tens of bytes of memory.
const MAX_POINTS: GrowingLimit = GrowingLimit { base: 1 << 20, per_byte: 256 };
/// Bounds the values of all frames. Only bzip2 packs 65,536 values into a byte, and only if they are equal.
const MAX_STREAMED_VALUES: GrowingLimit = GrowingLimit { base: 1 << 32, per_byte: 1 << 16 };

/// libnetcdf spends some kilobytes on each path of links that leads to an object.
const BASE_OBJECTS: u64 = 4096;
/// No object takes less of a file.
const MIN_OBJECT_BYTES: u64 = 64;

/// A limit that grows with the length of the files.
struct GrowingLimit {
    base: u64,
    per_byte: u64,
}

impl GrowingLimit {
    fn for_file_bytes(&self, file_bytes: u64) -> u64 {
        file_bytes.saturating_mul(self.per_byte).saturating_add(self.base)
    }
}

/// Refuses to fetch a large remote file for libnetcdf. `reason` is why the direct path does not read it.
pub(super) fn check_library_copy(path: &Path, file_bytes: u64, reason: &str) -> Result<()> {
    if file_bytes <= MAX_COPIED_BYTES {
        return Ok(());
    }
    let fault = format!(
        "it needs libnetcdf, because {reason}; libnetcdf reads only whole local files, and {file_bytes} \
         bytes are more than the {MAX_COPIED_BYTES} that are fetched for it; download the file"
    );
    Err(Error::unsupported(path, fault))
}

/// What one header has taken so far.
#[derive(Default)]
pub(super) struct HeaderSize(AtomicU64);

impl HeaderSize {
    /// Call this before the bytes are read or allocated. The error is the fault's description.
    pub fn add(&self, bytes: u64) -> Result<(), String> {
        self.0.fetch_add(bytes.min(MAX_HEADER_BYTES + 1), Ordering::Relaxed);
        self.check()
    }

    pub fn reset(&self) {
        self.0.store(0, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<(), String> {
        match self.0.load(Ordering::Relaxed) <= MAX_HEADER_BYTES {
            true => Ok(()),
            false => Err(format!("it takes more than the limit of {} MiB", MAX_HEADER_BYTES >> 20)),
        }
    }
}

/// The error is the fault's description.
pub(super) fn check_name(bytes: u64) -> Result<(), String> {
    match bytes <= MAX_NAME_BYTES as u64 {
        true => Ok(()),
        false => Err(format!("a name has {bytes} bytes, but the limit is {MAX_NAME_BYTES}")),
    }
}

/// As [`check_name`], for a name as HDF5 has it.
pub(super) fn check_object_name(name: &str) -> Result<(), String> {
    check_name(name.strip_prefix(NON_COORDINATE_PREFIX).unwrap_or(name).len() as u64)
}

pub(super) fn check_depth(depth: usize) -> Result<(), String> {
    match depth <= MAX_GROUP_DEPTH {
        true => Ok(()),
        false => {
            Err(format!("its groups link in a circle, or nest past the limit of {MAX_GROUP_DEPTH}"))
        }
    }
}

pub(super) fn check_object_count(objects: u64, file_bytes: u64) -> Result<(), String> {
    let limit = BASE_OBJECTS + file_bytes / MIN_OBJECT_BYTES;
    match objects <= limit {
        true => Ok(()),
        false => Err(format!("its links lead to more objects than the limit of {limit}")),
    }
}

/// Refuses one variable that is over a limit. The file's other variables stay readable.
pub(super) fn check_variable(path: &Path, variable: &Variable) -> Result<()> {
    let name = &variable.name;
    let shape = variable.shape();
    let width = variable.stored_type().map_or(1, |dtype| dtype.size() as u64);
    let chunk = variable.chunks.as_ref().map_or(0, |chunk| product(chunk).saturating_mul(width));
    let shard_chunks = match &variable.route {
        Route::Zarr(array) => {
            array.sharding.as_ref().map_or(0, |shard| product(&shard.chunk_counts))
        }
        _ => 0,
    };
    check_dimension_count(path, name, shape.len())?;
    let fault = if shard_chunks > MAX_CHUNKS_IN_LOAD {
        format!(
            "a shard of {name} has {shard_chunks} chunks, but the limit is {MAX_CHUNKS_IN_LOAD}"
        )
    } else if product(&shape) > MAX_VARIABLE_VALUES {
        let limit = MAX_VARIABLE_VALUES.ilog2();
        format!("{name} has the shape {shape:?}, but the limit is 2^{limit} values")
    } else if chunk > MAX_CHUNK_BYTES {
        format!("a chunk of {name} has {chunk} bytes, but the limit is {MAX_CHUNK_BYTES}")
    } else {
        return Ok(());
    };
    Err(Error::unsupported(path, fault))
}

pub(super) fn check_dimension_count(path: &Path, name: &str, count: usize) -> Result<()> {
    if count <= MAX_DIMENSIONS {
        return Ok(());
    }
    let fault = format!("{name} has {count} dimensions, but the limit is {MAX_DIMENSIONS}");
    Err(Error::unsupported(path, fault))
}

/// Passes over empty dimensions, because strides are products of the others.
fn product(shape: &[usize]) -> u64 {
    shape.iter().fold(1, |product, &len| product.saturating_mul(len.max(1) as u64))
}

pub(super) fn check_chunk_count(path: &Path, name: &str, chunks: u64) -> Result<()> {
    if chunks <= MAX_CHUNKS_IN_LOAD {
        return Ok(());
    }
    let fault = format!(
        "one load takes {chunks} chunks of {name}, but the limit is {MAX_CHUNKS_IN_LOAD}; select less"
    );
    Err(Error::unsupported(path, fault))
}

/// Refuses an axis that is too long to read whole from a file of `bytes` bytes. The axes of a file share
/// the limit, and `before` values of other axes have been read.
pub(crate) fn check_axis(path: &Path, bytes: u64, axis: &Variable, before: usize) -> Result<()> {
    let limit = MAX_POINTS.for_file_bytes(bytes).min(MAX_AXIS_VALUES).saturating_sub(before as u64);
    let name = &axis.name;
    let values = axis.elements();
    if values as u64 <= limit {
        return Ok(());
    }
    let fault =
        format!("{name} has {values} values, but the limit is {limit} in a file of {bytes} bytes");
    Err(Error::unsupported(path, fault))
}

/// Refuses far more steps or values than files of `bytes` bytes in all can hold. `path` is the first
/// file. The length bounds no values of a variable whose data `has_external_data`, in other files.
pub(crate) fn check_plausible_size(
    path: &Path,
    bytes: u64,
    name: &str,
    [steps, frame_len]: [usize; 2],
    has_external_data: bool,
) -> Result<()> {
    let steps = steps as u64;
    let frame_len = frame_len as u64;
    let limit = if steps > MAX_POINTS.for_file_bytes(bytes) {
        format!("{} steps", MAX_POINTS.for_file_bytes(bytes))
    } else if !has_external_data
        && steps.saturating_mul(frame_len) > MAX_STREAMED_VALUES.for_file_bytes(bytes)
    {
        format!("{} values in all", MAX_STREAMED_VALUES.for_file_bytes(bytes))
    } else {
        return Ok(());
    };
    let fault = format!(
        "{steps} step(s) of {frame_len} values are chosen of {name}, but its files have only \
         {bytes} bytes, for which the limit is {limit}; select less"
    );
    Err(Error::unsupported(path, fault))
}
