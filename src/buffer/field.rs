//! One channel's values on the device.

use std::fmt;
use std::ops::Range;

use crate::dataset::ResolvedChannel;
use crate::device::{Memory, Volume};
use crate::interop::CopyTarget;
use crate::runtime::ReadableArray;
use crate::{
    Array, AsStream, Attributes, DType, Device, Dimension, Element, Error, Geometry, HostBuffer,
    Pending, Quantisation, Result, View,
};

/// One channel's values, as a dense, C-ordered array. A field of a
/// [`DataHandle`](crate::DataHandle) or a [`Run`](crate::Run) has the shape `[steps, ...frame]`. A
/// field of a [`Frame`](crate::Frame) has no step dimension.
pub struct Field<'a> {
    channel: &'a ResolvedChannel,
    memory: &'a Memory,
    /// The byte offset of the first frame in `memory`.
    offset: usize,
    /// The step of the first frame.
    step: usize,
    /// The number of frames, followed by the shape of one frame.
    shape: Vec<usize>,
    /// Whether [`Self::shape`] includes the number of frames.
    has_step_dimension: bool,
}

impl<'a> Field<'a> {
    /// `frames` is the length of the step dimension, or `None` for a single frame without one.
    pub(super) fn new(
        channel: &'a ResolvedChannel,
        memory: &'a Memory,
        offset: usize,
        step: usize,
        frames: Option<usize>,
    ) -> Self {
        let shape = [&[frames.unwrap_or(1)], channel.frame_shape()].concat();
        Self { channel, memory, offset, step, shape, has_step_dimension: frames.is_some() }
    }

