//! `ncfeed bench`: the rate at which a variable reaches a kernel that reads every value.

use std::cell::Cell;
use std::io::Write;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use ncfeed::ops::Reducer;
use serde_json::json;

use crate::failure::Failure;
use crate::feed;
use crate::options::Options;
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
    let buffer = args.options.buffer(&series, &variable)?.build()?;
    let mut reducer = Reducer::new(buffer.device().stream()?);
    let setup = opened.elapsed();

    let selected = args.options.to_stream(&variable, &buffer)?;
    let steps = selected.count();
    let progress = feed::progress_bar(0);
    let (start, passes) = (Instant::now(), Cell::new(0));
    let goes_on = |&pass: &usize| match args.passes {
        Some(passes) => pass < passes.get(),
        None => pass == 0 || (steps > 0 && start.elapsed() < DEFAULT_DURATION),
    };
    let blocks = (0..).take_while(goes_on).flat_map(|pass| {
        passes.set(pass + 1);
        progress.set_length(steps.saturating_mul(args.passes.map_or(pass + 1, usize::from)) as u64);
        selected.blocks(&buffer)
    });
    let (mut first_frame, mut seen, mut checksum) = (None, 0, 0.0);
    feed::stream(&buffer, blocks, &progress, |_, field| {
        first_frame.get_or_insert_with(|| start.elapsed());
        reducer.start(field)?;
        for summary in reducer.finish()? {
            checksum += if seen < steps { summary.sum() } else { 0.0 };
            seen += 1;
        }
        Ok(())
    })?;
    let (took, metrics, passes) = (start.elapsed(), buffer.metrics(), passes.get());
    progress.finish_and_clear();

    let gb_per_s = metrics.bytes_delivered() as f64 / 1e9 / took.as_secs_f64();
    let (device, reader) =
        (buffer.device(), if metrics.library_opens() > 0 { "library" } else { "direct" });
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
            "passes": passes,
            "steps": steps,
            "bytes": metrics.bytes_delivered(),
            "seconds": took.as_secs_f64(),
            "pinned_bytes": metrics.pinned_bytes(),
            "device_bytes": metrics.device_bytes(),
            "stage_ms": {
                "plan": ms(metrics.planning()),
                "read": ms(metrics.reading()),
                "inflate": ms(metrics.inflating()),
                "await_staging": ms(metrics.awaiting_staging()),
                "launch": ms(metrics.launching()),
                "upload": ms(metrics.uploading()),
                "decode": ms(metrics.decoding()),
            },
        });
        return Ok(writeln!(out, "{report}")?);
    }
    writeln!(
        out,
        "{gb_per_s:.2} GB/s of f32 to {device} ({}), on the {reader} path",
        device.name()
    )?;
    writeln!(out, "{passes} passes of {steps} steps in {took:.2?}; checksum {checksum}")?;
    writeln!(out, "set-up {setup:.1?}, first frame {:.1?}", first_frame.unwrap_or_default())?;
    let [pinned, on_device] = [metrics.pinned_bytes(), metrics.device_bytes()].map(show_size);
    writeln!(out, "{pinned} of staging, {on_device} on the device\n{metrics}")?;
    Ok(())
}
