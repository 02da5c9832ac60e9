//! A loader's options, and the one policy that chooses between the CPU and the GPU.

use super::host_limits::HostLimits;
use crate::codec::GpuKernel;
use crate::util::names::named;

/// About what a core inflates in the time of the GPU's shortest launch.
const CORE_BYTES_PER_LAUNCH: usize = 1 << 20;

/// Where deflate, zstd and LZ4 are decompressed. All choices give the same values and, unless checksums are
/// waived, the same errors.
///
/// It prints as, and parses from, `auto`, `cpu` or `gpu`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Inflate {
    /// On the GPU, unless the cores would be as fast. Idle cores help whenever the GPU falls
    /// behind.
    #[default]
    Auto,
    /// On the CPU, which takes no scratch memory on the device.
    Cpu,
    /// On the device, for every chunk that fits the memory budget. The host back end's
    /// streams stand in for a GPU.
    Gpu,
}

named!(Inflate, "place to inflate": Auto = "auto", Cpu = "cpu", Gpu = "gpu");

/// What the caller asked for, or the defaults.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LoaderOptions {
    /// The cores to keep busy, and so the number of decompress threads.
    pub threads: usize,
    /// The most reads in flight, and so the number of fetch threads.
    pub reads: usize,
    /// The most requests in transit, if any of the files is remote.
    pub remote_requests: Option<usize>,
    pub inflate: Inflate,
    /// Whether the device inflates with hardware of its own. The host back end uses the same cores.
    pub has_gpu: bool,
    /// How many spans of a chunk the device inflates at the same time.
    pub resident_spans: usize,
    /// How many loaders share the machine's pinned memory.
    pub loaders_on_node: usize,
    pub host_limits: HostLimits,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Processor {
    Cpu,
    Gpu,
}

/// The chunks for which a processor is chosen.
#[derive(Clone, Copy)]
pub(super) struct Chunks {
    /// The GPU's kernel for their codecs, if it has one, and memory for their size.
    pub kernel: Option<GpuKernel>,
    /// How many such chunks could be decompressed at the same time.
    pub concurrent: usize,
    /// The bytes that one of them is inflated to.
    pub bytes_each: usize,
}

/// How busy the two processors are.
#[derive(Clone, Copy)]
pub(super) struct Backlog {
    /// Whether chunks are waiting longer for the GPU than a core would take for them.
    pub gpu_is_behind: bool,
    pub idle_cores: usize,
}

impl LoaderOptions {
    /// Chooses what decompresses `chunks`. Sizing asks whether the GPU is worth any scratch, and
    /// `Fetcher::submit` asks for each chunk.
    pub(super) fn choose_processor(&self, chunks: Chunks) -> Processor {
        let Some(kernel) = chunks.kernel else { return Processor::Cpu };
        let chunks_per_core = chunks.concurrent.div_ceil(self.threads);
        let cores_finish_first = match kernel {
            // A launch of smaller chunks is shorter, so each core has time for only one.
            GpuKernel::Inflate | GpuKernel::Lz4 => {
                chunks_per_core <= 1 && chunks.bytes_each <= CORE_BYTES_PER_LAUNCH
            }
            // A launch lasts as long as one warp takes for a zstd block, however few there are.
            GpuKernel::Zstd => {
                chunks_per_core.saturating_mul(chunks.bytes_each) <= CORE_BYTES_PER_LAUNCH
            }
        };
        match self.inflate {
            Inflate::Cpu => Processor::Cpu,
            Inflate::Auto if !self.has_gpu || cores_finish_first => Processor::Cpu,
            Inflate::Auto | Inflate::Gpu => Processor::Gpu,
        }
    }

    /// Whether the cores should take chunks for which the GPU was chosen. `Fetcher::fetch` asks just before
    /// it reads them. `backlog` takes a lock, so it is called only if the answer depends on it.
    pub(super) fn cores_should_help(&self, backlog: impl FnOnce() -> Backlog) -> bool {
        if self.inflate != Inflate::Auto {
            return false;
        }
        let Backlog { gpu_is_behind, idle_cores } = backlog();
        // A quarter of the cores must keep fetching, or the GPU's next launch is half empty.
        gpu_is_behind && idle_cores > self.threads / 4
    }
}

#[cfg(test)]
mod tests {
    use super::Processor::{Cpu, Gpu};
    use super::*;

    const AUTO: LoaderOptions = LoaderOptions {
        threads: 8,
        reads: 8,
        remote_requests: None,
        inflate: Inflate::Auto,
        has_gpu: true,
        resident_spans: 528,
        loaders_on_node: 1,
        host_limits: HostLimits::for_budget(4 << 30),
    };
    const MANY: Chunks =
        Chunks { kernel: Some(GpuKernel::Inflate), concurrent: 9, bytes_each: 200_000 };

    #[test]
    fn auto_takes_the_gpu_for_more_chunks_than_cores() {
        assert_eq!(AUTO.choose_processor(MANY), Gpu);
        assert_eq!(AUTO.choose_processor(Chunks { concurrent: 8, ..MANY }), Cpu);
        assert_eq!(LoaderOptions { has_gpu: false, ..AUTO }.choose_processor(MANY), Cpu);
    }

    #[test]
    fn auto_takes_the_gpu_for_one_large_chunk() {
        let large = Chunks { concurrent: 1, bytes_each: 4_000_000, ..MANY };
        assert_eq!(AUTO.choose_processor(large), Gpu);
    }

    #[test]
    fn auto_leaves_zstd_to_the_cores_until_each_has_more_than_a_launch_takes() {
        let choose = |concurrent, bytes_each| {
            AUTO.choose_processor(Chunks { kernel: Some(GpuKernel::Zstd), concurrent, bytes_each })
        };
        assert_eq!([choose(32, 128 << 10), choose(1000, 128 << 10)], [Cpu, Gpu]);
        assert_eq!([choose(1, 1 << 20), choose(1, 12 << 20)], [Cpu, Gpu]);
    }

    #[test]
    fn only_under_auto_idle_cores_help_a_gpu_that_is_behind() {
        let help = |gpu_is_behind, idle_cores| {
            AUTO.cores_should_help(|| Backlog { gpu_is_behind, idle_cores })
        };
        assert_eq!([help(false, 8), help(true, 2), help(true, 3)], [false, false, true]);
        assert!(
            !LoaderOptions { inflate: Inflate::Gpu, ..AUTO }.cores_should_help(|| unreachable!())
        );
    }

    #[test]
    fn a_fixed_choice_holds_for_every_chunk_that_suits_it() {
        let choose = |inflate, chunks| {
            LoaderOptions { inflate, has_gpu: false, ..AUTO }.choose_processor(chunks)
        };
        assert_eq!(choose(Inflate::Cpu, MANY), Cpu);
        assert_eq!(choose(Inflate::Gpu, Chunks { concurrent: 1, ..MANY }), Gpu);
        assert_eq!(choose(Inflate::Gpu, Chunks { kernel: None, ..MANY }), Cpu);
    }
}
