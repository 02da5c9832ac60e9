//! Whole files on all cores and on a few, beside the library path and the machine's limits.

use ncfeed::Reader;

use crate::cores::{self, FEW};
use crate::limits::{self, Stored};
use crate::streaming::{Launch, Streamer};
use crate::targets::Targets;
use crate::{Args, Result, alternate, median};

/// Medians for one series, in GB/s as decoded.
pub struct Row {
    pub name: String,
    pub ncfeed: f64,
    /// `None` on the host.
    pub on_gpu: Option<OnGpu>,
    /// Of a deflated series.
    pub libdeflate: Option<f64>,
    pub reading: f64,
}

#[derive(Clone, Copy)]
pub struct OnGpu {
    pub on_few_cores: f64,
    pub bus: f64,
}

pub fn measure(args: &Args, names: &[&str], targets: &mut Targets) -> Result<Vec<Row>> {
    names.iter().try_for_each(|name| args.folder(name).map(drop))?;
    let other = if args.device.is_host() { "library path".into() } else { format!("{FEW} cores") };
    println!("\n| series | ncfeed | range | {other} | range | limit | set-up | pinned | device |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let rows: Vec<_> = names.iter().map(|name| row(args, name, targets)).collect::<Result<_>>()?;
    let rate = |name| rows.iter().find(|row| row.name == name && row.on_gpu.is_some());
    if let Some((packed, raw)) = rate("packed").zip(rate("raw")) {
        targets.at_least("packed / raw", 1.8, packed.ncfeed / raw.ncfeed);
    }
    Ok(rows)
}

fn row(args: &Args, name: &str, targets: &mut Targets) -> Result<Row> {
    let (folder, duration, is_host) = (args.folder(name)?, args.duration()?, args.device.is_host());
    let start = || Ok(Streamer::new(&folder, Reader::Direct, |ring| args.ring(ring))?);
    let mut ours: Streamer = start()?;
    let mut other = Streamer::new(&folder, Reader::Library, |ring| args.ring(ring).slots(1))?;
    let expected = other.first_file()?;
    if !is_host {
        other = cores::within(true, start)?;
    }
    if ours.first_file()? != expected || other.first_file()? != expected {
        return Err(format!("{name}: the two read paths disagree").into());
    }
    let mut stored =
        Stored::new(&folder, &args.device, std::thread::available_parallelism()?.get())?;
    stored.warm_the_page_cache()?;

    let mut runs: [_; 5] = alternate(args, |turn| match turn {
        0 => Ok(ours.rate(duration, Launch::PerFile)?),
        1 => cores::within(!is_host, || Ok(other.rate(duration, Launch::PerFile)?)),
        2 if stored.is_deflated() => Ok(stored.inflating(duration / 2)?),
        3 => Ok(stored.reading(duration / 2)?),
        4 if !is_host => Ok(limits::bus(&args.device, duration / 8)? * stored.gain),
        _ => Ok(f64::INFINITY),
    })?;
    let [ncfeed, second, libdeflate, reading, bus] = runs.each_mut().map(|runs| median(runs));
    let [range, other_range] =
        [&runs[0], &runs[1]].map(|runs| format!("{:.2}-{:.2}", runs[0], runs[runs.len() - 1]));
    let (metrics, limit) = (ours.metrics(), reading.min(if is_host { libdeflate } else { bus }));
    let [pinned, device] = [metrics.pinned_bytes(), metrics.device_bytes()].map(|own| own >> 20);
    println!(
        "| {name} | {ncfeed:.2} | {range} | {second:.2} | {other_range} | {limit:.2} | {} ms | {pinned} MiB | {device} MiB |",
        ours.setup.as_millis(),
    );
    log::info!("{name}: {metrics}");
    log::info!("{name}, in the second column: {}", other.metrics());

    let mut on_cores = |all, few| {
        targets.at_least(&format!("{name}, GB/s"), all, ncfeed);
        targets.at_least(&format!("{name} on {FEW} cores, GB/s"), few, second);
    };
    match (name, is_host) {
        ("merra2", true) => {
            targets.at_least("merra2 / library path", 4.0, ncfeed / second);
            targets.at_least("merra2 / libdeflate", 0.75, ncfeed / libdeflate);
        }
        ("merra2" | "cmip6", false) => on_cores(30.0, 20.0),
        ("era5", false) => on_cores(18.0, 12.0),
        ("cds", false) => on_cores(12.0, 8.0),
        ("raw", false) => targets.at_least("raw / the lesser limit", 0.85, ncfeed / limit),
        _ => {}
    }
    if !is_host {
        let few = other.metrics();
        let most = |own: u64, other: u64| own.max(other >> 20) as f64;
        targets.under(&format!("{name}: pinned MiB"), 512.0, most(pinned, few.pinned_bytes()));
        targets.under(&format!("{name}: device MiB"), 4096.0, most(device, few.device_bytes()));
    }
    Ok(Row {
        name: name.into(),
        ncfeed,
        on_gpu: (!is_host).then_some(OnGpu { on_few_cores: second, bus }),
        libdeflate: stored.is_deflated().then_some(libdeflate),
        reading,
    })
}
