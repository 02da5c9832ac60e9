//! [`Fold`]: host slices go to the device chunk by chunk, while kernels work on earlier chunks.
//!
//! ```text
//! caller's thread: dispatch ─────────────────────────▶ launch ──▶ retire
//! fillers:             └─▶ prepare (fill or pin) ─▶ copy ─┘
//! ```
//!
//! A chunk has one staging buffer from its dispatch until it is retired. Any blocking call in its
//! upload blocks a filler thread rather than the caller, so earlier chunks' kernels run meanwhile.

mod chunk;
mod fillers;
mod phases;
mod resources;
mod run;

use std::fmt;
use std::ops::Range;

use parking_lot::{FairMutex, Mutex};

pub use self::phases::Phases;
use self::resources::{ALIGNMENT, FoldResources};
use self::run::FoldRun;
use crate::device::{
    AsStream, Device, Placement, SliceInfo, Slices, StagingPool, Transfer, common_len, queue_of,
};
use crate::error::check_count;
use crate::util::cores::{CoreShare, MAX_THREADS};
use crate::{Error, Result};

/// Large enough that a chunk's events and launch cost little beside its copy.
const DEFAULT_CHUNK_BYTES: usize = 16 << 20;
const MAX_CHUNK_BYTES: usize = 1 << 40;
/// One being read by a kernel, one being copied, one being filled, and one to absorb jitter.
const STAGING_BUFFERS: usize = 4;

/// Sends host slices of any length through a device, in chunks. Keep one: it reuses its memory.
///
/// ```
/// use ncfeed::{Device, Fold};
///
/// let device = Device::auto()?;
/// let values = vec![1.5f32; 100_000];
/// let mask = vec![1u8; 100_000];
/// let mut fold = Fold::builder(&device).chunk_bytes(64 << 10).build()?;
/// let (seen, phases) = fold.run((&values, &mask), &device.stream()?, 0, |seen, _, (values, mask)| {
///     // Queue kernels on the stream that read `values.ptr()` and `mask.ptr()`.
///     assert_eq!(values.len(), mask.len());
///     Ok::<_, ncfeed::Error>(seen + values.len())
/// })?;
/// assert_eq!((seen, phases.chunks()), (100_000, 8));
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct Fold {
    resources: FoldResources,
    chunk_bytes: usize,
    multiple: usize,
}

impl Fold {
    /// Starts from the default options.
    pub fn builder(device: &Device) -> FoldBuilder {
        FoldBuilder {
            device: device.clone(),
            transfer: Transfer::default(),
            chunk_bytes: DEFAULT_CHUNK_BYTES,
            multiple: 1,
            threads: None,
            placement: Placement::default(),
        }
    }

    /// Calls `launch` for each chunk in order, with what the last call returned, the chunk's range
    /// of elements, and a [`View`](crate::View) of it for each slice.
    ///
    /// `launch` queues on `stream` the work that reads the views, and need not wait for it. That work
    /// runs once the chunk has arrived, and only that work may read it. When this returns or
    /// unwinds, all that work has ended, and nothing uses the slices any more.
    pub fn run<S: Slices, A, E: From<Error>>(
        &mut self,
        slices: S,
        stream: &impl AsStream,
        init: A,
        mut launch: impl FnMut(A, Range<usize>, S::Views<'_>) -> Result<A, E>,
    ) -> Result<(A, Phases), E> {
        let mut infos = Vec::new();
        slices.list(&self.resources.device, &mut infos);
        let len = common_len(&infos)?;
        let chunk_len = self.chunk_len(&infos)?;
        let chunks = (0..len).step_by(chunk_len).map(|start| start..len.min(start + chunk_len));
        let queue = queue_of(&self.resources.device, stream)?;
        // SAFETY: `slices` stay borrowed until this returns.
        let run = unsafe { FoldRun::new(&self.resources, &infos, &*queue) };
        run.fold(chunks, init, |state, range, addresses| {
            let shape = [range.len()];
            launch(state, range, slices.views(&mut addresses.iter().copied(), &shape))
        })
    }

    /// The elements of each slice in a whole chunk.
    fn chunk_len(&self, slices: &[SliceInfo]) -> Result<usize> {
        let row_bytes: usize = slices.iter().map(|slice| slice.element_bytes).sum();
        let unpadded = self.resources.staging.capacity().saturating_sub(slices.len() * ALIGNMENT);
        let limit = self.chunk_bytes.min(unpadded);
        match limit / row_bytes / self.multiple {
            0 => Err(Error::OverBudget {
                what: format!("a chunk of {} element(s) of each slice", self.multiple),
                needed: self.multiple.saturating_mul(row_bytes) as u64,
                limit: limit as u64,
                mend: "raise chunk_bytes",
            }),
            multiples => Ok(multiples * self.multiple),
        }
    }
}

impl fmt::Debug for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Fold({} chunks of {} bytes to {})",
            self.resources.transfer, self.chunk_bytes, self.resources.device
        )
    }
}

