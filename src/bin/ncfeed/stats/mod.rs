//! `ncfeed stats`: statistics of each step, reduced on the device, or the value at each station.

mod station_rows;
mod summary_rows;
mod table;

use std::io::Write;

use indicatif::ProgressBar;
use ncfeed::VariableInfo;
use ncfeed::ops::Reducer;

use self::summary_rows::Summaries;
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

    /// With --follow, also read a classic file that its writer keeps open. The writer must finish each
    /// step before it begins the next
    #[arg(long, requires = "follow")]
    follow_open_files: bool,

    /// Weight the mean by the area of each cell, or by a variable [default: unweighted]
    #[arg(short, long, value_name = "area|VAR")]
    weights: Option<String>,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    let options = &args.options;
    if args.weights.is_some() && options.region.has_stations() {
        return Err(CommandError::Usage(
            "--weights has no use with stations, which have a row each".into(),
        ));
    }
    let series = match args.follow {
        true => options.open_followed_series(args.follow_open_files)?,
        false => options.open_series()?,
    };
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
        if options.region.has_stations() {
            station_rows::print(&mut frames, group, &mut table, &progress, out)?;
            continue;
        }
        let stream = frames.device().stream()?;
        let reducer = |variable: &VariableInfo| match &args.weights {
            Some(weights) => {
                Reducer::weighted(stream.clone(), &series, &channel(variable), weights.as_str())
            }
            None => Ok(Reducer::new(stream.clone())),
        };
        let reducers = group.iter().map(reducer).collect::<Result<_, _>>()?;
        let summaries = Summaries { variables: group, reducers, weights: args.weights.as_deref() };
        summaries.print(&mut frames, &mut table, &progress, out)?;
    }
    Ok(())
}
