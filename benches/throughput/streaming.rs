//! Whole files through the ring, with a kernel that reads every value.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use ncfeed::ops::{Reducer, Summary};
use ncfeed::{GpuBuffer, GpuBufferBuilder, Metrics, Reader, Result, Series, Transfer};

use crate::{Args, bytes_of, median};

/// How often the consumer launches its kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Launch {
    PerFile,
    PerFrame,
}

pub struct Streamer {
    buffer: GpuBuffer,
    reducer: Reducer,
    /// Goes round the series from run to run, so that no CPU cache holds what is read next.
    files: std::iter::Cycle<std::ops::Range<usize>>,
    file_count: usize,
    /// Scanning, allocating and pinning.
    pub setup: Duration,
}

impl Streamer {
    pub fn new(
        folder: &Path,
        reader: Reader,
        options: impl FnOnce(GpuBufferBuilder) -> GpuBufferBuilder,
    ) -> Result<Self> {
        let start = Instant::now();
        let series = Series::builder().reader(reader).open([folder])?;
        let buffer = options(GpuBuffer::builder(&series).variables(["v"])).build()?;
        let (reducer, file_count) = (Reducer::new(buffer.device().stream()?), series.paths().len());
        Ok(Self {
            buffer,
            reducer,
            files: (0..file_count).cycle(),
            file_count,
            setup: start.elapsed(),
        })
    }

    /// What the kernel finds in the first file. It is loaded into every slot at once, as in a run, and
    /// all must agree.
    pub fn first_file(&mut self) -> Result<Vec<Summary>> {
        let loads = (0..self.buffer.slots()).map(|slot| self.buffer.load_file(0, slot));
        let mut found = Vec::new();
        for ticket in loads.collect::<Result<Vec<_>>>()? {
            self.reducer.start(&ticket.handle()?.field("v")?)?;
            found.push(self.reducer.finish()?);
        }
        assert!(found.iter().all(|own| *own == found[0]), "the slots disagree");
        Ok(found.remove(0))
    }

    /// GB/s from an empty ring until it is empty again, with new loads started for `duration`.
    pub fn rate(&mut self, duration: Duration, launch: Launch) -> Result<f64> {
        self.run(usize::MAX, duration, launch)
    }

    /// The same for each file once.
    pub fn one_pass(&mut self) -> Result<f64> {
        self.run(self.file_count, Duration::MAX, Launch::PerFile)
    }

    fn run(&mut self, loads: usize, duration: Duration, launch: Launch) -> Result<f64> {
        let (start, mut bytes, mut loading) = (Instant::now(), 0, VecDeque::new());
        let mut files = self.files.by_ref().take(loads);
        for (slot, file) in (0..self.buffer.slots()).zip(&mut files) {
            loading.push_back(self.buffer.load_file(file, slot)?);
        }
        while let Some(ticket) = loading.pop_front() {
            let handle = ticket.handle()?;
            let field = handle.field("v")?;
            bytes += bytes_of(&field);
            if launch == Launch::PerFile {
                self.reducer.start(&field)?;
                self.reducer.finish()?;
            } else {
                (0..handle.steps().len())
                    .try_for_each(|at| self.reducer.start(&handle.frame("v", at)?))?;
            }
            if start.elapsed() < duration
                && let Some(file) = files.next()
            {
                loading.push_back(self.buffer.load_file(file, handle.slot())?);
            }
        }
        self.reducer.finish()?;
        Ok(bytes as f64 / 1e9 / start.elapsed().as_secs_f64())
    }

    pub fn metrics(&self) -> Metrics {
        self.buffer.metrics()
    }
}

/// One series that the bus limits, and one that is deflated.
pub fn compare_transfers(args: &Args) -> crate::Result<()> {
    let duration = args.duration()?;
    let transfers = || Transfer::ALL.iter().copied().filter(|&own| args.device.supports(own));
    let folders = [args.folder("raw")?, args.folder("merra2")?];
    let mut columns = Vec::new();
    for folder in &folders {
        let start = |transfer| {
            let mut streamer =
                Streamer::new(folder, Reader::Auto, |ring| args.ring(ring).transfer(transfer))?;
            Ok((streamer.first_file()?, streamer, Vec::new()))
        };
        let mut all: Vec<_> = transfers().map(start).collect::<Result<_>>()?;
        if all.iter().any(|(found, ..)| *found != all[0].0) {
            return Err(format!("{}: the transfers disagree", folder.display()).into());
        }
        for _ in 0..args.runs.get() {
            for (_, streamer, rates) in &mut all {
                rates.push(streamer.rate(duration, Launch::PerFile)?);
            }
        }
        columns.push(all.iter_mut().map(|(.., rates)| median(rates)).collect::<Vec<_>>());
    }
    println!("\n| transfer | raw | merra2 |\n|---|--:|--:|");
    for (at, transfer) in transfers().enumerate() {
        println!("| {transfer} | {:.2} | {:.2} |", columns[0][at], columns[1][at]);
    }
    Ok(())
}
