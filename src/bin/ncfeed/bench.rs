//! `ncfeed bench`: the rate at which a variable reaches a kernel that reads every value.

use std::io::Write;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use ncfeed::ops::Reducer;
use serde_json::json;

use crate::error::CommandError;
use crate::options::Options;
use crate::progress;
use crate::syntax::format_size;

const DEFAULT_DURATION: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// How many times to read the series [default: as many as take 2 s]
    #[arg(long, value_name = "N")]
    passes: Option<NonZeroUsize>,

    /// Launch the kernel for each frame, rather than for each run of consecutive frames
    #[arg(long)]
    launch_per_frame: bool,

    /// Print one JSON object
    #[arg(short, long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    let setup_start = Instant::now();
    let series = args.options.open_series()?;
    let variable = args.options.variable(&series)?;
    if !args.json || args.options.region.is_approximate() {
        args.options.region.report(&series, std::slice::from_ref(&variable))?;
    }
    let builder = args.options.selected_frames(&series, &variable)?;
    let is_single_pass = args.passes == NonZeroUsize::new(1);
    let mut frames = builder.looping(!is_single_pass).reuse_between_epochs(false).build()?;
    let start = Instant::now();
    let setup = setup_start.elapsed();
    let steps = frames.epoch_len();
    let mut reducer = Reducer::new(frames.device().stream()?);

    let progress = progress::bar(0);
    let needs_another_pass = |passes: usize| match args.passes {
        Some(requested) => passes < requested.get(),
        None => passes == 0 || (steps > 0 && start.elapsed() < DEFAULT_DURATION),
    };
    let mut first_frame = None;
    let mut passes = 0;
    let mut checksum = 0.0;
    let mut bytes = 0;
    let mut launches = 0;
    let max_frames = if args.launch_per_frame { 1 } else { usize::MAX };
    while needs_another_pass(passes) {
        passes += 1;
        progress.set_length(steps.saturating_mul(args.passes.map_or(passes, usize::from)) as u64);
        let mut steps_done = 0;
        while steps_done < steps
            && let Some(run) = frames.runs(max_frames).next().transpose()?
        {
            first_frame.get_or_insert_with(|| start.elapsed());
            let field = run.field(variable.name())?;
            bytes += field.shape().iter().product::<usize>() * field.dtype().size();
            reducer.start(&field)?;
            launches += 1;
            steps_done += run.steps().len();
            progress.inc(run.steps().len() as u64);
        }
        let summaries = reducer.finish()?;
        if passes == 1 {
            checksum = summaries.iter().fold(0.0, |sum, summary| sum + summary.sum());
        }
    }
    let elapsed = start.elapsed();
    let metrics = frames.metrics();
    progress.finish_and_clear();

    let gb_per_s = bytes as f64 / 1e9 / elapsed.as_secs_f64();
    let device = frames.device();
    let reader = if metrics.library_opens() > 0 { "library" } else { "direct" };
    let launch_per = if args.launch_per_frame { "frame" } else { "run" };
    let ms = |time: Duration| time.as_micros() as f64 / 1e3;
    if args.json {
        let report = json!({
            "gb_per_s": gb_per_s,
            "setup_ms": ms(setup),
            "first_frame_ms": first_frame.map(ms),
            "stall_ms": ms(metrics.blocked()),
            "device": device.to_string(),
            "device_name": device.name(),
            "checksum": checksum,
            "reader": reader,
            "threads": frames.threads(),
            "chunks": metrics.chunks_decoded(),
            "chunks_on_device": metrics.chunks_on_device(),
            "bytes_inflated": metrics.bytes_inflated(),
            "limit": metrics.limit().map(|stage| stage.to_string()),
            "launch_per": launch_per,
            "launches": launches,
            "passes": passes,
            "steps": steps,
            "bytes": bytes,
            "seconds": elapsed.as_secs_f64(),
            "pinned_bytes": metrics.pinned_bytes(),
            "device_bytes": metrics.device_bytes(),
            "stage_ms": {
                "planning": ms(metrics.planning()),
                "reading": ms(metrics.reading()),
                "inflating": ms(metrics.inflating()),
                "inflating_on_device": ms(metrics.inflating_on_device()),
                "awaiting_staging": ms(metrics.awaiting_staging()),
                "launching": ms(metrics.launching()),
                "uploading": ms(metrics.uploading()),
                "decoding": ms(metrics.decoding()),
            },
        });
        return Ok(writeln!(out, "{report}")?);
    }
    writeln!(
        out,
        "{gb_per_s:.2} GB/s of f32 to {device} ({}), on the {reader} path",
        device.name()
    )?;
    writeln!(out, "{passes} pass(es) of {steps} step(s) in {elapsed:.2?}; checksum {checksum}")?;
    writeln!(out, "{launches} launch(es), one for each {launch_per}")?;
    writeln!(out, "set-up {setup:.1?}, first frame {:.1?}", first_frame.unwrap_or_default())?;
    let [pinned, device_memory] = [metrics.pinned_bytes(), metrics.device_bytes()].map(format_size);
    writeln!(out, "{pinned} of staging, {device_memory} on the device\n{metrics}")?;
    Ok(())
}
