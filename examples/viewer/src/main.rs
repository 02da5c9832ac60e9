//! The viewer's command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use ncfeed::{Device, Frames, Series};
use ncfeed_viewer::{Result, offscreen, window};

/// Plays a variable as a volume. Drag the sliders of time, level and colour range, or drag the
/// volume to turn it. Space plays and pauses, and the arrow keys go one step or level.
#[derive(Parser)]
struct Args {
    /// Files, folders or Zarr stores
    #[arg(default_value = "data/storm")]
    paths: Vec<PathBuf>,
    /// The variable to show
    #[arg(long, default_value = "U")]
    var: String,
    /// Where the series is loaded: auto, host or cuda:N
    #[arg(long, default_value = "auto")]
    device: Device,
    /// The memory budget in MiB
    #[arg(long)]
    memory: Option<usize>,
    /// The size of the picture in pixels
    #[arg(long, num_args = 2, value_names = ["WIDTH", "HEIGHT"], default_values_t = [960, 600])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=8192))]
    size: Vec<u32>,
    /// Opens no window, and writes a PNG of each step into this folder
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Opens no window, and measures the rate of play and the time of cold seeks
    #[arg(long, conflicts_with = "out")]
    measure: bool,
}

fn run(args: Args) -> Result<()> {
    let series = Series::builder().open(&args.paths)?;
    let mut builder =
        Frames::builder(&series).variables([&*args.var]).device(args.device).looping(true);
    if let Some(mebibytes) = args.memory {
        builder = builder.memory(mebibytes.saturating_mul(1 << 20));
    }
    let size = [args.size[0], args.size[1]];
    match args.out {
        Some(folder) => offscreen::write_pictures(builder.build()?, &args.var, size, &folder),
        None if args.measure => {
            offscreen::measure(builder.reuse_between_epochs(false).build()?, &args.var, size)
        }
        None => window::run(builder.build()?, &args.var, size),
    }
}

fn main() -> ExitCode {
    env_logger::init();
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
