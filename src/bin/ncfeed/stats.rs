//! `ncfeed stats`: statistics of each step, reduced on the device.

use std::io::{self, Write};
use std::task::Poll;
use std::time::Duration;

use indicatif::ProgressBar;
use ncfeed::Time;
use ncfeed::ops::{Reducer, Summary};
use serde_json::json;

use crate::error::CommandError;
use crate::options::{Options, lossless_output};
use crate::progress;
use crate::syntax::format_six_digits;

const MAX_PENDING_ROWS: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// Print one JSON object for each step
    #[arg(long)]
    json: bool,

    /// Wait for the steps that a running program adds, up to the end of --steps or --to
    #[arg(long)]
    follow: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    let options = &args.options;
    let series = if args.follow { options.open_followed_series() } else { options.open_series() }?;
    let variable = options.variable(&series)?;
    let builder = match args.follow {
        true => options.followed_frames(&series, &variable)?,
        false => options.selected_frames(&series, &variable)?,
    };
    let mut frames = builder.output(lossless_output(&variable)).build()?;
    let mut reducer = Reducer::new(frames.device().stream()?);

    if !args.json {
        write_row(out, ["step", "time", "min", "mean", "max", "missing"].map(String::from))?;
        out.flush()?;
    }
    let progress =
        if args.follow { ProgressBar::hidden() } else { progress::bar(frames.epoch_len()) };
    // The step and time of each frame whose reduction has been started.
    let mut pending_rows = Vec::new();
    loop {
        // Rows are printed whenever there is nothing else to do, and before any error.
        let polled = frames.poll_run(usize::MAX, Duration::ZERO);
        if pending_rows.len() >= MAX_PENDING_ROWS || !matches!(polled, Poll::Ready(Some(Ok(_)))) {
            let summaries = reducer.finish()?;
            progress.inc(pending_rows.len() as u64);
            progress.suspend(|| {
                for ((step, time), summary) in pending_rows.drain(..).zip(summaries) {
                    write_step(out, args.json, step, time, &summary)?;
                }
                out.flush()
            })?;
        }
        let next = match polled {
            Poll::Ready(next) => next,
            Poll::Pending => frames.runs(usize::MAX).next(),
        };
        let Some(run) = next.transpose()? else { return Ok(()) };
        reducer.start(&run.field(variable.name())?)?;
        pending_rows.extend(run.steps().iter().copied().zip(run.times()));
    }
}

fn write_step(
    out: &mut impl Write,
    json: bool,
    step: usize,
    time: Option<Time>,
    summary: &Summary,
) -> io::Result<()> {
    let time = time.map(|time| time.to_string());
    let min = summary.min();
    let mean = summary.mean();
    let max = summary.max();
    let missing = summary.missing();
    if json {
        let row = json!({"step": step, "time": time, "min": min, "mean": mean, "max": max, "missing": missing});
        return writeln!(out, "{row}");
    }
    let [min, mean, max] =
        [min, mean, max].map(|value| value.map_or("-".into(), format_six_digits));
    write_row(
        out,
        [step.to_string(), time.unwrap_or("-".into()), min, mean, max, missing.to_string()],
    )
}

fn write_row(
    out: &mut impl Write,
    [step, time, min, mean, max, missing]: [String; 6],
) -> io::Result<()> {
    writeln!(out, "{step:>6}  {time:<19} {min:>12} {mean:>12} {max:>12} {missing:>9}")
}
