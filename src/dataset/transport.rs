//! A series as bytes, so that another process need not scan its files again.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use super::series::Branch;
use super::{Series, Time};
use crate::saved::{Saved, Sink, Tape, saved};
use crate::{Error, Result};

/// Then come the version, a line feed, and one zstd frame with a checksum.
const FORMAT: &str = "ncfeed-series/";
const VERSION: &str = "1";

impl Series {
    /// The whole scan, for [`Self::from_bytes`] in another process or on another machine.
    ///
    /// ```
    /// use ncfeed::Series;
    ///
    /// let bytes = Series::open("data/storm")?.to_bytes();
    /// assert_eq!(Series::from_bytes(&bytes)?.steps("T")?.len(), 29);
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut sink = Sink::default();
        self.branches.save(&mut sink);
        let compress = || {
            let mut encoder = zstd::Encoder::new(format!("{FORMAT}{VERSION}\n").into_bytes(), 1)?;
            encoder.include_checksum(true)?;
            encoder.write_all(&sink.bytes)?;
            encoder.finish()
        };
        compress().expect("a vector takes whatever is written to it")
    }

    /// Restores what [`Self::to_bytes`] gave, and touches no file. Damaged bytes are refused, but
    /// take none from a source that you do not trust: they name the files that will be read.
    ///
    /// The files must have the same absolute paths, lengths and times of modification. One that
    /// differs is [`Error::Changed`] when it is loaded.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let refusal = |cause: &str| {
            Error::InvalidArgument(format!("the saved series cannot be restored: {cause}"))
        };
        let mut parts = bytes
            .strip_prefix(FORMAT.as_bytes())
            .ok_or_else(|| refusal(&format!("it does not start with {FORMAT}")))?
            .splitn(2, |&byte| byte == b'\n');
        let version = parts.next().unwrap_or_default();
        if version != VERSION.as_bytes() {
            let version = String::from_utf8_lossy(&version[..version.len().min(16)]);
            return Err(refusal(&format!(
                "it has version {version:?} of the format, and this ncfeed reads {VERSION}"
            )));
        }
        let load = |bytes: Vec<u8>| {
            let mut tape = Tape::new(&bytes);
            Arc::<[Branch]>::load(&mut tape).filter(|all| tape.rest.is_empty() && !all.is_empty())
        };
        let branches = parts.next().and_then(|frame| zstd::decode_all(frame).ok()).and_then(load);
        Ok(Self { branches: branches.ok_or_else(|| refusal("it is damaged or cut short"))? })
    }
}

saved!(struct Branch { prefix, members, skipped, options, only }
    if |branch: &Branch| !branch.members.is_empty());

/// In order, so that equal series give equal bytes.
impl Saved for HashSet<Time> {
    fn save(&self, to: &mut Sink) {
        let mut times: Vec<Time> = self.iter().copied().collect();
        times.sort_unstable();
        to.list(&times);
    }

    fn load(from: &mut Tape<'_>) -> Option<Self> {
        Vec::load(from).map(Self::from_iter)
    }
}
