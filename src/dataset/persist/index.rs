//! The file of an index: a scan, and the chunk tables of its files.
//!
//! | bytes | contents |
//! |---|---|
//! | 15 | `ncfeed-index/1` and a line feed |
//! | 8 | the length of the catalog, little-endian |
//! | | the catalog: one zstd frame, which holds a [`v3::IndexCatalog`] |
//! | | the [chunk tables](SavedTables) of each file in turn |
//! | 4 | the CRC-32 of all that is before it, little-endian |
//!
//! A file's tables stay compressed until a load needs them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use libdeflater::crc32;

use super::{restore, save, v2, v3};
use crate::dataset::catalog::{Allow, Scan, Series, SeriesBuilder};
use crate::format::SavedTables;
use crate::store::{CacheTag, FileVersion, SavedFor, Stores, is_url};
use crate::{Error, Result, StorageOptions};

const MAGIC: &[u8] = b"ncfeed-index/";
const VERSION: &[u8] = b"1";
const ZSTD_LEVEL: i32 = 3;
/// A catalog may unpack to this many times its length, or to the minimum if that is more.
const MAX_EXPANSION: u64 = 4096;
const MIN_CATALOG_BYTES: u64 = 16 << 20;

/// The bytes of an index that lies in `folder`. Each file of `scan` must have its saved tables.
pub(in crate::dataset) fn encode_index(scan: &Scan, folder: &Path) -> Vec<u8> {
    let mut payload = save::to_records(&Series::of_scans([scan.clone()]));
    let mut record = Rc::unwrap_or_clone(payload.scans).remove(0);
    // A relative path would mean nothing to a reader in another directory.
    edit_metadata(&mut record, |metadata| metadata.path = metadata.absolute_path.clone());
    let storage = match is_url(folder) {
        // Whoever has found a remote index knows how to reach its archive, wherever that has moved.
        true => Vec::new(),
        false => save::storage_options(&scan.options.storage, SavedFor::Index),
    };
    let tables = || {
        scan.files
            .iter()
            .map(|file| file.metadata.saved_tables.get().expect("the caller lists them"))
    };
    let entry = |tables: &SavedTables| v3::IndexEntry {
        status_changed_nanos: tables.tag.status_changed_nanos,
        table_bytes: tables.bytes.len(),
    };
    let catalog = v3::IndexCatalog {
        folder: folder.into(),
        scan: record,
        origin: v3::Origin { storage, ..payload.origins.remove(0) },
        entries: tables().map(entry).collect(),
    };
    let catalog = zstd::bulk::compress(&v3::serialize(&catalog), ZSTD_LEVEL);
    let catalog = catalog.expect("any bytes can be compressed");

    let mut bytes =
        [MAGIC, VERSION, b"\n", &(catalog.len() as u64).to_le_bytes(), &catalog].concat();
    tables().for_each(|tables| bytes.extend_from_slice(&tables.bytes));
    bytes.extend(crc32(&bytes).to_le_bytes());
    bytes
}

fn edit_metadata(scan: &mut v2::Scan, edit: impl Fn(&mut v2::FileMetadata)) {
    for file in Rc::make_mut(&mut scan.files) {
        edit(Rc::make_mut(&mut Rc::make_mut(file).metadata));
    }
}

/// An index whose checksum is right, and whose scan is not yet restored.
pub(in crate::dataset) struct SavedIndex {
    /// For messages.
    pub path: PathBuf,
    catalog: v3::IndexCatalog,
    bytes: Vec<u8>,
    tables_start: usize,
}

#[derive(Clone, Copy)]
pub(in crate::dataset) struct IndexedFile<'a> {
    /// Absolute.
    pub path: &'a Path,
    /// Of a Zarr store, the key of the document that has `version`.
    pub document: Option<&'static str>,
    pub version: FileVersion,
}

impl SavedIndex {
    pub fn parse(path: &Path, bytes: Vec<u8>) -> Result<Self> {
        let Some(after_magic) = bytes.strip_prefix(MAGIC) else {
            return Err(Error::NotNetcdf { path: path.into(), found: "nor is it an index" });
        };
        let mut sections = after_magic.splitn(2, |&byte| byte == b'\n');
        let version = sections.next().unwrap_or_default();
        let has_checksum = bytes
            .split_last_chunk()
            .is_some_and(|(contents, checksum)| crc32(contents).to_le_bytes() == *checksum);
        if version != VERSION
            && version.len() < 8
            && version.iter().all(u8::is_ascii_digit)
            && !version.is_empty()
        {
            let version = version.escape_ascii();
            let fault =
                format!("it is an index of version {version}, and this ncfeed reads version 1");
            return Err(Error::unsupported(path, fault));
        }
        let contents = sections.next().filter(|_| version == VERSION && has_checksum);
        let (catalog, after_catalog) =
            contents.and_then(parse_catalog).ok_or_else(|| damaged(path))?;
        let tables_start = bytes.len() - after_catalog.len();
        Ok(Self { path: path.into(), catalog, bytes, tables_start })
    }

