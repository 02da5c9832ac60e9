//! What the machine can do with no pipeline at all: files open, tables known, nothing delivered.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use libdeflater::Decompressor;
use ncfeed::testing::Fletcher32::Absent;
use ncfeed::testing::{StoredChunk, StoredRange, stored_ranges};
use ncfeed::{Array, Device, HostArray, Series, VariableInfo};
use parking_lot::Mutex;

use crate::Result;

const READ_BYTES: usize = 2 << 20;
/// Each thread goes round this much pinned memory, so that the bytes reach memory rather than stay
/// in the last-level cache, which has 300 MiB on some servers.
const PINNED_BYTES: usize = 16 * READ_BYTES;
/// A read passes over a gap of this size, such as a node of the chunk index. Larger gaps hold other
/// variables.
const MAX_GAP_BYTES: u64 = 16 << 10;
/// The limits keep their files open, so they use only the first of a long series.
const MAX_FILES: usize = 512;
/// Fletcher-32 adds these to a chunk, and may do so before deflate.
pub const CHECKSUM_BYTES: usize = 4;

/// The stored bytes of a series' variable.
pub struct Stored {
    files: Vec<File>,
    /// Empty unless they are deflated.
    chunks: Vec<StoredRange>,
    /// Each file's number, and a part of it. They cover the variable.
    reads: Vec<(usize, Range<u64>)>,
    /// Decoded bytes for each stored byte.
    pub gain: f64,
    /// Not 1 if the stored type is not `f32`, or if chunks reach past the array's edge.
    pub decoded_per_inflated: f64,
    /// Under 1 if the reads pass over gaps.
    pub stored_per_read: f64,
    next: AtomicUsize,
    /// One for each thread.
    pinned: Vec<HostArray<u8>>,
}

impl Stored {
    pub fn new(folder: &Path, device: &Device, threads: usize) -> Result<Self> {
        Self::of_variable(&Series::open(folder)?, "v", device, threads)
    }

    pub fn of_variable(
        series: &Series,
        name: &str,
        device: &Device,
        threads: usize,
    ) -> Result<Self> {
        let variable = series.variable(name)?;
        let steps = series.steps(name)?;
        let value_count = steps.len() * frame_len(&variable);
        let mut paths: Vec<PathBuf> = steps.paths().map(Into::into).collect();
        let mut chunks = match variable.library_reason() {
            None if paths[0].is_dir() => {
                let objects = paths.iter().map(|store| chunk_files(&store.join(name)));
                paths = objects.collect::<io::Result<Vec<_>>>()?.concat();
                as_ranges(&paths)?
            }
            None => stored_ranges(series, name, READ_BYTES)?,
            Some(reason) => whole_files(&paths, &variable, value_count)?
                .ok_or(format!("only libnetcdf finds its bytes, because {reason}"))?,
        };
        if chunks.is_empty() {
            return Err("its values are in the header, or were never written".into());
        }
        let decoded = value_count * size_of::<f32>();
        let stored = total_len(chunks.iter().map(|chunk| &chunk.bytes));
        let inflated: usize = chunks.iter().map(|chunk| chunk.inflated).sum();
        let mut reads = plan_reads(&chunks);
        let read = total_len(reads.iter().map(|(_, bytes)| bytes));

        let file_count = chunks[0].file + MAX_FILES;
        let is_deflated = variable.filters().iter().any(|filter| filter == "deflate")
            && steps.paths().all(Path::is_file);
        reads.retain(|(file, _)| *file < file_count);
        chunks.retain(|chunk| is_deflated && chunk.file < file_count);
        Ok(Self {
            files: paths.iter().take(file_count).map(File::open).collect::<io::Result<_>>()?,
            chunks,
            reads,
            gain: decoded as f64 / stored as f64,
            decoded_per_inflated: decoded as f64 / inflated as f64,
            stored_per_read: stored as f64 / read as f64,
            next: AtomicUsize::new(0),
            pinned: (0..threads)
                .map(|_| HostArray::zeros(device, PINNED_BYTES))
                .collect::<ncfeed::Result<_>>()?,
        })
    }

    pub fn is_deflated(&self) -> bool {
        !self.chunks.is_empty()
    }

    pub fn check_deflated(&self) -> Result<()> {
        if self.is_deflated() { Ok(()) } else { Err("it is not deflated".into()) }
    }

    /// The first chunks, taken round and round, that inflate to at least `bytes`.
    pub fn first_chunks(&self, bytes: usize) -> io::Result<Vec<StoredChunk>> {
        let count = bytes.div_ceil(self.chunks[0].inflated);
        self.chunks.iter().cycle().take(count).map(|chunk| self.read_chunk(chunk)).collect()
    }

