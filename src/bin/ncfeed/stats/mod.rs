//! `ncfeed stats`: statistics of each step, reduced on the device, or the value at each station.

mod station_rows;
mod summary_rows;
mod table;

use std::io::Write;

use indicatif::ProgressBar;
use ncfeed::VariableInfo;

use self::table::Table;
use crate::error::CommandError;
use crate::options::{Options, lossless_output};
use crate::progress;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// Print one JSON object for each row
    #[arg(short, long)]
    json: bool,

    /// Wait for the steps that a running program adds, up to the end of --steps or --to
    #[arg(short, long)]
    follow: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    let options = &args.options;
    let series = if args.follow { options.open_followed_series() } else { options.open_series() }?;
    let variables = options.variables(&series)?;
    if !args.json || options.region.is_approximate() {
        options.region.report(&series, &variables)?;
    }
    let mut table = Table::new(args.json, &variables);
    // Variables are read one after another, because their steps may differ. Following never ends, so it
    // takes them together.
    for group in variables.chunks(if args.follow { variables.len() } else { 1 }) {
        let channel = |variable: &VariableInfo| {
            options.channel(variable).output(lossless_output(variable)).treat_as_static(false)
        };
        let builder = match args.follow {
            true => options.followed_frames(&series, &group[0])?,
            false => options.selected_frames(&series, &group[0])?,
        };
        let mut frames = builder.variables(group.iter().map(channel)).build()?;
        let progress =
            if args.follow { ProgressBar::hidden() } else { progress::bar(frames.epoch_len()) };
        match options.region.has_stations() {
            true => station_rows::print(&mut frames, group, &mut table, &progress, out)?,
            false => summary_rows::print(&mut frames, group, &mut table, &progress, out)?,
        }
    }
    Ok(())
}
