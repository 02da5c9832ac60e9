//! `ncfeed index`: writes an index, or brings one up to date.

use std::io::Write;
use std::path::PathBuf;

use crate::error::CommandError;
use crate::series_options::SeriesOptions;

#[derive(clap::Args)]
pub struct Args {
    /// The index, a path or a bucket's URL; if it exists, only new and changed files are scanned
    #[arg(short, long, value_name = "X.ncfeed")]
    out: PathBuf,

    #[command(flatten)]
    series: SeriesOptions,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    let series = args.series.open(|builder, paths| builder.index(paths, &args.out))?;
    Ok(writeln!(out, "indexed {} file(s)", series.paths().len())?)
}
