//! Version 3 of the saved series, and the catalog of version 1 of the index. It adds to the scans of
//! [version 2](super::v2) where their files were found.
//!
//! A path may be a URL. The `FileVersion` of an object has its length, and in `inode` and `modified_seconds`
//! the first 16 bytes of a SHA-256, as two little-endian numbers. What is hashed is the length, in 8
//! little-endian bytes, and the text of the ETag without its quotes, or else of `Last-Modified`.
//!
//! **Frozen**, as version 1 is, and it imports nothing else from the crate.
//! `tests/fixtures/series_v3` and `tests/fixtures/index_v1` pin the bytes.

use std::path::PathBuf;

use super::v1::{Reader, Wire, Writer, wire_structs};
pub(super) use super::v1::{deserialize, serialize};
use super::v2;

wire_structs! {
    struct Payload {
        scans: v2::Payload,
        /// One per scan.
        origins: Vec<Origin>,
    }

    struct Origin {
        /// The absolute files, folders and globs that were opened.
        sources: Vec<PathBuf>,
        /// None of them is a secret.
        storage: Vec<StorageOption>,
        /// Whether the objects may be copies of the scanned ones, as after an index has moved with them.
        accepts_copies: bool,
    }

    struct StorageOption {
        key: String,
        value: String,
    }

    struct IndexCatalog {
        /// The absolute folder in which the index was written.
        folder: PathBuf,
        scan: v2::Scan,
        origin: Origin,
        /// One per file of the scan.
        entries: Vec<IndexEntry>,
    }

    struct IndexEntry {
        /// The last change to a local file or its status when its tables were read, in nanoseconds since 1970.
        status_changed_nanos: i128,
        /// The length of the file's chunk tables.
        table_bytes: usize,
    }
}
