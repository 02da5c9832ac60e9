//! [`Lease`]: lends arrays to code that cannot run inside a closure, such as another language or a
//! tensor library.

use std::borrow::Cow;
use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::device::Memory;
use crate::{
    Attributes, Batch, DType, DataHandle, Device, Dimension, Error, Field, Frame, Geometry, Result,
    Run, Stream, Values,
};

/// The value of `CU_STREAM_PER_THREAD`. Handles up to this value all stand for a default stream.
const PER_THREAD_STREAM: usize = 2;

/// A [`Frame`], a [`Run`], a [`DataHandle`] or a [`Batch`] whose device pointers stay valid for as
/// long as the lease lives.
///
/// Record each stream that reads the arrays. When the lease is dropped, an event is recorded on
/// each such stream, and the memory is neither overwritten nor freed until all the events have
/// fired. In Rust, prefer [`Field::on`], with which no stream can be forgotten.
///
/// ```
/// use ncfeed::{Frames, Lease, Series};
///
/// let mut frames = Frames::builder(&Series::open("data/storm")?).variables(["T"]).build()?;
/// let lease = Lease::from(frames.next().unwrap()?[0].clone());
/// lease.record_stream(&frames.device().stream()?)?;
/// let array = lease.array(lease.find("T")?)?;
/// assert_eq!(array.shape(), [6, 37, 48]); // Launch on that stream, with `array.ptr()`.
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct Lease {
    /// `None` only while dropping.
    owner: Option<Owner>,
    device: Device,
    streams: Mutex<Vec<Stream>>,
    has_unknown_stream: AtomicBool,
}

/// The value that keeps the leased memory alive.
enum Owner {
    Frame(Frame),
    Run(Run),
    Handle(DataHandle),
    Batch(Batch),
    Copy { memory: Memory, dtype: DType, shape: Vec<usize> },
}

impl Owner {
    /// The number of arrays.
    fn len(&self) -> usize {
        match self {
            Self::Frame(frame) => frame.fields().len(),
            Self::Run(run) => run.fields().len(),
            Self::Handle(handle) => handle.fields().len(),
            Self::Batch(_) | Self::Copy { .. } => 1,
        }
    }

    /// `index` is less than [`Self::len`].
    fn array(&self, index: usize) -> LeasedArray<'_> {
        let without_field = |memory, dtype, shape| LeasedArray {
            field: None,
            memory,
            offset: 0,
            dtype,
            shape: Cow::Borrowed(shape),
        };
        let field = match self {
            Self::Frame(frame) => frame.field_at(index),
            Self::Run(run) => run.field_at(index),
            Self::Handle(handle) => handle.field_at(index),
            Self::Batch(batch) => {
                return without_field(&*batch.memory, batch.dtype(), batch.shape());
            }
            Self::Copy { memory, dtype, shape } => return without_field(memory, *dtype, shape),
        };
        let (memory, bytes) = field.memory_range();
        let shape = field.shape().to_vec().into();
        LeasedArray { memory, offset: bytes.start, dtype: field.dtype(), shape, field: Some(field) }
    }
}

impl From<Frame> for Lease {
    fn from(frame: Frame) -> Self {
        Self::new(Owner::Frame(frame))
    }
}

impl From<Run> for Lease {
    fn from(run: Run) -> Self {
        Self::new(Owner::Run(run))
    }
}

impl From<DataHandle> for Lease {
    fn from(handle: DataHandle) -> Self {
        Self::new(Owner::Handle(handle))
    }
}

impl From<Batch> for Lease {
    fn from(batch: Batch) -> Self {
        Self::new(Owner::Batch(batch))
    }
}

impl From<Values> for Lease {
    fn from(values: Values) -> Self {
        let dtype = values.dtype();
        let shape = values.shape().to_vec();
        Self::new(Owner::Copy { memory: values.into_memory(), dtype, shape })
    }
}

impl Lease {
    fn new(owner: Owner) -> Self {
        let device = owner.array(0).memory.device().clone();
        Self {
            owner: Some(owner),
            device,
            streams: Mutex::default(),
            has_unknown_stream: AtomicBool::new(false),
        }
    }

