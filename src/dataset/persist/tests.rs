//! Checks the saved fields that the public API does not show. The integration tests check the rest.

use std::fs;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::{migrate, restore, save, v1, v2};
use crate::codec::Codec;
use crate::decode::Number;
use crate::format::FileMetadata;
use crate::layout::{Route, Variable};
use crate::{Allow, DType, Error, Reader, Series, StepDim};

fn fixture(name: &str) -> Series {
    let bytes = fs::read(format!("tests/fixtures/series_v1/{name}.bin")).unwrap();
    Series::from_bytes(&bytes).unwrap()
}

fn restore_version_2(records: v2::Payload) -> Option<Series> {
    restore::from_records(migrate::from_version_2(records), &Default::default())
}

fn file<'a>(series: &'a Series, path: &str) -> &'a FileMetadata {
    let mut files = series.scans[0].files.iter().map(|scanned| &*scanned.metadata);
    files.find(|metadata| metadata.path == Path::new(path)).unwrap()
}

fn variable<'a>(file: &'a FileMetadata, name: &str) -> &'a Variable {
    &file.header.variables[file.header.find(name).unwrap()]
}

#[test]
fn options_are_restored() {
    let defaults = Series::builder;
    let allowed = [Allow::Coordinates, Allow::Overlap, Allow::Calendars, Allow::Units];
    let lenient = allowed.into_iter().fold(defaults(), |builder, allow| builder.allow(allow));
    for (name, expected) in [
        ("hdf5", defaults()),
        ("classic", defaults().reader(Reader::Direct)),
        ("library", defaults().reader(Reader::Library).step_dim(StepDim::None).valid_range(false)),
        ("by_level", defaults().step_dim(StepDim::Named("lev".into()))),
        ("calendars", lenient.keep_order(true)),
        ("joined", defaults().skip_bad_files(true)),
    ] {
        let scan = &fixture(name).scans[0];
        assert_eq!(format!("{:?}", scan.options), format!("{expected:?}"), "{name}");
        assert_eq!(scan.files[0].metadata.reader, expected.reader, "{name}");
    }
}

#[test]
fn the_identity_of_a_file_is_restored() {
    let series = fixture("hdf5");
    let metadata = file(&series, "hdf5/filters.nc");
    assert_eq!(metadata.absolute, Path::new("/tmp/ncfeed/hdf5/filters.nc"));
    let version = metadata.version;
    assert_eq!((version.inode, version.len), (10_012_227, 18_448));
    assert_eq!((version.modified_seconds, version.modified_nanos), (1_798_376_664, 243_581_560));
    assert_eq!(version.created_nanos, Some(1_798_376_664_230_244_136));
}

#[test]
fn the_storage_of_a_variable_is_restored() {
    let series = fixture("hdf5");
    let filled = variable(file(&series, "hdf5/layouts.nc"), "filled");
    assert_eq!(filled.route, Route::Hdf5 { dataset: "filled".into() });
    assert_eq!(filled.extent, [3, 5, 7]);
    assert_eq!(filled.stored_fill, Some(Number::Float(7.0)));
    assert_eq!(*filled.codecs, [Codec::Shuffle { width: 4 }, Codec::Deflate]);

    let series = fixture("classic");
    let records = file(&series, "classic/0.nc");
    // The file ends with 2 records of one `f64` time and 32 `f32` values, after 4 `f64` latitudes.
    let first_record = records.version.len - 2 * 136;
    let expected = Route::Classic { offset: first_record + 8, record_stride: Some(136) };
    assert_eq!(variable(records, "v").route, expected);
    let expected = Route::Classic { offset: first_record - 32, record_stride: None };
    assert_eq!(variable(records, "lat").route, expected);

    let types = file(&series, "classic/types.nc");
    assert!(variable(types, "label").is_chars && !variable(types, "u8").is_chars);
    assert!(variable(records, "v").dimensions[0].unlimited);
    assert!(!variable(types, "u8").dimensions[0].unlimited);
}

