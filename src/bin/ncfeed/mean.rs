//! `ncfeed mean`: averages over time on the device, and writes the means as NetCDF.

use std::io::Write;
use std::path::PathBuf;

use ncfeed::{Grouping, Means};

use crate::atomic_file::{AtomicFile, checked_extension};
use crate::error::CommandError;
use crate::escape::format_escaped;
use crate::options::Options;
use crate::progress;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// The steps to average together. Seasons, months, days and hours are pooled over all years
    #[arg(long, value_name = "all|year|season|month|dayofyear|hour|step", default_value_t)]
    by: Grouping,

    /// Also average over the grid, weighted by the area of each cell or by a variable
    #[arg(short, long, value_name = "area|VAR")]
    weights: Option<String>,

    /// Count each step alike at its own time, even if it has time bounds
    #[arg(long)]
    no_time_bounds: bool,

    /// The file to write; it is replaced atomically
    #[arg(short, long, value_name = "X.nc")]
    out: PathBuf,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    checked_extension(&args.out, &[".nc", ".nc4"])?;
    let series = args.options.open_series()?;
    let variables = args.options.variables(&series)?;
    args.options.region.report(&series, &variables)?;
    let (frames, steps) = args.options.frames_of_all(&series, &variables)?;
    let progress = progress::bar(steps.count());
    let mut builder = frames.mean().by(args.by).time_bounds(!args.no_time_bounds);
    if let Some(weights) = &args.weights {
        builder = builder.weights(weights.as_str());
    }
    let file = AtomicFile::create(&args.out, &series)?;
    let means = builder.compute_with_progress(|steps| progress.inc(steps as u64))?;
    file.write_by_path(|path| Ok(means.write_netcdf(path)?))?;
    drop(progress);
    Ok(writeln!(out, "{}", format_escaped!("{}: {}", args.out.display(), describe(&means)))?)
}

/// Such as `mean of T by month; 12 group(s) of 28 to 31 step(s); over time unweighted`.
fn describe(means: &Means) -> String {
    let counts = means.step_counts();
    let [fewest, most] =
        [counts.iter().min(), counts.iter().max()].map(|count| *count.unwrap_or(&0));
    let sizes = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
    let channels = means.channels().collect::<Vec<_>>().join(", ");
    let mut parts = vec![
        match means.grouping() {
            Grouping::All => format!("mean of {channels} over all steps"),
            grouping => format!("mean of {channels} by {grouping}"),
        },
        format!("{} group(s) of {sizes} step(s)", counts.len()),
    ];
    parts.extend(means.weights().map(|weights| format!("over the grid weighted by {weights}")));
    if means.grouping() != Grouping::Step {
        let weighting =
            if means.has_time_bounds() { "weighted by the time bounds" } else { "unweighted" };
        parts.push(format!("over time {weighting}"));
    }
    parts.join("; ")
}
