//! A loader's options, and the one function that chooses between the CPU and the GPU.

use super::host_limits::HostLimits;
use crate::util::names::named;

/// About what a core inflates in the time of the GPU's shortest launch.
const CORE_BYTES_PER_LAUNCH: usize = 1 << 20;

/// Where deflate and LZ4 are decompressed. All choices give the same values and, unless checksums are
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
    /// Whether the GPU has a kernel for their codecs, and memory for their size.
    pub gpu_can_inflate: bool,
    /// How many such chunks could be decompressed at the same time.
    pub concurrent: usize,
    /// The bytes that one of them is inflated to.
    pub bytes_each: usize,
}

/// How busy the two processors are.
#[derive(Clone, Copy, Default)]
pub(super) struct Backlog {
    /// Whether chunks are waiting longer for the GPU than a core would take for them.
    pub gpu_is_behind: bool,
    pub idle_cores: usize,
}

impl LoaderOptions {
    /// Chooses what decompresses `chunks`. `backlog` may block, so it is called only if the choice
    /// depends on it.
    ///
    /// There are three callers. Sizing asks whether the GPU is worth any scratch. `Fetcher::submit`
    /// asks for each chunk. `Fetcher::fetch` asks again just before the read, and alone passes a
    /// real backlog.
    pub(super) fn choose_processor(
        &self,
        chunks: Chunks,
        backlog: impl FnOnce() -> Backlog,
    ) -> Processor {
        let cores_finish_first =
            chunks.concurrent <= self.threads && chunks.bytes_each <= CORE_BYTES_PER_LAUNCH;
        match self.inflate {
            _ if !chunks.gpu_can_inflate => Processor::Cpu,
            Inflate::Cpu => Processor::Cpu,
            Inflate::Gpu => Processor::Gpu,
            Inflate::Auto if !self.has_gpu => Processor::Cpu,
            Inflate::Auto if cores_finish_first => Processor::Cpu,
            Inflate::Auto => {
                let Backlog { gpu_is_behind, idle_cores } = backlog();
                // A quarter of the cores must keep fetching, or the GPU's next launch is half empty.
                let cores_can_help = idle_cores > self.threads / 4;
                if gpu_is_behind && cores_can_help { Processor::Cpu } else { Processor::Gpu }
            }
        }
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
    const MANY: Chunks = Chunks { gpu_can_inflate: true, concurrent: 9, bytes_each: 200_000 };

    #[test]
    fn auto_takes_the_gpu_for_more_chunks_than_cores_and_lets_idle_cores_help() {
        let with_backlog = |gpu_is_behind, idle_cores| {
            AUTO.choose_processor(MANY, || Backlog { gpu_is_behind, idle_cores })
        };
        assert_eq!(
            [with_backlog(false, 8), with_backlog(true, 2), with_backlog(true, 3)],
            [Gpu, Gpu, Cpu]
        );
        assert_eq!(AUTO.choose_processor(Chunks { concurrent: 8, ..MANY }, || unreachable!()), Cpu);
        let on_host = LoaderOptions { has_gpu: false, ..AUTO };
        assert_eq!(on_host.choose_processor(MANY, || unreachable!()), Cpu);
    }

    #[test]
    fn auto_takes_the_gpu_for_one_large_chunk() {
        let large = Chunks { concurrent: 1, bytes_each: 4_000_000, ..MANY };
        assert_eq!(AUTO.choose_processor(large, Backlog::default), Gpu);
    }

    #[test]
    fn a_fixed_choice_holds_for_every_chunk_that_suits_it() {
        let choose = |inflate, chunks| {
            LoaderOptions { inflate, has_gpu: false, ..AUTO }
                .choose_processor(chunks, || unreachable!())
        };
        assert_eq!(choose(Inflate::Cpu, MANY), Cpu);
        assert_eq!(choose(Inflate::Gpu, Chunks { concurrent: 1, ..MANY }), Gpu);
        assert_eq!(choose(Inflate::Gpu, Chunks { gpu_can_inflate: false, ..MANY }), Cpu);
    }
}
