//! Copies fields one after another into one array.

use bytemuck::{Pod, Zeroable};

use crate::device::{Kernel, Memory, Pass};
use crate::{Field, Result, Stream};

/// Bytes for each thread block: `GATHER_GROUP_BYTES` in kernels/gather.cuh.
const THREAD_BLOCK_BYTES: u64 = 32768;
/// The most copies in one launch, whose arguments list them: `GATHER_COPIES` in kernels/gather.cuh.
const MAX_COPIES: usize = 64;

/// Queues the copies to `target`, from byte `offset` on.
///
/// # Safety
/// Nothing else may read or write that part of `target` until the copies have run. In particular,
/// none of the fields may lie there.
pub(crate) unsafe fn gather(
    fields: &[Field<'_>],
    target: &Memory,
    offset: usize,
    stream: &Stream,
) -> Result<()> {
    let mut memories = vec![target];
    let mut copies = Vec::new();
    let mut end = offset;
    for (memory, bytes) in
        fields.iter().map(Field::memory_range).filter(|(_, bytes)| !bytes.is_empty())
    {
        copies.push(GatherCopy {
            source: (memory.address() + bytes.start) as u64,
            target: (target.address() + end) as u64,
            bytes: bytes.len() as u64,
            first_thread_block: 0,
        });
        end += bytes.len();
        if !memories.iter().any(|known| std::ptr::eq(*known, memory)) {
            memories.push(memory);
        }
    }
    assert!(end <= target.len(), "fields are gathered outside their target");
    let launch = |copies: &[GatherCopy]| {
        // SAFETY: all ranges lie in their allocations, which are lent to the stream, and the caller
        // keeps all other access away from the target.
        unsafe { stream.queue().launch(Box::new(GatherKernel::new(copies))) }
    };
    Memory::lend_all(&memories, stream.queue(), || copies.chunks(MAX_COPIES).try_for_each(launch))?
}

/// `Stretch` in kernels/gather.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GatherCopy {
    source: u64,
    target: u64,
    bytes: u64,
    first_thread_block: u64,
}

/// `GatherArgs` in kernels/gather.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GatherArgs {
    copies: [GatherCopy; MAX_COPIES],
    count: u64,
}

struct GatherKernel {
    args: GatherArgs,
    thread_blocks: u64,
}

impl GatherKernel {
    fn new(copies: &[GatherCopy]) -> Self {
        let mut kernel = Self {
            args: GatherArgs { count: copies.len() as u64, ..GatherArgs::zeroed() },
            thread_blocks: 0,
        };
        for (entry, copy) in kernel.args.copies.iter_mut().zip(copies) {
            *entry = GatherCopy { first_thread_block: kernel.thread_blocks, ..*copy };
            kernel.thread_blocks += copy.bytes.div_ceil(THREAD_BLOCK_BYTES);
        }
        kernel
    }
}

impl Kernel for GatherKernel {
    fn passes(&self) -> Vec<Pass> {
        vec![Pass::new("gather", self.thread_blocks as u32)]
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        for copy in &self.args.copies[..self.args.count as usize] {
            // SAFETY: the caller keeps both ranges alive, and the target free of other access.
            unsafe {
                (copy.target as *mut u8)
                    .copy_from_nonoverlapping(copy.source as *const u8, copy.bytes as usize)
            };
        }
    }
}
