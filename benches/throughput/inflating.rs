//! Inflating on the GPU: the kernels alone, the choice of where, and the cost to a neighbour.

use std::thread;
use std::time::{Duration, Instant};

use libdeflater::Decompressor;
use ncfeed::ops::Reducer;
use ncfeed::testing::{InflateAlone, StoredChunk, WorkSplit, decode_alone};
use ncfeed::{Array, Device, GpuBuffer, Inflate, Reader, Series, Timer};

use crate::cores::{self, FEW};
use crate::limits::Stored;
use crate::streaming::{Launch, Streamer};
use crate::targets::Targets;
use crate::{Args, Result, bytes_of, median, medians, peers};

const BATCH_BYTES: usize = 1_000_000_000;
const LAUNCHES: usize = 5;

pub fn measure_kernels(
    args: &Args,
    names: &[&str],
    deflated: &[&str],
    targets: &mut Targets,
) -> Result<()> {
    let nvcomp = if deflated.is_empty() { vec![] } else { peers::time(args, "nvcomp", deflated)? };
    println!("\n| series | inflate, 1 GB | nvCOMP | one chunk, ms | decode | a copy |");
    println!("|---|--:|--:|--:|--:|--:|");
    for name in names {
        let (folder, mut cells) = (args.folder(name)?, String::from("| |"));
        if let Some((_, peer)) = deflated.iter().zip(&nvcomp).find(|(own, _)| *own == name) {
            let chunks = Stored::new(&folder, &args.device, 0)?.first_chunks(BATCH_BYTES)?;
            let bytes: usize = chunks.iter().map(|chunk| chunk.inflated).sum();
            let rate = bytes as f64 / 1e9 / inflate(&args.device, &chunks)?;
            let one = 1e3 * inflate(&args.device, &chunks[..1])?;
            cells = format!("{rate:.1} | {} | {one:.2}", peers::cell(peer));
            match (*name, peer.parse::<f64>()) {
                ("era5", _) => targets.at_least("era5: the inflate kernel, GB/s", 16.0, rate),
                ("cds", _) => targets.at_least("cds: the inflate kernel, GB/s", 8.0, rate),
                _ if peer == "absent" => {
                    eprintln!("{name}: without nvCOMP, the kernel has no target")
                }
                (_, peer) => {
                    let ratio = rate / peer.unwrap_or(f64::NAN);
                    targets.at_least(&format!("{name}: the kernel / nvCOMP"), 1.0, ratio)
                }
            }
        }
        let (bytes, times) = decode_alone(&args.device, &Series::open(folder)?, "v", LAUNCHES)?;
        let [decode, copy] = [middle(times), copy(&args.device, bytes / 2)?]
            .map(|seconds| bytes as f64 / 1e9 / seconds);
        println!("| {name} | {cells} | {decode:.0} | {copy:.0} |");
    }
    Ok(())
}

/// The median, in seconds.
fn middle(times: Vec<Duration>) -> f64 {
    median(&mut times.iter().map(Duration::as_secs_f64).collect::<Vec<_>>())
}

/// Seconds for one launch. The kernel's checksums must hold, and libdeflate checks the last chunk.
fn inflate(device: &Device, chunks: &[StoredChunk]) -> Result<f64> {
    let mut batch =
        InflateAlone::new(device, chunks, WorkSplit::for_chunks_up_to(chunks[0].inflated))?;
    let times = (0..LAUNCHES).map(|_| batch.run()).collect::<ncfeed::Result<_>>()?;
    let (results, last) = (batch.results()?, &chunks[chunks.len() - 1]);
    let mut expected = vec![0; last.inflated];
    Decompressor::new().zlib_decompress(&last.bytes, &mut expected)?;
    match results.iter().all(|own| own.is_ok()) && results.last() == Some(&Ok(expected)) {
        true => Ok(middle(times)),
        false => Err("the inflate kernel disagrees with libdeflate".into()),
    }
}

/// Seconds for the driver to copy `bytes` bytes within the device.
fn copy(device: &Device, bytes: usize) -> Result<f64> {
    let (from, stream) = (Array::<u8>::zeros(device, bytes)?, device.stream()?);
    let mut to = Array::zeros(device, bytes)?;
    let mut timer = Timer::start(device, &stream)?;
    for _ in 0..LAUNCHES {
        drop(from.copy_to(&mut to, &stream)?);
        timer.lap(&stream)?;
    }
    Ok(middle(timer.wait()?))
}

