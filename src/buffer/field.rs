//! One channel's values on the device.

use std::fmt;
use std::ops::Range;

use crate::dataset::ResolvedChannel;
use crate::device::Memory;
use crate::runtime::ReadableArray;
use crate::{
    Array, AsStream, Attributes, DType, Device, Dimension, Element, Error, HostBuffer, Pending,
    Result, View,
};

/// One channel's values: a dense, C-ordered array. That of a [`DataHandle`](crate::DataHandle) has
/// the shape `[steps, ...frame]`; that of a [`Frame`](crate::Frame) has no step dimension.
pub struct Field<'a> {
    channel: &'a ResolvedChannel,
    memory: &'a Memory,
    offset: usize,
    /// The step of the first frame.
    step: usize,
    /// How many frames, and then the frame's own shape.
    shape: Vec<usize>,
    has_steps: bool,
}

impl<'a> Field<'a> {
    /// `frames` is the length of the step dimension, if there is to be one.
    pub(super) fn new(
        channel: &'a ResolvedChannel,
        memory: &'a Memory,
        offset: usize,
        step: usize,
        frames: Option<usize>,
    ) -> Self {
        let shape = [&[frames.unwrap_or(1)], channel.frame_shape()].concat();
        Self { channel, memory, offset, step, shape, has_steps: frames.is_some() }
    }

    /// The channel's name.
    pub fn name(&self) -> &'a str {
        &self.channel.name
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.channel.dtype
    }

    /// The number of steps, in a slot's field; and then the frame's dimensions in the file's order.
    pub fn shape(&self) -> &[usize] {
        &self.shape[usize::from(!self.has_steps)..]
    }

    /// The frame's dimensions, with their coordinates, as the file of the first step has them.
    pub fn dimensions(&self) -> Vec<Dimension> {
        self.channel.dimensions(self.step)
    }

    /// The variable's attributes, as the file of the first step has them. Raw frames need them, since
    /// packing may differ from file to file.
    pub fn attributes(&self) -> Attributes {
        self.channel.steps.attributes(if self.is_static() { 0 } else { self.step })
    }

    /// How many frames it holds, and how many elements each has.
    pub(crate) fn frames(&self) -> (usize, usize) {
        (self.shape[0], self.channel.frame_len())
    }

    /// Where its bytes lie.
    pub(crate) fn place(&self) -> (&'a Memory, Range<usize>) {
        (self.memory, self.offset..self.offset + self.len() * self.dtype().size())
    }

    /// Whether it was loaded once for all steps. It then has one frame, and every slot lends the
    /// same memory.
    pub fn is_static(&self) -> bool {
        self.channel.is_static
    }

    /// What missing values hold in an `f32` or `f64` field.
    pub(crate) fn sentinel(&self) -> f64 {
        self.channel.sentinel().map_or(f64::NAN, |bits| self.dtype().value_of(bits).as_f64())
    }

    /// Where the field is.
    pub fn device(&self) -> &'a Device {
        self.memory.device()
    }

    /// Lends the device pointer to `launch`, which queues on `stream` the work that reads it.
    ///
    /// When `launch` returns or unwinds, an event is recorded on `stream`, and the slot is not
    /// overwritten or freed until it fires. Work on any other stream is not covered.
    ///
    /// ```
    /// let series = ncfeed::Series::open("data/storm")?;
    /// let mut frames = ncfeed::Frames::builder(&series).variables(["U"]).build()?;
    /// let (stream, window) = (frames.device().stream()?, frames.next().unwrap()?);
    /// window[0].field("U")?.on::<f32, _>(&stream, |view| {
    ///     // Launch on `stream.as_raw()` a kernel that reads `view.ptr()`.
    ///     assert_eq!(view.shape(), [6, 37, 48]);
    /// })?;
    /// drop(window); // at once: its memory is kept until the kernel has run
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn on<T: Element, R>(
        &self,
        stream: &impl AsStream,
        launch: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        self.check::<T>()?;
        self.memory.lend(self.offset, self.shape(), stream, launch)
    }

    /// The elements in place on the host back end, or `None` on a GPU.
    pub fn as_slice<T: Element>(&self) -> Result<Option<&'a [T]>> {
        self.check::<T>()?;
        // SAFETY: a finished load has filled it, and the handle that `'a` borrows keeps loads away.
        Ok(unsafe { self.memory.as_slice(self.offset, self.len()) })
    }

    /// Copies the elements to the host.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check::<T>()?;
        // SAFETY: the load has ended, and the handle that the field borrows keeps others away.
        unsafe { self.memory.to_vec(self.offset, self.len()) }
    }

    /// Copies the elements to the host as bytes in native order, whatever their type.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        // SAFETY: the load has ended, and the handle that the field borrows keeps others away.
        unsafe { self.memory.to_vec(self.offset, self.len() * self.dtype().size()) }
    }

    /// Starts copying the elements into a host buffer of their number, which the result gives back.
    /// As with [`Self::on`], the handle or frame may be dropped at once.
    pub fn download<T: Element, H: HostBuffer<T>>(
        &self,
        into: H,
        stream: &impl AsStream,
    ) -> Result<Pending<H>> {
        self.source()?.download(into, stream)
    }

    /// Starts reading one element, such as the value under a cursor. `index` has a number for each
    /// dimension of [`Self::shape`].
    pub fn get<T: Element>(&self, index: &[usize], stream: &impl AsStream) -> Result<Pending<T>> {
        self.source()?.get(index, stream)
    }

    /// Starts copying the elements into an array of the caller's, as [`Array::copy_to`] does.
    pub fn copy_to<T: Element>(
        &self,
        target: &mut Array<T>,
        stream: &impl AsStream,
    ) -> Result<Pending<()>> {
        self.source()?.copy_to(target, stream)
    }

    fn source<T: Element>(&self) -> Result<ReadableArray<'_, T>> {
        self.check::<T>().map(|()| ReadableArray::new(self.memory, self.offset, self.shape()))
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn check<T: Element>(&self) -> Result<()> {
        Error::check_type::<T>(self.name(), self.dtype())
    }
}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Field({}, {} {:?})", self.name(), self.dtype(), self.shape())
    }
}
