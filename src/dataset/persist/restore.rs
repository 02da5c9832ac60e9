//! Converts the records of version 3 to a series, and refuses records that contradict themselves.
//!
//! Other code relies on the invariants of a scan, such as indices being in range. A function here
//! returns `None` for a record that breaks one.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;

use super::sharing::SharedValues;
use super::{v2, v3};
use crate::codec::Codec;
use crate::dataset::catalog::{
    Allow, CachedCoordinate, DecodedTimes, Origin, Scan, ScannedFile, Series, SeriesBuilder,
    Skipped, Source, Stepping, TimeEntry,
};
use crate::dataset::cf::{Calendar, StepDim, Time, TimeSource};
use crate::decode::Number;
use crate::format::{FileMetadata, codec_of_filter};
use crate::layout::{
    Attribute, Dimension, Format, Header, Route, Sharding, SliceOf, Variable, ZarrArray, ZarrRoot,
};
use crate::store::{FileVersion, SavedFor, Stores};
use crate::{DType, Error, Reader, StorageOptions};

/// The `storage` options come before those that were saved.
pub(super) fn from_records(payload: v3::Payload, storage: &StorageOptions) -> Option<Series> {
    if payload.scans.is_empty() || payload.scans.len() != payload.origins.len() {
        return None;
    }
    let mut restorer = Restorer::default();
    let mut scans = Vec::new();
    for (scan, origin) in Rc::unwrap_or_clone(payload.scans).into_iter().zip(payload.origins) {
        let storage = storage_options(storage, &origin.storage, SavedFor::Series)?;
        let stores = Stores::new(&storage);
        scans.push(restorer.scan(scan, origin, storage, stores)?);
    }
    Some(Series::of_scans(scans))
}

/// One scan, whose files are reached through `stores`.
pub(super) fn scan_from_records(
    scan: v2::Scan,
    origin: v3::Origin,
    stores: &Stores,
) -> Option<Scan> {
    Restorer::default().scan(scan, origin, StorageOptions::default(), stores.clone())
}

pub(super) fn storage_options(
    given: &StorageOptions,
    saved: &[v3::StorageOption],
    saved_for: SavedFor,
) -> Option<StorageOptions> {
    given.or_saved(saved.iter().map(|option| (&*option.key, &*option.value)), saved_for)
}

/// Converts the records that are, or contain, an `Rc`.
#[derive(Default)]
struct Restorer {
    converted: SharedValues,
}

/// What the files of one scan have in common.
struct ScanContext<'a> {
    origin: &'a Origin,
    allows_touched: bool,
}

impl Restorer {
    fn shared<Record: Clone + 'static, T: ?Sized + 'static>(
        &mut self,
        record: Rc<Record>,
        convert: impl FnOnce(&mut Self, Record) -> Option<Arc<T>>,
    ) -> Option<Arc<T>> {
        // Most records have one user. They are moved, with no copy and no look-up.
        let record = match Rc::try_unwrap(record) {
            Ok(unshared) => return convert(self, unshared),
            Err(shared) => shared,
        };
        let address = Rc::as_ptr(&record).cast();
        if let Some(value) = self.converted.get(address) {
            return Some(value);
        }
        let value = convert(self, Record::clone(&record))?;
        self.converted.insert(address, record, Arc::clone(&value));
        Some(value)
    }

    fn shared_list<Record: Clone + 'static, T, List: FromVec<T> + ?Sized + 'static>(
        &mut self,
        records: Rc<Vec<Record>>,
        convert: impl Fn(&mut Self, Record) -> Option<T>,
    ) -> Option<Arc<List>> {
        self.shared(records, |restorer, records| {
            let items = records.into_iter().map(|record| convert(restorer, record));
            items.collect::<Option<Vec<T>>>().map(List::from_vec)
        })
    }

