//! ncfeed beside its peers and the machine's limits, in one run.
//!
//! The series are six synthetic ones, unless options choose other layouts, other values or the
//! user's own files.
//!
//! Rates are GB/s of decoded `f32`, from a warm page cache. Each is the median of several runs
//! that alternate with its limit's, so that a noisy neighbour slows both. `Part` lists what is
//! measured.

mod absences;
mod caching;
mod cores;
mod counting;
mod defaults;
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
mod remote;
#[path = "../../tests/integration/remote/server.rs"]
#[allow(dead_code, reason = "only the tests make the server fail")]
mod server;
mod statistics;
mod storage;
mod streaming;
mod streams;
mod switching;
mod targets;
mod tokens;
mod values;
mod workloads;
mod zarr;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use clap::{Parser, ValueEnum};
use ncfeed::{Device, Field, GpuBufferBuilder};

use crate::targets::Targets;
use crate::workloads::{SYNTHETIC_KINDS, Workload};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// What is measured without `--parts`, if all series are among the six that have targets.
const STANDARD_PARTS: [Part; 18] = [
    Part::Files,
    Part::Peers,
    Part::Kernels,
    Part::Choices,
    Part::Neighbour,
    Part::Latency,
    Part::Cold,
    Part::Frames,
    Part::Statistics,
    Part::Loader,
    Part::Seeks,
    Part::Switches,
    Part::Counts,
    Part::Folds,
    Part::Transfers,
    Part::Cache,
    Part::Open,
    Part::Info,
];
/// The parts that take the user's files. They are the default for series without targets.
const GENERAL_PARTS: [Part; 2] = [Part::Defaults, Part::Values];

/// The parts that run only on request. Their targets hold for any series.
const REQUESTED_PARTS: [Part; 6] = [
    Part::Remote,
    Part::RemoteOpen,
    Part::Zarr,
    Part::RemoteZarr,
    Part::CodecKernels,
    Part::CodecChoices,
];

#[derive(Parser)]
struct Args {
    /// Which series to stream, each as LAYOUT or LAYOUT:VALUES [default: merra2 cmip6 era5 cds raw
    /// packed; with --real or --synthetic, era5; with only --files, none]
    ///
    /// The other layouts are ncar-levels, ncar-surface, cmip6-unshuffled, coarse, plain-hdf5, zstd
    /// and zstd-small, and the Zarr stores zarr-surface, zarr-13-levels, zarr-37-levels, zarr-raw,
    /// zarr-zstd, zarr-zstd-small, zarr-zstd-levels and zarr-sharded.
    /// VALUES is a field of --real or a synthetic kind. A layout without it is filled with each
    /// field of --real and each kind of --synthetic.
    #[arg(value_parser = workloads::parse_name)]
    series: Vec<String>,
    /// Your own series: a folder, a file or a quoted glob; may be repeated
    #[arg(long, value_name = "PATH")]
    files: Vec<PathBuf>,
    /// The variable of --files [default: the one data variable]
    #[arg(long, value_name = "V", requires = "files")]
    var: Option<String>,
    /// Real values to fill the layouts with: [NAME=]FILE:VARIABLE, a .npz of named fields, or
    /// NAME=FILE.npz for all of those joined into one; may be repeated
    #[arg(long, value_name = "SOURCE")]
    real: Vec<String>,
    /// Kinds of synthetic values to fill the layouts with, separated by commas
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = SYNTHETIC_KINDS)]
    synthetic: Vec<String>,
    /// What to measure, separated by commas [default: defaults and values; for the six standard
    /// series, all but those and the ones on request]
    #[arg(long, value_enum, value_delimiter = ',')]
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
    /// The series that the options above choose.
    #[arg(skip)]
    workloads: Vec<Workload>,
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
    /// Statistics with a tendency, beside plain streaming of the same steps
    Statistics,
    /// Python's loader beside Rust, and beside PyTorch's own
    Loader,
    /// Seeks to cold steps, under each choice of where to inflate
    Seeks,
    /// `Frames::switch` beside building the frames anew
    Switches,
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
    /// Series in a bucket on loopback, beside bare range requests, xarray and VirtualiZarr; only on request
    Remote,
    /// The time to scan a bucket of many objects, and to open its index; only on request
    RemoteOpen,
    /// Zarr stores and series of zstd on all cores and on four, beside TensorStore and zarr-python; only on request
    Zarr,
    /// Zarr stores in a bucket on loopback, and the time to open a very large one; only on request
    RemoteZarr,
    /// The LZ4 kernel and the zstd kernel beside nvCOMP; only on request
    CodecKernels,
    /// Series of LZ4 and of zstd, and seeks in them, under each choice of where to inflate; only on request
    CodecChoices,
    /// `ncfeed bench` with its defaults on all cores and on four, beside PyTorch and the limits
    Defaults,
    /// How hard the values are to inflate: libdeflate on one core, and deflate's tokens
    Values,
    /// Write the series, and measure nothing
    Write,
}

