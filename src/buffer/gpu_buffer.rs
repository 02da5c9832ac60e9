//! The state of a [`GpuBuffer`], and its shutdown. Its methods are in `methods.rs`.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use super::block_cache::BlockCache;
use super::client::Client;
use super::job::Job;
use super::layout::BufferLayout;
use super::slot_memory::SlotMemory;
use crate::load::{Loader, Sizing};

/// Loads steps of a [`Series`](crate::Series) into numbered slots of device memory, in the background.
///
/// Any thread may call any method. The rules of a slot:
///
/// - A load never blocks. A newer load of a slot supersedes an older one, whose data no later
///   call returns. A failed load fails its own slot alone.
/// - A [`DataHandle`](crate::DataHandle) leases its slot. A load starts only when the slot has no lease, and the
///   kernels launched through [`Field::on`](crate::Field::on)(crate::Field::on) have finished.
/// - No wait is endless: what cannot become valid without the caller is an error.
///
/// Dropping the buffer cancels its loads, and waits for the reads and copies that have begun.
/// Handles stay usable, and running kernels keep their memory. On a GPU the driver may make the
/// drop wait for running kernels, as it does whenever device memory is freed.
///
/// ```
/// let series = ncfeed::Series::open("data/storm")?;
/// let buffer = ncfeed::GpuBuffer::builder(&series).variables(["T"]).slots(2).build()?;
/// buffer.load_file(0, 0)?;
/// for file in 0..4 {
///     if file < 3 {
///         buffer.load_file(file + 1, (file + 1) % 2)?; // loads while this file is used
///     }
///     let handle = buffer.handle(file % 2)?;
///     assert_eq!(handle.field("T")?.shape()[0], buffer.size(file)?.steps());
/// }
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct GpuBuffer {
    pub(super) client: Client,
    pub(super) layout: Arc<BufferLayout>,
    pub(super) resources: Resources,
    pub(super) block_cache: Option<Arc<BlockCache>>,
    pub(super) next_load: AtomicU64,
    /// `None` only while dropping.
    worker: Option<JoinHandle<()>>,
}

/// What a buffer keeps when it switches to other channels.
pub(super) struct Resources {
    /// The IO worker owns the loader, and ends it.
    pub loader: Weak<Loader>,
    pub sizing: Sizing,
    /// These two are as the first plan had them.
    pub budget: usize,
    pub ceiling: Option<usize>,
    pub memory: SlotMemory,
}

impl GpuBuffer {
    pub(super) fn new(
        client: Client,
        worker: JoinHandle<()>,
        layout: Arc<BufferLayout>,
        block_cache: Option<Arc<BlockCache>>,
        resources: Resources,
    ) -> Self {
        Self { client, layout, resources, block_cache, next_load: 0.into(), worker: Some(worker) }
    }
}

impl Drop for GpuBuffer {
    fn drop(&mut self) {
        drop(self.client.send(Job::Stop));
        drop(self.worker.take().map(JoinHandle::join));
        log::info!("{}", self.metrics());
    }
}
