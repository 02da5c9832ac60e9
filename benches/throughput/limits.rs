//! What the machine can do with no pipeline at all: files open, tables known, nothing delivered.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use libdeflater::Decompressor;
use ncfeed::testing::Fletcher32::Absent;
use ncfeed::testing::{StoredChunk, StoredRange, stored_ranges};
use ncfeed::{Array, Device, HostArray, Series};

use crate::Result;

const READ_BYTES: usize = 2 << 20;
/// Each thread goes round this much pinned memory, so that the bytes reach memory rather than stay
/// in the last-level cache, which has 300 MiB on some servers.
const PINNED_BYTES: usize = 16 * READ_BYTES;

/// The stored bytes of a series' variable.
pub struct Stored {
    files: Vec<File>,
    /// Empty unless they are deflated.
    chunks: Vec<StoredRange>,
    /// Each file's number, and a part of it. They cover the variable.
    reads: Vec<(usize, Range<u64>)>,
    /// Decoded bytes for each stored byte.
    pub gain: f64,
    next: AtomicUsize,
    /// One for each thread.
    pinned: Vec<HostArray<u8>>,
}

impl Stored {
    pub fn new(folder: &Path, device: &Device, threads: usize) -> Result<Self> {
        let series = Series::open(folder)?;
        let (variable, mut chunks) =
            (series.variable("v")?, stored_ranges(&series, "v", READ_BYTES)?);
        let decoded =
            series.paths().len() * variable.shape().iter().product::<usize>() * size_of::<f32>();
        let stored: u64 = chunks.iter().map(|own| own.bytes.end - own.bytes.start).sum();
        let mut reads = Vec::new();
        for own in chunks.chunk_by(|a, b| a.file == b.file) {
            let end = own[own.len() - 1].bytes.end;
            let starts = (own[0].bytes.start..end).step_by(READ_BYTES);
            reads.extend(starts.map(|at| (own[0].file, at..end.min(at + READ_BYTES as u64))));
        }
        chunks.retain(|_| !variable.filters().is_empty());
        Ok(Self {
            files: series.paths().map(File::open).collect::<io::Result<_>>()?,
            chunks,
            reads,
            gain: decoded as f64 / stored as f64,
            next: AtomicUsize::new(0),
            pinned: (0..threads)
                .map(|_| HostArray::zeros(device, PINNED_BYTES))
                .collect::<ncfeed::Result<_>>()?,
        })
    }

    pub fn is_deflated(&self) -> bool {
        !self.chunks.is_empty()
    }

    /// The first chunks, taken round and round, that inflate to at least `bytes`.
    pub fn first_chunks(&self, bytes: usize) -> io::Result<Vec<StoredChunk>> {
        let read = |chunk: &StoredRange| {
            let mut bytes = vec![0; (chunk.bytes.end - chunk.bytes.start) as usize];
            self.files[chunk.file].read_exact_at(&mut bytes, chunk.bytes.start)?;
            Ok(StoredChunk { bytes, inflated: chunk.inflated, fletcher32: Absent, width: 1 })
        };
        self.chunks.iter().cycle().take(bytes.div_ceil(self.chunks[0].inflated)).map(read).collect()
    }

    /// Also writes out what is dirty, which the system would otherwise do during a run.
    pub fn warm_the_page_cache(&self) -> io::Result<()> {
        self.files
            .iter()
            .try_for_each(|mut file| io::copy(&mut file, &mut io::sink()).and(file.sync_all()))
    }

    #[cfg(target_os = "linux")]
    pub fn empty_the_page_cache(&self) -> io::Result<()> {
        use std::os::fd::AsRawFd;
        self.files.iter().try_for_each(|file| {
            file.sync_all()?;
            // SAFETY: the descriptor is open, and advice changes no data.
            match unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) }
            {
                0 => Ok(()),
                code => Err(io::Error::from_raw_os_error(code)),
            }
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn empty_the_page_cache(&self) -> io::Result<()> {
        Err(io::Error::other("only Linux lets the benchmark empty the page cache"))
    }

    /// GB/s of `pread` and libdeflate.
    pub fn inflating(&mut self, duration: Duration) -> io::Result<f64> {
        let (files, chunks, next) = (&self.files, &self.chunks, &self.next);
        on_all_threads(&mut self.pinned, |_, start| {
            let (mut zlib, mut stored, mut inflated) =
                (Decompressor::new(), Vec::new(), Vec::new());
            let mut bytes = 0;
            while start.elapsed() < duration {
                let chunk = &chunks[next.fetch_add(1, Ordering::Relaxed) % chunks.len()];
                let len = (chunk.bytes.end - chunk.bytes.start) as usize;
                stored.resize(stored.len().max(len), 0);
                inflated.resize(chunk.inflated, 0);
                files[chunk.file].read_exact_at(&mut stored[..len], chunk.bytes.start)?;
                bytes += zlib
                    .zlib_decompress(&stored[..len], &mut inflated)
                    .map_err(io::Error::other)?;
            }
            Ok(bytes)
        })
    }

    /// GB/s, as decoded, of `pread` into pinned memory.
    pub fn reading(&mut self, duration: Duration) -> io::Result<f64> {
        let (files, reads, next) = (&self.files, &self.reads, &self.next);
        let rate = on_all_threads(&mut self.pinned, |pinned, start| {
            let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let turns = turns.take_while(|_| start.elapsed() < duration);
            read_into(pinned, files, turns.map(|turn| &reads[turn % reads.len()]))
        });
        Ok(rate? * self.gain)
    }

    /// The same for one pass, in which the threads share each file, or else take whole files.
    pub fn one_pass(&mut self, share_files: bool) -> io::Result<f64> {
        let (files, next) = (&self.files, AtomicUsize::new(0));
        let jobs: Vec<_> = self.reads.chunk_by(|a, b| !share_files && a.0 == b.0).collect();
        let rate = on_all_threads(&mut self.pinned, |pinned, _| {
            let own = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Ordering::Relaxed)));
            read_into(pinned, files, own.copied().flatten())
        });
        Ok(rate? * self.gain)
    }
}

fn read_into<'a>(
    pinned: &mut [u8],
    files: &[File],
    reads: impl Iterator<Item = &'a (usize, Range<u64>)>,
) -> io::Result<usize> {
    let read = |(turn, (file, range)): (usize, &(usize, Range<u64>))| {
        let len = (range.end - range.start) as usize;
        let out = &mut pinned[turn * READ_BYTES % PINNED_BYTES..][..len];
        files[*file].read_exact_at(out, range.start).map(|()| len)
    };
    reads.enumerate().map(read).sum()
}

/// GB/s of the bytes that `work` counts. It is given its pinned memory, and the time of the start.
fn on_all_threads(
    pinned: &mut [HostArray<u8>],
    work: impl Fn(&mut [u8], Instant) -> io::Result<usize> + Sync,
) -> io::Result<f64> {
    let start = Instant::now();
    let bytes = thread::scope(|scope| {
        let threads: Vec<_> =
            pinned.iter_mut().map(|pinned| scope.spawn(|| work(pinned, start))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("no panic"))
            .sum::<io::Result<usize>>()
    })?;
    Ok(bytes as f64 / 1e9 / start.elapsed().as_secs_f64())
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