#[test]
fn times_and_coordinates_are_restored() {
    let series = fixture("calendars");
    let times = series.scans[0].files[1].primary_times().unwrap();
    let ends = [times.first, times.earliest, times.latest].map(|time| time.to_string());
    assert_eq!(ends, ["0000-01-01T00:00:00", "-0001-12-31T00:00:00", "0000-01-02T00:00:00"]);
    let undecodable = series.scans[0].files[8].times_of(0).err().unwrap();
    assert!(undecodable.contains("martian"), "{undecodable}");

    let series = fixture("by_level");
    let stepping = series.find("T").unwrap().files[0].stepping();
    assert_eq!((stepping.step_axis, stepping.time_axis), (Some(1), Some(0)));

    let dimensions = fixture("classic").dimensions(&"v".into()).unwrap();
    assert_eq!(dimensions[0].coordinate().unwrap().unwrap().values(), [-45.5, -0.0, 0.1, 45.5]);
}

#[test]
fn shared_values_are_restored_as_one_copy() {
    let series = fixture("joined");
    let [a, b, day] = &series.scans[..] else { panic!("three scans were joined") };
    assert!(Arc::ptr_eq(&a.files, &b.files));
    assert!(Arc::ptr_eq(a.kept_times.as_ref().unwrap(), day.kept_times.as_ref().unwrap()));
    let [first, second, ..] = &a.files[..] else { panic!("the storm has four files") };
    assert!(Arc::ptr_eq(&first.stepping, &second.stepping));
    assert!(Arc::ptr_eq(&first.coordinates.lock(), &second.coordinates.lock()));
    assert!(std::ptr::eq(variable(&first.metadata, "T"), variable(&second.metadata, "T")));
}

/// A payload whose first variable has this stored type, in a file without a creation time.
fn payload_with(dtype: v2::DType) -> Vec<u8> {
    let mut payload = save::to_records(&fixture("hdf5")).scans;
    let files = Rc::make_mut(&mut Rc::make_mut(&mut payload)[0].files);
    let metadata = Rc::make_mut(&mut Rc::make_mut(&mut files[0]).metadata);
    Rc::make_mut(&mut Rc::make_mut(&mut metadata.variables)[0]).dtype = Some(dtype);
    metadata.version = v2::FileVersion {
        inode: 1,
        created_nanos: None,
        len: 2,
        modified_seconds: -2,
        modified_nanos: 4,
    };
    assert_eq!(v1::serialize(&metadata.version), [2, 0, 4, 3, 8]);
    v1::serialize(&payload)
}

/// No fixture stores 16-bit floats, and the fixtures' file system records creation times.
#[test]
fn values_that_no_fixture_holds_keep_their_encoding() {
    assert_eq!([v1::DType::F16, v1::DType::Bf16].map(|dtype| v1::serialize(&dtype)), [[20], [22]]);
    let bytes = payload_with(v2::DType::F16);
    let series = restore_version_2(v2::deserialize(&bytes).unwrap()).unwrap();
    let metadata = &series.scans[0].files[0].metadata;
    assert_eq!(metadata.header.variables[0].dtype, Some(DType::F16));
    assert_eq!(metadata.version.created_nanos, None);
    assert_eq!(v1::serialize(&save::to_records(&series).scans), bytes);
}

#[test]
fn bf16_is_refused_as_a_stored_type() {
    let records = v2::deserialize(&payload_with(v2::DType::Bf16)).unwrap();
    assert!(restore_version_2(records).is_none());
}

#[test]
fn version_1_records_are_written_again_byte_for_byte() {
    let fixtures = glob::glob("tests/fixtures/series_v1/*.bin").unwrap().map(Result::unwrap);
    for path in fixtures.chain(["tests/fixtures/series.v1".into()]) {
        let bytes = fs::read(&path).unwrap();
        let payload = zstd::decode_all(bytes.strip_prefix(b"ncfeed-series/1\n").unwrap()).unwrap();
        let records: v1::Payload = v1::deserialize(&payload).unwrap();
        assert!(v1::serialize(&records) == payload, "{path:?}");
    }
}

