//! Converts a series to the records of version 3.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use super::sharing::SharedValues;
use super::{v2, v3};
use crate::codec::Codec;
use crate::dataset::catalog::{
    Allow, CachedCoordinate, Scan, ScannedFile, Series, SeriesBuilder, Skipped, Stepping, TimeEntry,
};
use crate::dataset::cf::{Calendar, StepDim, Time, TimeSource};
use crate::decode::Number;
use crate::format::{FileMetadata, filter_number};
use crate::layout::{
    Attribute, Dimension, Format, Route, Sharding, SliceOf, Variable, ZarrArray, ZarrRoot,
};
use crate::store::{FileVersion, SavedFor};
use crate::util::escape::format_escaped;
use crate::{DType, Reader, StorageOptions};

pub(super) fn to_records(series: &Series) -> v3::Payload {
    v3::Payload {
        scans: Saver::default().shared_list(&series.scans, Saver::scan),
        origins: series.scans.iter().map(origin).collect(),
    }
}

fn origin(scan: &Scan) -> v3::Origin {
    v3::Origin {
        sources: scan.origin.sources.iter().map(|source| source.absolute.clone()).collect(),
        storage: storage_options(&scan.options.storage, SavedFor::Series),
        accepts_copies: scan.origin.accepts_copies,
    }
}

pub(super) fn storage_options(
    options: &StorageOptions,
    saved_for: SavedFor,
) -> Vec<v3::StorageOption> {
    let record =
        |(key, value): (&str, &str)| v3::StorageOption { key: key.into(), value: value.into() };
    options.saved(saved_for).map(record).collect()
}

/// Converts the values that are, or contain, an `Arc`.
#[derive(Default)]
struct Saver {
    converted: SharedValues,
}

impl Saver {
    fn shared<T: ?Sized + 'static, Record: 'static>(
        &mut self,
        value: &Arc<T>,
        convert: impl FnOnce(&mut Self, &T) -> Record,
    ) -> Rc<Record> {
        let address = Arc::as_ptr(value).cast();
        if let Some(record) = self.converted.get(address) {
            return record;
        }
        let record = Rc::new(convert(self, value));
        self.converted.insert(address, Arc::clone(value), Rc::clone(&record));
        record
    }

    fn shared_list<List: AsRef<[T]> + ?Sized + 'static, T, Record: 'static>(
        &mut self,
        list: &Arc<List>,
        convert: impl Fn(&mut Self, &T) -> Record,
    ) -> Rc<Vec<Record>> {
        self.shared(list, |saver, list| {
            list.as_ref().iter().map(|item| convert(saver, item)).collect()
        })
    }

    fn scan(&mut self, scan: &Scan) -> v2::Scan {
        let kept_times = scan.kept_times.as_ref();
        v2::Scan {
            prefix: scan.prefix.clone(),
            files: self.shared_list(&scan.files, |saver, file| saver.shared(file, Self::file)),
            skipped: scan.skipped.iter().map(skipped_file).collect(),
            options: options(&scan.options),
            kept_times: kept_times.map(|times| self.shared(times, |_, times| sorted_times(times))),
        }
    }

    fn file(&mut self, file: &ScannedFile) -> v2::ScannedFile {
        let coordinates = Arc::clone(&file.coordinates.lock());
        v2::ScannedFile {
            metadata: self.shared(&file.metadata, Self::metadata),
            stepping: self.shared_list(&file.stepping, |_, item| stepping(item)),
            time_entries: file.time_entries.iter().map(time_entry).collect(),
            primary_time_entry: file.primary_time_entry,
            file_time_entry: file.file_time_entry,
            coordinates: self.shared_list(&coordinates, Self::coordinate),
        }
    }

    fn coordinate(&mut self, coordinate: &CachedCoordinate) -> v2::Coordinate {
        let values = self.shared(&coordinate.values, |_, values| values.to_vec());
        v2::Coordinate { index: coordinate.index, values }
    }

    fn metadata(&mut self, metadata: &FileMetadata) -> v2::FileMetadata {
        let variables = self.shared_list(&metadata.header.variables, |saver, variable| {
            saver.shared(variable, Self::variable)
        });
        v2::FileMetadata {
            path: metadata.path.clone(),
            absolute_path: metadata.absolute.clone(),
            format: format(metadata.header.format),
            variables,
            read_path: read_path(metadata.reader),
            version: file_version(metadata.version),
        }
    }

    fn variable(&mut self, variable: &Variable) -> v2::Variable {
        v2::Variable {
            name: variable.name.clone(),
            dimensions: variable.dimensions.iter().map(dimension).collect(),
            dtype: variable.dtype.map(dtype),
            is_chars: variable.is_chars,
            attributes: self
                .shared_list(&variable.attributes, |_, (name, value)| attribute(name, value)),
            extent: variable.extent.clone(),
            stored_fill: variable.stored_fill.map(number),
            chunk_shape: variable.chunks.clone(),
            codecs: variable.codecs.iter().copied().map(codec).collect(),
            route: route(&variable.route),
        }
    }
}

