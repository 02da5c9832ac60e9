//! The blocking interface of a remote object.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

use super::fault::Fault;
use super::link::MIN_GAP_BYTES;
use super::network::Network;
use super::object::{Known, Object};
use super::prefetch::Prefetch;
use super::ranges::merged;
use crate::store::fetch_window::{FetchWindow, WindowShare};
use crate::store::handle::{Advice, CacheTag, CancelFlag, FileHandle, FileVersion, Purpose, Store};

/// A scan reads this far ahead at first, and twice as far after each miss.
const FIRST_READ_AHEAD_BYTES: u64 = 128 << 10;
const MAX_READ_AHEAD_DOUBLINGS: usize = 3;
const MAX_KEPT_BLOCKS: usize = 16;
/// The limits of reads that belong to no loader.
const OWN_WINDOW_REQUESTS: usize = 64;
const OWN_WINDOW_BYTES: u64 = 64 << 20;

/// Gives its object, whatever path it is asked for.
pub(super) struct OneObjectStore(pub Arc<Object>);

impl OneObjectStore {
    /// Only an object of which nothing is known costs a request. Any read finds out if it was replaced.
    fn tag(&self, cancel: &CancelFlag) -> Result<CacheTag, Fault> {
        let service = &self.0.service;
        let version = match self.0.known() {
            Known::Confirmed(found) => found.version,
            // Reads from the disk cache would never show that an assumed version is stale.
            Known::Assumed(version) if service.disk_cache.is_none() => version,
            _ => {
                let object = Arc::clone(&self.0);
                service.network.get()?.run(async move { object.probe().await }, &[cancel])?
            }
        };
        Ok(CacheTag { version, status_changed_nanos: 0 })
    }
}

impl Store for OneObjectStore {
    fn cache_tag(&self, _: &Path) -> io::Result<CacheTag> {
        match self.0.known() {
            Known::Assumed(version) => Ok(CacheTag { version, status_changed_nanos: 0 }),
            _ => self.tag(&CancelFlag::default()).map_err(Fault::into_io),
        }
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn FileHandle>> {
        self.open_unless(path, &CancelFlag::default())
    }

    fn open_unless(&self, _: &Path, cancel: &CancelFlag) -> io::Result<Arc<dyn FileHandle>> {
        let network = self.0.service.network.get().map_err(Fault::into_io)?;
        Ok(Arc::new(RemoteFile {
            object: Arc::clone(&self.0),
            tag: self.tag(cancel).map_err(Fault::into_io)?,
            cancel: CancelFlag::default(),
            read_ahead: None,
            prefetch: None,
            network,
        }))
    }
}

impl fmt::Debug for OneObjectStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OneObjectStore")
    }
}

#[derive(Clone)]
struct RemoteFile {
    object: Arc<Object>,
    tag: CacheTag,
    cancel: CancelFlag,
    /// During a scan, the blocks that were read last.
    read_ahead: Option<Arc<Mutex<Vec<Block>>>>,
    prefetch: Option<Arc<Prefetch>>,
    network: Arc<Network>,
}

struct Block {
    offset: u64,
    bytes: Vec<u8>,
}

impl Block {
    fn get(&self, range: &Range<u64>) -> Option<&[u8]> {
        let start = range.start.checked_sub(self.offset)?;
        self.bytes.get(start as usize..(range.end - self.offset) as usize)
    }
}

impl RemoteFile {
    fn prefetch(&self, wanted: Vec<Range<u64>>, share: Option<WindowShare<'_>>) -> Prefetch {
        let own_window = FetchWindow::new(OWN_WINDOW_REQUESTS, OWN_WINDOW_BYTES);
        let share = share.unwrap_or(WindowShare { window: &own_window, load_number: 0 });
        Prefetch::start(&self.network, &self.object, self.tag.version, wanted, share)
    }