    /// The folder in which the index was written.
    pub fn folder(&self) -> &Path {
        &self.catalog.folder
    }

    /// There is at least one.
    pub fn files(&self) -> impl DoubleEndedIterator<Item = IndexedFile<'_>> {
        self.catalog.scan.files.iter().map(|file| IndexedFile {
            path: &file.metadata.absolute_path,
            document: restore::format(file.metadata.format.clone()).root_document(),
            version: restore::file_version(file.metadata.version.clone()),
        })
    }

    /// The options that the files were scanned with.
    pub fn options(&self) -> SeriesBuilder {
        restore::options(self.catalog.scan.options.clone())
    }

    /// `given`, and where it is silent, what the index says of its archive's server.
    pub fn storage_options(&self, given: &StorageOptions) -> Result<StorageOptions> {
        let saved = &self.catalog.origin.storage;
        restore::storage_options(given, saved, SavedFor::Index).ok_or_else(|| damaged(&self.path))
    }

    /// Takes what lay in the folder `from` to lie in `to`, and forgets the old server.
    pub fn relocate(&mut self, from: &Path, to: &Path) {
        let relocate = |path: &mut PathBuf| {
            if let Ok(relative) = path.strip_prefix(from) {
                *path = to.join(relative);
            }
        };
        edit_metadata(&mut self.catalog.scan, |metadata| {
            relocate(&mut metadata.absolute_path);
            relocate(&mut metadata.path);
        });
        self.catalog.origin.sources.iter_mut().for_each(relocate);
        self.catalog.origin.storage.clear();
    }

    /// Lets an object have another ETag than was indexed, if all else is as indexed.
    pub fn accept_copies(&mut self) {
        self.catalog.origin.accepts_copies = true;
    }

    /// The scan, whose files have their tables. Of `options`, only [`Allow::Touched`] counts.
    pub fn into_scan(self, stores: &Stores, options: &SeriesBuilder) -> Result<Scan> {
        let v3::IndexCatalog { scan: mut record, origin, entries, .. } = self.catalog;
        record.options.allowed.retain(|allowed| !matches!(allowed, v2::Allow::Touched));
        record.options.allowed.extend(options.allows(Allow::Touched).then_some(v2::Allow::Touched));
        let scan = restore::scan_from_records(record, origin, stores);
        let scan = scan.ok_or_else(|| damaged(&self.path))?;
        let mut rest = &self.bytes[self.tables_start..];
        for (file, v3::IndexEntry { status_changed_nanos, table_bytes }) in
            scan.files.iter().zip(entries)
        {
            let (bytes, later) = rest.split_at(table_bytes);
            let tag = CacheTag { version: file.metadata.version, status_changed_nanos };
            file.metadata.saved_tables.get_or_init(|| SavedTables { tag, bytes: bytes.into() });
            rest = later;
        }
        Ok(scan)
    }
}

/// Takes what follows the first line, and also returns what follows the catalog.
fn parse_catalog(contents: &[u8]) -> Option<(v3::IndexCatalog, &[u8])> {
    let (len, rest) = contents.split_first_chunk()?;
    let len = u64::from_le_bytes(*len);
    let (compressed, after_catalog) = rest.split_at_checked(len as usize)?;
    let mut encoded = Vec::new();
    let decoder = zstd::Decoder::with_buffer(compressed).ok()?;
    decoder.take((len * MAX_EXPANSION).max(MIN_CATALOG_BYTES)).read_to_end(&mut encoded).ok()?;
    let catalog: v3::IndexCatalog = v3::deserialize(&encoded)?;

    let mut table_lens = catalog.entries.iter().map(|entry| entry.table_bytes);
    let expected_len = table_lens.try_fold(size_of::<u32>(), usize::checked_add)?;
    let is_consistent = expected_len == after_catalog.len()
        && catalog.entries.len() == catalog.scan.files.len()
        && !catalog.entries.is_empty();
    is_consistent.then_some((catalog, after_catalog))
}

fn damaged(path: &Path) -> Error {
    Error::damaged(path, "the index is cut short or altered; write it again with `ncfeed index`")
}

/// The series of an index, and what its tables say of each variable. No file is touched. `tables`, if
/// given, take the place of each file's own.
#[cfg(feature = "testing")]
pub fn describe_index(bytes: &[u8], tables: Option<&[u8]>) -> Result<(Series, Vec<String>)> {
    let index = SavedIndex::parse("index".as_ref(), bytes.into())?;
    let scan = index.into_scan(&Stores::new(&StorageOptions::default()), &Series::builder())?;
    let mut lines = Vec::new();
    for file in scan.files.iter() {
        let own = file.metadata.saved_tables.get().expect("an index has tables for each file");
        let tables =
            SavedTables { tag: own.tag, bytes: tables.map_or(own.bytes.clone(), Into::into) };
        let variables = file.header().variables.iter().enumerate();
        let loadable =
            variables.filter(|(_, variable)| file.metadata.check_route(variable).is_ok());
        lines.extend(loadable.filter_map(|(index, variable)| tables.describe(index, variable)));
    }
    Ok((Series::of_scans([scan]), lines))
}
