//! What this crate's own tests and benchmarks need of its internals. Not part of the public API.

pub mod fuzzing;
mod kernel_harness;
mod store;
mod streams_harness;

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use self::kernel_harness::{InflateAlone, StoredChunk};
use self::store::SteeredStore;
pub use self::store::{Access, AccessKind};
pub use self::streams_harness::{StoredStreams, StreamsAlone};
pub use crate::codec::Fletcher32;
pub use crate::codec::StreamCompressor;
use crate::dataset::{OutputOptions, ResolvedChannel, resolve_channels};
pub use crate::device::{DeviceFault, FaultInjectingBackend};
use crate::layout::{PieceLimits, Slice, plan};
pub use crate::load::gpu::job::{Status, WorkSplit};
use crate::store::SerialReader;
use crate::{
    Device, Frames, FramesBuilder, GpuBuffer, GpuBufferBuilder, Output, Result, Series, Stream,
};

/// An [`Access`] that reads a load's values.
pub type Read<'a> = Access<'a>;

/// Gives the buffer a store that runs `hook` before it opens a file and before each read. The hook may
/// block, fail or panic.
pub fn steer_store(
    mut builder: GpuBufferBuilder,
    hook: impl Fn(&Access<'_>) -> io::Result<()> + Send + Sync + 'static,
) -> GpuBufferBuilder {
    let paths = builder.series.paths().map(|path| std::path::absolute(path).expect("a path"));
    builder.store = Some(Arc::new(SteeredStore { paths: paths.collect(), hook: Arc::new(hook) }));
    builder
}

/// As [`steer_store`], for frames.
pub fn steer_store_of_frames(
    mut builder: FramesBuilder,
    hook: impl Fn(&Access<'_>) -> io::Result<()> + Send + Sync + 'static,
) -> FramesBuilder {
    builder.buffer = steer_store(builder.buffer, hook);
    builder
}

/// As [`steer_store`], but `hook` runs only before reads of values.
pub fn steer_reads(
    builder: GpuBufferBuilder,
    hook: impl Fn(&Read<'_>) -> io::Result<()> + Send + Sync + 'static,
) -> GpuBufferBuilder {
    steer_store(builder, move |access| match access.kind() {
        AccessKind::Values(..) | AccessKind::LibraryValues => hook(access),
        AccessKind::Open | AccessKind::Metadata(..) => Ok(()),
    })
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
    builder.assumes_gpu = true;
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
pub fn pci_location(device: &Device) -> Option<(PathBuf, String)> {
    device.pci_location()
}

/// Makes the IO worker panic when it gets to this job.
pub fn crash_worker(buffer: &GpuBuffer) {
    buffer.crash_worker();
}

fn resolve(series: &Series, variable: &str, output: Output) -> Result<Arc<ResolvedChannel>> {
    let options =
        OutputOptions { output, sentinel: None, verifies_checksums: true, skips_absent: false };
    Ok(resolve_channels(series, &[variable.into()], options)?.remove(0))
}

/// Times `runs` launches of the decode kernel, each on the whole first file. Also returns the bytes that
/// one launch reads and writes.
pub fn decode_alone(
    device: &Device,
    series: &Series,
    variable: &str,
    runs: usize,
) -> Result<(usize, Vec<Duration>)> {
    kernel_harness::decode_alone(device, &*resolve(series, variable, Output::F32)?, runs)
}

/// Where one piece lies.
pub struct StoredRange {
    /// The file's number in the series.
    pub file: usize,
    /// The piece's bytes in the file.
    pub bytes: Range<u64>,
    /// The piece's length once it is decompressed.
    pub inflated: usize,
}

/// Where a variable lies: its chunks, or runs of at most `max_bytes`.
pub fn stored_ranges(
    series: &Series,
    variable: &str,
    max_bytes: usize,
) -> Result<Vec<StoredRange>> {
    let channel = resolve(series, variable, Output::Raw)?;
    let mut ranges = Vec::new();
    for selection in channel.file_selections(&Slice::all(channel.steps.len()).into()) {
        let open = selection.file().open()?;
        let (variable, layout) =
            open.locate(selection.variable_index(), &selection.boxes, &SerialReader, None)?;
        let limits = PieceLimits { max_bytes, max_gap: variable.max_gap() };
        ranges.extend(plan(&layout, &selection.boxes, limits).iter().filter_map(|piece| {
            Some(StoredRange {
                file: selection.file_number,
                bytes: piece.file_range()?,
                inflated: piece.len,
            })
        }));
    }
    Ok(ranges)
}
