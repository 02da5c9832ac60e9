//! Copies fields one after another into one array.

use bytemuck::{Pod, Zeroable};

use crate::device::{Kernel, Memory};
use crate::{Field, Result, Stream};

/// Bytes for each group of threads: `GATHER_GROUP_BYTES` in kernels/gather.cuh.
const GROUP_BYTES: u64 = 32768;
/// In one launch, whose arguments hold the table: `GATHER_COPIES` in kernels/gather.cuh.
const COPIES: usize = 64;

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
    let (mut memories, mut copies, mut end) = (vec![target], Vec::new(), offset);
    for (memory, bytes) in fields.iter().map(Field::place).filter(|(_, bytes)| !bytes.is_empty()) {
        let [source, target] =
            [memory.address() + bytes.start, target.address() + end].map(|at| at as u64);
        copies.push(Stretch { source, target, bytes: bytes.len() as u64, first_group: 0 });
        end += bytes.len();
        if !memories.iter().any(|known| std::ptr::eq(*known, memory)) {
            memories.push(memory);
        }
    }
    assert!(end <= target.len(), "fields are gathered outside their target");
    let launch = |copies: &[Stretch]| {
        // SAFETY: all ranges lie in their allocations, which are lent to the stream, and the caller
        // keeps all other access away from the target.
        unsafe { stream.queue().launch(Box::new(GatherKernel::new(copies))) }
    };
    Memory::lend_all(&memories, stream.queue(), || copies.chunks(COPIES).try_for_each(launch))?
}

/// `Stretch` in kernels/gather.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Stretch {
    source: u64,
    target: u64,
    bytes: u64,
    first_group: u64,
}

/// `GatherArgs` in kernels/gather.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Args {
    copies: [Stretch; COPIES],
    count: u64,
}

struct GatherKernel {
    args: Args,
    groups: u64,
}

impl GatherKernel {
    fn new(copies: &[Stretch]) -> Self {
        let mut kernel =
            Self { args: Args { count: copies.len() as u64, ..Args::zeroed() }, groups: 0 };
        for (entry, copy) in kernel.args.copies.iter_mut().zip(copies) {
            *entry = Stretch { first_group: kernel.groups, ..*copy };
            kernel.groups += copy.bytes.div_ceil(GROUP_BYTES);
        }
        kernel
    }
}

impl Kernel for GatherKernel {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn groups(&self) -> u32 {
        self.groups as u32
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        for copy in &self.args.copies[..self.args.count as usize] {
            // SAFETY: the caller keeps both ranges alive, and the target ours.
            unsafe {
                (copy.target as *mut u8)
                    .copy_from_nonoverlapping(copy.source as *const u8, copy.bytes as usize)
            };
        }
    }
}