    fn scan(
        &mut self,
        record: v2::Scan,
        origin: v3::Origin,
        storage: StorageOptions,
        stores: Stores,
    ) -> Option<Scan> {
        if record.files.is_empty() {
            return None;
        }
        let kept_times = match record.kept_times {
            Some(times) => Some(self.shared(times, |_, times| {
                times.into_iter().map(time).collect::<Option<_>>().map(Arc::new)
            })?),
            None => None,
        };
        let options = options(record.options).storage(storage);
        let sources = origin.sources.into_iter().map(Source::restored).collect();
        let origin = Origin { stores, sources, accepts_copies: origin.accepts_copies };
        let context =
            ScanContext { origin: &origin, allows_touched: options.allows(Allow::Touched) };
        let files = self.shared_list(record.files, |restorer, file| {
            restorer.shared(file, |restorer, file| restorer.file(file, &context))
        })?;
        Some(Scan {
            prefix: record.prefix,
            files,
            skipped: record.skipped.into_iter().map(skipped_file).collect(),
            options,
            origin,
            kept_times,
            lookups: Arc::default(),
        })
    }

    fn file(
        &mut self,
        record: v2::ScannedFile,
        context: &ScanContext<'_>,
    ) -> Option<Arc<ScannedFile>> {
        let time_entries = record.time_entries.into_iter().map(time_entry);
        let file = ScannedFile {
            metadata: self.shared(record.metadata, |restorer, metadata| {
                restorer.metadata(metadata, context)
            })?,
            stepping: self.shared_list(record.stepping, |_, item| Some(stepping(item)))?,
            time_entries: time_entries.collect::<Option<_>>()?,
            primary_time_entry: record.primary_time_entry,
            file_time_entry: record.file_time_entry,
            coordinates: Mutex::new(self.shared_list(record.coordinates, Self::coordinate)?),
        };
        file.is_consistent().then(|| Arc::new(file))
    }

    fn coordinate(&mut self, record: v2::Coordinate) -> Option<CachedCoordinate> {
        let values = self.shared(record.values, |_, values| Some(Arc::<[f64]>::from(values)))?;
        Some(CachedCoordinate { index: record.index, values })
    }

    fn metadata(
        &mut self,
        record: v2::FileMetadata,
        context: &ScanContext<'_>,
    ) -> Option<Arc<FileMetadata>> {
        let variables = self.shared_list(record.variables, |restorer, variable| {
            restorer.shared(variable, Self::variable)
        })?;
        let version = file_version(record.version);
        let format = format(record.format);
        let mut location =
            context.origin.stores.restore(record.path, record.absolute_path, version).ok()?;
        if let Some(document) = format.root_document() {
            location = location.with_document(document);
        }
        // A copy of an object has another ETag, so an archive that has moved would be refused whole.
        let may_be_copy = context.origin.accepts_copies && location.is_remote();
        Some(Arc::new(FileMetadata::new(
            location,
            Header::with_shared(format, variables),
            reader(record.read_path),
            version,
            context.allows_touched || may_be_copy,
        )))
    }

    fn variable(&mut self, record: v2::Variable) -> Option<Arc<Variable>> {
        let variable = Variable {
            name: record.name,
            dimensions: record.dimensions.into_iter().map(dimension).collect(),
            dtype: match record.dtype {
                Some(record) => Some(stored_type(record)?),
                None => None,
            },
            is_chars: record.is_chars,
            attributes: self.shared_list(record.attributes, |_, item| attribute(item))?,
            extent: record.extent,
            stored_fill: record.stored_fill.map(number),
            chunks: record.chunk_shape,
            codecs: record.codecs.into_iter().map(codec).collect(),
            route: route(record.route),
        };
        variable.is_consistent().then(|| Arc::new(variable))
    }
}

/// The two forms of a shared list: `Arc<[T]>` and `Arc<Vec<T>>`.
trait FromVec<T> {
    fn from_vec(items: Vec<T>) -> Arc<Self>;
}

impl<T> FromVec<T> for [T] {
    fn from_vec(items: Vec<T>) -> Arc<Self> {
        items.into()
    }
}

impl<T> FromVec<T> for Vec<T> {
    fn from_vec(items: Vec<T>) -> Arc<Self> {
        Arc::new(items)
    }
}

/// The path and the message survive. The error's kind does not: it becomes an [`Error::Io`].
fn skipped_file(record: v2::SkippedFile) -> Skipped {
    Skipped::whole_file(Error::io(&record.path, io::Error::other(record.cause)))
}

