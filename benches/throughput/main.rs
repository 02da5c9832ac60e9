//! ncfeed beside its peers and the machine's limits, on six synthetic series, in one run.
//!
//! Rates are GB/s of decoded `f32`, from a warm page cache. Each is the median of several runs
//! that alternate with its limit's, so that a noisy neighbour slows both. `Part` lists what is
//! measured.

mod caching;
mod cores;
mod counting;
mod describing;
#[path = "../../examples/support/dot.rs"]
mod dot;
mod files;
mod folding;
mod inflating;
mod limits;
mod loading;
mod opening;
mod peers;
mod playing;
mod storage;
mod streaming;
mod targets;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use ncfeed::{Device, Field, GpuBufferBuilder};

use crate::targets::Targets;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SERIES: [&str; 6] = ["merra2", "cmip6", "era5", "cds", "raw", "packed"];
const DEFLATED: [&str; 4] = ["merra2", "cmip6", "era5", "cds"];

#[derive(Parser)]
struct Args {
    /// Which series to stream [default: all]
    #[arg(value_parser = SERIES)]
    series: Vec<String>,
    /// What to measure, separated by commas
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "files,peers,kernels,choices,neighbour,latency,cold,frames,loader,seeks,counts,folds,transfers,cache,open,info"
    )]
    parts: Vec<Part>,
    /// Where the series are kept; those that are missing are written
    #[arg(long, default_value = "target/bench-series")]
    dir: PathBuf,
    /// The size of series that are written: 1 is 11 GB in all
    #[arg(long, default_value = "1")]
    scale: String,
    #[arg(long, default_value = "auto")]
    device: Device,
    #[arg(long, default_value = "5")]
    runs: std::num::NonZeroUsize,
    /// The least length of a run
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// How many whole files are in flight
    #[arg(long, default_value_t = 12)]
    slots: usize,
    /// Passed by `cargo bench`, and not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Whole files on all cores and on four, beside the machine's limits
    Files,
    /// The table of `files`, which must come before, with what a user would pick instead
    Peers,
    /// The inflate kernel beside nvCOMP, and the decode kernel beside a copy
    Kernels,
    /// Whole files under each choice of where to inflate
    Choices,
    /// What loading costs a kernel that runs beside it
    Neighbour,
    /// Whole files with 5 ms added to every read
    Latency,
    /// Whole files that are not in the page cache, beside the disk's own rate
    Cold,
    /// Frames beside whole files: in order, shuffled, and with a slow consumer
    Frames,
    /// Python's loader beside Rust, and beside PyTorch's own
    Loader,
    /// Seeks to cold steps, under each choice of where to inflate
    Seeks,
    /// Chunks decoded, bytes read and memory held
    Counts,
    /// A dot product under each transfer, beside memcpy and the bus; and its overlap with compute
    Folds,
    /// Whole files of raw and merra2 under each transfer
    Transfers,
    /// Two passes through a device cache
    Cache,
    /// The time to open archives of many files
    Open,
    /// The time of `ncfeed info` on many variables and on many small files, beside libnetcdf
    Info,
}

fn main() -> Result<()> {
    env_logger::init();
    let args = Args::parse();
    if !args.bench {
        return Ok(());
    }
    let is_chosen =
        |name: &&str| args.series.is_empty() || args.series.iter().any(|own| own == name);
    let (names, mut targets) =
        (SERIES.into_iter().filter(is_chosen).collect::<Vec<_>>(), Targets::default());
    println!(
        "{} ({}), {} cores",
        args.device,
        args.device.name(),
        std::thread::available_parallelism()?
    );
    let deflated: Vec<_> = names.iter().copied().filter(|own| DEFLATED.contains(own)).collect();
    let mut rows = Vec::new();
    for part in &args.parts {
        match part {
            Part::Files => rows = files::measure(&args, &names, &mut targets)?,
            Part::Peers => peers::compare(&args, &rows)?,
            Part::Kernels | Part::Choices | Part::Neighbour if args.device.is_host() => {}
            Part::Kernels => inflating::measure_kernels(&args, &names, &deflated, &mut targets)?,
            Part::Choices => inflating::compare_choices(&args, &deflated, &mut targets)?,
            Part::Neighbour => inflating::measure_neighbour(&args, &deflated)?,
            Part::Latency => storage::measure_latency(&args, &names, &mut targets)?,
            Part::Cold => storage::measure_cold(&args, &names, &mut targets)?,
            Part::Frames => playing::measure(&args, &names, &mut targets)?,
            Part::Loader => loading::measure(&args, &names, &mut targets)?,
            Part::Seeks => playing::measure_seeks(&args, &deflated, &mut targets)?,
            Part::Counts => counting::measure(&args, &mut targets)?,
            Part::Folds => folding::measure(&args, &mut targets)?,
            Part::Transfers => streaming::compare_transfers(&args)?,
            Part::Cache => caching::measure(&args, &mut targets)?,
            Part::Open => opening::measure(&args, &mut targets)?,
            Part::Info => describing::measure(&args, &mut targets)?,
        }
    }
    targets.report()
}

impl Args {
    /// Where a series is. It is written if it is missing.
    fn folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.dir.join(name);
        run_generator("benches/workloads.py", &folder, &self.dir, &[&self.scale, name])?;
        Ok(folder)
    }

    fn duration(&self) -> Result<Duration> {
        Ok(Duration::try_from_secs_f64(self.seconds)?)
    }

    fn ring(&self, builder: GpuBufferBuilder) -> GpuBufferBuilder {
        builder.device(self.device.clone()).slots(self.slots)
    }
}

fn python() -> Command {
    Command::new(std::env::var("PYTHON").unwrap_or("python3".into()))
}

/// Runs `script` on `out` and `arguments`, unless the folder that it would write exists.
fn run_generator(script: &str, folder: &Path, out: &Path, arguments: &[&str]) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    eprintln!("writing {}", folder.display());
    match python().arg(script).arg(out).args(arguments).status() {
        Ok(status) if status.success() => Ok(()),
        _ => Err("writing it needs Python with numpy, netCDF4 and h5py; `make bench` sets that up"
            .into()),
    }
}

fn bytes_of(field: &Field<'_>) -> usize {
    field.shape().iter().product::<usize>() * field.dtype().size()
}

/// Sorts the runs too.
fn median(runs: &mut [f64]) -> f64 {
    runs.sort_by(f64::total_cmp);
    runs[runs.len() / 2]
}

/// Takes each measurement in turn, round after round. Returns the results of each, in rising order.
fn alternate<const N: usize>(
    args: &Args,
    mut measure: impl FnMut(usize) -> Result<f64>,
) -> Result<[Vec<f64>; N]> {
    let mut results = [const { Vec::new() }; N];
    for turn in 0..N * args.runs.get() {
        results[turn % N].push(measure(turn % N)?);
    }
    results.iter_mut().for_each(|runs| runs.sort_by(f64::total_cmp));
    Ok(results)
}

/// The medians of [`alternate`].
fn medians<const N: usize>(
    args: &Args,
    measure: impl FnMut(usize) -> Result<f64>,
) -> Result<[f64; N]> {
    Ok(alternate(args, measure)?.map(|mut runs| median(&mut runs)))
}
