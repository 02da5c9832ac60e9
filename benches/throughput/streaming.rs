//! Whole files through the ring, with a kernel that reads every value.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use ncfeed::ops::{Reducer, Summary};
use ncfeed::{Device, GpuBuffer, Metrics, Reader, Result, Series};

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
    /// Scanning, allocating and pinning.
    pub setup: Duration,
}

impl Streamer {
    pub fn new(folder: &Path, reader: Reader, device: &Device, slots: usize) -> Result<Self> {
        let start = Instant::now();
        let series = Series::builder().reader(reader).open([folder])?;
        let buffer = GpuBuffer::builder(&series)
            .variables(["v"])
            .slots(slots)
            .device(device.clone())
            .build()?;
        let (reducer, files) = (Reducer::new(device.stream()?), (0..series.paths().len()).cycle());
        Ok(Self { buffer, reducer, files, setup: start.elapsed() })
    }

    /// What the kernel finds in the first file. Every slot is used, which warms it.
    pub fn first_file(&mut self) -> Result<Vec<Summary>> {
        (0..self.buffer.slots()).try_fold(Vec::new(), |_, slot| {
            self.reducer.start(&self.buffer.load_file(0, slot)?.handle()?.field("v")?)?;
            self.reducer.finish()
        })
    }

    /// GB/s from an empty ring until it is empty again, with new loads started for `duration`.
    pub fn rate(&mut self, duration: Duration, launch: Launch) -> Result<f64> {
        let (start, mut bytes, mut loading) = (Instant::now(), 0, VecDeque::new());
        for (slot, file) in (0..self.buffer.slots()).zip(&mut self.files) {
            loading.push_back(self.buffer.load_file(file, slot)?);
        }
        while let Some(ticket) = loading.pop_front() {
            let handle = ticket.handle()?;
            let field = handle.field("v")?;
            bytes += field.shape().iter().product::<usize>() * field.dtype().size();
            if launch == Launch::PerFile {
                self.reducer.start(&field)?;
                self.reducer.finish()?;
            } else {
                (0..handle.steps().len())
                    .try_for_each(|at| self.reducer.start(&handle.frame("v", at)?))?;
            }
            if start.elapsed() < duration
                && let Some(file) = self.files.next()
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
