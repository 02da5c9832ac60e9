//! Memory and semaphores of the caller's, as the back ends see them, and what a copy needs of such memory.

use std::fmt;
use std::os::fd::OwnedFd;

use crate::{DType, Error, Result};

/// The elements of an array as a graphics API counts them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Volume {
    pub dtype: DType,
    pub width: usize,
    pub height: usize,
    pub depth: usize,
}

impl Volume {
    /// The last dimension is the width, the one before it the height, and all others together the depth.
    pub fn of(dtype: DType, shape: &[usize]) -> Self {
        let mut lens = shape.iter().rev().copied();
        let width = lens.next().unwrap_or(1);
        let height = lens.next().unwrap_or(1);
        Self { dtype, width, height, depth: lens.fold(1, usize::saturating_mul) }
    }

    pub fn row_bytes(self) -> usize {
        self.width * self.dtype.size()
    }

    pub fn rows(self) -> usize {
        self.height * self.depth
    }

    /// Fails unless an image of the target has the same type and size.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub fn check_matches(self, image: Self) -> Result<()> {
        if self == image {
            return Ok(());
        }
        Err(Error::InvalidArgument(format!("the values are {self}, but the target is {image}")))
    }

    /// The bytes from one row to the next, if the rows fit `buffer`.
    pub fn row_pitch_in(self, buffer: BufferLayout) -> Result<usize> {
        let row_pitch = buffer.row_pitch.unwrap_or(self.row_bytes());
        let before_last_row = row_pitch.saturating_mul(self.rows().saturating_sub(1));
        let needed_bytes = before_last_row.saturating_add(self.row_bytes());
        let fault = if row_pitch < self.row_bytes() {
            format!("a row has {} bytes, but the target's pitch is {row_pitch}", self.row_bytes())
        } else if needed_bytes > buffer.bytes {
            format!("they need {needed_bytes} bytes, but the target has {}", buffer.bytes)
        } else {
            return Ok(row_pitch);
        };
        Err(Error::InvalidArgument(format!("the values are {self}: {fault}")))
    }
}

impl fmt::Display for Volume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dtype, width, height, depth } = self;
        write!(f, "{dtype}, {width} wide, {height} high and {depth} deep")
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct BufferLayout {
    pub bytes: usize,
    /// `None` if the rows follow one another without a gap.
    pub row_pitch: Option<usize>,
}

/// A `VkDeviceMemory` that Vulkan has exported, and where in it a buffer or an image is bound.
#[derive(Debug)]
#[non_exhaustive]
pub struct VulkanMemory {
    /// From `vkGetMemoryFdKHR`, with the handle type `OPAQUE_FD`.
    pub fd: OwnedFd,
    /// The `allocationSize` with which the memory was allocated.
    pub allocation_bytes: usize,
    /// Whether it was allocated with a `VkMemoryDedicatedAllocateInfo`.
    pub is_dedicated: bool,
    /// The `memoryOffset` at which the buffer or the image is bound.
    pub offset: usize,
}

impl VulkanMemory {
    /// Memory that is not dedicated, with its buffer or image at offset 0. Set those fields where they differ.
    pub fn new(fd: OwnedFd, allocation_bytes: usize) -> Self {
        Self { fd, allocation_bytes, is_dedicated: false, offset: 0 }
    }
}

/// What the caller says of a target.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) enum TargetHandle {
    Memory { address: usize, layout: BufferLayout },
    CudaArray(usize),
    VulkanBuffer { memory: VulkanMemory, layout: BufferLayout },
    VulkanImage { memory: VulkanMemory, volume: Volume, dimensions: usize, is_attachment: bool },
    GlBuffer { name: u32, row_pitch: Option<usize> },
    GlTexture { name: u32, kind: u32 },
}

/// The error of a back end that is no GPU.
pub(super) fn needs_cuda(what: &str) -> Error {
    Error::InvalidArgument(format!(
        "{what} needs a CUDA device; on the host, upload from `Field::as_slice`, or copy into mapped memory"
    ))
}
