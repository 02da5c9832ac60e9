//! The records of version 1. The order and types of the fields, and the tags, are the format.
//!
//! Later versions share these records, and may add tags, which changes the meaning of no stored bytes.
//! The tags for Zarr are written from version 3 on.

use std::path::PathBuf;
use std::rc::Rc;

use super::wire::{Reader, Wire, Writer, wire_enums, wire_structs};

/// One scan for a plain series, or one per joined series. Never empty.
pub(crate) type Payload = Rc<Vec<Scan>>;

wire_structs! {
    struct Scan {
        /// Empty, or the names given in joins, each followed by a slash.
        prefix: String,
        /// Never empty.
        files: Rc<Vec<Rc<ScannedFile>>>,
        skipped: Vec<SkippedFile>,
        options: Options,
        /// The times that a join on common times kept, written in ascending order.
        kept_times: Option<Rc<Vec<Time>>>,
    }

    struct SkippedFile {
        path: PathBuf,
        /// The error's message, without the leading path.
        cause: String,
    }

    struct Options {
        read_path: ReadPath,
        step_dim: StepDim,
        valid_range: bool,
        keep_order: bool,
        allowed: Vec<Allow>,
        skip_bad_files: bool,
    }

    struct ScannedFile {
        metadata: Rc<FileMetadata>,
        /// One per variable.
        stepping: Rc<Vec<Stepping>>,
        time_variables: Vec<TimeVariable>,
        /// The entry of `time_variables` that the file is ordered by.
        primary_time_entry: Option<usize>,
        coordinates: Rc<Vec<Coordinate>>,
    }

    struct FileMetadata {
        path: PathBuf,
        absolute_path: PathBuf,
        format: Format,
        variables: Rc<Vec<Rc<Variable>>>,
        read_path: ReadPath,
        version: FileVersion,
    }

    struct FileVersion {
        inode: u64,
        /// Nanoseconds since 1970, where the file system records a creation time.
        created_nanos: Option<i128>,
        len: u64,
        /// Seconds since 1970.
        modified_seconds: i64,
        modified_nanos: i64,
    }

    struct Variable {
        name: String,
        dimensions: Vec<Dimension>,
        /// `None` for text and user-defined types.
        dtype: Option<DType>,
        is_chars: bool,
        attributes: Rc<Vec<Attribute>>,
        /// The stored length along each dimension.
        extent: Vec<usize>,
        /// HDF5's fill value.
        stored_fill: Option<Number>,
        chunk_shape: Option<Vec<usize>>,
        /// In the order in which they were applied.
        codecs: Vec<Codec>,
        route: Route,
    }

    struct ZarrArray {
        /// Empty, or the array's path in its store and a slash.
        folder: String,
        has_key_prefix: bool,
        has_nested_keys: bool,
        is_big_endian: bool,
        fill_bits: u64,
        /// The axes of a stored chunk, outermost first.
        axis_order: Vec<usize>,
        sharding: Option<Sharding>,
    }

    struct Sharding {
        /// The chunks in a shard, along each axis.
        chunk_counts: Vec<usize>,
        /// The axes of the index, outermost first.
        axis_order: Vec<usize>,
        is_index_at_start: bool,
        is_index_big_endian: bool,
        has_index_checksum: bool,
    }

    struct Dimension {
        name: String,
        len: usize,
        unlimited: bool,
    }

    struct Attribute {
        name: String,
        value: AttributeValue,
    }

    struct Stepping {
        step_axis: Option<usize>,
        time_axis: Option<usize>,
        /// An entry of the file's `time_variables`.
        time_entry: Option<usize>,
    }

    struct TimeVariable {
        /// The variable's position in the header.
        index: usize,
        times: Times,
    }

    struct Time {
        year: i32,
        month: u8,
        day: u8,
        micros_of_day: i64,
    }

    struct Coordinate {
        /// The variable's position in the header.
        index: usize,
        values: Rc<Vec<f64>>,
    }
}

wire_enums! {
    enum ReadPath {
        0 => Auto,
        1 => Direct,
        2 => Library,
    }

    enum StepDim {
        0 => Auto,
        1 => None,
        2 => Named { name: String },
    }

    enum Allow {
        0 => Overlap,
        1 => Units,
        2 => Calendars,
        3 => Coordinates,
    }

    enum Format {
        0 => Classic { version: u8 },
        1 => Netcdf4,
        2 => Zarr { root: ZarrRoot },
    }

    /// The `FileVersion` of a store is that of `.zgroup`, `.zarray`, `.zmetadata` or `zarr.json` at its root.
    enum ZarrRoot {
        0 => Group2,
        1 => Array2,
        2 => Consolidated2,
        3 => Node3,
        4 => Consolidated3,
    }

    enum DType {
        0 => I8,
        1 => U8,
        2 => I16,
        3 => U16,
        4 => I32,
        5 => U32,
        6 => I64,
        7 => U64,
        8 => F32,
        9 => F64,
        10 => F16,
        11 => Bf16,
    }

    enum Number {
        0 => Int { value: i128 },
        1 => Float { value: f64 },
    }

    enum AttributeValue {
        0 => Text { text: String },
        1 => Numbers { dtype: DType, values: Vec<Number> },
    }

    enum Codec {
        0 => Deflate,
        1 => Shuffle { width: usize },
        2 => Fletcher32,
        3 => Zstd,
        4 => Other { hdf5_filter: u16 },
        5 => Gzip,
        6 => Lz4,
        7 => Crc32c,
    }

    enum Route {
        0 => Classic { offset: u64, record_stride: Option<u64> },
        1 => Hdf5 { dataset: String },
        2 => Library { reason: String },
        3 => Zarr { array: ZarrArray },
        4 => Slice { variable_index: usize, axis: usize, index: usize },
        5 => Unreadable { reason: String },
    }

    enum Times {
        0 => Undecodable { reason: String },
        1 => Decoded {
            values: Vec<Option<Time>>,
            calendar: Calendar,
            first: Time,
            earliest: Time,
            latest: Time
        },
    }

    enum Calendar {
        0 => Standard,
        1 => ProlepticGregorian,
        2 => Julian,
        3 => NoLeap,
        4 => AllLeap,
        5 => Days360,
        6 => Utc,
        7 => Tai,
    }
}
