//! [`Array`]: device memory that the caller owns.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::fill::FillKernel;
use super::pending::{Operation, Pending};
use super::readable::{ReadableArray, check_lengths};
use crate::device::{AsStream, Device, HostBuffer, Memory, View, ViewMut, queue_of};
use crate::{Element, Result};

/// A flat array in device memory.
///
/// Each operation is queued on the stream that it names, and returns a [`Pending`] result. On any mix
/// of streams, a read runs after earlier writes of the array, and a write after all earlier
/// uses. The array may be dropped at any time, and is freed when its work has run.
///
/// ```
/// use ncfeed::{Array, Device, HostArray};
///
/// let device = Device::auto()?;
/// let one = device.stream()?;
/// let other = device.stream()?;
/// let mut array = Array::<f32>::zeros(&device, 3)?;
/// let uploading = array.upload(HostArray::from_slice(&device, &[1.0, 2.0, 3.0])?, &one)?;
/// assert_eq!(array.get(2, &other)?.wait()?, 3.0);
/// let pinned = uploading.wait()?; // the buffer is returned, for the next upload
/// # Ok::<(), ncfeed::Error>(())
/// ```
pub struct Array<T> {
    /// Shared only with a cache, and then the array is never borrowed mutably.
    memory: Arc<Memory>,
    shape: [usize; 1],
    element: PhantomData<T>,
}

impl<T: Element> Array<T> {
    /// `len` zeros. It does not wait for them to be written.
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        let memory = Memory::new(device, len.saturating_mul(size_of::<T>()))?;
        let mut array = Self::from_memory(memory.into());
        array.fill(T::zeroed(), &device.stream()?)?;
        Ok(array)
    }

    /// A copy of `values`, complete when this returns.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        Memory::with_contents(device, bytemuck::cast_slice(values))
            .map(Arc::new)
            .map(Self::from_memory)
    }

    pub(in crate::runtime) fn from_memory(memory: Arc<Memory>) -> Self {
        Self { shape: [memory.len() / size_of::<T>()], memory, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape[0]
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that holds the array.
    pub fn device(&self) -> &Device {
        self.memory.device()
    }

    /// Overwrites the array from a host buffer of its length, which the result gives back.
    pub fn upload<H: HostBuffer<T>>(
        &mut self,
        from: H,
        stream: &impl AsStream,
    ) -> Result<Pending<H>> {
        let values = from.as_ref();
        check_lengths(values.len(), self.len())?;
        let to = self.memory.address();
        let address = values.as_ptr() as usize;
        let bytes = self.memory.len();
        let queue = queue_of(self.device(), stream)?;
        // SAFETY: both ranges have the same length. The array is lent, and the result owns the buffer.
        let copy = || unsafe { queue.copy(to, address, bytes) };
        self.write_operation("upload").run(&*queue, copy, move || from)
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T, stream: &impl AsStream) -> Result<Pending<()>> {
        let queue = queue_of(self.device(), stream)?;
        let kernel = FillKernel::new(self.memory.address(), self.len(), value);
        // SAFETY: the kernel writes the array, which is lent.
        let launch = || unsafe { queue.launch(Box::new(kernel)) };
        self.write_operation("fill").run(&*queue, launch, || ())
    }

    /// Copies the array into a host buffer of its length, which the result gives back.
    pub fn download<H: HostBuffer<T>>(
        &self,
        into: H,
        stream: &impl AsStream,
    ) -> Result<Pending<H>> {
        self.readable().download(into, stream)
    }

    /// Reads one element.
    pub fn get(&self, index: usize, stream: &impl AsStream) -> Result<Pending<T>> {
        self.readable().get(&[index], stream)
    }

    /// Overwrites an array of the same length, on this device or another.
    ///
    /// `stream` may belong to either device. Between a GPU and the host it must be the GPU's; such a
    /// copy is pageable, and the call waits for it as it does with a `Vec`.
    pub fn copy_to(&self, target: &mut Self, stream: &impl AsStream) -> Result<Pending<()>> {
        self.readable().copy_to(target, stream)
    }

    /// Waits for the array's writes, and copies it to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        // SAFETY: an array is written only through loans.
        unsafe { self.memory.to_vec(0, self.len()) }
    }

    /// Lends the device pointer to `launch`, which queues on `stream` the work that reads it.
    pub fn on<R>(
        &self,
        stream: &impl AsStream,
        launch: impl FnOnce(View<'_, T>) -> R,
    ) -> Result<R> {
        self.memory.lend(0, &self.shape, stream, launch)
    }

    /// As [`Self::on`], for work that writes it too.
    pub fn on_mut<R>(
        &mut self,
        stream: &impl AsStream,
        launch: impl FnOnce(ViewMut<'_, T>) -> R,
    ) -> Result<R> {
        let shape = self.shape;
        self.memory_mut().lend_mut(&shape, stream, launch)
    }

    fn memory_mut(&mut self) -> &mut Memory {
        Arc::get_mut(&mut self.memory).expect("a cached array is never borrowed mutably")
    }

    fn readable(&self) -> ReadableArray<'_, T> {
        ReadableArray::new(&self.memory, 0, &self.shape)
    }

    fn write_operation(&mut self, name: &'static str) -> Operation<'_> {
        let device = self.device().clone();
        let bytes = self.memory.len();
        Operation { name, bytes, device, source: None, target: Some(self.memory_mut()) }
    }
}

impl<T: Element> ReadableArray<'_, T> {
    pub fn copy_to(&self, target: &mut Array<T>, stream: &impl AsStream) -> Result<Pending<()>> {
        check_lengths(self.len(), target.len())?;
        let source_device = self.memory.device();
        let target_device = target.device();
        // A host stream cannot reach a GPU.
        let runs_on_target = source_device.is_host()
            || (!target_device.is_host() && queue_of(target_device, stream).is_ok());
        let device = if runs_on_target { target_device } else { source_device }.clone();
        let peer = if runs_on_target { source_device } else { target_device };
        let queue = queue_of(&device, stream)?;
        device.backend().enable_peer_access(peer.backend());
        let to = target.memory.address();
        // SAFETY: both ranges have the same length and are lent, and the target is borrowed mutably.
        let copy = || unsafe { queue.copy(to, self.address, self.bytes()) };
        let target = Some(target.memory_mut());
        Operation { device, target, ..self.read_operation("copy", self.bytes()) }.run(
            &*queue,
            copy,
            || (),
        )
    }
}

impl<T: Element> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({} {:?} on {})", T::DTYPE, self.shape, self.device())
    }
}