    /// Evenly spaced chunks that inflate to at least `bytes`, or else all chunks.
    pub fn spread_chunks(&self, bytes: usize) -> io::Result<Vec<StoredChunk>> {
        let total = self.chunks.len();
        let count = bytes.div_ceil(self.chunks[0].inflated).min(total);
        (0..count).map(|index| self.read_chunk(&self.chunks[index * total / count])).collect()
    }

    fn read_chunk(&self, chunk: &StoredRange) -> io::Result<StoredChunk> {
        let mut bytes = vec![0; (chunk.bytes.end - chunk.bytes.start) as usize];
        self.files[chunk.file].read_exact_at(&mut bytes, chunk.bytes.start)?;
        Ok(StoredChunk {
            bytes,
            inflated: chunk.inflated,
            wanted: None,
            fletcher32: Absent,
            width: 1,
        })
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
        // Mapping the pages for a large chunk takes much of a run, so it is done before the start.
        let largest = chunks.iter().map(|chunk| chunk.inflated).max().unwrap_or_default();
        let buffers = Mutex::new(vec![vec![1; largest + CHECKSUM_BYTES]; 2 * self.pinned.len()]);
        let take_buffer = || buffers.lock().pop().expect("two for each thread");
        let used_buffers = Mutex::new(Vec::new());
        on_all_threads(&mut self.pinned, |_, start| {
            let mut zlib = Decompressor::new();
            let mut stored = take_buffer();
            let mut inflated = take_buffer();
            let mut bytes = 0;
            while start.elapsed() < duration {
                let chunk = &chunks[next.fetch_add(1, Ordering::Relaxed) % chunks.len()];
                let len = (chunk.bytes.end - chunk.bytes.start) as usize;
                stored.resize(stored.len().max(len), 0);
                files[chunk.file].read_exact_at(&mut stored[..len], chunk.bytes.start)?;
                bytes += zlib
                    .zlib_decompress(&stored[..len], &mut inflated)
                    .map_err(io::Error::other)?;
            }
            // Unmapping is left until after the end.
            used_buffers.lock().extend([stored, inflated]);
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

fn frame_len(variable: &VariableInfo) -> usize {
    let mut shape = variable.shape();
    if let Some(axis) = variable.step_axis() {
        shape.remove(axis);
    }
    shape.iter().product()
}

/// Each file as one range, if the variable has no filters and fills its files to within a hundredth.
fn whole_files(
    paths: &[PathBuf],
    variable: &VariableInfo,
    value_count: usize,
) -> io::Result<Option<Vec<StoredRange>>> {
    let ranges = as_ranges(paths)?;
    let variable_bytes = (value_count * variable.dtype().map_or(0, |dtype| dtype.size())) as u64;
    let file_bytes = total_len(ranges.iter().map(|range| &range.bytes));
    let fills_files = file_bytes.abs_diff(variable_bytes) <= file_bytes / 100;
    Ok((fills_files && variable.filters().is_empty()).then_some(ranges))
}

/// Each file as one range.
fn as_ranges(paths: &[PathBuf]) -> io::Result<Vec<StoredRange>> {
    let as_range = |(file, path): (usize, &PathBuf)| {
        let len = path.metadata()?.len();
        Ok(StoredRange { file, bytes: 0..len, inflated: len as usize })
    };
    paths.iter().enumerate().map(as_range).collect()
}

/// The chunks or shards of the Zarr array in `folder`.
pub fn chunk_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.path().is_dir() {
            files.extend(chunk_files(&entry.path())?);
        } else if !entry.file_name().to_string_lossy().starts_with(['.', 'z']) {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn total_len<'a>(ranges: impl Iterator<Item = &'a Range<u64>>) -> u64 {
    ranges.map(|range| range.end - range.start).sum()
}

/// Covers the chunks with reads of at most `READ_BYTES`, in the order of the files.
fn plan_reads(chunks: &[StoredRange]) -> Vec<(usize, Range<u64>)> {
    let mut chunks: Vec<_> = chunks.iter().collect();
    chunks.sort_by_key(|chunk| (chunk.file, chunk.bytes.start));
    let mut reads = Vec::new();
    for run in
        chunks.chunk_by(|a, b| a.file == b.file && b.bytes.start <= a.bytes.end + MAX_GAP_BYTES)
    {
        let end = run[run.len() - 1].bytes.end;
        let starts = (run[0].bytes.start..end).step_by(READ_BYTES);
        reads.extend(starts.map(|at| (run[0].file, at..end.min(at + READ_BYTES as u64))));
    }
    reads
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
