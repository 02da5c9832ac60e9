//! Converts the records of version 1 to a series, and refuses records that contradict themselves.
//!
//! Other code relies on the invariants of a scan, such as indices being in range. A function here
//! returns `None` for a record that breaks one.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;

use super::sharing::SharedValues;
use super::v1;
use crate::codec::Codec;
use crate::dataset::catalog::{
    Allow, CachedCoordinate, DecodedTimes, Scan, ScannedFile, Series, SeriesBuilder, Skipped,
    Stepping, TimeVariable,
};
use crate::dataset::cf::{Calendar, StepDim, Time};
use crate::decode::Number;
use crate::format::{FileMetadata, codec_of_filter};
use crate::layout::{Attribute, Dimension, Format, Header, Route, Variable};
use crate::store::FileVersion;
use crate::{DType, Error, Reader};

pub(super) fn from_records(payload: v1::Payload) -> Option<Series> {
    let scans: Arc<[Scan]> = Restorer::default().shared_list(payload, Restorer::scan)?;
    (!scans.is_empty()).then_some(Series { scans })
}

/// Converts the records that are, or contain, an `Rc`.
#[derive(Default)]
struct Restorer {
    converted: SharedValues,
    /// Whether the scan that is being converted has [`Allow::Touched`].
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

    fn scan(&mut self, record: v1::Scan) -> Option<Scan> {
        if record.files.is_empty() {
            return None;
        }
        let kept_times = match record.kept_times {
            Some(times) => Some(self.shared(times, |_, times| {
                times.into_iter().map(time).collect::<Option<_>>().map(Arc::new)
            })?),
            None => None,
        };
        let options = options(record.options);
        self.allows_touched = options.allows(Allow::Touched);
        Some(Scan {
            prefix: record.prefix,
            files: self
                .shared_list(record.files, |restorer, file| restorer.shared(file, Self::file))?,
            skipped: record.skipped.into_iter().map(skipped_file).collect(),
            options,
            kept_times,
            lookups: Arc::default(),
        })
    }

    fn file(&mut self, record: v1::ScannedFile) -> Option<Arc<ScannedFile>> {
        let time_variables = record.time_variables.into_iter().map(time_variable);
        let file = ScannedFile {
            metadata: self.shared(record.metadata, Self::metadata)?,
            stepping: self.shared_list(record.stepping, |_, item| Some(stepping(item)))?,
            time_variables: time_variables.collect::<Option<_>>()?,
            primary_time_entry: record.primary_time_entry,
            coordinates: Mutex::new(self.shared_list(record.coordinates, Self::coordinate)?),
        };
        file.is_consistent().then(|| Arc::new(file))
    }

    fn coordinate(&mut self, record: v1::Coordinate) -> Option<CachedCoordinate> {
        let values = self.shared(record.values, |_, values| Some(Arc::<[f64]>::from(values)))?;
        Some(CachedCoordinate { index: record.index, values })
    }

    fn metadata(&mut self, record: v1::FileMetadata) -> Option<Arc<FileMetadata>> {
        let variables = self.shared_list(record.variables, |restorer, variable| {
            restorer.shared(variable, Self::variable)
        })?;
        Some(Arc::new(FileMetadata::restored(
            record.path,
            record.absolute_path,
            Header::with_shared(format(record.format), variables),
            reader(record.read_path),
            file_version(record.version),
            self.allows_touched,
        )))
    }

