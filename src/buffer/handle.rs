//! A leased slot, and the variables in it.

use std::fmt;
use std::sync::Arc;

use crossbeam_channel::Sender;

use super::job::Job;
use super::ring::Layout;
use crate::dataset::Track;
use crate::device::Memory;
use crate::format::Slice;
use crate::{AsStream, DType, Device, Element, Error, Result, Time, View};

/// A lease on a valid slot. No load writes to the slot while a handle to it lives.
///
/// Drop it as soon as its kernels are queued: the slot is reused only after they have run.
pub struct DataHandle {
    layout: Arc<Layout>,
    memory: Arc<Memory>,
    slot: usize,
    steps: Slice,
    /// Told when the lease ends.
    worker: Sender<Job>,
}

impl DataHandle {
    pub(super) fn new(
        layout: &Arc<Layout>,
        memory: &Arc<Memory>,
        slot: usize,
        steps: Slice,
        worker: Sender<Job>,
    ) -> Self {
        Self { layout: Arc::clone(layout), memory: Arc::clone(memory), slot, steps, worker }
    }

    /// The slot's number.
    pub fn slot(&self) -> usize {
        self.slot
    }

    /// The steps that the slot holds, numbered through the whole series.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let steps = self.steps;
        (0..steps.count).map(move |position| steps.index(position))
    }

    /// The time of each of [`Self::steps`], where it is known.
    pub fn times(&self) -> impl ExactSizeIterator<Item = Option<Time>> {
        self.steps().map(|step| self.layout.steps().time(step))
    }

    /// One of the variables that the buffer loads.
    pub fn field(&self, name: &str) -> Result<Field<'_>> {
        self.layout.find(name).map(|at| self.field_at(at))
    }

    /// All of them, in the order they were named.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        (0..self.layout.tracks.len()).map(|at| self.field_at(at))
    }

    fn field_at(&self, at: usize) -> Field<'_> {
        let track = &self.layout.tracks[at];
        let (memory, steps) = match &self.layout.statics[at] {
            Some(memory) => (memory, 1),
            None => (&self.memory, self.steps.count),
        };
        let shape = [vec![steps], track.frame_shape()].concat();
        Field { track, memory, offset: self.layout.offsets[at].unwrap_or(0), shape }
    }
}

impl Drop for DataHandle {
    fn drop(&mut self) {
        // A worker that is gone needs no telling.
        drop(self.worker.send(Job::LeaseEnded { slot: self.slot }));
    }
}

impl fmt::Debug for DataHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "DataHandle(slot {}, {} steps from {})",
            self.slot, self.steps.count, self.steps.start
        )
    }
}

/// One variable in a slot: a dense, C-ordered array of shape `[steps, ...frame]`.
pub struct Field<'a> {
    track: &'a Track,
    memory: &'a Memory,
    offset: usize,
    shape: Vec<usize>,
}

impl<'a> Field<'a> {
    /// The variable's name.
    pub fn name(&self) -> &'a str {
        &self.track.name
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.track.dtype
    }

    /// The number of steps, and then the frame's dimensions in the file's order.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether it was loaded once for all steps. Its shape then starts with 1, and every slot lends
    /// the same memory.
    pub fn is_static(&self) -> bool {
        self.track.is_static
    }

    /// What missing values hold in an `f32` or `f64` field.
    pub(crate) fn sentinel(&self) -> f64 {
        self.track.sentinel().map_or(f64::NAN, |bits| self.dtype().value_of(bits).as_f64())
    }

    /// Where the field is.
    pub fn device(&self) -> &'a Device {
        self.memory.device()
    }

    /// Lends the device pointer to `launch`, which queues on `stream` the work that reads it.
    ///
    /// When `launch` returns or unwinds, an event is recorded on `stream`, and the slot is not
    /// overwritten or freed until it fires. Work on any other stream is not covered.
    pub fn on<T: Element, R>(
        &self,
        stream: &impl AsStream,
        launch: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        self.check::<T>()?;
        self.memory.lend(self.offset, &self.shape, stream, launch)
    }

    /// The elements in place on the host back end, or `None` on a GPU.
    pub fn as_slice<T: Element>(&self) -> Result<Option<&'a [T]>> {
        self.check::<T>()?;
        let start = (self.memory.address() + self.offset) as *const T;
        // SAFETY: host memory that a finished load has filled, aligned for any element. The handle
        // that `'a` borrows keeps it allocated, and keeps loads away from it.
        Ok(self
            .device()
            .is_host()
            .then(|| unsafe { std::slice::from_raw_parts(start, self.len()) }))
    }

    /// Copies the elements to the host.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check::<T>()?;
        self.download(self.len())
    }

    /// Copies the elements to the host as bytes in native order, whatever their type.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.download(self.len() * self.dtype().size())
    }

    fn download<T: Element>(&self, len: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::try_zeroed_vec(len)
            .map_err(|()| Error::out_of_host_memory(len * size_of::<T>()))?;
        self.memory.read(self.offset, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn check<T: Element>(&self) -> Result<()> {
        match T::DTYPE == self.dtype() {
            true => Ok(()),
            false => Err(Error::WrongType {
                name: self.name().into(),
                actual: self.dtype(),
                requested: T::DTYPE,
            }),
        }
    }
}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Field({}, {} {:?})", self.name(), self.dtype(), self.shape)
    }
}
