//! Two passes through a device cache, with a ring that holds only part of the series.

use std::time::Instant;

use ncfeed::ops::{Reducer, Summary};
use ncfeed::{Cache, Frames, Series};

use crate::targets::Targets;
use crate::{Args, Result, bytes_of, median};

const RING_BYTES: usize = 512 << 20;

pub fn measure(args: &Args, targets: &mut Targets) -> Result<()> {
    println!("\n| series | no cache | first pass | second pass | bytes read in it | cached |");
    println!("|---|--:|--:|--:|--:|--:|");
    for name in ["merra2", "era5"] {
        let series = Series::open(args.folder(name)?)?;
        let options = Frames::builder(&series).variables(["v"]).device(args.device.clone());
        let options = options.memory(RING_BYTES).reuse_between_epochs(false);
        let (mut rates, mut read, mut held) = ([const { Vec::new() }; 3], 0, 0);
        for _ in 0..args.runs.get() {
            let (plain, expected) = pass(&mut options.clone().build()?)?;
            let cache = Cache::new(&args.device, args.device.free_memory()? / 2);
            let mut frames = options.clone().cache(&cache).build()?;
            let (first, _) = pass(&mut frames)?;
            let before = frames.metrics().bytes_read();
            frames.set_epoch(1)?;
            let (second, found) = pass(&mut frames)?;
            if found != expected {
                return Err(format!("{name}: the cache gives other values than the files").into());
            }
            (read, held) = (read + frames.metrics().bytes_read() - before, cache.resident_bytes());
            rates.iter_mut().zip([plain, first, second]).for_each(|(runs, rate)| runs.push(rate));
        }
        let [plain, first, second] = rates.each_mut().map(|runs| median(runs));
        println!(
            "| {name} | {plain:.2} | {first:.2} | {second:.0} | {read} | {} MiB |",
            held >> 20
        );
        targets.exactly(&format!("{name}: bytes read in a cached second pass"), 0, read);
    }
    Ok(())
}

/// GB/s through a kernel that reads every value, and what that finds.
fn pass(frames: &mut Frames) -> Result<(f64, Vec<Summary>)> {
    let (start, mut bytes) = (Instant::now(), 0);
    let mut reducer = Reducer::new(frames.device().stream()?);
    for window in frames {
        let window = window?;
        let field = window[0].field("v")?;
        bytes += bytes_of(&field);
        reducer.start(&field)?;
    }
    let summaries = reducer.finish()?;
    Ok((bytes as f64 / 1e9 / start.elapsed().as_secs_f64(), summaries))
}
