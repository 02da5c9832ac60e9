//! Keeps fetched bytes in a folder that any number of processes share.
//!
//! Each request's bytes are one file, an **entry**, named `OBJECT-REGION/START-END`. `OBJECT` is a digest
//! of the URL and the version, so an entry is never stale. `REGION` counts 256 MiB, and keeps folders short.
//! The file holds the bytes, then a CRC-32 for each 64 KiB of them. It is renamed into place when it is
//! whole, and is checked whenever it is read, so neither a kill nor a power cut can leave wrong bytes.
//!
//! The file `usage` holds the size of all entries, and its lock guards making room. Room is counted before
//! it is used, so a kill can only leave the count too high. Each eviction counts afresh.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::SystemTime;

use bytes::Bytes;
use libdeflater::crc32;
use tempfile::NamedTempFile;

use super::body::{Body, len_of};
use super::fault::Fault;
use super::link::MAX_REQUEST_BYTES;

/// Nothing outside this folder of the caller's is ever removed.
const FOLDER_NAME: &str = "ncfeed-cache-1";
const REGION_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 64 << 10;
const CHECKSUM_BYTES: u64 = size_of::<u32>() as u64;
/// A file takes whole pages of the disk.
const PAGE_BYTES: u64 = 4096;

pub(super) struct DiskCache {
    folder: PathBuf,
    max_bytes: u64,
    write_warning: Once,
}

/// The entries of one version of one object.
#[derive(Clone)]
pub(super) struct CachedObject {
    cache: Arc<DiskCache>,
    key: [u64; 2],
}

struct Entry {
    path: PathBuf,
    range: Range<u64>,
}

impl DiskCache {
    pub fn new(parent: &Path, max_bytes: u64) -> Self {
        Self { folder: parent.join(FOLDER_NAME), max_bytes, write_warning: Once::new() }
    }

    pub fn create(&self) -> Result<(), Fault> {
        self.make_folder().map_err(|cause| {
            Fault::Unusable(format!("cannot make the cache {}: {cause}", self.folder.display()))
        })
    }

    /// Only its owner may read the folder, because the bytes may have needed credentials.
    fn make_folder(&self) -> io::Result<()> {
        self.folder.parent().map_or(Ok(()), fs::create_dir_all)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }

    pub fn object(self: &Arc<Self>, key: [u64; 2]) -> CachedObject {
        CachedObject { cache: Arc::clone(self), key }
    }

    /// Makes room for a file of `len` bytes, and creates it in `folder` under a temporary name.
    fn reserve(&self, folder: &Path, len: u64) -> io::Result<NamedTempFile> {
        // It may have been removed since it was made.
        self.make_folder()?;
        let usage = LockedFile::open(&self.folder.join("usage"))?;
        let mut count = [0; size_of::<u64>()];
        let counted = usage.0.read_exact_at(&mut count, 0).map(|()| u64::from_le_bytes(count));
        let needed = len.next_multiple_of(PAGE_BYTES);
        let used = match counted {
            Ok(used) if used.saturating_add(needed) <= self.max_bytes => used,
            // A tenth is freed at once, because each eviction lists every entry.
            _ => self.evict_down_to((self.max_bytes / 10 * 9).saturating_sub(needed))?,
        };
        usage.0.write_all_at(&(used + needed).to_le_bytes(), 0)?;
        fs::create_dir_all(folder)?;
        let file = tempfile::Builder::new().prefix("writing-").tempfile_in(folder)?;
        // The next eviction must count the whole file, however much of it has been written by then.
        file.as_file().set_len(len)?;
        Ok(file)
    }

    /// Removes the files that were used longest ago. Returns the size of the rest.
    fn evict_down_to(&self, max_bytes: u64) -> io::Result<u64> {
        let mut files = Vec::new();
        for folder in fs::read_dir(&self.folder)?.flatten() {
            for file in fs::read_dir(folder.path()).into_iter().flatten().flatten() {
                match file.metadata() {
                    Ok(metadata) => {
                        let bytes = metadata.len().next_multiple_of(PAGE_BYTES);
                        files.push((metadata.modified()?, bytes, file.path()));
                    }
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                    Err(cause) => return Err(cause),
                }
            }
        }
        files.sort_unstable();
        let mut used = files.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, path) in files {
            if used > max_bytes && fs::remove_file(&path).is_ok() {
                used -= bytes;
                // This fails unless the folder is now empty.
                drop(path.parent().map(fs::remove_dir));
            }
        }
        Ok(used)
    }
}

impl CachedObject {
    fn folder(&self, region: u64) -> PathBuf {
        let [high, low] = self.key;
        self.cache.folder.join(format!("{high:016x}{low:016x}-{region}"))
    }