    /// The device that holds the arrays.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// One array for each channel, in the order they were named. A batch is a single array. All
    /// values are already written, so no stream has to wait before it reads them.
    pub fn arrays(&self) -> impl ExactSizeIterator<Item = LeasedArray<'_>> {
        (0..self.owner().len()).map(|index| self.owner().array(index))
    }

    /// One of [`Self::arrays`].
    pub fn array(&self, index: usize) -> Result<LeasedArray<'_>> {
        match self.owner().len() {
            len if index < len => Ok(self.owner().array(index)),
            len => Err(Error::InvalidArgument(format!(
                "there is no channel {index}: there are {len}, numbered from 0"
            ))),
        }
    }

    /// The index of a channel's array.
    pub fn find(&self, name: &str) -> Result<usize> {
        match self.owner() {
            Owner::Frame(frame) => frame.find(name),
            Owner::Run(run) => run.find(name),
            Owner::Handle(handle) => handle.find(name),
            _ => Err(Error::InvalidArgument(format!("this is one array, with no field {name:?}"))),
        }
    }

    /// The [attributes](Field::attributes) of an array's variable, for each of the array's frames
    /// in order. Empty for a batch or a copy.
    pub fn attributes(&self, index: usize) -> Result<Vec<Attributes>> {
        let Some(field) = self.array(index)?.field else { return Ok(Vec::new()) };
        let of_step = |step| field.attributes_of_step(step);
        Ok(match self.owner() {
            Owner::Run(run) if !field.is_static() => {
                run.steps().iter().copied().map(of_step).collect()
            }
            Owner::Handle(handle) if !field.is_static() => handle.steps().map(of_step).collect(),
            _ => vec![field.attributes()],
        })
    }

    /// The [geometry](Field::geometry) of each of an array's frames, in order. Empty for a batch or a copy.
    #[doc(hidden)]
    pub fn geometries(&self, index: usize) -> Result<Vec<Geometry>> {
        let Some(field) = self.array(index)?.field else { return Ok(Vec::new()) };
        let of_step = |step| field.geometry_of_step(step);
        Ok(match self.owner() {
            Owner::Run(run) if !field.is_static() => {
                run.steps().iter().copied().filter_map(of_step).collect()
            }
            Owner::Handle(handle) if !field.is_static() => {
                handle.steps().filter_map(of_step).collect()
            }
            _ => field.geometry().into_iter().collect(),
        })
    }

    /// Keeps the memory from being reused until all work that is queued on `stream` before the
    /// lease is dropped has run.
    pub fn record_stream(&self, stream: &Stream) -> Result<()> {
        self.device.check_stream(stream)?;
        let mut streams = self.streams.lock();
        if !streams.iter().any(|recorded| recorded.is_same_queue(stream)) {
            streams.push(stream.clone());
        }
        Ok(())
    }

    /// Like [`Self::record_stream`], for a `CUstream` or `cudaStream_t`. Null, the legacy stream
    /// and the per-thread stream each stand for all default streams. On the host back end they are
    /// ignored.
    ///
    /// # Safety
    /// Any other `stream` must stay alive until the lease is dropped.
    pub unsafe fn record_raw_stream(&self, stream: *mut c_void) -> Result<()> {
        // The lease may be dropped on another thread, so use the legacy stream, which waits for
        // every thread's default stream.
        let stream = if stream.addr() <= PER_THREAD_STREAM { std::ptr::null_mut() } else { stream };
        if stream.is_null() && self.device.is_host() {
            return Ok(());
        }
        // SAFETY: the caller keeps the stream alive until the lease is dropped.
        self.record_stream(&unsafe { Stream::from_raw(&self.device, stream) }?)
    }

    /// Protects the memory from reuse under work on any stream of the GPU. Dropping the lease then
    /// waits until the device is idle, which CUDA does not allow while any graph is being captured.
    pub fn record_unknown_stream(&self) {
        self.has_unknown_stream.store(true, Ordering::Relaxed);
    }

    /// Whether [`Self::record_unknown_stream`] was called, so that dropping the lease waits for the
    /// device.
    pub fn has_unknown_stream(&self) -> bool {
        self.has_unknown_stream.load(Ordering::Relaxed)
    }

    /// Whether a recorded stream is being captured into a CUDA graph, so that no event can be
    /// recorded on it. Keep the lease until the capture ends: a lease that is dropped during a
    /// capture leaks its memory.
    pub fn is_captured(&self) -> bool {
        self.streams.lock().iter().any(|stream| stream.queue().is_captured())
    }

    fn owner(&self) -> &Owner {
        self.owner.as_ref().expect("a lease has its owner until it is dropped")
    }

    /// Orders any reuse of the memory after the work on the recorded streams.
    fn record_release_events(&self) -> Result<()> {
        if self.has_unknown_stream() {
            return self.device.synchronize();
        }
        let mut memories: Vec<&Memory> = self.arrays().map(|array| array.memory).collect();
        memories.dedup_by(|a, b| std::ptr::eq(*a, *b));
        // A stream on which recording fails is synchronised instead, so carry on with the other
        // streams and return the first error.
        let record = |stream: &Stream| Memory::lend_all(&memories, stream.queue(), || ());
        self.streams.lock().iter().map(record).fold(Ok(()), Result::and)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let has_streams = !self.streams.get_mut().is_empty();
        if !has_streams && !self.has_unknown_stream() {
            return;
        }
        let cause = if self.is_captured() {
            "a lease was dropped while its stream was being captured".into()
        } else {
            match self.record_release_events() {
                Ok(()) => return,
                Err(error) => error.to_string(),
            }
        };
        log::warn!("{cause}; kernels may still read the leased memory, so it is not used again");
        std::mem::forget(self.owner.take());
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.arrays()).finish()
    }
}

