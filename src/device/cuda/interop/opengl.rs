//! OpenGL's buffers and textures, which CUDA maps for the time of each copy.

use std::sync::Arc;

use super::copy::{ArrayTarget, BufferTarget, check_handle, stream_of};
use super::driver;
use crate::Result;
use crate::device::backend::{ForeignMemory, Queue};
use crate::device::cuda::context::Context;
use crate::device::cuda::status::check;
use crate::device::foreign::{BufferLayout, Volume};

/// Without `WRITE_DISCARD`, so that a copy that is refused, or that fills only a part, leaves the rest.
const REGISTER_FLAGS: u32 = 0;

pub(super) struct GlTarget {
    context: Arc<Context>,
    /// The `CUgraphicsResource`.
    resource: usize,
    kind: GlKind,
}

enum GlKind {
    Buffer { row_pitch: Option<usize> },
    Texture,
}

impl GlTarget {
    /// # Safety
    /// Both the CUDA context and the buffer's OpenGL context must be current.
    pub unsafe fn buffer(
        context: &Arc<Context>,
        name: u32,
        row_pitch: Option<usize>,
    ) -> Result<Self> {
        let mut resource = 0;
        // SAFETY: the same contract.
        let status =
            unsafe { driver::cuGraphicsGLRegisterBuffer(&mut resource, name, REGISTER_FLAGS) };
        check_handle(&format!("the OpenGL buffer {name}"), status)?;
        Ok(Self { context: Arc::clone(context), resource, kind: GlKind::Buffer { row_pitch } })
    }

    /// # Safety
    /// As for [`Self::buffer`].
    pub unsafe fn texture(context: &Arc<Context>, name: u32, kind: u32) -> Result<Self> {
        let mut resource = 0;
        // SAFETY: the same contract.
        let status =
            unsafe { driver::cuGraphicsGLRegisterImage(&mut resource, name, kind, REGISTER_FLAGS) };
        check_handle(&format!("the OpenGL texture {name} of the kind {kind:#x}"), status)?;
        Ok(Self { context: Arc::clone(context), resource, kind: GlKind::Texture })
    }

    /// # Safety
    /// The resource must be mapped while the result is used.
    unsafe fn mapped_memory(&self) -> Result<Box<dyn ForeignMemory>> {
        const OPERATION: &str = "finding OpenGL's memory";
        let mut handle = 0;
        let mut bytes = 0;
        // SAFETY: the same contract.
        unsafe {
            match self.kind {
                GlKind::Buffer { row_pitch } => {
                    check(
                        OPERATION,
                        driver::cuGraphicsResourceGetMappedPointer_v2(
                            &mut handle,
                            &mut bytes,
                            self.resource,
                        ),
                    )?;
                    let layout = BufferLayout { bytes, row_pitch };
                    Ok(Box::new(BufferTarget {
                        context: Arc::clone(&self.context),
                        address: handle,
                        layout,
                    }))
                }
                GlKind::Texture => {
                    check(
                        OPERATION,
                        driver::cuGraphicsSubResourceGetMappedArray(
                            &mut handle,
                            self.resource,
                            0,
                            0,
                        ),
                    )?;
                    Ok(Box::new(ArrayTarget::new(&self.context, handle)?))
                }
            }
        }
    }
}

impl ForeignMemory for GlTarget {
    unsafe fn copy_from(&self, source: usize, volume: Volume, queue: &dyn Queue) -> Result<()> {
        let _guard = self.context.enter()?;
        let stream = stream_of(queue);
        // SAFETY: the same contract. The memory is used only between the mapping and the unmapping.
        unsafe {
            check(
                "mapping OpenGL's memory",
                driver::cuGraphicsMapResources(1, &self.resource, stream),
            )?;
            let copied =
                self.mapped_memory().and_then(|memory| memory.copy_from(source, volume, queue));
            let unmapped = driver::cuGraphicsUnmapResources(1, &self.resource, stream);
            copied.and(check("unmapping OpenGL's memory", unmapped))
        }
    }
}

impl Drop for GlTarget {
    fn drop(&mut self) {
        // SAFETY: the resource is registered, and no copy has it mapped.
        let unregister = || unsafe { driver::cuGraphicsUnregisterResource(self.resource) };
        self.context.clean_up(|| check("giving OpenGL's memory back", unregister()));
    }
}
