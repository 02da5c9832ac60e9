//! Launches an example's own kernel with cust.

use std::error::Error;

use cust::memory::DeviceCopy;
use cust::prelude::*;

const THREADS: u32 = 256;

pub struct Gpu {
    pub stream: Stream,
    module: Module,
    /// The primary context, which is the one that ncfeed uses. It goes last.
    _context: Context,
}

impl Gpu {
    pub fn open(fatbin: &[u8]) -> Result<Self, Box<dyn Error>> {
        let _context = Context::new(Device::get_device(0)?)?;
        let module = Module::from_fatbin(fatbin, &[])?;
        Ok(Self { stream: Stream::new(StreamFlags::DEFAULT, None)?, module, _context })
    }

    /// Queues a kernel with at least `threads` threads.
    ///
    /// # Safety
    /// `args` must be the kernel's one parameter, and its memory must be lent to the stream.
    pub unsafe fn launch(
        &self,
        name: &str,
        threads: usize,
        args: impl DeviceCopy,
    ) -> Result<(), Box<dyn Error>> {
        let (kernel, stream) = (self.module.get_function(name)?, &self.stream);
        let blocks = u32::try_from(threads)?.div_ceil(THREADS);
        // SAFETY: the same contract.
        Ok(unsafe { launch!(kernel<<<blocks, THREADS, 0, stream>>>(args)) }?)
    }
}
