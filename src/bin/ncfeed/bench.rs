//! `ncfeed bench`: the rate at which a variable reaches a kernel that reads every value.

use std::io::Write;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use ncfeed::ops::Reducer;
use serde_json::json;

use crate::failure::Failure;
use crate::options::Options;
use crate::progress;
use crate::syntax::show_size;

const DEFAULT_DURATION: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// How many times to read the series [default: as many as take 2 s]
    #[arg(long, value_name = "N")]
    passes: Option<NonZeroUsize>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let opened = Instant::now();
    let series = args.options.series()?;
    let variable = args.options.variable(&series)?;
    let builder = args.options.stream(&series, &variable)?;
    let mut frames =
        builder.looping(args.passes != NonZeroUsize::new(1)).reuse_between_epochs(false).build()?;
    let (start, setup, steps) = (Instant::now(), opened.elapsed(), frames.epoch_len());
    let mut reducer = Reducer::new(frames.device().stream()?);

    let progress = progress::bar(0);
    let goes_on = |passes: usize| match args.passes {
        Some(wanted) => passes < wanted.get(),
        None => passes == 0 || (steps > 0 && start.elapsed() < DEFAULT_DURATION),
    };
    let (mut first_frame, mut passes, mut checksum, mut bytes) = (None, 0, 0.0, 0);
    while goes_on(passes) {
        passes += 1;
        progress.set_length(steps.saturating_mul(args.passes.map_or(passes, usize::from)) as u64);
        for window in frames.by_ref().take(steps) {
            let window = window?;
            first_frame.get_or_insert_with(|| start.elapsed());
            let field = window[0].field(variable.name())?;
            bytes += field.shape().iter().product::<usize>() * field.dtype().size();
            reducer.start(&field)?;
            progress.inc(1);
        }
        let summaries = reducer.finish()?;
        if passes == 1 {
            checksum = summaries.iter().fold(0.0, |sum, summary| sum + summary.sum());
        }
    }
    let (took, metrics) = (start.elapsed(), frames.metrics());
    progress.finish_and_clear();

    let gb_per_s = bytes as f64 / 1e9 / took.as_secs_f64();
    let (device, reader) =
        (frames.device(), if metrics.library_opens() > 0 { "library" } else { "direct" });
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
            "limit": metrics.limit().map(|stage| stage.to_string()),
            "passes": passes,
            "steps": steps,
            "bytes": bytes,
            "seconds": took.as_secs_f64(),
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
    writeln!(out, "{passes} pass(es) of {steps} step(s) in {took:.2?}; checksum {checksum}")?;
    writeln!(out, "set-up {setup:.1?}, first frame {:.1?}", first_frame.unwrap_or_default())?;
    let [pinned, on_device] = [metrics.pinned_bytes(), metrics.device_bytes()].map(show_size);
    writeln!(out, "{pinned} of staging, {on_device} on the device\n{metrics}")?;
    Ok(())
}
