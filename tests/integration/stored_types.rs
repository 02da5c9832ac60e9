//! Enums, booleans and float16. tests/fixtures/generate_kinds.py writes the files.

use half::f16;
use ncfeed::{Channel, DType, Device, Error, F16, Output, Reader, Series};
use netcdf::types::{EnumType, NcVariableType};

use crate::support::{
    BOTH_PATHS, Folder, SavedFileCopy, assert_same, load, on_both_back_ends, open, set_up,
};

const KINDS: &str = "tests/fixtures/kinds";

on_both_back_ends!(
    netcdf_enums_and_xarray_booleans_are_their_integers,
    h5py_enums_booleans_and_float16_are_read_with_or_without_dimensions,
    every_float16_is_widened_exactly,
);

/// The value of each of the 105 elements, of which only the first `written` have one.
fn elements(written: usize, value: impl Fn(usize) -> f32) -> Vec<f32> {
    (0..105).map(|at| if at < written { value(at) } else { f32::NAN }).collect()
}

#[track_caller]
fn check(series: &Series, name: &str, dtype: DType, expected: &[f32], device: &Device) {
    assert_eq!(series.variable(name).unwrap().dtype(), Some(dtype), "{name}");
    assert_same(&load(series, name, Output::F32, device).unwrap(), expected);
}

fn netcdf_enums_and_xarray_booleans_are_their_integers(device: Device) {
    for reader in BOTH_PATHS {
        let series = open(format!("{KINDS}/enums.nc"), reader).unwrap();
        for (name, dtype) in [("u1", DType::U8), ("i2", DType::I16), ("i8", DType::I64)] {
            check(&series, name, dtype, &elements(70, |at| (at % 3) as f32), &device);
        }
        check(&series, "xarray_bool", DType::I8, &elements(105, |at| (at % 2) as f32), &device);
        assert_eq!(load::<i16>(&series, "i2", Output::Raw, &device).unwrap()[68..71], [2, 0, -9]);
    }
}

fn h5py_enums_booleans_and_float16_are_read_with_or_without_dimensions(device: Device) {
    let odd = elements(105, |at| (at % 2) as f32);
    let positions = |written| elements(written, |at| at as f32);
    for (file, reader) in
        [("types.nc", Reader::Direct), ("types.nc", Reader::Library), ("types.h5", Reader::Auto)]
    {
        let series = open(format!("{KINDS}/{file}"), reader).unwrap();
        check(&series, "bool", DType::I8, &odd, &device);
        check(&series, "group/bool", DType::I8, &odd, &device);
        check(&series, "scalar_bool", DType::I8, &[1.0], &device);
        check(&series, "big_enum", DType::I16, &positions(105), &device);
        check(&series, "named_enum", DType::U8, &elements(70, |at| (at % 3) as f32), &device);
        check(&series, "f16", DType::F16, &positions(105), &device);
        check(&series, "big_f16", DType::F16, &positions(70), &device);
        check(&series, "scaled_f16", DType::F16, &elements(70, |at| at as f32 / 2.0), &device);

        let dimensions = |name| series.variable(name).unwrap().dimensions().join(" ");
        assert_eq!(dimensions("bool"), dimensions("v"));
        let last = dimensions("v").rsplit(' ').next().unwrap().to_owned();
        let column = Channel::new("big_enum").select(last, 6..);
        let expected: Vec<i16> = (6..105).step_by(7).collect();
        assert_eq!(load::<i16>(&series, column, Output::Raw, &device).unwrap(), expected);
    }
}

#[test]
fn enum_is_the_default_variable_only_where_there_is_no_other() {
    let folder = Folder::new();
    let path = folder.join("a.nc");
    let mut file = netcdf::create(&path).unwrap();
    let cloud = NcVariableType::Enum(EnumType {
        name: "cloud".into(),
        fieldnames: vec!["clear".into()],
        fieldvalues: vec![0u8].into(),
    });
    file.add_type_from_descriptor(cloud.clone()).unwrap();
    file.add_variable_with_type("flag", &[], &cloud).unwrap();
    drop(file);
    let only = || {
        BOTH_PATHS
            .map(|reader| open(&path, reader).unwrap().only_variable().unwrap().name().to_owned())
    };
    assert_eq!(only(), ["flag"; 2]);
    netcdf::append(&path).unwrap().add_variable::<f32>("v", &[]).unwrap();
    assert_eq!(only(), ["v"; 2]);
}

fn every_float16_is_widened_exactly(device: Device) {
    let series = Series::open(format!("{KINDS}/every_f16.h5")).unwrap();
    let bits = |output| -> Vec<u16> {
        bytemuck::cast_vec(load::<F16>(&series, "v", output, &device).unwrap())
    };
    let all = || (0..=u16::MAX).map(f16::from_bits);
    assert!(bits(Output::Raw).into_iter().eq(0..=u16::MAX));
    let canonical = all().map(|value| if value.is_nan() { 0x7e00 } else { value.to_bits() });
    assert!(bits(Output::F16).into_iter().eq(canonical));
    let singles: Vec<f32> =
        all().map(|value| if value.is_nan() { f32::NAN } else { value.into() }).collect();
    assert_same(&load(&series, "v", Output::F32, &device).unwrap(), &singles);
}

/// Each `NAME.READER.series` was saved by ncfeed 0.1.0, which read none of these types but for float16
/// through libnetcdf. The `library` ones are from libnetcdf 4.9.0, which passes over booleans.
#[test]
fn series_saved_before_these_types_were_read_loads_from_a_copy() {
    set_up();
    for name in ["enums.nc", "types.nc", "types.h5"] {
        for reader in ["auto", "library"] {
            let copy = SavedFileCopy::new(format!("{KINDS}/{name}"));
            let saved = copy.series_bytes(format!("{KINDS}/{name}.{reader}.series"));
            let load_v =
                || load::<f32>(&Series::from_bytes(&saved)?, "v", Output::F32, &Device::host());
            assert_eq!(load_v().unwrap(), elements(105, |at| at as f32), "{name} {reader}");
            copy.touch();
            assert!(matches!(load_v(), Err(Error::Changed { .. })), "{name} {reader}");
        }
    }
}
