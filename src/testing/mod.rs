//! Seams for this crate's own tests and benchmarks. Not part of the public API.

pub mod fuzzing;

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use crate::codec::Fletcher32;
use crate::dataset::{OutputOptions, resolve_channels};
pub use crate::device::{DeviceFault, FaultInjectingBackend};
use crate::format::Source;
use crate::layout::Slice;
use crate::load::Seam;
pub use crate::load::alone::{InflateAlone, StoredChunk};
pub use crate::load::{Read, Status};
use crate::{
    Channel, Device, Frames, FramesBuilder, GpuBuffer, GpuBufferBuilder, Output, Result, Series,
    Stream,
};

/// Has `hook` run on the readers before each read. It may block, fail or panic.
pub fn steer_reads(
    mut builder: GpuBufferBuilder,
    hook: impl Fn(&Read<'_>) -> io::Result<()> + Send + Sync + 'static,
) -> GpuBufferBuilder {
    builder.seam = Some(Seam(Arc::new(hook)));
    builder
}

/// As [`steer_reads`], for frames.
pub fn steer_frames(
    mut builder: FramesBuilder,
    hook: impl Fn(&Read<'_>) -> io::Result<()> + Send + Sync + 'static,
) -> FramesBuilder {
    builder.buffer = steer_reads(builder.buffer, hook);
    builder
}

/// Has [`Inflate::Auto`](crate::Inflate::Auto) take the host's streams for a GPU.
pub fn choose_as_on_a_gpu(mut builder: GpuBufferBuilder) -> GpuBufferBuilder {
    builder.chooses_as_on_a_gpu = true;
    builder
}

/// Returns when the IO worker has taken every job that `frames` have given it.
pub fn wait_for_worker(frames: &Frames) {
    drop(frames.buffer().size(0));
}

/// The stream on which `frames` copy blocks into their cache, if they have one.
pub fn cache_stream(frames: &Frames) -> Option<Stream> {
    frames.buffer().cache_stream()
}

/// The root of sysfs, and the device's PCI address there.
pub fn on_the_bus(device: &Device) -> Option<(PathBuf, String)> {
    device.on_the_bus()
}

/// Makes the IO worker panic when it gets to this job.
pub fn crash_worker(buffer: &GpuBuffer) {
    buffer.crash_worker();
}

/// Times `runs` launches of the decode kernel, each on the whole first file. Also returns the bytes that
/// one reads and writes.
pub fn decode_alone(
    device: &Device,
    series: &Series,
    variable: &str,
    runs: usize,
) -> Result<(usize, Vec<Duration>)> {
    let wanted = OutputOptions { output: Output::F32, sentinel: None };
    crate::load::alone::decode_alone(
        device,
        &resolve_channels(series, &[variable.into()], wanted)?[0],
        runs,
    )
}

/// Bytes of a file that the direct path reads in one go.
pub struct StoredRange {
    /// The file's number in the series.
    pub file: usize,
    /// Where they lie.
    pub bytes: Range<u64>,
    /// How many they are once inflated.
    pub inflated: usize,
}

/// Where a variable lies: its chunks, or runs of at most `max_bytes`.
pub fn stored_ranges(
    series: &Series,
    variable: &str,
    max_bytes: usize,
) -> Result<Vec<StoredRange>> {
    let channel = resolve_channels(
        series,
        &[Channel::new(variable)],
        OutputOptions { output: Output::Raw, sentinel: None },
    )?
    .remove(0);
    let mut ranges = Vec::new();
    for part in channel.file_selections(&Slice::all(channel.steps.len()).into()) {
        let (file, index) = (part.file().open()?, part.variable_index());
        let (_, pieces) = Source::open(&file, index, &part.boxes, max_bytes)?;
        ranges.extend(pieces.iter().filter_map(|piece| {
            Some(StoredRange {
                file: part.number,
                bytes: piece.file_range()?,
                inflated: piece.bytes,
            })
        }));
    }
    Ok(ranges)
}
