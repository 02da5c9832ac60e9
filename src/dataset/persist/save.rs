//! Converts a series to the records of version 1.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use super::sharing::SharedValues;
use super::v1;
use crate::codec::Codec;
use crate::dataset::catalog::{
    Allow, CachedCoordinate, Scan, ScannedFile, Series, SeriesBuilder, Skipped, Stepping,
    TimeVariable,
};
use crate::dataset::cf::{Calendar, StepDim, Time};
use crate::decode::Number;
use crate::format::FileMetadata;
use crate::layout::{Attribute, Dimension, Format, Route, Variable};
use crate::store::FileVersion;
use crate::util::escape::format_escaped;
use crate::{DType, Reader};

pub(super) fn to_records(series: &Series) -> v1::Payload {
    Saver::default().shared_list(&series.scans, Saver::scan)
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

    fn scan(&mut self, scan: &Scan) -> v1::Scan {
        let kept_times = scan.kept_times.as_ref();
        v1::Scan {
            prefix: scan.prefix.clone(),
            files: self.shared_list(&scan.files, |saver, file| saver.shared(file, Self::file)),
            skipped: scan.skipped.iter().map(skipped_file).collect(),
            options: options(&scan.options),
            kept_times: kept_times.map(|times| self.shared(times, |_, times| sorted_times(times))),
        }
    }

    fn file(&mut self, file: &ScannedFile) -> v1::ScannedFile {
        let coordinates = Arc::clone(&file.coordinates.lock());
        v1::ScannedFile {
            metadata: self.shared(&file.metadata, Self::metadata),
            stepping: self.shared_list(&file.stepping, |_, item| stepping(item)),
            time_variables: file.time_variables.iter().map(time_variable).collect(),
            primary_time_entry: file.primary_time_entry,
            coordinates: self.shared_list(&coordinates, Self::coordinate),
        }
    }

    fn coordinate(&mut self, coordinate: &CachedCoordinate) -> v1::Coordinate {
        let values = self.shared(&coordinate.values, |_, values| values.to_vec());
        v1::Coordinate { index: coordinate.index, values }
    }

    fn metadata(&mut self, metadata: &FileMetadata) -> v1::FileMetadata {
        let variables = self.shared_list(&metadata.header.variables, |saver, variable| {
            saver.shared(variable, Self::variable)
        });
        v1::FileMetadata {
            path: metadata.path.clone(),
            absolute_path: metadata.absolute.clone(),
            format: format(metadata.header.format),
            variables,
            read_path: read_path(metadata.reader),
            version: file_version(metadata.version),
        }
    }

    fn variable(&mut self, variable: &Variable) -> v1::Variable {
        v1::Variable {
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

fn skipped_file(skipped: &Skipped) -> v1::SkippedFile {
    let message = skipped.error().to_string();
    let leading_path = format_escaped!("{}: ", skipped.path().display());
    let cause = message.strip_prefix(&leading_path).unwrap_or(&message);
    v1::SkippedFile { path: skipped.path().into(), cause: cause.into() }
}

fn options(options: &SeriesBuilder) -> v1::Options {
    v1::Options {
        read_path: read_path(options.reader),
        step_dim: step_dim(&options.step_dim),
        valid_range: options.valid_range,
        keep_order: options.keep_order,
        allowed: options.allowed.iter().copied().filter_map(allow).collect(),
        skip_bad_files: options.skip_bad_files,
    }
}

fn read_path(reader: Reader) -> v1::ReadPath {
    match reader {
        Reader::Auto => v1::ReadPath::Auto,
        Reader::Direct => v1::ReadPath::Direct,
        Reader::Library => v1::ReadPath::Library,
    }
}

fn step_dim(step_dim: &StepDim) -> v1::StepDim {
    match step_dim {
        StepDim::Auto => v1::StepDim::Auto,
        StepDim::None => v1::StepDim::None,
        StepDim::Named(name) => v1::StepDim::Named { name: name.clone() },
    }
}

fn allow(difference: Allow) -> Option<v1::Allow> {
    match difference {
        Allow::Overlap => Some(v1::Allow::Overlap),
        Allow::Units => Some(v1::Allow::Units),
        Allow::Calendars => Some(v1::Allow::Calendars),
        Allow::Coordinates => Some(v1::Allow::Coordinates),
        Allow::Touched => None,
    }
}

fn stepping(stepping: &Stepping) -> v1::Stepping {
    v1::Stepping {
        step_axis: stepping.step_axis,
        time_axis: stepping.time_axis,
        time_entry: stepping.time_entry,
    }
}

fn time_variable(variable: &TimeVariable) -> v1::TimeVariable {
    let times = match &variable.times {
        Err(reason) => v1::Times::Undecodable { reason: reason.clone() },
        Ok(times) => v1::Times::Decoded {
            values: times.values.iter().map(|value| value.map(time)).collect(),
            calendar: calendar(times.calendar),
            first: time(times.first),
            earliest: time(times.earliest),
            latest: time(times.latest),
        },
    };
    v1::TimeVariable { index: variable.index, times }
}

/// Sorts the set, so that equal series give equal bytes.
fn sorted_times(times: &HashSet<Time>) -> Vec<v1::Time> {
    let mut sorted: Vec<Time> = times.iter().copied().collect();
    sorted.sort_unstable();
    sorted.into_iter().map(time).collect()
}

fn time(time: Time) -> v1::Time {
    let (year, month, day) = time.date();
    v1::Time { year, month, day, micros_of_day: time.time_of_day().as_micros() as i64 }
}

fn calendar(calendar: Calendar) -> v1::Calendar {
    match calendar {
        Calendar::Standard => v1::Calendar::Standard,
        Calendar::ProlepticGregorian => v1::Calendar::ProlepticGregorian,
        Calendar::Julian => v1::Calendar::Julian,
        Calendar::NoLeap => v1::Calendar::NoLeap,
        Calendar::AllLeap => v1::Calendar::AllLeap,
        Calendar::Days360 => v1::Calendar::Days360,
        Calendar::Utc => v1::Calendar::Utc,
        Calendar::Tai => v1::Calendar::Tai,
    }
}

fn format(format: Format) -> v1::Format {
    match format {
        Format::Classic(version) => v1::Format::Classic { version },
        Format::Netcdf4 => v1::Format::Netcdf4,
    }
}

fn file_version(version: FileVersion) -> v1::FileVersion {
    v1::FileVersion {
        inode: version.inode,
        created_nanos: version.created_nanos,
        len: version.len,
        modified_seconds: version.modified_seconds,
        modified_nanos: version.modified_nanos,
    }
}

fn dimension(dimension: &Dimension) -> v1::Dimension {
    v1::Dimension {
        name: dimension.name.clone(),
        len: dimension.len,
        unlimited: dimension.unlimited,
    }
}

fn attribute(name: &str, value: &Attribute) -> v1::Attribute {
    let value = match value {
        Attribute::Text(text) => v1::AttributeValue::Text { text: text.clone() },
        Attribute::Numbers(stored, values) => v1::AttributeValue::Numbers {
            dtype: dtype(*stored),
            values: values.iter().copied().map(number).collect(),
        },
    };
    v1::Attribute { name: name.into(), value }
}

fn dtype(dtype: DType) -> v1::DType {
    match dtype {
        DType::I8 => v1::DType::I8,
        DType::U8 => v1::DType::U8,
        DType::I16 => v1::DType::I16,
        DType::U16 => v1::DType::U16,
        DType::I32 => v1::DType::I32,
        DType::U32 => v1::DType::U32,
        DType::I64 => v1::DType::I64,
        DType::U64 => v1::DType::U64,
        DType::F32 => v1::DType::F32,
        DType::F64 => v1::DType::F64,
        DType::F16 => v1::DType::F16,
        DType::Bf16 => v1::DType::Bf16,
    }
}

fn number(number: Number) -> v1::Number {
    match number {
        Number::Int(value) => v1::Number::Int { value },
        Number::Float(value) => v1::Number::Float { value },
    }
}

fn codec(codec: Codec) -> v1::Codec {
    match codec {
        Codec::Deflate => v1::Codec::Deflate,
        Codec::Shuffle { width } => v1::Codec::Shuffle { width },
        Codec::Fletcher32 => v1::Codec::Fletcher32,
        Codec::Zstd => v1::Codec::Zstd,
        Codec::Unsupported { number, .. } => v1::Codec::Other { hdf5_filter: number },
    }
}

fn route(route: &Route) -> v1::Route {
    match route {
        &Route::Classic { offset, record_stride } => v1::Route::Classic { offset, record_stride },
        Route::Hdf5 { dataset } => v1::Route::Hdf5 { dataset: dataset.clone() },
        Route::Library { reason } => v1::Route::Library { reason: reason.clone() },
    }
}
