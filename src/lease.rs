//! Lends arrays to code that cannot run in a closure: another language, or a tensor library.

use std::borrow::Cow;
use std::ffi::c_void;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::device::Memory;
use crate::{
    Attributes, Batch, DType, DataHandle, Device, Dimension, Error, Field, Frame, Result, Stream,
};

/// The highest of the handles that stand for a default stream.
const PER_THREAD_STREAM: usize = 2;

/// A [`Frame`], a [`DataHandle`] or a [`Batch`] whose pointers may be kept for as long as it lives.
///
/// Tell it each stream that reads them. When it is dropped, an event is recorded on each, and the
/// memory is neither overwritten nor freed until all have fired. In Rust, prefer [`Field::on`],
/// with which no stream can be forgotten.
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

enum Owner {
    Frame(Frame),
    Handle(DataHandle),
    Batch(Batch),
    Copy { memory: Memory, dtype: DType, shape: Vec<usize> },
}

impl Owner {
    fn len(&self) -> usize {
        match self {
            Self::Frame(frame) => frame.fields().len(),
            Self::Handle(handle) => handle.fields().len(),
            Self::Batch(_) | Self::Copy { .. } => 1,
        }
    }

    /// `index` is less than [`Self::len`].
    fn array(&self, index: usize) -> LeasedArray<'_> {
        let whole = |memory, dtype, shape| LeasedArray {
            field: None,
            memory,
            offset: 0,
            dtype,
            shape: Cow::Borrowed(shape),
        };
        let field = match self {
            Self::Frame(frame) => frame.field_at(index),
            Self::Handle(handle) => handle.field_at(index, None),
            Self::Batch(batch) => return whole(&*batch.memory, batch.dtype(), batch.shape()),
            Self::Copy { memory, dtype, shape } => return whole(memory, *dtype, shape),
        };
        let ((memory, bytes), shape) = (field.place(), field.shape().to_vec().into());
        LeasedArray { memory, offset: bytes.start, dtype: field.dtype(), shape, field: Some(field) }
    }
}

impl From<Frame> for Lease {
    fn from(frame: Frame) -> Self {
        Self::new(Owner::Frame(frame))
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

impl Lease {
    fn new(owner: Owner) -> Self {
        let device = owner.array(0).memory.device().clone();
        let (streams, has_unknown_stream) = Default::default();
        Self { owner: Some(owner), device, streams, has_unknown_stream }
    }

    /// Where the arrays are.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// One for each channel, in the order they were named; of a batch, just one. All are complete,
    /// so no stream has to wait for them.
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
            Owner::Handle(handle) => handle.find(name),
            _ => Err(Error::InvalidArgument(format!("this is one array, with no field {name:?}"))),
        }
    }

    /// The [attributes](Field::attributes) of an array's variable, for each of its frames in turn. A
    /// batch and a copy have none.
    pub fn attributes(&self, index: usize) -> Result<Vec<Attributes>> {
        let Some(field) = self.array(index)?.field else { return Ok(Vec::new()) };
        match self.owner() {
            Owner::Handle(handle) if !field.is_static() => (0..handle.steps().len())
                .map(|at| handle.frame(field.name(), at).map(|frame| frame.attributes()))
                .collect(),
            _ => Ok(vec![field.attributes()]),
        }
    }

    /// Covers all work that is queued on `stream` until the lease is dropped.
    pub fn record_stream(&self, stream: &Stream) -> Result<()> {
        self.device.check_stream(stream)?;
        let mut streams = self.streams.lock();
        if !streams.iter().any(|known| known.is(stream)) {
            streams.push(stream.clone());
        }
        Ok(())
    }

    /// As [`Self::record_stream`], for a `CUstream` or `cudaStream_t`. Null, the legacy stream and
    /// the per-thread one each cover all default streams, and on the host they cover nothing.
    ///
    /// # Safety
    /// Any other `stream` must stay alive until the lease is dropped.
    pub unsafe fn record_raw_stream(&self, stream: *mut c_void) -> Result<()> {
        // The lease may end on another thread. The legacy stream waits for that of every thread.
        let stream = if stream.addr() <= PER_THREAD_STREAM { std::ptr::null_mut() } else { stream };
        if stream.is_null() && self.device.is_host() {
            return Ok(());
        }
        // SAFETY: the same contract.
        self.record_stream(&unsafe { Stream::from_raw(&self.device, stream) }?)
    }

    /// Covers work on every stream of a GPU: the drop then waits until the device is idle, which
    /// CUDA does not allow while any graph is being captured.
    pub fn record_unknown_stream(&self) {
        self.has_unknown_stream.store(true, Ordering::Relaxed);
    }

    /// Whether dropping it waits for the device.
    pub fn has_unknown_stream(&self) -> bool {
        self.has_unknown_stream.load(Ordering::Relaxed)
    }

    /// Whether one of its streams is being captured into a CUDA graph, and so can take no event.
    /// Keep the lease until that ends: dropped now, it never gives its memory back.
    pub fn is_captured(&self) -> bool {
        self.streams.lock().iter().any(|stream| stream.queue().is_captured())
    }

    fn owner(&self) -> &Owner {
        self.owner.as_ref().expect("a lease has its owner until it is dropped")
    }

    fn order_reuse(&self) -> Result<()> {
        if self.has_unknown_stream() {
            return self.device.synchronize();
        }
        let mut memories: Vec<&Memory> = self.arrays().map(|array| array.memory).collect();
        memories.dedup_by(|a, b| std::ptr::eq(*a, *b));
        // A stream that takes no event has been drained, so the others are still served.
        let record = |stream: &Stream| Memory::lend_all(&memories, stream.queue(), || ());
        self.streams.lock().iter().map(record).fold(Ok(()), Result::and)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (has_streams, is_unknown) =
            (!self.streams.get_mut().is_empty(), self.has_unknown_stream());
        if !has_streams && !is_unknown {
            return;
        }
        let cause = match (!self.is_captured()).then(|| self.order_reuse()) {
            Some(Ok(())) => return,
            Some(Err(error)) => error.to_string(),
            None => "a lease was dropped while its stream was being captured".into(),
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

    /// The size of all elements.
    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    /// The first element. It is good on the lease's streams, for work queued while the lease lives.
    pub fn ptr(&self) -> *const c_void {
        (self.memory.address() + self.offset) as *const c_void
    }

    /// Copies the elements to `out`, which has their size, and waits.
    pub fn read(&self, out: &mut [u8]) -> Result<()> {
        if out.len() != self.bytes() {
            let fault = format!("the array has {} bytes, not {}", self.bytes(), out.len());
            return Err(Error::InvalidArgument(fault));
        }
        // SAFETY: the array is complete, and its lease keeps loads away.
        unsafe { self.memory.read(self.offset, out) }
    }

    /// A copy in new memory of any device, complete when this returns. It holds no slot, and may be
    /// written.
    pub fn to_device(&self, device: &Device) -> Result<Lease> {
        let memory = Memory::new(device, self.bytes())?;
        let stream = if device.is_host() { self.memory.device() } else { device }.stream()?;
        // SAFETY: both ranges hold that many bytes, and outlive the wait.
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
