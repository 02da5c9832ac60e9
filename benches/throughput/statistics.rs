//! Statistics with a tendency, beside plain streaming of the same steps in runs.
//!
//! Each side makes whole passes. What plain streaming takes to set up and to free is taken off the time
//! of both, so that it cannot hide a difference between them.

use std::time::{Duration, Instant};

use ncfeed::ops::Reducer;
use ncfeed::{FramesBuilder, Offset, Series};

use crate::playing::{builder, frame_bytes};
use crate::targets::Targets;
use crate::{Args, Result, median};

/// The medians of some passes, in seconds.
struct Times {
    setup: f64,
    streaming: f64,
    statistics: f64,
}

pub fn measure(args: &Args, names: &[&str], targets: &mut Targets) -> Result<()> {
    let folders: Vec<_> = names.iter().map(|name| args.folder(name)).collect::<Result<_>>()?;
    println!("\n| series | frame | tendency | streaming | statistics | share | set-up |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (name, folder) in names.iter().zip(&folders) {
        let steps = Series::open(folder)?.steps("v")?;
        let interval = steps.interval().map(|interval| interval.as_micros() as i64);
        let tendency = interval.map_or(Offset::Steps(1), Offset::Micros);
        let times = time_passes(args, &builder(args, folder)?, tendency)?;

        let frame_bytes = frame_bytes(folder)?;
        let rate = |seconds| (steps.len() * frame_bytes) as f64 / 1e9 / (seconds - times.setup);
        let (streaming, statistics) = (rate(times.streaming), rate(times.statistics));
        let share = statistics / streaming;
        println!(
            "| {name} | {} kB | {tendency} | {streaming:.2} | {statistics:.2} | {:.0}% | {:.0} ms |",
            frame_bytes / 1000,
            100.0 * share,
            1e3 * times.setup,
        );
        if !args.device.is_host() {
            targets.at_least(&format!("{name}: statistics / streaming"), 0.8, share);
        }
    }
    Ok(())
}

fn time_passes(args: &Args, frames: &FramesBuilder, tendency: Offset) -> Result<Times> {
    let (mut setups, mut streaming, mut statistics) = (Vec::new(), Vec::new(), Vec::new());
    // This pass warms the page cache.
    stream(frames.clone())?;
    let end = Instant::now() + args.duration()? * args.runs.get() as u32;
    while streaming.len() < args.runs.get() || Instant::now() < end {
        let start = Instant::now();
        let playing = stream(frames.clone())?;
        streaming.push(start.elapsed().as_secs_f64());
        setups.push((start.elapsed() - playing).as_secs_f64());

        let start = Instant::now();
        frames.clone().statistics().tendency(tendency).compute()?;
        statistics.push(start.elapsed().as_secs_f64());
    }
    Ok(Times {
        setup: median(&mut setups),
        streaming: median(&mut streaming),
        statistics: median(&mut statistics),
    })
}

/// One pass, with a kernel that reads every value. Returns its time without setting up and freeing.
fn stream(builder: FramesBuilder) -> Result<Duration> {
    let mut frames = builder.build()?;
    let start = Instant::now();
    let mut reducer = Reducer::new(frames.device().stream()?);
    for run in frames.runs(usize::MAX) {
        reducer.start(&run?.field("v")?)?;
    }
    reducer.finish()?;
    Ok(start.elapsed())
}