fn skipped_file(skipped: &Skipped) -> v2::SkippedFile {
    let message = skipped.error().to_string();
    let leading_path = format_escaped!("{}: ", skipped.path().display());
    let cause = message.strip_prefix(&leading_path).unwrap_or(&message);
    v2::SkippedFile { path: skipped.path().into(), cause: cause.into() }
}

fn options(options: &SeriesBuilder) -> v2::Options {
    v2::Options {
        read_path: read_path(options.reader),
        step_dim: step_dim(&options.step_dim),
        valid_range: options.valid_range,
        keep_order: options.keep_order,
        allowed: options.allowed.iter().copied().map(allow).collect(),
        skip_bad_files: options.skip_bad_files,
        time_var: options.time_var.clone(),
        time_from_name: options.time_from_name.clone(),
        align: options.align,
        coalesce: options.coalesce.clone(),
        drop_repeats: options.drop_repeats,
    }
}

fn read_path(reader: Reader) -> v2::ReadPath {
    match reader {
        Reader::Auto => v2::ReadPath::Auto,
        Reader::Direct => v2::ReadPath::Direct,
        Reader::Library => v2::ReadPath::Library,
    }
}

fn step_dim(step_dim: &StepDim) -> v2::StepDim {
    match step_dim {
        StepDim::Auto => v2::StepDim::Auto,
        StepDim::None => v2::StepDim::None,
        StepDim::Named(name) => v2::StepDim::Named { name: name.clone() },
    }
}

fn allow(difference: Allow) -> v2::Allow {
    match difference {
        Allow::Overlap => v2::Allow::Overlap,
        Allow::Units => v2::Allow::Units,
        Allow::Calendars => v2::Allow::Calendars,
        Allow::Coordinates => v2::Allow::Coordinates,
        Allow::Touched => v2::Allow::Touched,
    }
}

fn stepping(stepping: &Stepping) -> v2::Stepping {
    v2::Stepping {
        step_axis: stepping.step_axis,
        time_axis: stepping.time_axis,
        time_entry: stepping.time_entry,
    }
}

fn time_entry(entry: &TimeEntry) -> v2::TimeEntry {
    let times = match &entry.times {
        Err(reason) => v2::Times::Undecodable { reason: reason.clone() },
        Ok(times) => v2::Times::Decoded {
            values: step_times(&times.values),
            calendar: calendar(times.calendar),
            first: time(times.first),
            earliest: time(times.earliest),
            latest: time(times.latest),
        },
    };
    let uncorrected = entry.times.as_ref().ok().and_then(|times| times.uncorrected.as_deref());
    v2::TimeEntry {
        source: time_source(entry.source),
        times,
        uncorrected: uncorrected.map(step_times),
    }
}

fn step_times(times: &[Option<Time>]) -> Vec<Option<v2::Time>> {
    times.iter().map(|value| value.map(time)).collect()
}

fn time_source(source: TimeSource) -> v2::TimeSource {
    match source {
        TimeSource::Counts { index } => v2::TimeSource::Counts { index },
        TimeSource::Text { index } => v2::TimeSource::Text { index },
        TimeSource::DaysAndMillis { days, millis } => {
            v2::TimeSource::DaysAndMillis { days, millis }
        }
        TimeSource::LeadTimes { lead, reference } => v2::TimeSource::LeadTimes { lead, reference },
        TimeSource::DateFlags { index } => v2::TimeSource::DateFlags { index },
        TimeSource::Digits { index, seconds } => v2::TimeSource::Digits { index, seconds },
        TimeSource::Coverage => v2::TimeSource::Coverage,
        TimeSource::FileName => v2::TimeSource::FileName,
        TimeSource::SavedInVersion1 { index } => v2::TimeSource::SavedInVersion1 { index },
    }
}

/// Sorts the set, so that equal series give equal bytes.
fn sorted_times(times: &HashSet<Time>) -> Vec<v2::Time> {
    let mut sorted: Vec<Time> = times.iter().copied().collect();
    sorted.sort_unstable();
    sorted.into_iter().map(time).collect()
}

fn time(time: Time) -> v2::Time {
    let (year, month, day) = time.date();
    v2::Time { year, month, day, micros_of_day: time.time_of_day().as_micros() as i64 }
}

fn calendar(calendar: Calendar) -> v2::Calendar {
    match calendar {
        Calendar::Standard => v2::Calendar::Standard,
        Calendar::ProlepticGregorian => v2::Calendar::ProlepticGregorian,
        Calendar::Julian => v2::Calendar::Julian,
        Calendar::NoLeap => v2::Calendar::NoLeap,
        Calendar::AllLeap => v2::Calendar::AllLeap,
        Calendar::Days360 => v2::Calendar::Days360,
        Calendar::Utc => v2::Calendar::Utc,
        Calendar::Tai => v2::Calendar::Tai,
    }
}

