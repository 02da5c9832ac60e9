//! What the machine can do with no pipeline at all: files open, tables known, nothing delivered.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use libdeflater::Decompressor;
use ncfeed::testing::{StoredRange, stored_ranges};
use ncfeed::{Array, Device, HostArray, Series};

use crate::Result;

const READ_BYTES: usize = 2 << 20;
/// Each thread goes round this much pinned memory, so that the bytes reach memory rather than stay
/// in the last-level cache, which has 300 MiB on some servers.
const PINNED_BYTES: usize = 16 * READ_BYTES;
/// Or round this much, which is what ncfeed's staging has for each reader.
const CACHED_BYTES: usize = 2 * READ_BYTES;

/// The stored bytes of a series' variable.
pub struct Stored {
    files: Vec<File>,
    ranges: Vec<StoredRange>,
    /// Decoded bytes for each byte that is read or inflated.
    gain: f64,
    next: AtomicUsize,
    /// One for each thread.
    pinned: Vec<HostArray<u8>>,
    compressed: bool,
}

impl Stored {
    pub fn new(series: &Series, device: &Device, threads: usize) -> Result<Self> {
        let (variable, ranges) = (series.variable("v")?, stored_ranges(series, "v", READ_BYTES)?);
        let decoded =
            series.paths().len() * variable.shape().iter().product::<usize>() * size_of::<f32>();
        Ok(Self {
            files: series.paths().map(File::open).collect::<io::Result<_>>()?,
            gain: decoded as f64 / ranges.iter().map(|range| range.inflated).sum::<usize>() as f64,
            ranges,
            next: AtomicUsize::new(0),
            pinned: (0..threads)
                .map(|_| HostArray::zeros(device, PINNED_BYTES))
                .collect::<ncfeed::Result<_>>()?,
            compressed: !variable.filters().is_empty(),
        })
    }

    pub fn is_compressed(&self) -> bool {
        self.compressed
    }

    /// Also writes out what is dirty, which the system would otherwise do during a run.
    pub fn warm_the_page_cache(&self) -> io::Result<()> {
        self.files
            .iter()
            .try_for_each(|mut file| io::copy(&mut file, &mut io::sink()).and(file.sync_all()))
    }

    /// GB/s on all cores: of pread and libdeflate for compressed data, else of pread alone, into
    /// pinned memory.
    pub fn rate(&mut self, duration: Duration) -> io::Result<f64> {
        self.rate_within(PINNED_BYTES, duration)
    }

    /// The same into so little pinned memory that it can stay in the CPU's caches.
    pub fn cached_rate(&mut self, duration: Duration) -> io::Result<f64> {
        self.rate_within(CACHED_BYTES, duration)
    }

    fn rate_within(&mut self, pinned_bytes: usize, duration: Duration) -> io::Result<f64> {
        let (files, ranges, next, compressed) =
            (&self.files, &self.ranges, &self.next, self.compressed);
        let start = Instant::now();
        let work = |pinned: &mut [u8]| -> io::Result<usize> {
            let (mut decompressor, mut stored, mut inflated) =
                (Decompressor::new(), Vec::new(), Vec::new());
            let (mut bytes, mut turn) = (0, 0);
            while start.elapsed() < duration {
                let range = &ranges[next.fetch_add(1, Ordering::Relaxed) % ranges.len()];
                let (file, len) =
                    (&files[range.file], (range.bytes.end - range.bytes.start) as usize);
                if compressed {
                    stored.resize(stored.len().max(len), 0);
                    inflated.resize(range.inflated, 0);
                    file.read_exact_at(&mut stored[..len], range.bytes.start)?;
                    decompressor
                        .zlib_decompress(&stored[..len], &mut inflated)
                        .map_err(io::Error::other)?;
                } else {
                    file.read_exact_at(
                        &mut pinned[turn * READ_BYTES % pinned_bytes..][..len],
                        range.bytes.start,
                    )?;
                }
                (bytes, turn) = (bytes + range.inflated, turn + 1);
            }
            Ok(bytes)
        };
        let bytes = thread::scope(|scope| {
            let threads: Vec<_> =
                self.pinned.iter_mut().map(|pinned| scope.spawn(|| work(pinned))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("no panic"))
                .sum::<io::Result<usize>>()
        })?;
        Ok(bytes as f64 * self.gain / 1e9 / start.elapsed().as_secs_f64())
    }
}

/// GB/s from pinned memory to the device.
pub fn bus(device: &Device, duration: Duration) -> Result<f64> {
    const BYTES: usize = 256 << 20;
    let (mut pinned, stream) = (HostArray::<u8>::zeros(device, BYTES)?, device.stream()?);
    let mut array = Array::from_slice(device, &pinned)?;
    let (start, mut bytes) = (Instant::now(), 0);
    while start.elapsed() < duration {
        pinned = array.upload(pinned, &stream)?.wait()?;
        bytes += BYTES;
    }
    Ok(bytes as f64 / 1e9 / start.elapsed().as_secs_f64())
}

/// GB/s of `memcpy` on all cores, each from its own part of `source` into pinned memory.
pub fn memcpy(source: &[u8], pinned: &mut [HostArray<u8>], duration: Duration) -> f64 {
    let start = Instant::now();
    let work = |part: &[u8], pinned: &mut [u8]| {
        let pieces = part.chunks(pinned.len()).cycle().take_while(|_| start.elapsed() < duration);
        let copy = |piece: &[u8]| {
            std::hint::black_box(&mut pinned[..piece.len()]).copy_from_slice(piece);
            piece.len()
        };
        pieces.map(copy).sum::<usize>()
    };
    let bytes: usize = thread::scope(|scope| {
        let parts = source.chunks(source.len().div_ceil(pinned.len())).zip(pinned);
        let threads: Vec<_> = parts.map(|(part, own)| scope.spawn(|| work(part, own))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no panic")).sum()
    });
    bytes as f64 / 1e9 / start.elapsed().as_secs_f64()
}