    /// The channel's name.
    pub fn name(&self) -> &'a str {
        &self.channel.name
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.channel.dtype
    }

    /// The frame's dimensions in the file's order. In a field of a whole slot or of a run, the
    /// number of steps comes first.
    pub fn shape(&self) -> &[usize] {
        &self.shape[usize::from(!self.has_step_dimension)..]
    }

    /// The frame's dimensions and their coordinates, from the file of the first step.
    pub fn dimensions(&self) -> Vec<Dimension> {
        self.channel.dimensions(self.step)
    }

    /// Where the points of the first frame lie. `None` if the variable has no steps.
    pub fn geometry(&self) -> Option<Geometry> {
        self.channel.geometry(self.step)
    }

    /// Where the points of the frame at any step lie.
    pub(crate) fn geometry_of_step(&self, step: usize) -> Option<Geometry> {
        self.channel.geometry(step)
    }

    /// What the codes stand for, if the output is [`U8`](crate::Output::U8) or [`U16`](crate::Output::U16).
    pub fn quantisation(&self) -> Option<Quantisation> {
        self.channel.quantisation()
    }

    /// The variable's attributes, from the file of the first step. Raw frames need these to be
    /// decoded, since packing may differ from file to file.
    pub fn attributes(&self) -> Attributes {
        self.attributes_of_step(if self.is_static() { 0 } else { self.step })
    }

    /// The variable's attributes in the file of any step.
    pub(crate) fn attributes_of_step(&self, step: usize) -> Attributes {
        self.channel.steps.attributes(step)
    }

    /// The number of frames, and the number of elements in each frame.
    pub(crate) fn frame_count_and_len(&self) -> (usize, usize) {
        (self.shape[0], self.channel.frame_len())
    }

    /// The allocation that holds the field, and the field's byte range in it.
    pub(crate) fn memory_range(&self) -> (&'a Memory, Range<usize>) {
        (self.memory, self.offset..self.offset + self.len() * self.dtype().size())
    }

    /// Whether the channel was loaded once for all steps. A static field has one frame, whose
    /// memory all slots share.
    pub fn is_static(&self) -> bool {
        self.channel.is_static
    }

    /// The value that stands for a missing value among the elements. NaN in a raw field.
    pub(crate) fn sentinel(&self) -> f64 {
        self.channel.sentinel().map_or(f64::NAN, |bits| self.dtype().value_of(bits).as_f64())
    }

    /// The device that holds the field.
    pub fn device(&self) -> &'a Device {
        self.memory.device()
    }

    /// Lends the device pointer to `launch`, which must queue the work that reads the field on
    /// `stream`.
    ///
    /// When `launch` returns or unwinds, an event is recorded on `stream`, and the slot is not
    /// overwritten or freed until the event fires. Work on any other stream is not covered.
    ///
    /// ```
    /// let series = ncfeed::Series::open("data/storm")?;
    /// let mut frames = ncfeed::Frames::builder(&series).variables(["U"]).build()?;
    /// let (stream, window) = (frames.device().stream()?, frames.next().unwrap()?);
    /// window[0].field("U")?.on::<f32, _>(&stream, |view| {
    ///     // Launch on `stream.as_raw()` a kernel that reads `view.ptr()`.
    ///     assert_eq!(view.shape(), [6, 37, 48]);
    /// })?;
    /// drop(window); // safe now: the memory is not reused until the kernel has run
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn on<T: Element, R>(
        &self,
        stream: &impl AsStream,
        launch: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        self.check_type::<T>()?;
        self.memory.lend(self.offset, self.shape(), stream, launch)
    }

    /// The elements in place on the host back end, or `None` on a GPU.
    pub fn as_slice<T: Element>(&self) -> Result<Option<&'a [T]>> {
        self.check_type::<T>()?;
        // SAFETY: a finished load has filled the memory, and no load writes to it while the handle
        // that `'a` borrows is alive.
        Ok(unsafe { self.memory.as_slice(self.offset, self.len()) })
    }

    /// Copies the elements to the host.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_type::<T>()?;
        // SAFETY: the load has ended, and the handle that the field borrows keeps others away.
        unsafe { self.memory.to_vec(self.offset, self.len()) }
    }

    /// Copies the elements to the host as bytes in native order, whatever their type.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        // SAFETY: the load has ended, and the handle that the field borrows keeps others away.
        unsafe { self.memory.to_vec(self.offset, self.len() * self.dtype().size()) }
    }

    /// Starts copying the elements into a host buffer of the same length, which the [`Pending`]
    /// returns. As with [`Self::on`], the handle or frame may be dropped immediately.
    pub fn download<T: Element, H: HostBuffer<T>>(
        &self,
        into: H,
        stream: &impl AsStream,
    ) -> Result<Pending<H>> {
        self.readable()?.download(into, stream)
    }

    /// Starts reading one element, such as the value under a cursor. `index` has a number for each
    /// dimension of [`Self::shape`].
    pub fn get<T: Element>(&self, index: &[usize], stream: &impl AsStream) -> Result<Pending<T>> {
        self.readable()?.get(index, stream)
    }

    /// Starts copying the elements into `target`, as [`Array::copy_to`] does.
    pub fn copy_to<T: Element>(
        &self,
        target: &mut Array<T>,
        stream: &impl AsStream,
    ) -> Result<Pending<()>> {
        self.readable()?.copy_to(target, stream)
    }

    /// Queues a copy of the elements into a texture or a buffer of the caller's, with no pass through the host.
    /// As with [`Self::on`], the handle or frame may be dropped immediately.
    pub fn copy_into(&self, target: &mut CopyTarget, stream: &impl AsStream) -> Result<()> {
        target.copy_from(self.memory, self.offset, Volume::of(self.dtype(), self.shape()), stream)
    }

    /// The bits of a missing value, unless the field is raw.
    pub(crate) fn sentinel_bits(&self) -> Option<u64> {
        self.channel.sentinel()
    }

    fn readable<T: Element>(&self) -> Result<ReadableArray<'_, T>> {
        self.check_type::<T>().map(|()| ReadableArray::new(self.memory, self.offset, self.shape()))
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn check_type<T: Element>(&self) -> Result<()> {
        Error::check_type::<T>(self.name(), self.dtype())
    }
}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Field({}, {} {:?})", self.name(), self.dtype(), self.shape())
    }
}