fn main() -> ExitCode {
    env_logger::init();
    let args = Args::parse();
    if args.bench
        && let Err(error) = run(args)
    {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(mut args: Args) -> Result<()> {
    args.workloads = workloads::choose(&args)?;
    let parts = args.chosen_parts()?;
    let names = args.names(|_| true);
    let deflated = args.names(Workload::has_deflated_layout);
    let mut targets = Targets::default();
    println!(
        "{} ({}), {} cores",
        args.device,
        args.device.name(),
        std::thread::available_parallelism()?
    );
    let mut rows = Vec::new();
    for part in parts {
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
            Part::Statistics => statistics::measure(&args, &names, &mut targets)?,
            Part::Loader => loading::measure(&args, &names, &mut targets)?,
            Part::Switches => switching::measure(&args, &names)?,
            Part::Seeks => playing::measure_seeks(&args, &deflated, &mut targets)?,
            Part::Counts => counting::measure(&args, &mut targets)?,
            Part::Folds => folding::measure(&args, &mut targets)?,
            Part::Transfers => streaming::compare_transfers(&args)?,
            Part::Cache => caching::measure(&args, &mut targets)?,
            Part::Open => opening::measure(&args, &mut targets)?,
            Part::Info => describing::measure(&args, &mut targets)?,
            Part::Remote => remote::measure_streaming(&args, &names, &mut targets)?,
            Part::RemoteOpen => remote::measure_opening(&args, &mut targets)?,
            Part::Zarr => zarr::measure_streaming(&args, &mut targets)?,
            Part::RemoteZarr => zarr::measure_remote(&args, &mut targets)?,
            Part::CodecKernels | Part::CodecChoices if args.device.is_host() => {}
            Part::CodecKernels => streams::measure_kernels(&args, &mut targets)?,
            Part::CodecChoices => streams::compare_choices(&args, &mut targets)?,
            Part::Defaults => defaults::measure(&args)?,
            Part::Values => values::measure(&args)?,
            Part::Write => names.iter().try_for_each(|name| args.folder(name).map(drop))?,
        }
    }
    if parts.iter().all(|part| GENERAL_PARTS.contains(part)) {
        return Ok(());
    }
    if !args.has_targets() && !parts.iter().all(|part| REQUESTED_PARTS.contains(part)) {
        println!("\nNo target is judged, because not all series are among the six standard ones.");
        return Ok(());
    }
    targets.report()
}

impl Args {
    fn has_targets(&self) -> bool {
        self.workloads.iter().all(Workload::has_targets)
    }

    fn chosen_parts(&self) -> Result<&[Part]> {
        if self.parts.is_empty() {
            return Ok(if self.has_targets() { &STANDARD_PARTS } else { &GENERAL_PARTS });
        }
        let are_general = self.parts.iter().all(|part| GENERAL_PARTS.contains(part));
        if !are_general && !self.files.is_empty() {
            return Err("only the parts `defaults` and `values` measure --files".into());
        }
        Ok(&self.parts)
    }

    fn names(&self, filter: impl Fn(&Workload) -> bool) -> Vec<&str> {
        let chosen = self.workloads.iter().filter(|workload| filter(workload));
        chosen.map(|workload| &*workload.name).collect()
    }

    /// Where a generated series is. It is written if it is missing.
    fn folder(&self, name: &str) -> Result<PathBuf> {
        let standard = workloads::standard(self, name);
        let chosen = self.workloads.iter().find(|workload| workload.name == name);
        Ok(chosen.unwrap_or(&standard).prepare(self)?.into())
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

/// The command that `NCFEED_BIN` names, or else the one that was built with the benchmark.
fn ncfeed_command() -> Result<Command> {
    let program = std::env::var_os("NCFEED_BIN");
    let program = program.or(option_env!("CARGO_BIN_EXE_ncfeed").map(Into::into));
    Ok(Command::new(program.ok_or("this part runs `ncfeed`, which needs the feature `cli`")?))
}

/// Runs `script` on `out` and `arguments`, unless the folder that it would write exists.
fn run_generator(script: &str, folder: &Path, out: &Path, arguments: &[&str]) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    eprintln!("writing {}", folder.display());
    match python().arg(script).arg(out).args(arguments).status() {
        Ok(status) if status.success() => Ok(()),
        _ => Err(
            "writing it needs Python with numpy, netCDF4, h5py and zarr; `make bench` sets that up"
                .into(),
        ),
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