/// Options that belong to the process, such as the number of threads, get their defaults.
pub(super) fn options(record: v2::Options) -> SeriesBuilder {
    SeriesBuilder {
        reader: reader(record.read_path),
        step_dim: step_dim(record.step_dim),
        valid_range: record.valid_range,
        keep_order: record.keep_order,
        allowed: record.allowed.into_iter().map(allow).collect(),
        skip_bad_files: record.skip_bad_files,
        time_var: record.time_var,
        time_from_name: record.time_from_name,
        align: record.align,
        coalesce: record.coalesce,
        drop_repeats: record.drop_repeats,
        ..SeriesBuilder::new()
    }
}

fn reader(record: v2::ReadPath) -> Reader {
    match record {
        v2::ReadPath::Auto => Reader::Auto,
        v2::ReadPath::Direct => Reader::Direct,
        v2::ReadPath::Library => Reader::Library,
    }
}

fn step_dim(record: v2::StepDim) -> StepDim {
    match record {
        v2::StepDim::Auto => StepDim::Auto,
        v2::StepDim::None => StepDim::None,
        v2::StepDim::Named { name } => StepDim::Named(name),
    }
}

fn allow(record: v2::Allow) -> Allow {
    match record {
        v2::Allow::Overlap => Allow::Overlap,
        v2::Allow::Units => Allow::Units,
        v2::Allow::Calendars => Allow::Calendars,
        v2::Allow::Coordinates => Allow::Coordinates,
        v2::Allow::Touched => Allow::Touched,
    }
}

fn stepping(record: v2::Stepping) -> Stepping {
    Stepping {
        step_axis: record.step_axis,
        time_axis: record.time_axis,
        time_entry: record.time_entry,
    }
}

fn time_entry(record: v2::TimeEntry) -> Option<TimeEntry> {
    let times = match record.times {
        v2::Times::Undecodable { reason } => Err(reason),
        v2::Times::Decoded { values, calendar: saved_calendar, first, earliest, latest } => {
            Ok(DecodedTimes {
                values: step_times(values)?,
                uncorrected: match record.uncorrected {
                    Some(times) => Some(step_times(times)?.into()),
                    None => None,
                },
                calendar: calendar(saved_calendar),
                first: time(first)?,
                earliest: time(earliest)?,
                latest: time(latest)?,
            })
        }
    };
    Some(TimeEntry { source: time_source(record.source), times })
}

fn time_source(record: v2::TimeSource) -> TimeSource {
    match record {
        v2::TimeSource::Counts { index } => TimeSource::Counts { index },
        v2::TimeSource::Text { index } => TimeSource::Text { index },
        v2::TimeSource::DaysAndMillis { days, millis } => {
            TimeSource::DaysAndMillis { days, millis }
        }
        v2::TimeSource::LeadTimes { lead, reference } => TimeSource::LeadTimes { lead, reference },
        v2::TimeSource::DateFlags { index } => TimeSource::DateFlags { index },
        v2::TimeSource::Digits { index, seconds } => TimeSource::Digits { index, seconds },
        v2::TimeSource::Coverage => TimeSource::Coverage,
        v2::TimeSource::FileName => TimeSource::FileName,
        v2::TimeSource::SavedInVersion1 { index } => TimeSource::SavedInVersion1 { index },
    }
}

/// A step may have no time, but a time that it has must be valid.
fn step_times(records: Vec<Option<v2::Time>>) -> Option<Vec<Option<Time>>> {
    let mut times = Vec::with_capacity(records.len());
    for record in records {
        times.push(match record {
            Some(record) => Some(time(record)?),
            None => None,
        });
    }
    Some(times)
}

fn time(record: v2::Time) -> Option<Time> {
    Time::checked(record.year, record.month, record.day, record.micros_of_day)
}

fn calendar(record: v2::Calendar) -> Calendar {
    match record {
        v2::Calendar::Standard => Calendar::Standard,
        v2::Calendar::ProlepticGregorian => Calendar::ProlepticGregorian,
        v2::Calendar::Julian => Calendar::Julian,
        v2::Calendar::NoLeap => Calendar::NoLeap,
        v2::Calendar::AllLeap => Calendar::AllLeap,
        v2::Calendar::Days360 => Calendar::Days360,
        v2::Calendar::Utc => Calendar::Utc,
        v2::Calendar::Tai => Calendar::Tai,
    }
}

pub(super) fn format(record: v2::Format) -> Format {
    match record {
        v2::Format::Classic { version } => Format::Classic(version),
        v2::Format::Netcdf4 => Format::Netcdf4,
        v2::Format::Zarr { root } => Format::Zarr(zarr_root(root)),
    }
}