fn format(format: Format) -> v2::Format {
    match format {
        Format::Classic(version) => v2::Format::Classic { version },
        Format::Netcdf4 => v2::Format::Netcdf4,
        Format::Zarr(root) => v2::Format::Zarr { root: zarr_root(root) },
    }
}

fn file_version(version: FileVersion) -> v2::FileVersion {
    v2::FileVersion {
        inode: version.inode,
        created_nanos: version.created_nanos,
        len: version.len,
        modified_seconds: version.modified_seconds,
        modified_nanos: version.modified_nanos,
    }
}

fn dimension(dimension: &Dimension) -> v2::Dimension {
    v2::Dimension {
        name: dimension.name.clone(),
        len: dimension.len,
        unlimited: dimension.unlimited,
    }
}

fn attribute(name: &str, value: &Attribute) -> v2::Attribute {
    let value = match value {
        Attribute::Text(text) => v2::AttributeValue::Text { text: text.clone() },
        Attribute::Numbers(stored, values) => v2::AttributeValue::Numbers {
            dtype: dtype(*stored),
            values: values.iter().copied().map(number).collect(),
        },
    };
    v2::Attribute { name: name.into(), value }
}

fn dtype(dtype: DType) -> v2::DType {
    match dtype {
        DType::I8 => v2::DType::I8,
        DType::U8 => v2::DType::U8,
        DType::I16 => v2::DType::I16,
        DType::U16 => v2::DType::U16,
        DType::I32 => v2::DType::I32,
        DType::U32 => v2::DType::U32,
        DType::I64 => v2::DType::I64,
        DType::U64 => v2::DType::U64,
        DType::F32 => v2::DType::F32,
        DType::F64 => v2::DType::F64,
        DType::F16 => v2::DType::F16,
        DType::Bf16 => v2::DType::Bf16,
    }
}

fn number(number: Number) -> v2::Number {
    match number {
        Number::Int(value) => v2::Number::Int { value },
        Number::Float(value) => v2::Number::Float { value },
    }
}

fn codec(codec: Codec) -> v2::Codec {
    match codec {
        Codec::Deflate => v2::Codec::Deflate,
        Codec::Shuffle { width } => v2::Codec::Shuffle { width },
        Codec::Fletcher32 => v2::Codec::Fletcher32,
        Codec::Zstd => v2::Codec::Zstd,
        Codec::Gzip => v2::Codec::Gzip,
        Codec::Lz4 => v2::Codec::Lz4,
        Codec::Crc32c => v2::Codec::Crc32c,
        other => {
            let hdf5_filter = filter_number(other).expect("no variable has a Blosc block's codecs");
            v2::Codec::Other { hdf5_filter }
        }
    }
}

fn route(route: &Route) -> v2::Route {
    match route {
        &Route::Classic { offset, record_stride } => v2::Route::Classic { offset, record_stride },
        Route::Hdf5 { dataset } => v2::Route::Hdf5 { dataset: dataset.clone() },
        Route::Library { reason } => v2::Route::Library { reason: reason.clone() },
        Route::Zarr(array) => v2::Route::Zarr { array: zarr_array(ZarrArray::clone(array)) },
        &Route::Slice(SliceOf { variable_index, axis, index }) => {
            v2::Route::Slice { variable_index, axis, index }
        }
        Route::Unreadable { reason } => v2::Route::Unreadable { reason: reason.clone() },
    }
}

fn zarr_root(root: ZarrRoot) -> v2::ZarrRoot {
    match root {
        ZarrRoot::Group2 => v2::ZarrRoot::Group2,
        ZarrRoot::Array2 => v2::ZarrRoot::Array2,
        ZarrRoot::Consolidated2 => v2::ZarrRoot::Consolidated2,
        ZarrRoot::Node3 => v2::ZarrRoot::Node3,
        ZarrRoot::Consolidated3 => v2::ZarrRoot::Consolidated3,
    }
}

fn zarr_array(array: ZarrArray) -> v2::ZarrArray {
    let sharding = |sharding: Sharding| v2::Sharding {
        chunk_counts: sharding.chunk_counts,
        axis_order: sharding.axis_order,
        is_index_at_start: sharding.is_index_at_start,
        is_index_big_endian: sharding.is_index_big_endian,
        has_index_checksum: sharding.has_index_checksum,
    };
    v2::ZarrArray {
        folder: array.folder,
        has_key_prefix: array.has_key_prefix,
        has_nested_keys: array.has_nested_keys,
        is_big_endian: array.is_big_endian,
        fill_bits: array.fill_bits,
        axis_order: array.axis_order,
        sharding: array.sharding.map(sharding),
    }
}