    /// The bytes of `ranges`, which ascend. `None` unless the cache has them all.
    pub fn read(&self, ranges: &[Range<u64>]) -> Option<Body> {
        let entries = self.entries_near(ranges.first()?.start..ranges.last()?.end);
        let mut body = Body::default();
        // The bytes that were read last. Neighbouring ranges share them.
        let mut read = (0..0, Bytes::new());
        for range in ranges {
            let mut offset = range.start;
            while offset < range.end {
                if !read.0.contains(&offset) {
                    let holding = entries.iter().filter(|entry| entry.range.contains(&offset));
                    read = holding.max_by_key(|entry| entry.range.end)?.read(offset..range.end)?;
                }
                let (held, bytes) = &read;
                let end = range.end.min(held.end);
                body.push(
                    offset,
                    bytes.slice((offset - held.start) as usize..(end - held.start) as usize),
                );
                offset = end;
            }
        }
        Some(body)
    }

    fn entries_near(&self, range: Range<u64>) -> Vec<Entry> {
        let first_region = range.start.saturating_sub(MAX_REQUEST_BYTES) / REGION_BYTES;
        let folders = (first_region..=range.end / REGION_BYTES).map(|region| self.folder(region));
        let files = folders.flat_map(fs::read_dir).flatten().flatten();
        let parse = |file: fs::DirEntry| {
            let name = file.file_name();
            let (start, end) = name.to_str()?.split_once('-')?;
            let held = start.parse().ok()?..end.parse().ok()?;
            let is_near = held.start < range.end && range.start < held.end;
            (is_near && len_of(&held) <= MAX_REQUEST_BYTES)
                .then(|| Entry { path: file.path(), range: held })
        };
        files.filter_map(parse).collect()
    }

    /// Keeps a body that has no gaps and starts at `offset`, and gives it back. A failure costs only speed.
    pub fn write(&self, offset: u64, body: Body) -> Body {
        let mut contents = body.to_vec();
        let name = format!("{offset}-{}", offset + contents.len() as u64);
        let checksums: Vec<u32> = contents.chunks(BLOCK_BYTES as usize).map(crc32).collect();
        contents.extend(checksums.into_iter().flat_map(u32::to_le_bytes));
        let write = || -> io::Result<()> {
            let folder = self.folder(offset / REGION_BYTES);
            let mut file = self.cache.reserve(&folder, contents.len() as u64)?;
            file.as_file_mut().write_all(&contents)?;
            // An eviction must not list the folder while a name in it changes, or it may miss the file.
            let _usage = LockedFile::open(&self.cache.folder.join("usage"))?;
            match file.persist(folder.join(name)) {
                // It was evicted meanwhile.
                Err(failure) if failure.error.kind() == io::ErrorKind::NotFound => Ok(()),
                outcome => Ok(outcome.map(drop)?),
            }
        };
        let fits = (contents.len() as u64).next_multiple_of(PAGE_BYTES) <= self.cache.max_bytes;
        if fits && let Err(cause) = write() {
            let folder = &self.cache.folder;
            let warn = || log::warn!("cannot write to the cache {folder:?}: {cause}");
            self.cache.write_warning.call_once(warn);
        }
        body
    }
}

impl Entry {
    /// The whole blocks that hold the start of `wanted` and as much of the rest as the entry has, with their
    /// range. A damaged entry is removed.
    fn read(&self, wanted: Range<u64>) -> Option<(Range<u64>, Bytes)> {
        let len = len_of(&self.range);
        let first_block = (wanted.start - self.range.start) / BLOCK_BYTES;
        let end_block = (wanted.end - self.range.start).min(len).div_ceil(BLOCK_BYTES);
        let start = first_block * BLOCK_BYTES;
        let end = len.min(end_block * BLOCK_BYTES);
        let mut bytes = vec![0; (end - start) as usize];
        let mut checksums = vec![0; ((end_block - first_block) * CHECKSUM_BYTES) as usize];

        let file = File::open(&self.path).ok()?;
        let is_sound = file.read_exact_at(&mut bytes, start).is_ok()
            && file.read_exact_at(&mut checksums, len + first_block * CHECKSUM_BYTES).is_ok()
            && bytes
                .chunks(BLOCK_BYTES as usize)
                .map(crc32)
                .flat_map(u32::to_le_bytes)
                .eq(checksums);
        if !is_sound {
            log::debug!("{:?} is damaged, and is fetched again", self.path);
            drop(fs::remove_file(&self.path));
            return None;
        }
        // The time of modification orders evictions. A cache that cannot be written to still serves.
        drop(file.set_modified(SystemTime::now()));
        Some((self.range.start + start..self.range.start + end, bytes.into()))
    }
}

/// A file whose lock this thread holds.
struct LockedFile(File);

impl LockedFile {
    fn open(path: &Path) -> io::Result<Self> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        // SAFETY: the descriptor is open.
        while unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) } != 0 {
            let cause = io::Error::last_os_error();
            if cause.kind() != io::ErrorKind::Interrupted {
                return Err(cause);
            }
        }
        Ok(Self(file))
    }
}

impl Drop for LockedFile {
    /// Closing the file would not do, because a child that was forked meanwhile shares the lock.
    fn drop(&mut self) {
        // SAFETY: the descriptor is open.
        unsafe { libc::flock(self.0.as_raw_fd(), libc::LOCK_UN) };
    }
}