pub(super) fn file_version(record: v2::FileVersion) -> FileVersion {
    FileVersion {
        inode: record.inode,
        created_nanos: record.created_nanos,
        len: record.len,
        modified_seconds: record.modified_seconds,
        modified_nanos: record.modified_nanos,
    }
}

fn dimension(record: v2::Dimension) -> Dimension {
    Dimension { name: record.name, len: record.len, unlimited: record.unlimited }
}

fn attribute(record: v2::Attribute) -> Option<(String, Attribute)> {
    let value = match record.value {
        v2::AttributeValue::Text { text } => Attribute::Text(text),
        v2::AttributeValue::Numbers { dtype: stored, values } => {
            Attribute::Numbers(stored_type(stored)?, values.into_iter().map(number).collect())
        }
    };
    Some((record.name, value))
}

/// `bf16` is only an output type. No file stores it, so nothing can decode it.
fn stored_type(record: v2::DType) -> Option<DType> {
    Some(match record {
        v2::DType::I8 => DType::I8,
        v2::DType::U8 => DType::U8,
        v2::DType::I16 => DType::I16,
        v2::DType::U16 => DType::U16,
        v2::DType::I32 => DType::I32,
        v2::DType::U32 => DType::U32,
        v2::DType::I64 => DType::I64,
        v2::DType::U64 => DType::U64,
        v2::DType::F32 => DType::F32,
        v2::DType::F64 => DType::F64,
        v2::DType::F16 => DType::F16,
        v2::DType::Bf16 => return None,
    })
}

fn number(record: v2::Number) -> Number {
    match record {
        v2::Number::Int { value } => Number::Int(value),
        v2::Number::Float { value } => Number::Float(value),
    }
}

fn codec(record: v2::Codec) -> Codec {
    match record {
        v2::Codec::Deflate => Codec::Deflate,
        v2::Codec::Shuffle { width } => Codec::Shuffle { width },
        v2::Codec::Fletcher32 => Codec::Fletcher32,
        v2::Codec::Zstd => Codec::Zstd,
        v2::Codec::Gzip => Codec::Gzip,
        v2::Codec::Lz4 => Codec::Lz4,
        v2::Codec::Crc32c => Codec::Crc32c,
        v2::Codec::Other { hdf5_filter } => codec_of_filter(hdf5_filter, &[]),
    }
}

fn route(record: v2::Route) -> Route {
    match record {
        v2::Route::Classic { offset, record_stride } => Route::Classic { offset, record_stride },
        v2::Route::Hdf5 { dataset } => Route::Hdf5 { dataset },
        v2::Route::Library { reason } => Route::Library { reason },
        v2::Route::Zarr { array } => Route::Zarr(zarr_array(array).into()),
        v2::Route::Slice { variable_index, axis, index } => {
            Route::Slice(SliceOf { variable_index, axis, index })
        }
        v2::Route::Unreadable { reason } => Route::Unreadable { reason },
    }
}

fn zarr_root(root: v2::ZarrRoot) -> ZarrRoot {
    match root {
        v2::ZarrRoot::Group2 => ZarrRoot::Group2,
        v2::ZarrRoot::Array2 => ZarrRoot::Array2,
        v2::ZarrRoot::Consolidated2 => ZarrRoot::Consolidated2,
        v2::ZarrRoot::Node3 => ZarrRoot::Node3,
        v2::ZarrRoot::Consolidated3 => ZarrRoot::Consolidated3,
    }
}

fn zarr_array(array: v2::ZarrArray) -> ZarrArray {
    let sharding = |sharding: v2::Sharding| Sharding {
        chunk_counts: sharding.chunk_counts,
        axis_order: sharding.axis_order,
        is_index_at_start: sharding.is_index_at_start,
        is_index_big_endian: sharding.is_index_big_endian,
        has_index_checksum: sharding.has_index_checksum,
    };
    ZarrArray {
        folder: array.folder,
        has_key_prefix: array.has_key_prefix,
        has_nested_keys: array.has_nested_keys,
        is_big_endian: array.is_big_endian,
        fill_bits: array.fill_bits,
        axis_order: array.axis_order,
        sharding: array.sharding.map(sharding),
    }
}
