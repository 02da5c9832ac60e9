//! `Frames` beside whole files. On both sides a kernel is launched for each frame.

use std::path::Path;
use std::time::{Duration, Instant};

use ncfeed::ops::Reducer;
use ncfeed::{Frames, FramesBuilder, Inflate, Reader, Series, Shuffle};

use crate::streaming::{Launch, Streamer};
use crate::targets::Targets;
use crate::{Args, Result, bytes_of, median};

const SEEKS: usize = 25;
/// Loading has ended when no chunk is decoded for so long.
const QUIET: Duration = Duration::from_millis(40);

pub fn measure(args: &Args, names: &[&str], targets: &mut Targets) -> Result<()> {
    let folders: Vec<_> = names.iter().map(|name| args.folder(name)).collect::<Result<_>>()?;
    println!(
        "\n| series | whole files | step by step | block-wise shuffle | slow consumer: stalled | in `next` | limit |"
    );
    println!("|---|--:|--:|--:|--:|--:|---|");
    for (name, folder) in names.iter().zip(&folders) {
        compare(args, name, folder, targets)?;
    }
    Ok(())
}

pub fn measure_seeks(args: &Args, names: &[&str], targets: &mut Targets) -> Result<()> {
    println!("\n| series | inflate | a lone seek, ms | slowest | a seek in play | slowest |");
    println!("|---|---|--:|--:|--:|--:|");
    for name in names {
        let mut lone = Vec::new();
        for &inflate in Inflate::ALL {
            let of = builder(args, &args.folder(name)?)?.inflate(inflate);
            let [alone, in_play] = [seek(of.clone(), true)?, seek(of, false)?]
                .map(|mut waits| [median(&mut waits), waits[SEEKS - 1]]);
            let cells = [alone, in_play]
                .as_flattened()
                .iter()
                .map(|ms| format!("{ms:.1}"))
                .collect::<Vec<_>>();
            println!("| {name} | {inflate} | {} |", cells.join(" | "));
            if (*name, inflate, args.device.is_host()) == ("merra2", Inflate::Auto, false) {
                targets.under("merra2: slowest seek, ms", 25.0, in_play[1].max(alone[1]));
            }
            lone.push(alone[0]);
        }
        if !args.device.is_host() {
            targets.under(&format!("{name}: a lone seek, auto / cpu"), 1.1, lone[0] / lone[1]);
        }
    }
    Ok(())
}

/// No epoch finds anything resident.
pub fn builder(args: &Args, folder: &Path) -> Result<FramesBuilder> {
    let frames = Frames::builder(&Series::open(folder)?).variables(["v"]);
    Ok(frames.device(args.device.clone()).reuse_between_epochs(false))
}

pub fn frame_bytes(folder: &Path) -> Result<usize> {
    let frame = Series::open(folder)?.dimensions(&"v".into())?;
    Ok(4 * frame.iter().map(|own| own.len()).product::<usize>())
}

fn compare(args: &Args, name: &str, folder: &Path, targets: &mut Targets) -> Result<()> {
    let duration = args.duration()?;
    let mut files = Streamer::new(folder, Reader::Auto, |ring| args.ring(ring))?;
    files.first_file()?;
    let in_order = builder(args, folder)?.looping(true);
    let mut rates = [const { Vec::new() }; 3];
    let mut limit = None;
    for run in 0..args.runs.get() {
        rates[0].push(files.rate(duration, Launch::PerFrame)?);
        let played = play(in_order.clone(), duration, Duration::ZERO)?;
        rates[1].push(played.rate);
        limit = played.limit;
        rates[2].push(
            play(in_order.clone().shuffle(Shuffle::Blocks, run as u64), duration, Duration::ZERO)?
                .rate,
        );
    }
    let [files, steps, shuffled] = rates.each_mut().map(|runs| median(runs));

    let work = Duration::from_secs_f64(2.0 * frame_bytes(folder)? as f64 / (steps * 1e9));
    let slow: Vec<Played> = (0..args.runs.get())
        .map(|_| play(in_order.clone(), duration, work))
        .collect::<Result<_>>()?;
    let percent =
        |share: fn(&Played) -> f64| 100.0 * median(&mut slow.iter().map(share).collect::<Vec<_>>());
    let (stalled, in_next) = (percent(|run| run.stalled), percent(|run| run.in_next));
    let limit = limit.map(|stage| stage.to_string()).unwrap_or_default();
    println!(
        "| {name} | {files:.2} | {steps:.2} | {shuffled:.2} | {stalled:.2}% | {in_next:.2}% | {limit} |"
    );

    if !args.device.is_host() {
        targets.at_least(&format!("{name}: step by step / whole files"), 0.9, steps / files);
        targets.at_least(&format!("{name}: shuffled / whole files"), 0.8, shuffled / files);
        targets.under(&format!("{name}: slow consumer stalled, %"), 1.0, stalled);
    }
    Ok(())
}

pub struct Played {
    /// GB/s, from an empty ring. What is read ahead at the end is not counted.
    pub rate: f64,
    /// Shares of the run after the first frame: waiting for a load, and all that `next` takes.
    stalled: f64,
    in_next: f64,
    limit: Option<ncfeed::Stage>,
}

/// The consumer is busy for `work` with each frame.
pub fn play(builder: FramesBuilder, duration: Duration, work: Duration) -> Result<Played> {
    let mut frames = builder.build()?;
    let start = Instant::now();
    let mut reducer = Reducer::new(frames.device().stream()?);
    let (mut bytes, mut first, mut in_next, mut asked) = (0, None, Duration::ZERO, start);
    while asked - start < duration {
        let window = frames.next().ok_or("the series is empty")??;
        let given = Instant::now();
        in_next += if first.is_some() { given - asked } else { Duration::ZERO };
        first.get_or_insert_with(|| (given, frames.metrics().blocked()));
        let field = window[0].field("v")?;
        bytes += bytes_of(&field);
        reducer.start(&field)?;
        while given.elapsed() < work {
            std::hint::spin_loop();
        }
        drop(window);
        asked = Instant::now();
    }
    reducer.finish()?;
    let (metrics, (first, blocked)) = (frames.metrics(), first.ok_or("the run is too short")?);
    log::info!("{metrics}");
    let share = |part: Duration| part.as_secs_f64() / first.elapsed().as_secs_f64();
    Ok(Played {
        rate: bytes as f64 / 1e9 / start.elapsed().as_secs_f64(),
        stalled: share(metrics.blocked() - blocked),
        in_next: share(in_next),
        limit: metrics.limit(),
    })
}

/// Milliseconds from each seek until its frame. A new epoch first fills the ring with loads of other
/// steps, and leaves nothing resident that the seek could use. A lone seek comes once those have ended.
fn seek(builder: FramesBuilder, is_lone: bool) -> Result<Vec<f64>> {
    let mut frames = builder.build()?;
    let (len, mut waits) = (frames.epoch_len(), Vec::new());
    for round in 0..SEEKS {
        frames.set_epoch(round as u64 + 1)?;
        frames.next().ok_or("the series is empty")??;
        let mut read = 0;
        while is_lone && std::mem::replace(&mut read, frames.metrics().chunks_decoded()) != read {
            std::thread::sleep(QUIET);
        }
        let start = Instant::now();
        frames.seek(len - 1 - round * 7 % len.div_ceil(4))?;
        frames.next().ok_or("the seek led nowhere")??;
        waits.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(waits)
}
