//! Prepares and uploads one chunk. This runs on the filler threads.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::resources::{ALIGNMENT, FoldResources};
use crate::device::{Allocation, SliceInfo, Staging, Timer, Transfer};
use crate::error::catch_panic;
use crate::{Error, Result};

/// Small enough that threads which wake early can take over the work of threads which wake late.
const PART_BYTES: usize = 256 << 10;
const MAX_PARTS: usize = 4096;
/// A launch that holds the driver lock for longer is blocked, so uploads go on without the lock.
const DRIVER_LOCK_TIMEOUT: Duration = Duration::from_micros(500);

/// How a segment reaches the device.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UploadMethod {
    /// Through the staging buffer.
    Staged,
    /// Straight from the caller's slice, which has yet to be pinned.
    NeedsPinning,
    /// Straight from the caller's slice. A zero-copy kernel reads it at `kernel_address`.
    Direct { kernel_address: usize },
}

/// The bytes of one slice that belong to a chunk.
struct Segment {
    /// The host address in the caller's slice.
    source: usize,
    staging_range: Range<usize>,
    method: UploadMethod,
}

/// A chunk that has its staging buffer, but is not uploaded yet. Several fillers each stage a
/// [`ChunkPart`], and the last to finish queues the upload.
pub(super) struct PendingChunk {
    staging: Staging,
    segments: Vec<Segment>,
    pub part_count: usize,
    /// When the first part started.
    started: OnceLock<Instant>,
    reply: oneshot::Sender<Result<ChunkUpload>>,
}

/// One thread's share of the work on a chunk.
pub(super) struct ChunkPart {
    chunk: Arc<PendingChunk>,
    index: usize,
}

/// A chunk whose copies are queued. It owns everything that the copies and its kernels use.
pub(super) struct ChunkUpload {
    pub staging: Staging,
    pub pins: Vec<Box<dyn Allocation>>,
    /// Why a segment could not be pinned, and was staged instead.
    pub pin_error: Option<Error>,
    /// The address at which kernels read each slice.
    pub addresses: Vec<usize>,
    /// The bytes of the staging buffer that the chunk spans, with padding.
    pub padded_bytes: usize,
    pub bytes: usize,
    pub staged_bytes: usize,
    pub prepare_time: Duration,
    pub copy_timer: Timer,
}

impl PendingChunk {
    /// Takes one of the fold's staging buffers, of which one must be idle.
    ///
    /// # Safety
    /// `elements` must lie within the slices, which must stay borrowed until the chunk is dropped and
    /// all work queued on it has ended.
    pub unsafe fn new(
        resources: &FoldResources,
        slices: &[SliceInfo],
        elements: Range<usize>,
        reply: oneshot::Sender<Result<ChunkUpload>>,
    ) -> Self {
        let mut end = 0usize;
        let segment_of = |slice: &SliceInfo| {
            let source = slice.address + elements.start * slice.element_bytes;
            let method = match (resources.transfer, slice.is_pinned) {
                (Transfer::Unified, _) | (Transfer::Pinned, false) => UploadMethod::Staged,
                (Transfer::InPlace | Transfer::ZeroCopy, false) => UploadMethod::NeedsPinning,
                (Transfer::Pageable, _) | (_, true) => {
                    UploadMethod::Direct { kernel_address: source }
                }
            };
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + elements.len() * slice.element_bytes;
            Segment { source, staging_range: start..end, method }
        };
        let segments: Vec<Segment> = slices.iter().map(segment_of).collect();
        assert!(end <= resources.staging.capacity(), "a chunk lies outside its buffer");
        let part_count = (staged_bytes(&segments) / PART_BYTES).clamp(1, MAX_PARTS);
        Self {
            staging: resources.staging.take(),
            segments,
            part_count,
            started: OnceLock::new(),
            reply,
        }
    }

    /// Divides the work between threads. Each part exists once, so no two threads fill the same bytes.
    pub fn into_parts(self) -> impl Iterator<Item = ChunkPart> {
        let part_count = self.part_count;
        let chunks = std::iter::repeat_n(Arc::new(self), part_count);
        chunks.enumerate().map(|(index, chunk)| ChunkPart { chunk, index })
    }
}