/// Restores `series_v1/times.bin` as if it had been saved from the copies of its files in `folder`.
fn saved_times_in(folder: &Path, inode_offset: u64) -> Series {
    let bytes = fs::read("tests/fixtures/series_v1/times.bin").unwrap();
    let payload = zstd::decode_all(bytes.strip_prefix(b"ncfeed-series/1\n").unwrap()).unwrap();
    let mut records: v1::Payload = v1::deserialize(&payload).unwrap();
    for file in Rc::make_mut(&mut Rc::make_mut(&mut records)[0].files) {
        let metadata = Rc::make_mut(&mut Rc::make_mut(file).metadata);
        let copy = folder.join(metadata.path.file_name().unwrap());
        fs::copy(Path::new("tests/fixtures").join(&metadata.path), &copy).unwrap();
        let current = save::to_records(&Series::open(&copy).unwrap()).scans;
        metadata.version = current[0].files[0].metadata.version.clone();
        metadata.version.inode += inode_offset;
        metadata.absolute_path = copy;
    }
    restore_version_2(migrate::from_version_1(records)).unwrap()
}

#[test]
fn version_1_accepts_copies_of_files_whose_times_are_now_read_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    let series = saved_times_in(folder.path(), 1);
    // It must also hold once the series has been saved again, in the newest version.
    for series in [Series::from_bytes(&series.to_bytes()).unwrap(), series] {
        for file in series.files() {
            assert!(file.reopen().unwrap().differs_from_scan(), "{:?}", file.path());
        }
    }
}

#[test]
fn version_1_accepts_appended_steps_but_not_other_times() {
    let folder = tempfile::tempdir().unwrap();
    let series = saved_times_in(folder.path(), 0);
    for file in series.files() {
        let mut bytes = fs::read(&file.metadata.absolute).unwrap();
        bytes.extend([0; 64]);
        fs::write(&file.metadata.absolute, &bytes).unwrap();
        assert!(file.reopen().unwrap().differs_from_scan(), "{:?}", file.path());
    }

    let first = &series.scans[0].files[0];
    let time = variable(&first.metadata, "time");
    let Route::Classic { offset, .. } = time.route else { panic!("the file is classic") };
    let mut bytes = fs::read(&first.metadata.absolute).unwrap();
    bytes[offset as usize..][..4].copy_from_slice(&1825f32.to_be_bytes());
    fs::write(&first.metadata.absolute, &bytes).unwrap();
    assert!(matches!(first.reopen(), Err(Error::Changed { .. })));
}

#[test]
fn options_of_version_2_are_restored() {
    let bytes = fs::read("tests/fixtures/series_v2/joined.bin").unwrap();
    let series = Series::from_bytes(&bytes).unwrap();
    let options_of = |prefix: &str| {
        let scan = series.scans.iter().find(|scan| scan.prefix == prefix).unwrap();
        format!("{:?}", scan.options)
    };
    let by_variable = Series::builder().time_var("valid_time").align(true).allow(Allow::Touched);
    assert_eq!(options_of("forecast/"), format!("{by_variable:?}"));
    let by_name = Series::builder().time_from_name("rain_%d%m%Y.nc").coalesce("expver");
    assert_eq!(options_of("rain/"), format!("{:?}", by_name.drop_repeats(true)));
}

#[test]
fn the_frozen_versions_import_nothing_from_the_rest_of_the_crate() {
    for path in glob::glob("src/dataset/persist/v[0-9]/*.rs").unwrap().map(Result::unwrap) {
        let source = fs::read_to_string(&path).unwrap();
        assert!(!source.contains("crate::") && !source.contains("super::super"), "{path:?}");
    }
}
