//! The zstd kernel's jobs and its launch. kernels/zstd.cuh explains it.

mod job;
mod kernel;

pub(super) use self::job::ZstdJob;
pub(super) use self::kernel::ZstdKernel;