/// Options for a [`Fold`].
#[derive(Debug, Clone)]
#[must_use]
pub struct FoldBuilder {
    device: Device,
    transfer: Transfer,
    chunk_bytes: usize,
    multiple: usize,
    threads: Option<usize>,
    placement: Placement,
}

impl FoldBuilder {
    /// How chunks get to the kernels. [`Transfer::Pinned`] by default.
    ///
    /// A [`HostArray`](crate::HostArray) is used in place, except by [`Transfer::Unified`]. A
    /// slice that cannot be pinned in place, such as one that overlaps another, goes through
    /// staging with a warning.
    pub fn transfer(self, transfer: Transfer) -> Self {
        Self { transfer, ..self }
    }

    /// The most bytes in a chunk, of all slices together. 16 MiB by default. The fold holds four
    /// chunks on the host, and four on the device.
    pub fn chunk_bytes(self, bytes: usize) -> Self {
        Self { chunk_bytes: bytes, ..self }
    }

    /// Makes every chunk but the last a multiple of `elements`, so that it holds whole rows
    /// or frames. 1 by default.
    pub fn multiple_of(self, elements: usize) -> Self {
        Self { multiple: elements, ..self }
    }

    /// The number of threads that fill staging. By default one for each core that they may run on,
    /// up to 64.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Where the filling threads run, and where staging is allocated. [`Placement::NearDevice`] by default.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    /// Allocates the staging. It fails with [`Error::NoTransfer`] if the device lacks the transfer.
    pub fn build(self) -> Result<Fold> {
        let Self { device, transfer, chunk_bytes, multiple, threads, placement } = self;
        let cpus = placement.resolve(&device)?;
        let threads = threads.unwrap_or_else(|| CoreShare::WHOLE.default_threads(cpus.count()));
        check_count("threads", threads, MAX_THREADS)?;
        check_count("bytes in a chunk", chunk_bytes, MAX_CHUNK_BYTES)?;
        check_count("elements in a multiple", multiple, usize::MAX)?;
        // One extra page holds the padding that aligns each slice.
        let capacity =
            chunk_bytes.next_multiple_of(StagingPool::PAGE_BYTES) + StagingPool::PAGE_BYTES;
        let staging = StagingPool::new(&device, transfer, &cpus, STAGING_BUFFERS, capacity)?;
        let upload_stream = Mutex::new(device.stream()?);
        let return_stream = device.stream()?;
        let driver_lock =
            (transfer != Transfer::Pinned && !device.is_host()).then(FairMutex::default);
        let resources = FoldResources {
            device,
            transfer,
            threads,
            cpus,
            staging,
            upload_stream,
            return_stream,
            driver_lock,
        };
        Ok(Fold { resources, chunk_bytes, multiple })
    }
}
