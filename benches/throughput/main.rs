//! ncfeed beside the library path and the machine's limits, on six synthetic series, in one run.
//!
//! Rates are GB/s of decoded `f32`, from a warm page cache. Each is the median of several runs
//! that alternate with its limit's, so that a noisy neighbour slows both. Then `Frames` are held
//! against whole files, the transfers against each other, and archives of many files are opened.

mod caching;
mod counting;
#[path = "../../examples/support/dot.rs"]
mod dot;
mod folding;
mod limits;
mod opening;
mod playing;
mod streaming;
mod targets;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use ncfeed::{Device, Field, GpuBufferBuilder, Reader, Series};

use crate::limits::Stored;
use crate::streaming::{Launch, Streamer};
use crate::targets::Targets;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SERIES: [&str; 6] = ["merra2", "cmip6", "era5", "cds", "raw", "packed"];
const PINNED_TARGET_MIB: f64 = 512.0;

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
        default_value = "files,frames,seeks,counts,folds,transfers,cache,open"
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
    #[arg(long, default_value_t = 3)]
    slots: usize,
    /// Passed by `cargo bench`, and not by `cargo test`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Whole files, beside the library path and the machine's limits
    Files,
    /// Frames beside whole files: in order, shuffled, and with a slow consumer
    Frames,
    /// Seeks to cold steps of merra2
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
}

/// Medians for one series.
struct Row {
    name: String,
    ncfeed: f64,
    library: f64,
    limit: f64,
    compressed: bool,
    pinned: u64,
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
    for part in &args.parts {
        match part {
            Part::Files => stream(&args, &names, &mut targets)?,
            Part::Frames => playing::measure(&args, &names, &mut targets)?,
            Part::Seeks => playing::measure_seeks(&args, &mut targets)?,
            Part::Counts => counting::measure(&args, &mut targets)?,
            Part::Folds => folding::measure(&args, &mut targets)?,
            Part::Transfers => streaming::compare_transfers(&args)?,
            Part::Cache => caching::measure(&args, &mut targets)?,
            Part::Open => opening::measure(&args, &mut targets)?,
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

    fn ring(&self, builder: GpuBufferBuilder) -> GpuBufferBuilder {
        builder.device(self.device.clone()).slots(self.slots)
    }
}

fn stream(args: &Args, names: &[&str], targets: &mut Targets) -> Result<()> {
    let (threads, duration) =
        (std::thread::available_parallelism()?.get(), Duration::try_from_secs_f64(args.seconds)?);
    let folders: Vec<PathBuf> =
        names.iter().map(|name| args.folder(name)).collect::<Result<_>>()?;
    if !args.device.is_host() {
        println!("the bus, pinned to device: {:.1} GB/s", limits::bus(&args.device, duration)?);
    }
    println!(
        "\n| series | ncfeed | range | library path | limit | what the limit is | set-up | pinned |"
    );
    println!("|---|--:|--:|--:|--:|---|--:|--:|");
    let measure =
        |(name, folder): (&&str, &PathBuf)| measure(args, name, folder, threads, duration);
    let rows: Vec<Row> = names.iter().zip(&folders).map(measure).collect::<Result<_>>()?;
    add_targets(&rows, &args.device, targets);
    Ok(())
}

/// Runs `script` on `out` and `arguments`, unless the folder that it would write exists.
fn run_generator(script: &str, folder: &Path, out: &Path, arguments: &[&str]) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    eprintln!("writing {}", folder.display());
    let python = std::env::var("PYTHON").unwrap_or("python3".into());
    match Command::new(python).arg(script).arg(out).args(arguments).status() {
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

fn measure(
    args: &Args,
    name: &str,
    folder: &Path,
    threads: usize,
    duration: Duration,
) -> Result<Row> {
    let mut ours = Streamer::new(folder, Reader::Direct, |ring| args.ring(ring))?;
    let mut library =
        Streamer::new(folder, Reader::Library, |ring| args.ring(ring).slots(args.slots.min(2)))?;
    if ours.first_file()? != library.first_file()? {
        return Err(format!("{name}: the two read paths disagree").into());
    }
    let mut stored = Stored::new(&Series::open(folder)?, &args.device, threads)?;
    stored.warm_the_page_cache()?;

    let mut rates = [const { Vec::new() }; 3];
    for _ in 0..args.runs.get() {
        rates[0].push(ours.rate(duration, Launch::PerFile)?);
        rates[1].push(library.rate(duration, Launch::PerFile)?);
        rates[2].push(stored.rate(duration)?);
    }
    let [ncfeed, library, limit] = rates.each_mut().map(|runs| median(runs));
    let (slowest, fastest, pinned) =
        (rates[0][0], rates[0][args.runs.get() - 1], ours.metrics().pinned_bytes());
    let what = match stored.is_compressed() {
        true => "pread + libdeflate".into(),
        false => format!(
            "page cache to pinned ({:.1} within the CPU's caches)",
            stored.cached_rate(duration)?
        ),
    };
    println!(
        "| {name} | {ncfeed:.2} | {slowest:.2}-{fastest:.2} | {library:.2} | {limit:.2} | {what} | {} ms | {} MiB |",
        ours.setup.as_millis(),
        pinned >> 20
    );
    log::info!("{name}: {}", ours.metrics());
    Ok(Row {
        name: name.into(),
        ncfeed,
        library,
        limit,
        compressed: stored.is_compressed(),
        pinned,
    })
}

fn add_targets(rows: &[Row], device: &Device, targets: &mut Targets) {
    let raw = rows.iter().find(|row| row.name == "raw");
    for Row { name, ncfeed, library, limit, compressed, .. } in rows {
        match (&**name, device.is_host(), raw) {
            ("merra2", true, _) => targets.at_least("merra2 / library path", 4.0, ncfeed / library),
            (_, true, _) | ("packed", _, None) => {}
            ("packed", _, Some(raw)) => targets.at_least("packed / raw", 1.7, ncfeed / raw.ncfeed),
            _ => {
                let share = if *compressed { 0.8 } else { 0.7 };
                targets.at_least(&format!("{name} / limit"), share, ncfeed / limit);
            }
        }
    }
    let pinned = rows.iter().map(|row| row.pinned).max().unwrap_or(0);
    targets.under("pinned MiB", PINNED_TARGET_MIB, (pinned >> 20) as f64);
}
