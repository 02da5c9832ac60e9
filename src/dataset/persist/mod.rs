//! Saves a series as bytes, so that another process need not scan its files again.
//!
//! The bytes are `ncfeed-series/`, the version, a line feed, and one zstd frame with a checksum that
//! holds the payload. [`v1`] defines the payload in record types of its own, and is frozen. [`save`]
//! and [`restore`] convert between those records and the runtime types, and change with the latter.

mod restore;
mod save;
mod sharing;
#[cfg(test)]
mod tests;
mod v1;

use std::io::Write;

use super::catalog::Series;
use crate::{Error, Result};

const MAGIC: &str = "ncfeed-series/";
const VERSION: &str = "1";
const ZSTD_LEVEL: i32 = 1;

impl Series {
    /// Saves the whole scan, for [`Self::from_bytes`] in another process or on another machine.
    ///
    /// ```
    /// use ncfeed::Series;
    ///
    /// let bytes = Series::open("data/storm")?.to_bytes();
    /// assert_eq!(Series::from_bytes(&bytes)?.steps("T")?.len(), 29);
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn to_bytes(&self) -> Vec<u8> {
        let payload = v1::serialize(&save::to_records(self));
        let first_line = format!("{MAGIC}{VERSION}\n").into_bytes();
        let compress = || {
            let mut encoder = zstd::Encoder::new(first_line, ZSTD_LEVEL)?;
            encoder.include_checksum(true)?;
            encoder.write_all(&payload)?;
            encoder.finish()
        };
        compress().expect("writing to a vector cannot fail")
    }

    /// Restores a series from [`Self::to_bytes`], without touching a file. Damaged bytes are refused.
    /// Restore only bytes that you trust, because they name the files that will be read.
    ///
    /// The files must have the same absolute paths, lengths and modification times. Loading from a
    /// file that differs gives [`Error::Changed`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let invalid = |cause: &str| {
            Error::InvalidArgument(format!("the saved series cannot be restored: {cause}"))
        };
        let after_magic = bytes
            .strip_prefix(MAGIC.as_bytes())
            .ok_or_else(|| invalid(&format!("it does not start with {MAGIC}")))?;
        let mut sections = after_magic.splitn(2, |&byte| byte == b'\n');
        let version = sections.next().unwrap_or_default();
        if version != VERSION.as_bytes() {
            let version = String::from_utf8_lossy(&version[..version.len().min(16)]);
            return Err(invalid(&format!(
                "it has version {version:?} of the format, and this ncfeed reads {VERSION}"
            )));
        }
        sections
            .next()
            .and_then(|compressed| zstd::decode_all(compressed).ok())
            .and_then(|payload| v1::deserialize(&payload))
            .and_then(restore::from_records)
            .ok_or_else(|| invalid("it is damaged or cut short"))
    }
}