    fn variable(&mut self, record: v1::Variable) -> Option<Arc<Variable>> {
        let variable = Variable {
            name: record.name,
            dimensions: record.dimensions.into_iter().map(dimension).collect(),
            dtype: record.dtype.map(dtype),
            is_chars: record.is_chars,
            attributes: self.shared_list(record.attributes, |_, item| Some(attribute(item)))?,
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
fn skipped_file(record: v1::SkippedFile) -> Skipped {
    Skipped::whole_file(Error::io(&record.path, io::Error::other(record.cause)))
}

/// Options that belong to the process, such as the number of threads, get their defaults.
fn options(record: v1::Options) -> SeriesBuilder {
    SeriesBuilder {
        reader: reader(record.read_path),
        step_dim: step_dim(record.step_dim),
        valid_range: record.valid_range,
        keep_order: record.keep_order,
        allowed: record.allowed.into_iter().map(allow).collect(),
        skip_bad_files: record.skip_bad_files,
        ..SeriesBuilder::new()
    }
}

fn reader(record: v1::ReadPath) -> Reader {
    match record {
        v1::ReadPath::Auto => Reader::Auto,
        v1::ReadPath::Direct => Reader::Direct,
        v1::ReadPath::Library => Reader::Library,
    }
}

fn step_dim(record: v1::StepDim) -> StepDim {
    match record {
        v1::StepDim::Auto => StepDim::Auto,
        v1::StepDim::None => StepDim::None,
        v1::StepDim::Named { name } => StepDim::Named(name),
    }
}

fn allow(record: v1::Allow) -> Allow {
    match record {
        v1::Allow::Overlap => Allow::Overlap,
        v1::Allow::Units => Allow::Units,
        v1::Allow::Calendars => Allow::Calendars,
        v1::Allow::Coordinates => Allow::Coordinates,
    }
}

fn stepping(record: v1::Stepping) -> Stepping {
    Stepping {
        step_axis: record.step_axis,
        time_axis: record.time_axis,
        time_entry: record.time_entry,
    }
}

fn time_variable(record: v1::TimeVariable) -> Option<TimeVariable> {
    let times = match record.times {
        v1::Times::Undecodable { reason } => Err(reason),
        v1::Times::Decoded { values, calendar: saved_calendar, first, earliest, latest } => {
            Ok(DecodedTimes {
                values: step_times(values)?,
                calendar: calendar(saved_calendar),
                first: time(first)?,
                earliest: time(earliest)?,
                latest: time(latest)?,
            })
        }
    };
    Some(TimeVariable { index: record.index, times })
}

/// A step may have no time, but a time that it has must be valid.
fn step_times(records: Vec<Option<v1::Time>>) -> Option<Vec<Option<Time>>> {
    let mut times = Vec::with_capacity(records.len());
    for record in records {
        times.push(match record {
            Some(record) => Some(time(record)?),
            None => None,
        });
    }
    Some(times)
}

fn time(record: v1::Time) -> Option<Time> {
    Time::checked(record.year, record.month, record.day, record.micros_of_day)
}

fn calendar(record: v1::Calendar) -> Calendar {
    match record {
        v1::Calendar::Standard => Calendar::Standard,
        v1::Calendar::ProlepticGregorian => Calendar::ProlepticGregorian,
        v1::Calendar::Julian => Calendar::Julian,
        v1::Calendar::NoLeap => Calendar::NoLeap,
        v1::Calendar::AllLeap => Calendar::AllLeap,
        v1::Calendar::Days360 => Calendar::Days360,
        v1::Calendar::Utc => Calendar::Utc,
        v1::Calendar::Tai => Calendar::Tai,
    }
}

fn format(record: v1::Format) -> Format {
    match record {
        v1::Format::Classic { version } => Format::Classic(version),
        v1::Format::Netcdf4 => Format::Netcdf4,
    }
}

fn file_version(record: v1::FileVersion) -> FileVersion {
    FileVersion {
        inode: record.inode,
        created_nanos: record.created_nanos,
        len: record.len,
        modified_seconds: record.modified_seconds,
        modified_nanos: record.modified_nanos,
    }
}

fn dimension(record: v1::Dimension) -> Dimension {
    Dimension { name: record.name, len: record.len, unlimited: record.unlimited }
}

fn attribute(record: v1::Attribute) -> (String, Attribute) {
    let value = match record.value {
        v1::AttributeValue::Text { text } => Attribute::Text(text),
        v1::AttributeValue::Numbers { dtype: stored, values } => {
            Attribute::Numbers(dtype(stored), values.into_iter().map(number).collect())
        }
    };
    (record.name, value)
}

fn dtype(record: v1::DType) -> DType {
    match record {
        v1::DType::I8 => DType::I8,
        v1::DType::U8 => DType::U8,
        v1::DType::I16 => DType::I16,
        v1::DType::U16 => DType::U16,
        v1::DType::I32 => DType::I32,
        v1::DType::U32 => DType::U32,
        v1::DType::I64 => DType::I64,
        v1::DType::U64 => DType::U64,
        v1::DType::F32 => DType::F32,
        v1::DType::F64 => DType::F64,
        v1::DType::F16 => DType::F16,
        v1::DType::Bf16 => DType::Bf16,
    }
}

fn number(record: v1::Number) -> Number {
    match record {
        v1::Number::Int { value } => Number::Int(value),
        v1::Number::Float { value } => Number::Float(value),
    }
}

fn codec(record: v1::Codec) -> Codec {
    match record {
        v1::Codec::Deflate => Codec::Deflate,
        v1::Codec::Shuffle { width } => Codec::Shuffle { width },
        v1::Codec::Fletcher32 => Codec::Fletcher32,
        v1::Codec::Zstd => Codec::Zstd,
        v1::Codec::Other { hdf5_filter } => codec_of_filter(hdf5_filter, &[]),
    }
}

fn route(record: v1::Route) -> Route {
    match record {
        v1::Route::Classic { offset, record_stride } => Route::Classic { offset, record_stride },
        v1::Route::Hdf5 { dataset } => Route::Hdf5 { dataset },
        v1::Route::Library { reason } => Route::Library { reason },
    }
}