/// A dense, C-ordered, read-only array of a [`Lease`].
pub struct LeasedArray<'a> {
    field: Option<Field<'a>>,
    memory: &'a Memory,
    offset: usize,
    dtype: DType,
    shape: Cow<'a, [usize]>,
}

impl LeasedArray<'_> {
    /// The array as a field. A batch and a copy have none.
    #[doc(hidden)]
    pub fn field(&self) -> Option<&Field<'_>> {
        self.field.as_ref()
    }

    /// The channel's name. A batch and a copy have none.
    pub fn name(&self) -> Option<&str> {
        self.field.as_ref().map(Field::name)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// As [`Field::shape`], or [`Batch::shape`].
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// As [`Field::dimensions`]. A batch and a copy have none.
    pub fn dimensions(&self) -> Vec<Dimension> {
        self.field.as_ref().map(Field::dimensions).unwrap_or_default()
    }

    /// As [`Field::is_static`].
    pub fn is_static(&self) -> bool {
        self.field.as_ref().is_some_and(Field::is_static)
    }

    /// The size of the array in bytes.
    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    /// The address of the first element. It is valid for work that is queued on the lease's
    /// recorded streams while the lease lives.
    pub fn ptr(&self) -> *const c_void {
        (self.memory.address() + self.offset) as *const c_void
    }

    /// Copies the elements to `out`, which must have exactly [`Self::bytes`] bytes, and waits for
    /// the copy.
    pub fn read(&self, out: &mut [u8]) -> Result<()> {
        if out.len() != self.bytes() {
            let message = format!("the array has {} bytes, not {}", self.bytes(), out.len());
            return Err(Error::InvalidArgument(message));
        }
        // SAFETY: the array is complete, and its lease keeps loads away.
        unsafe { self.memory.read(self.offset, out) }
    }

    /// Copies the array into new memory on any device, and waits for the copy. The result holds no
    /// slot, and may be written.
    pub fn to_device(&self, device: &Device) -> Result<Lease> {
        let memory = Memory::new(device, self.bytes())?;
        let stream = if device.is_host() { self.memory.device() } else { device }.copy_stream()?;
        // SAFETY: both ranges hold `self.bytes()` bytes, and stay alive until the stream is
        // synchronised below.
        unsafe { stream.queue().copy(memory.address(), self.ptr().addr(), self.bytes()) }?;
        stream.synchronize()?;
        Ok(Lease::new(Owner::Copy { memory, dtype: self.dtype, shape: self.shape.to_vec() }))
    }
}

impl fmt::Debug for LeasedArray<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name().map(|name| format!("{name}, ")).unwrap_or_default();
        write!(f, "LeasedArray({name}{} {:?})", self.dtype, self.shape)
    }
}
