//! `ncfeed stats`: statistics of each step, reduced on the device.

use std::io::{self, Write};

use ncfeed::ops::{Reducer, Summary};
use ncfeed::{DType, Output, Time};
use serde_json::json;

use crate::failure::Failure;
use crate::feed;
use crate::options::Options;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// Print one JSON object for each step
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let series = args.options.series()?;
    let variable = args.options.variable(&series)?;
    // Types that `f32` would round keep their precision.
    let narrow = variable.dtype().is_some_and(|dtype| dtype == DType::F32 || dtype.size() <= 2);
    let output = if narrow { Output::F32 } else { Output::F64 };
    let buffer = args.options.buffer(&series, &variable)?.output(output).build()?;
    let steps = args.options.to_stream(&variable, &buffer)?;
    let mut reducer = Reducer::new(buffer.device().stream()?);

    if !args.json {
        write_row(out, ["step", "time", "min", "mean", "max", "missing"].map(String::from))?;
        out.flush()?;
    }
    let progress = feed::progress_bar(steps.count());
    feed::stream(&buffer, steps.blocks(&buffer), &progress, |handle, field| {
        reducer.start(field)?;
        let rows = handle.steps().zip(handle.times()).zip(reducer.finish()?);
        Ok(progress.suspend(|| {
            for ((step, time), summary) in rows {
                write_step(out, args.json, step, time, &summary)?;
            }
            out.flush()
        })?)
    })
}

fn write_step(
    out: &mut impl Write,
    json: bool,
    step: usize,
    time: Option<Time>,
    summary: &Summary,
) -> io::Result<()> {
    let time = time.map(|time| time.to_string());
    let (min, mean, max, missing) =
        (summary.min(), summary.mean(), summary.max(), summary.missing());
    if json {
        let row = json!({"step": step, "time": time, "min": min, "mean": mean, "max": max, "missing": missing});
        return writeln!(out, "{row}");
    }
    let [min, mean, max] = [min, mean, max].map(|value| value.map_or("-".into(), six_digits));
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

fn six_digits(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e6 => format!("{value:.*}", (5.0 - size.log10().floor()) as usize),
        _ => format!("{value:.5e}"),
    }
}