    fn read(&self, offset: u64, out: &mut [u8], cancel: &[&CancelFlag]) -> Result<(), Fault> {
        if let Some(prefetch) = &self.prefetch
            && prefetch.read(offset, out, cancel)?
        {
            return Ok(());
        }
        let Some(read_ahead) = &self.read_ahead else { return self.fetch(offset, out, cancel) };
        let range = offset..offset + out.len() as u64;
        let mut blocks = read_ahead.lock();
        if let Some(bytes) = blocks.iter().find_map(|block| block.get(&range)) {
            out.copy_from_slice(bytes);
            return Ok(());
        }
        let block_bytes = FIRST_READ_AHEAD_BYTES << blocks.len().min(MAX_READ_AHEAD_DOUBLINGS);
        if out.len() as u64 > block_bytes {
            return self.fetch(offset, out, cancel);
        }
        let mut bytes = vec![0; block_bytes.min(self.tag.version.len - offset) as usize];
        self.fetch(offset, &mut bytes, cancel)?;
        out.copy_from_slice(&bytes[..out.len()]);
        blocks.truncate(MAX_KEPT_BLOCKS - 1);
        blocks.insert(0, Block { offset, bytes });
        Ok(())
    }

    fn fetch(&self, offset: u64, out: &mut [u8], cancel: &[&CancelFlag]) -> Result<(), Fault> {
        let wanted = merged(std::iter::once(offset..offset + out.len() as u64), 0);
        let is_filled = self.prefetch(wanted, None).read(offset, out, cancel)?;
        assert!(is_filled, "a prefetch has the one range that it was made for");
        Ok(())
    }

    fn has_read_ahead(&self, range: &Range<u64>) -> bool {
        let holds_range = |blocks: &Arc<Mutex<Vec<Block>>>| {
            blocks.lock().iter().any(|block| block.get(range).is_some())
        };
        self.read_ahead.as_ref().is_some_and(holds_range)
    }
}

impl FileHandle for RemoteFile {
    fn cache_tag(&self) -> CacheTag {
        self.tag
    }

    /// Every read is of the version that was opened, or fails.
    fn stat(&self) -> io::Result<FileVersion> {
        Ok(self.tag.version)
    }

    fn read_at(&self, offset: u64, out: &mut [u8], purpose: Purpose<'_>) -> io::Result<()> {
        if offset.saturating_add(out.len() as u64) > self.tag.version.len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match purpose {
            Purpose::Metadata => self.read(offset, out, &[&self.cancel]),
            Purpose::Load(cancel) => self.read(offset, out, &[&self.cancel, cancel]),
        }
        .map_err(Fault::into_io)
    }

    fn prepare_library_read(&self, _: Purpose<'_>) -> io::Result<()> {
        Ok(())
    }

    /// A prefetch joins reads across wider gaps, and those gaps then take no staging.
    fn max_gap(&self) -> u64 {
        MIN_GAP_BYTES
    }

    fn has_writer(&self) -> bool {
        false
    }

    fn advise(&self, advice: Advice<'_>) -> Option<Arc<dyn FileHandle>> {
        let advised = match advice {
            Advice::Scan(cancel) => {
                Self { cancel: cancel.clone(), read_ahead: Some(Arc::default()), ..self.clone() }
            }
            Advice::Locate(cancel) => Self { cancel: cancel.clone(), ..self.clone() },
            Advice::WillRead { ranges, share } => {
                let in_file = ranges.filter(|range| range.end <= self.tag.version.len);
                let wanted = merged(in_file.filter(|range| !self.has_read_ahead(range)), 0);
                // One range that is about to be read gains nothing, and a scan reads ahead of it.
                let is_useful = share.is_some() || wanted.len() > 1;
                let prefetch = is_useful.then(|| Arc::new(self.prefetch(wanted, share)));
                Self { prefetch, ..self.clone() }
            }
        };
        Some(Arc::new(advised))
    }
}
