//! The blocking interface of a remote object.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::body::Body;
use super::fault::Fault;
use super::link::MIN_GAP_BYTES;
use super::network::Network;
use super::object::{Head, Object};
use super::prefetch::Prefetch;
use super::ranges::merged;
use crate::store::fetch_window::{FetchWindow, WindowShare};
use crate::store::handle::{Advice, CacheTag, CancelFlag, FileHandle, FileVersion, Purpose};

/// A scan reads this far ahead at first, and twice as far after each miss.
const FIRST_READ_AHEAD_BYTES: u64 = 128 << 10;
const MAX_READ_AHEAD_DOUBLINGS: usize = 3;
const MAX_KEPT_READS: usize = 16;
/// The limits of reads that belong to no loader.
const OWN_WINDOW_REQUESTS: usize = 64;
const OWN_WINDOW_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub(super) struct RemoteFile {
    object: Arc<Object>,
    tag: CacheTag,
    cancel: CancelFlag,
    /// The object's first bytes, if they came with its version.
    head: Option<Arc<Body>>,
    /// During a scan, what was fetched last.
    read_ahead: Option<Arc<Mutex<Vec<ReadAhead>>>>,
    prefetch: Option<Arc<Prefetch>>,
    network: Arc<Network>,
}

struct ReadAhead {
    offset: u64,
    bytes: Vec<u8>,
}

impl ReadAhead {
    fn get(&self, range: &Range<u64>) -> Option<&[u8]> {
        let start = range.start.checked_sub(self.offset)?;
        self.bytes.get(start as usize..(range.end - self.offset) as usize)
    }
}

impl RemoteFile {
    pub fn with_head(object: Arc<Object>, head: Head, network: Arc<Network>) -> Self {
        Self {
            object,
            tag: CacheTag::of_object(head.version),
            cancel: CancelFlag::default(),
            head: head.body.map(Arc::new),
            read_ahead: None,
            prefetch: None,
            network,
        }
    }

    fn head_len(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.len())
    }

    fn prefetch(&self, wanted: Vec<Range<u64>>, share: Option<WindowShare<'_>>) -> Prefetch {
        let own_window = FetchWindow::new(OWN_WINDOW_REQUESTS, OWN_WINDOW_BYTES);
        let share = share.unwrap_or(WindowShare { window: &own_window, load_number: 0 });
        Prefetch::start(&self.network, &self.object, self.tag.version, wanted, share)
    }

    fn read(&self, offset: u64, out: &mut [u8], cancel: &[&CancelFlag]) -> Result<(), Fault> {
        let len_in_head = self.head_len().saturating_sub(offset).min(out.len() as u64);
        let (in_head, out) = out.split_at_mut(len_in_head as usize);
        if let Some(head) = &self.head {
            assert!(head.copy_to(offset, in_head), "a head has no gaps");
        }
        let offset = offset + len_in_head;
        if out.is_empty() {
            return Ok(());
        }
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
        blocks.truncate(MAX_KEPT_READS - 1);
        blocks.insert(0, ReadAhead { offset, bytes });
        Ok(())
    }

    fn fetch(&self, offset: u64, out: &mut [u8], cancel: &[&CancelFlag]) -> Result<(), Fault> {
        let wanted = merged(std::iter::once(offset..offset + out.len() as u64), 0);
        let is_filled = self.prefetch(wanted, None).read(offset, out, cancel)?;
        assert!(is_filled, "a prefetch has the one range that it was made for");
        Ok(())
    }

    fn has_read_ahead(&self, range: &Range<u64>) -> bool {
        let holds_range = |blocks: &Arc<Mutex<Vec<ReadAhead>>>| {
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
                let head_len = self.head_len();
                let after_head = in_file.map(|range| range.start.max(head_len)..range.end);
                let missing =
                    after_head.filter(|range| !range.is_empty() && !self.has_read_ahead(range));
                let wanted = merged(missing, 0);
                // A scan reads ahead of a single range instead.
                let is_useful = share.is_some() || wanted.len() > 1 || self.read_ahead.is_none();
                let prefetch = is_useful.then(|| Arc::new(self.prefetch(wanted, share)));
                Self { prefetch, ..self.clone() }
            }
        };
        Some(Arc::new(advised))
    }
}
