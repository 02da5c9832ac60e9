//! The most that a file may claim. docs/formats.md has the same in a table.
//!
//! A few bytes of metadata can describe terabytes, and what was never written takes no room. So
//! whatever costs memory or time is held to a limit first, or to the length of its file.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::layout::NON_COORDINATE_PREFIX;
use crate::layout::Variable;
use crate::{Error, Result};

/// What a header may take to read and to keep, together.
const HEADER_BYTES: u64 = 128 << 20;
/// netCDF's own limit, and the size of the buffers that libnetcdf copies names into.
const NAME_BYTES: usize = 256;
/// Of groups in groups. A link to a group from within it makes them endless.
const DEPTH: usize = 64;
/// HDF5's own limits.
const RANK: usize = 32;
const CHUNK_BYTES: u64 = u32::MAX as u64;
/// Keeps every index, stride and count of bytes within 63 bits.
const VARIABLE_VALUES: u64 = 1 << 59;
/// Each takes a few hundred bytes to plan.
pub(super) const CHUNKS_IN_A_LOAD: u64 = 1 << 22;
/// Of a time axis or a coordinate, which is held whole.
const AXIS_VALUES: u64 = 1 << 26;

/// Steps, and the values of an axis. Each takes some tens of bytes of memory.
const POINTS: Backed = Backed { free: 1 << 20, per_byte: 256 };
/// The values of all frames. No filter of the direct path packs so many into a byte.
const STREAMED_VALUES: Backed = Backed { free: 1 << 32, per_byte: 1 << 16 };

/// libnetcdf makes an object of some kilobytes for each way to one. None takes less than 64 bytes of a file.
const OBJECTS: u64 = 4096;
const BYTES_OF_AN_OBJECT: u64 = 64;

/// A limit that grows with the length of the files.
struct Backed {
    free: u64,
    per_byte: u64,
}

impl Backed {
    fn by(&self, file_bytes: u64) -> u64 {
        file_bytes.saturating_mul(self.per_byte).saturating_add(self.free)
    }
}

/// What one header has taken so far.
#[derive(Default)]
pub(super) struct HeaderSize(AtomicU64);

impl HeaderSize {
    /// Comes before the bytes are read or allocated. The error is the fault's description.
    pub fn add(&self, bytes: u64) -> Result<(), String> {
        self.0.fetch_add(bytes.min(HEADER_BYTES + 1), Ordering::Relaxed);
        self.check()
    }

    pub fn check(&self) -> Result<(), String> {
        match self.0.load(Ordering::Relaxed) <= HEADER_BYTES {
            true => Ok(()),
            false => Err(format!("it takes more than the limit of {} MiB", HEADER_BYTES >> 20)),
        }
    }
}

/// The error is the fault's description.
pub(super) fn check_name(bytes: u64) -> Result<(), String> {
    match bytes <= NAME_BYTES as u64 {
        true => Ok(()),
        false => Err(format!("a name has {bytes} bytes, but the limit is {NAME_BYTES}")),
    }
}

/// As [`check_name`], for a name as HDF5 has it.
pub(super) fn check_object_name(name: &str) -> Result<(), String> {
    check_name(name.strip_prefix(NON_COORDINATE_PREFIX).unwrap_or(name).len() as u64)
}

pub(super) fn check_depth(depth: usize) -> Result<(), String> {
    match depth <= DEPTH {
        true => Ok(()),
        false => Err(format!("its groups link in a circle, or nest past the limit of {DEPTH}")),
    }
}

pub(super) fn check_object_count(objects: u64, file_bytes: u64) -> Result<(), String> {
    let limit = OBJECTS + file_bytes / BYTES_OF_AN_OBJECT;
    match objects <= limit {
        true => Ok(()),
        false => Err(format!("its links lead to more objects than the limit of {limit}")),
    }
}

/// The file's other variables stay readable.
pub(super) fn check_variable(path: &Path, variable: &Variable) -> Result<()> {
    let (name, shape) = (&variable.name, variable.shape());
    let width = variable.stored_type().map_or(1, |dtype| dtype.size() as u64);
    let chunk = variable.chunks.as_ref().map_or(0, |chunk| product(chunk).saturating_mul(width));
    let fault = if shape.len() > RANK {
        format!("{name} has {} dimensions, but the limit is {RANK}", shape.len())
    } else if product(&shape) > VARIABLE_VALUES {
        let limit = VARIABLE_VALUES.ilog2();
        format!("{name} has the shape {shape:?}, but the limit is 2^{limit} values")
    } else if chunk > CHUNK_BYTES {
        format!("a chunk of {name} has {chunk} bytes, but the limit is {CHUNK_BYTES}")
    } else {
        return Ok(());
    };
    Err(Error::unsupported(path, fault))
}

/// Passes over empty dimensions, because strides are products of the others.
fn product(shape: &[usize]) -> u64 {
    shape.iter().fold(1, |all, &len| all.saturating_mul(len.max(1) as u64))
}

pub(super) fn check_chunk_count(path: &Path, name: &str, chunks: u64) -> Result<()> {
    if chunks <= CHUNKS_IN_A_LOAD {
        return Ok(());
    }
    let fault = format!(
        "one load takes {chunks} chunks of {name}, but the limit is {CHUNKS_IN_A_LOAD}; select less"
    );
    Err(Error::unsupported(path, fault))
}

/// For a variable that is read whole, after `before` values of others like it in its file.
pub(crate) fn check_axis(path: &Path, bytes: u64, axis: &Variable, before: usize) -> Result<()> {
    let limit = POINTS.by(bytes).min(AXIS_VALUES).saturating_sub(before as u64);
    let (name, values) = (&axis.name, axis.elements());
    if values as u64 <= limit {
        return Ok(());
    }
    let fault =
        format!("{name} has {values} values, but the limit is {limit} in a file of {bytes} bytes");
    Err(Error::unsupported(path, fault))
}

/// For the frames of a variable whose files, from `path` on, have so many `bytes`. Those say nothing
/// of how many values it can have if it `lies_elsewhere`.
pub(crate) fn check_stream(
    path: &Path,
    bytes: u64,
    name: &str,
    [steps, frame_len]: [usize; 2],
    lies_elsewhere: bool,
) -> Result<()> {
    let (steps, frame_len) = (steps as u64, frame_len as u64);
    let limit = if steps > POINTS.by(bytes) {
        format!("{} steps", POINTS.by(bytes))
    } else if !lies_elsewhere && steps.saturating_mul(frame_len) > STREAMED_VALUES.by(bytes) {
        format!("{} values in all", STREAMED_VALUES.by(bytes))
    } else {
        return Ok(());
    };
    let fault = format!(
        "{steps} step(s) of {frame_len} values are chosen of {name}, but its files have only \
         {bytes} bytes, for which the limit is {limit}; select less"
    );
    Err(Error::unsupported(path, fault))
}
