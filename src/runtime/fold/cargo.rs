//! One chunk on its way up: the fillers' work.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::resources::{ALIGNMENT, Resources};
use crate::device::{Allocation, Listed, Staging, Timer, Transfer};
use crate::error::catch_panic;
use crate::{Error, Result};

/// Small enough that threads which wake early do the share of those which wake late.
const PART_BYTES: usize = 256 << 10;
const MAX_PARTS: usize = 4096;
/// A launch that keeps its turn for longer is waiting for something, and the copies go on.
const LAUNCH_PATIENCE: Duration = Duration::from_micros(500);

/// How one slice's bytes go.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Staged,
    /// From where they lie, once that is pinned.
    ToPin,
    /// From where they lie. A kernel would find them at this address.
    Direct(usize),
}

/// One slice's bytes of the chunk.
struct Leg {
    source: usize,
    /// Their place in the staging buffer.
    place: Range<usize>,
    route: Route,
}

/// A chunk that has its buffer. Fillers take a part each, and the last to finish sends it.
pub(super) struct Cargo {
    staging: Staging,
    legs: Vec<Leg>,
    pub parts: usize,
    started: OnceLock<Instant>,
    reply: oneshot::Sender<Result<Sent>>,
}

/// A chunk whose copies are queued. It holds all that they and its kernels use.
pub(super) struct Sent {
    pub staging: Staging,
    pub pins: Vec<Box<dyn Allocation>>,
    /// Why some of it could not be pinned, and was staged.
    pub refusal: Option<Error>,
    /// Where kernels find each slice.
    pub addresses: Vec<usize>,
    /// How much of the buffer it takes.
    pub extent: usize,
    pub bytes: usize,
    pub staged_bytes: usize,
    pub prepare: Duration,
    pub copy: Timer,
}

impl Cargo {
    /// Takes a buffer of the fold's, which must have one idle.
    ///
    /// # Safety
    /// The slices must stay borrowed until the chunk, and all work queued on it, is gone.
    pub unsafe fn new(
        fold: &Resources,
        slices: &[Listed],
        elements: Range<usize>,
        reply: oneshot::Sender<Result<Sent>>,
    ) -> Self {
        let mut end = 0usize;
        let leg = |slice: &Listed| {
            let source = slice.address + elements.start * slice.width;
            let route = match (fold.transfer, slice.is_pinned) {
                (Transfer::Unified, _) | (Transfer::Pinned, false) => Route::Staged,
                (Transfer::InPlace | Transfer::ZeroCopy, false) => Route::ToPin,
                (Transfer::Pageable, _) | (_, true) => Route::Direct(source),
            };
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + elements.len() * slice.width;
            Leg { source, place: start..end, route }
        };
        let legs: Vec<Leg> = slices.iter().map(leg).collect();
        assert!(end <= fold.staging.capacity(), "a chunk lies outside its buffer");
        let parts = (staged_bytes(&legs) / PART_BYTES).clamp(1, MAX_PARTS);
        Self { staging: fold.staging.take(), legs, parts, started: OnceLock::new(), reply }
    }

    /// Divides the work between threads. Each part exists once, so no two threads fill the same bytes.
    pub fn into_parts(self) -> impl Iterator<Item = Part> {
        let count = self.parts;
        let shares = std::iter::repeat_n(Arc::new(self), count);
        shares.zip(0..).map(|(chunk, index)| Part { chunk, index })
    }
}

/// One thread's share of the work on a chunk.
pub(super) struct Part {
    chunk: Arc<Cargo>,
    index: usize,
}

impl Part {
    pub fn work(self, fold: &Resources) {
        let Self { chunk, index } = self;
        let started = *chunk.started.get_or_init(Instant::now);
        for leg in chunk.legs.iter().filter(|leg| leg.route == Route::Staged) {
            let len = leg.place.len();
            let bound =
                |part: usize| len.min((len * part / chunk.parts).next_multiple_of(ALIGNMENT));
            // SAFETY: the parts' ranges are disjoint, and each part is consumed once.
            unsafe { leg.stage(bound(index)..bound(index + 1), &chunk.staging) };
        }
        if let Some(Cargo { staging, legs, reply, .. }) = Arc::into_inner(chunk) {
            // The run keeps the other end until its streams have drained.
            drop(reply.send(send(staging, legs, started, fold)));
        }
    }
}

impl Leg {
    /// # Safety
    /// `staging` must be the chunk's buffer, `bytes` must lie within this slice's share of the chunk,
    /// and no other thread may stage the same bytes.
    unsafe fn stage(&self, bytes: Range<usize>, staging: &Staging) {
        let to = (staging.on_host() + self.place.start + bytes.start) as *mut u8;
        // Staging is small enough to stay in a server's last-level cache, where the bus finds it.
        // Stores that bypass the cache are a quarter slower.
        // SAFETY: the slice is borrowed, and this part of the buffer is this thread's.
        unsafe { to.copy_from_nonoverlapping((self.source + bytes.start) as _, bytes.len()) };
    }
}

fn staged_bytes(legs: &[Leg]) -> usize {
    legs.iter().filter(|leg| leg.route == Route::Staged).map(|leg| leg.place.len()).sum()
}

/// Pins what is to be pinned, and queues the copies.
fn send(staging: Staging, mut legs: Vec<Leg>, started: Instant, fold: &Resources) -> Result<Sent> {
    let filled = started.elapsed();
    let _turn = fold.turn.as_ref().and_then(|turn| turn.try_lock_for(LAUNCH_PATIENCE));
    let (pinning, mut pins, mut refusal) = (Instant::now(), Vec::new(), None);
    for leg in legs.iter_mut().filter(|leg| leg.route == Route::ToPin) {
        // SAFETY: the slice stays borrowed for longer than the chunk's pins live.
        match unsafe { fold.device.backend().pin(leg.source, leg.place.len(), false) } {
            Ok(pin) => {
                leg.route = Route::Direct(pin.address());
                pins.push(pin);
            }
            Err(error) => {
                // SAFETY: every part has finished, so this thread has the buffer to itself.
                unsafe { leg.stage(0..leg.place.len(), &staging) };
                (leg.route, refusal) = (Route::Staged, Some(error));
            }
        }
    }
    let prepare = filled + pinning.elapsed();

    let (stream, mut addresses) = (fold.outward.lock(), Vec::new());
    let enqueue = || {
        let mut timer = Timer::start(&fold.device, &*stream)?;
        for Leg { source, place, route } in &legs {
            let mut address = staging.on_device() + place.start;
            // SAFETY: `Sent` keeps the buffer and the pins until the chunk's kernels have run.
            unsafe {
                match (route, staging.landing()) {
                    (Route::Direct(_), Some(_)) => {
                        stream.queue().copy(address, *source, place.len())?
                    }
                    (Route::Direct(in_place), None) => address = *in_place,
                    _ => staging.send(place.clone(), stream.queue())?,
                }
            }
            addresses.push(address);
        }
        timer.lap(&*stream).map(|()| timer)
    };
    // What was queued before a failure still uses the buffer and the pins.
    let copy = catch_panic("a fold's thread", enqueue).inspect_err(|_| stream.queue().drain())?;
    Ok(Sent {
        extent: legs.last().map_or(0, |leg| leg.place.end),
        bytes: legs.iter().map(|leg| leg.place.len()).sum(),
        staged_bytes: staged_bytes(&legs),
        staging,
        pins,
        refusal,
        addresses,
        prepare,
        copy,
    })
}
