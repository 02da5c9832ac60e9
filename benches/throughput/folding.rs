//! A dot product of host vectors under each transfer, beside `memcpy` and the bus.

use std::time::{Duration, Instant};

use ncfeed::{Fold, HostArray, Phases, Transfer};

use crate::dot::{Dot, operands};
use crate::targets::Targets;
use crate::{Args, Result, limits, median};

/// In each of two vectors, at a scale of 1: far more than any CPU's caches hold.
const VECTOR_BYTES: usize = 2 << 30;
/// What each core copies into for the limit: as much as it fills of the fold's staging.
const MEMCPY_BYTES: usize = 4 << 20;

struct Bench {
    dot: Dot,
    vectors: [Vec<f32>; 2],
    product: f64,
    duration: Duration,
}

/// Milliseconds for one fold, as the mean of a run.
#[derive(Clone, Copy)]
struct Times {
    elapsed: f64,
    /// Prepare, copy, compute and release.
    phases: [f64; 4],
}

impl Times {
    fn compute(&self) -> f64 {
        self.phases[2]
    }
}

impl Bench {
    fn run(&mut self, fold: &mut Fold, rounds: usize, duration: Duration) -> Result<Times> {
        let (start, mut all) = (Instant::now(), Vec::new());
        while all.is_empty() || start.elapsed() < duration {
            let (product, phases) = self.dot.run(fold, &self.vectors, rounds)?;
            if product != self.product {
                return Err(format!("{fold:?} gives {product}, not {}", self.product).into());
            }
            all.push(phases);
        }
        log::info!("{fold:?}: {}; {} staged", all[0], all[0].staged_bytes());
        let mean = |time: fn(&Phases) -> Duration| {
            all.iter().map(time).sum::<Duration>().as_secs_f64() * 1e3 / all.len() as f64
        };
        let phases = [Phases::prepare, Phases::copy, Phases::compute, Phases::release].map(mean);
        Ok(Times { elapsed: mean(Phases::elapsed), phases })
    }

    /// A fold with next to no compute, and then one whose kernels take as long as all of that did.
    fn balance(&mut self, fold: &mut Fold, rounds: &mut usize) -> Result<(Times, Times)> {
        let alone = self.run(fold, 1, self.duration / 2)?;
        for _ in 0..2 {
            let compute = self.run(fold, *rounds, Duration::ZERO)?.compute();
            *rounds = ((*rounds as f64 * alone.elapsed / compute).round() as usize).max(1);
        }
        Ok((alone, self.run(fold, *rounds, self.duration / 2)?))
    }
}

pub fn measure(args: &Args, targets: &mut Targets) -> Result<()> {
    let (device, bytes) =
        (&args.device, (VECTOR_BYTES as f64 * args.scale.parse::<f64>()?) as usize);
    let (vectors, product) = operands(bytes / size_of::<f32>());
    let duration = args.duration()?;
    let mut bench = Bench { dot: Dot::new(device)?, vectors, product, duration };
    let transfers = Transfer::ALL.iter().copied().filter(|&own| device.supports(own));
    let mut folds: Vec<_> = transfers
        .map(|transfer| Ok((transfer, Fold::builder(device).transfer(transfer).build()?)))
        .collect::<Result<_>>()?;
    compare(args, &mut bench, &mut folds, targets)?;
    if !device.is_host() {
        overlap(args, &mut bench, &mut folds, targets)?;
    }
    Ok(())
}

fn compare(
    args: &Args,
    bench: &mut Bench,
    folds: &mut [(Transfer, Fold)],
    targets: &mut Targets,
) -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    let pinned = (0..cores).map(|_| HostArray::zeros(&args.device, MEMCPY_BYTES));
    let mut pinned: Vec<_> = pinned.collect::<ncfeed::Result<_>>()?;
    let (mut memcpy, mut bus, mut runs) = (Vec::new(), Vec::new(), vec![Vec::new(); folds.len()]);
    for _ in 0..args.runs.get() {
        let source = bytemuck::cast_slice(&bench.vectors[0]);
        memcpy.push(limits::memcpy(source, &mut pinned, bench.duration));
        bus.push(limits::bus(&args.device, bench.duration)?);
        for ((_, fold), runs) in folds.iter_mut().zip(&mut runs) {
            runs.push(bench.run(fold, 1, bench.duration)?);
        }
    }

    let (memcpy, bus) = (median(&mut memcpy), median(&mut bus));
    let bytes = 2 * size_of_val(&bench.vectors[0][..]);
    println!(
        "\nfolds of {} MiB; memcpy on all cores: {memcpy:.1} GB/s; the bus: {bus:.1} GB/s",
        bytes >> 20
    );
    println!("\n| transfer | GB/s | range | prepare, ms | copy | compute | release | elapsed |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for ((transfer, _), runs) in folds.iter().zip(&mut runs) {
        runs.sort_by(|a, b| b.elapsed.total_cmp(&a.elapsed));
        let [slowest, rate, fastest] =
            [0, runs.len() / 2, runs.len() - 1].map(|at| bytes as f64 / 1e6 / runs[at].elapsed);
        let Times { elapsed, phases } = runs[runs.len() / 2];
        let phases = phases.map(|time| format!("{time:.0}")).join(" | ");
        println!(
            "| {transfer} | {rate:.1} | {slowest:.1}-{fastest:.1} | {phases} | {elapsed:.0} |"
        );
        if *transfer == Transfer::Pinned && !args.device.is_host() {
            targets.at_least(
                "pinned fold / the lesser of memcpy and the bus",
                0.8,
                rate / memcpy.min(bus),
            );
        }
    }
    Ok(())
}

/// Zero-copy is left out: its kernel is its copy.
fn overlap(
    args: &Args,
    bench: &mut Bench,
    folds: &mut [(Transfer, Fold)],
    targets: &mut Targets,
) -> Result<()> {
    println!("\n| transfer | transfer alone, ms | compute alone | both | both / the longer |");
    println!("|---|--:|--:|--:|--:|");
    for (transfer, fold) in folds.iter_mut().filter(|(own, _)| *own != Transfer::ZeroCopy) {
        let mut rounds = 64;
        let mut runs: Vec<_> = (0..args.runs.get())
            .map(|_| bench.balance(fold, &mut rounds))
            .collect::<Result<_>>()?;
        let ratio =
            |(alone, both): &(Times, Times)| both.elapsed / alone.elapsed.max(both.compute());
        runs.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        let middle = runs[runs.len() / 2];
        let (alone, compute, both) = (middle.0.elapsed, middle.1.compute(), middle.1.elapsed);
        println!("| {transfer} | {alone:.1} | {compute:.1} | {both:.1} | {:.3} |", ratio(&middle));
        if *transfer == Transfer::Pinned {
            targets.under(
                "pinned fold: compute differs from copy, %",
                5.0,
                100.0 * (compute / alone - 1.0).abs(),
            );
            targets.under("pinned fold: both / one of them", 1.15, ratio(&middle));
        }
    }
    Ok(())
}
