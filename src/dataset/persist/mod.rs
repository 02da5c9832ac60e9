//! Saves a series as bytes, so that another process need not scan its files again.
//!
//! The bytes are `ncfeed-series/`, the version, a line feed, and one zstd frame with a checksum that
//! holds the payload. [`v1`], [`v2`] and [`v3`] define payloads in record types of their own, and are frozen.
//! [`save`] and [`restore`] convert between the newest records and the runtime types, and change with
//! the latter. [`migrate`] brings older records up to the newest. [`index`] is the file that holds
//! such records beside chunk tables.

mod index;
mod migrate;
mod restore;
mod save;
mod sharing;
#[cfg(test)]
mod tests;
mod v1;
mod v2;
mod v3;

use std::io::Write;

#[cfg(feature = "testing")]
pub use self::index::describe_index;
pub(super) use self::index::{IndexedFile, SavedIndex, encode_index};
use super::catalog::Series;
use crate::{Error, Result, StorageOptions};

const MAGIC: &str = "ncfeed-series/";
/// The version that is written.
const VERSION: &str = "3";
const ZSTD_LEVEL: i32 = 1;

impl Series {
    /// Saves the whole scan, for [`Self::from_bytes`] in another process or on another machine. Of the
    /// [`StorageOptions`], the credentials, headers and queries are left out.
    ///
    /// ```
    /// use ncfeed::Series;
    ///
    /// let bytes = Series::open("data/storm")?.to_bytes();
    /// assert_eq!(Series::from_bytes(&bytes)?.steps("T")?.len(), 29);
    /// # Ok::<(), ncfeed::Error>(())
    /// ```
    pub fn to_bytes(&self) -> Vec<u8> {
        let payload = v3::serialize(&save::to_records(self));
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
        Self::restore(bytes, &StorageOptions::default())
    }

    /// The same series, reached with other options. This gives a restored series the secrets that were
    /// not saved. An endpoint, a region and the like stay as they were, unless `storage` sets them.
    pub fn with_storage(&self, storage: &StorageOptions) -> Result<Self> {
        let restored = Self::restore(&self.to_bytes(), storage)?;
        for (file, original) in restored.files().zip(self.files()) {
            if let Some(tables) = original.metadata.saved_tables.get() {
                file.metadata.saved_tables.get_or_init(|| tables.clone());
            }
        }
        Ok(restored)
    }

    fn restore(bytes: &[u8], storage: &StorageOptions) -> Result<Self> {
        let invalid = |cause: &str| {
            Error::InvalidArgument(format!("the saved series cannot be restored: {cause}"))
        };
        let after_magic = bytes
            .strip_prefix(MAGIC.as_bytes())
            .ok_or_else(|| invalid(&format!("it does not start with {MAGIC}")))?;
        let mut sections = after_magic.splitn(2, |&byte| byte == b'\n');
        let version = sections.next().unwrap_or_default();
        let read_records: fn(&[u8]) -> Option<v3::Payload> = match version {
            b"1" => |payload| {
                v1::deserialize(payload).map(migrate::from_version_1).map(migrate::from_version_2)
            },
            b"2" => |payload| v2::deserialize(payload).map(migrate::from_version_2),
            b"3" => v3::deserialize,
            _ => {
                let version = String::from_utf8_lossy(&version[..version.len().min(16)]);
                return Err(invalid(&format!(
                    "it has version {version:?} of the format, and this ncfeed reads 1 to {VERSION}"
                )));
            }
        };
        sections
            .next()
            .and_then(|compressed| zstd::decode_all(compressed).ok())
            .and_then(|payload| read_records(&payload))
            .and_then(|records| restore::from_records(records, storage))
            .ok_or_else(|| invalid("it is damaged or cut short"))
    }
}