impl ChunkPart {
    /// Stages this part of each segment. The last part to finish also queues the upload.
    pub fn run(self, resources: &FoldResources) {
        let Self { chunk, index } = self;
        let started = *chunk.started.get_or_init(Instant::now);
        for segment in chunk.segments.iter().filter(|segment| segment.is_staged()) {
            let len = segment.len();
            let start_of =
                |part: usize| len.min((len * part / chunk.part_count).next_multiple_of(ALIGNMENT));
            // SAFETY: the parts' ranges are disjoint, and each part is consumed once.
            unsafe { segment.stage(start_of(index)..start_of(index + 1), &chunk.staging) };
        }
        if let Some(PendingChunk { staging, segments, reply, .. }) = Arc::into_inner(chunk) {
            // The run keeps the receiver until its streams have drained.
            drop(reply.send(upload(staging, segments, started, resources)));
        }
    }
}

impl Segment {
    fn len(&self) -> usize {
        self.staging_range.len()
    }

    fn is_staged(&self) -> bool {
        self.method == UploadMethod::Staged
    }

    /// Copies `bytes` of the segment into the staging buffer.
    ///
    /// # Safety
    /// `staging` must be the chunk's buffer, `bytes` must lie within the segment, and no other thread
    /// may stage the same bytes.
    unsafe fn stage(&self, bytes: Range<usize>, staging: &Staging) {
        let to = (staging.host_address() + self.staging_range.start + bytes.start) as *mut u8;
        // Staging is small enough to stay in a server's last-level cache, from which the GPU reads
        // it. Non-temporal stores are a quarter slower.
        // SAFETY: the slice is borrowed, and only this thread uses this part of the buffer.
        unsafe { to.copy_from_nonoverlapping((self.source + bytes.start) as _, bytes.len()) };
    }
}

fn staged_bytes(segments: &[Segment]) -> usize {
    segments.iter().filter(|segment| segment.is_staged()).map(Segment::len).sum()
}

/// Pins the segments that need it, and queues the copies.
fn upload(
    staging: Staging,
    mut segments: Vec<Segment>,
    started: Instant,
    resources: &FoldResources,
) -> Result<ChunkUpload> {
    let fill_time = started.elapsed();
    let _driver_guard =
        resources.driver_lock.as_ref().and_then(|lock| lock.try_lock_for(DRIVER_LOCK_TIMEOUT));
    let pinning_started = Instant::now();
    let mut pins = Vec::new();
    let mut pin_error = None;
    for segment in
        segments.iter_mut().filter(|segment| segment.method == UploadMethod::NeedsPinning)
    {
        // SAFETY: the slice stays borrowed for longer than the chunk's pins live.
        match unsafe { resources.device.backend().pin(segment.source, segment.len(), false) } {
            Ok(pin) => {
                segment.method = UploadMethod::Direct { kernel_address: pin.address() };
                pins.push(pin);
            }
            Err(error) => {
                // SAFETY: every part has finished, so this thread has the buffer to itself.
                unsafe { segment.stage(0..segment.len(), &staging) };
                segment.method = UploadMethod::Staged;
                pin_error = Some(error);
            }
        }
    }
    let prepare_time = fill_time + pinning_started.elapsed();

    let stream = resources.upload_stream.lock();
    let mut addresses = Vec::new();
    let enqueue = || {
        let mut timer = Timer::start(&resources.device, &*stream)?;
        for Segment { source, staging_range, method } in &segments {
            let mut address = staging.device_address() + staging_range.start;
            // SAFETY: `ChunkUpload` keeps the buffer and the pins until the chunk's kernels have run.
            unsafe {
                match (method, staging.device_mirror()) {
                    (UploadMethod::Direct { .. }, Some(_)) => {
                        stream.queue().copy(address, *source, staging_range.len())?
                    }
                    (UploadMethod::Direct { kernel_address }, None) => address = *kernel_address,
                    _ => staging.upload(staging_range.clone(), stream.queue())?,
                }
            }
            addresses.push(address);
        }
        timer.lap(&*stream).map(|()| timer)
    };
    // Copies that were queued before a failure still use the buffer and the pins.
    let copy_timer =
        catch_panic("a fold's thread", enqueue).inspect_err(|_| stream.queue().drain())?;
    Ok(ChunkUpload {
        padded_bytes: segments.last().map_or(0, |segment| segment.staging_range.end),
        bytes: segments.iter().map(Segment::len).sum(),
        staged_bytes: staged_bytes(&segments),
        staging,
        pins,
        pin_error,
        addresses,
        prepare_time,
        copy_timer,
    })
}