fn streamer(args: &Args, name: &str, inflate: Inflate) -> Result<Streamer> {
    Ok(Streamer::new(&args.folder(name)?, Reader::Direct, |ring| args.ring(ring).inflate(inflate))?)
}

pub fn compare_choices(args: &Args, names: &[&str], targets: &mut Targets) -> Result<()> {
    let duration = args.duration()?;
    println!("\n| series | cores | auto | cpu | gpu | auto's chunks on the GPU |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, is_held) in names.iter().flat_map(|name| [(name, false), (name, true)]) {
        args.folder(name)?;
        let (rates, metrics) = cores::within(is_held, || {
            let mut all: Vec<_> =
                Inflate::ALL.iter().map(|&own| streamer(args, name, own)).collect::<Result<_>>()?;
            let found =
                all.iter_mut().map(Streamer::first_file).collect::<ncfeed::Result<Vec<_>>>()?;
            if found.iter().any(|own| *own != found[0]) {
                return Err(format!("{name}: the choices disagree").into());
            }
            let rates = medians(args, |turn| Ok(all[turn].rate(duration, Launch::PerFile)?))?;
            all.iter().for_each(|own| log::info!("{name}: {}", own.metrics()));
            let gpu = all[2].metrics();
            if gpu.chunks_on_device() != gpu.chunks_decoded() {
                return Err(format!("{name}: the GPU left chunks to the CPU").into());
            }
            Ok((rates, all[0].metrics()))
        })?;
        let [auto, cpu, gpu] = rates;
        let cores = if is_held { FEW } else { thread::available_parallelism()?.get() };
        let share = 100 * metrics.chunks_on_device() / metrics.chunks_decoded();
        println!("| {name} | {cores} | {auto:.1} | {cpu:.1} | {gpu:.1} | {share}% |");
        let what = format!("{name} on {cores} cores: auto / the better choice");
        targets.at_least(&what, 0.9, auto / cpu.max(gpu));
    }
    Ok(())
}

/// The neighbour is the reduce kernel, launched back to back on 1.6 GB that stay on the GPU.
pub fn measure_neighbour(args: &Args, names: &[&str]) -> Result<()> {
    let (series, duration) = (Series::open(args.folder("raw")?)?, args.duration()?);
    let steps = series.steps("v")?.len().min(384);
    let ring = args.ring(GpuBuffer::builder(&series)).slots(1).slot_steps(steps).build()?;
    let handle = ring.load_steps(0..steps, 0)?.handle()?;
    let (field, mut reducer) = (handle.field("v")?, Reducer::new(args.device.stream()?));
    let mut neighbour = || -> Result<f64> {
        let (start, mut bytes) = (Instant::now(), 0);
        while start.elapsed() < duration {
            // 256 at once, so that the GPU never waits for this thread to get a core.
            for _ in 0..256 {
                reducer.start(&field)?;
                bytes += bytes_of(&field);
            }
            reducer.finish()?;
        }
        Ok(bytes as f64 / start.elapsed().as_secs_f64())
    };

    println!(
        "\n| series | inflate | loading, GB/s | the neighbour loses | ms for each GB loaded |"
    );
    println!("|---|---|--:|--:|--:|");
    for (name, inflate) in
        names.iter().flat_map(|name| [(name, Inflate::Cpu), (name, Inflate::Gpu)])
    {
        let (mut streamer, mut rates) = (streamer(args, name, inflate)?, Vec::new());
        let [alone, beside] = medians(args, |turn| {
            thread::scope(|scope| {
                let loading =
                    (turn == 1).then(|| scope.spawn(|| streamer.rate(duration, Launch::PerFile)));
                let own = neighbour();
                rates.extend(loading.map(|thread| thread.join().expect("no panic")).transpose()?);
                own
            })
        })?;
        let (rate, lost) = (median(&mut rates), 1.0 - beside / alone);
        println!(
            "| {name} | {inflate} | {rate:.1} | {:.0}% | {:.1} |",
            100.0 * lost,
            1e3 * lost / rate
        );
    }
    Ok(())
}
