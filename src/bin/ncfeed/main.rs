//! The `ncfeed` command. It uses the library's public API only.

mod atomic_file;
mod bench;
mod coordinates;
mod error;
#[path = "../../util/escape.rs"]
mod escape;
mod export;
mod index;
mod info;
mod json;
mod mean;
mod options;
mod region_options;
mod selected_steps;
/// The path at which the `format_escaped!` macro looks for its function.
mod util {
    pub(crate) use crate::escape;
}
mod diagnostics;
mod progress;
mod render;
mod series_options;
mod signals;
mod stations;
mod stats;
mod syntax;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::error::CommandError;
use crate::escape::format_escaped;

/// Streams NetCDF and Zarr climate data into GPU memory.
///
/// Set RUST_LOG=ncfeed=info to see which device and read path are used, and where time goes.
#[derive(Parser)]
#[command(name = "ncfeed", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Describe a series: its files, variables, coordinates, steps and read path
    Info(info::Args),
    /// Print the minimum, mean, maximum and missing count of each step, or the value at each station
    Stats(stats::Args),
    /// Write steps to a NetCDF file, or to a NumPy file shaped [steps, ...frame]
    Export(export::Args),
    /// Average over time, such as by month, and write the means to a NetCDF file
    Mean(mean::Args),
    /// Draw a map or a section of a variable as a PNG, or its steps as an animated GIF
    Render(render::Args),
    /// Measure how fast a variable streams to a kernel that reads every value
    Bench(bench::Args),
    /// Save the headers, times and chunk tables of a series in one file, which opens in its place
    Index(index::Args),
    /// Print the script with which a shell completes this command
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    diagnostics::init_log();
    let mut out = BufWriter::new(io::stdout().lock());
    let result = diagnostics::catch_panics(|| run(&mut out));
    match result.and(out.flush().map_err(CommandError::Stdout)) {
        Ok(()) => ExitCode::SUCCESS,
        // The pipe's consumer has read all that it wants, as with `| head`.
        Err(CommandError::Stdout(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            // There is nowhere left to report a failure to write to stderr.
            drop(writeln!(io::stderr(), "{}", format_escaped!("error: {error}")));
            error.exit_code()
        }
    }
}

fn run(out: &mut impl Write) -> Result<(), CommandError> {
    // clap would need the text before it parses, and every command would then start the driver.
    if Cli::try_parse().is_err_and(|error| error.kind() == ErrorKind::DisplayVersion) {
        let version = Cli::command().render_version();
        return Ok(writeln!(out, "{version}{}", ncfeed::Device::cuda_report())?);
    }
    let Cli { command } = diagnostics::parse_or_exit();
    match command {
        Command::Info(args) => info::run(&args, out),
        Command::Stats(args) => stats::run(&args, out),
        Command::Export(args) => export::run(&args),
        Command::Mean(args) => mean::run(&args, out),
        Command::Render(args) => render::run(&args, out),
        Command::Bench(args) => bench::run(&args, out),
        Command::Index(args) => index::run(&args, out),
        Command::Completions { shell } => {
            // The generator would panic on a failed write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ncfeed", &mut script);
            Ok(out.write_all(&script)?)
        }
    }
}
