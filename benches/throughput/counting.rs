//! What `Frames` decode, read and hold, counted on series of full size.

use ncfeed::{Frames, FramesBuilder, Metrics, Series};

use crate::targets::Targets;
use crate::{Args, Result};

/// Less than merra2, so that the budget is what bounds the ring.
const BUDGET: usize = 256 << 20;

pub fn measure(args: &Args, targets: &mut Targets) -> Result<()> {
    let frames =
        |series: &Series| Frames::builder(series).variables(["v"]).device(args.device.clone());
    for name in ["cds", "cds_month"] {
        let series = Series::open(args.folder(name)?)?;
        let variable = series.variable("v")?;
        let along = variable.shape().into_iter().zip(variable.chunks().unwrap_or_default());
        let chunks = series.paths().len()
            * along.map(|(len, &chunk)| len.div_ceil(chunk)).product::<usize>();
        for (direction, reverse) in [("forward", false), ("reverse", true)] {
            let decoded = pass(frames(&series).reverse(reverse))?.chunks_decoded();
            targets.exactly(
                &format!("{name}: chunks decoded, {direction}"),
                chunks as u64,
                decoded,
            );
        }
    }

    let merra2 = Series::open(args.folder("merra2")?)?;
    let [whole, level] = [pass(frames(&merra2))?, pass(frames(&merra2).pick("lev", [40]))?];
    targets.under(
        "merra2: bytes read for one level, %",
        3.0,
        100.0 * level.bytes_read() as f64 / whole.bytes_read() as f64,
    );

    // The same files ten times over.
    let tenfold = merra2.paths().collect::<Vec<_>>().repeat(10);
    let tenfold = Series::builder().keep_order(true).allow(ncfeed::Allow::Overlap).open(tenfold)?;
    let [short, long] = [&merra2, &tenfold].map(|series| held(args, frames(series).memory(BUDGET)));
    for (what, (short, long)) in ["device MiB", "pinned MiB", "MiB taken from the GPU"]
        .into_iter()
        .zip(short?.into_iter().zip(long?))
    {
        targets.exactly(&format!("merra2 ten times as long: peak {what}"), short >> 20, long >> 20);
    }
    Ok(())
}

fn pass(builder: FramesBuilder) -> Result<Metrics> {
    let mut frames = builder.build()?;
    frames.try_for_each(|window| window.map(drop))?;
    Ok(frames.metrics())
}

/// Device and pinned bytes by ncfeed's own count, and on a GPU the most by the driver's.
fn held(args: &Args, builder: FramesBuilder) -> Result<Vec<u64>> {
    let before = args.device.free_memory()?;
    let (mut frames, mut least) = (builder.build()?, before);
    for window in &mut frames {
        window?;
        least = least.min(args.device.free_memory()?);
    }
    let by_driver = (!args.device.is_host()).then_some((before - least) as u64);
    let metrics = frames.metrics();
    Ok([metrics.device_bytes(), metrics.pinned_bytes()].into_iter().chain(by_driver).collect())
}
