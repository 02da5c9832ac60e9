//! HDF5 files with axes that have no dimension scale. tests/fixtures/generate_plain.py writes them.
//!
//! A test in src/format/scanner.rs compares the whole headers that the two paths give for them.

use ncfeed::{Device, Error, Frames, Output, Reader, Series, Shuffle};

use crate::support::{
    BOTH_PATHS, SavedFileCopy, assert_refused, assert_same, load, on_both_back_ends, open, set_up,
};

on_both_back_ends!(both_paths_give_the_same_values);

fn fixture(name: &str) -> String {
    format!("tests/fixtures/plain/{name}")
}

fn values(series: &Series, name: &str) -> ncfeed::Result<Vec<f32>> {
    load(series, name, Output::F32, &Device::host())
}

fn positions(len: u16) -> Vec<f32> {
    (0..len).map(f32::from).collect()
}

/// The variables in their order, each with its dimensions. `phony_dim_N` is shortened to `N`.
fn listing(file: &str, reader: Reader) -> String {
    let variables = open(fixture(file), reader).unwrap().variables();
    let entries = variables.iter().map(|v| format!("{}({})", v.name(), v.dimensions().join(" ")));
    entries.collect::<Vec<_>>().join(" ").replace("phony_dim_", "")
}

#[track_caller]
fn assert_listing(file: &str, expected: &str) {
    for reader in BOTH_PATHS {
        assert_eq!(listing(file, reader), expected, "{file}, {reader}");
    }
}

#[test]
fn axes_share_a_dimension_of_their_size_unless_they_are_in_one_dataset() {
    assert_listing("no_scales.h5", "fields(0 1 2 3) means(4 1 5 6)");
    assert_listing(
        "lengths.h5",
        "square(0 1) cube(0 1 2) growing(3 0) longer(4 3) scalar() empty(5 0) empty_again(6) \
         empty_growing(5)",
    );
}

#[test]
fn subgroups_are_numbered_first_and_members_in_the_order_that_their_group_keeps() {
    let by_name = "i(7) j(7) k(7) l(7) link(8) m(7) n(7) o(7) p(7) q(7) z(8) \
                   a/moved(0) a/x(1) a/y(2) b/x(5) b/y(6) b/inner/x(3) b/inner/y(4)";
    assert_listing("symbol_tables.h5", by_name);
    assert_listing("name_order.h5", by_name);
    assert_listing(
        "creation_order.h5",
        "z(7) q(8) p(8) o(8) n(8) m(8) l(8) k(8) j(8) i(8) link(7) \
         b/y(2) b/x(3) b/inner/y(0) b/inner/x(1) a/y(4) a/x(5) a/moved(6)",
    );
}

/// Programs take their channels in this order.
#[test]
fn file_with_a_scale_on_every_axis_keeps_its_stored_order() {
    assert_eq!(listing("stored_order.h5", Reader::Direct), "x(x) v(x) u(x) t(x)");
}

#[test]
fn bare_axis_takes_a_scale_of_its_own_group() {
    assert_listing("later_scales.h5", "fields(2 3 lat lon) lat(lat) lon(lon) means(4 3 5 6)");
    assert_listing(
        "all_scales.h5",
        "channel(channel) fields(timestamp channel lat lon) lat(lat) lon(lon) \
         means(4 channel 5 6) timestamp(timestamp)",
    );
    assert_listing(
        "scales.h5",
        "bare(time x y 4) longer(time) second_axis(5 x) time(time) twice(y) x(x) y(y) group/bare(3)",
    );
    assert_listing("added_to.nc", "v(record x) added(3 x 4)");
}

/// libnetcdf cannot read such a file.
#[test]
fn scale_on_the_first_axis_alone_is_kept() {
    let expected = "fields(timestamp 1 2 3) means(4 1 5 6) timestamp(timestamp)";
    assert_eq!(listing("first_scale.h5", Reader::Direct), expected);
    let series = Series::open(fixture("first_scale.h5")).unwrap();
    assert_eq!(values(&series, "fields").unwrap(), positions(288));
}

#[test]
fn library_path_refuses_a_scale_on_the_first_axis_alone() {
    for (file, reader) in [
        ("first_scale.h5", Reader::Library),
        ("first_scale_linked.h5", Reader::Auto),
        ("first_scale_virtual.h5", Reader::Auto),
    ] {
        let cause = "fields, which has a scale on its first axis";
        assert_refused(open(fixture(file), reader), &[file, cause]);
    }
}

/// On the library path, this file fails to open, or `growing` is padded to the length of another axis.
#[test]
fn scale_on_the_first_axis_alone_keeps_a_file_with_a_boolean_on_the_direct_path() {
    let expected = "bool(1) fields(time 2 3) growing(4) time(time)";
    assert_eq!(listing("first_scale_and_bool.h5", Reader::Auto), expected);
    let series = Series::open(fixture("first_scale_and_bool.h5")).unwrap();
    assert_eq!(values(&series, "fields").unwrap(), positions(18));
    assert_eq!(values(&series, "growing").unwrap(), positions(2));
}

#[test]
fn references_are_left_out_and_other_types_are_listed() {
    assert_listing(
        "types.h5",
        "bool(0 1) big_endian(0 1) f16(1) complex(0) chars(2) text(3) strings(0) compound(4)",
    );
}

#[test]
fn dataset_without_a_shape_has_no_value() {
    let series = open(fixture("null.h5"), Reader::Direct).unwrap();
    assert_eq!(series.only_variable().unwrap().name(), "v");
    // Newer versions of libnetcdf refuse the file.
    for series in open(fixture("null.h5"), Reader::Library).into_iter().chain([series]) {
        assert!(matches!(values(&series, "null"), Err(Error::NotNumeric { .. })));
    }
}

fn both_paths_give_the_same_values(device: Device) {
    let files = "no_scales.h5 all_scales.h5 later_scales.h5 lengths.h5 symbol_tables.h5 \
                 name_order.h5 creation_order.h5 scales.h5 added_to.nc types.h5 storage.h5";
    for file in files.split_whitespace() {
        let both = BOTH_PATHS.map(|reader| open(fixture(file), reader).unwrap());
        for variable in both[0].variables() {
            if variable.dtype().is_some() && !variable.shape().contains(&0) {
                let [direct, library] = both
                    .each_ref()
                    .map(|series| load(series, variable.name(), Output::F32, &device).unwrap());
                assert_same(&direct, &library);
            }
        }
    }
}

#[track_caller]
fn assert_storage_values(series: &Series) {
    const NAN: f32 = f32::NAN;
    let halves: Vec<f32> = positions(60).iter().map(|value| value / 2.0).collect();
    for (name, expected) in [
        ("packed", &halves[..]),
        ("never_written", &[0.0; 5]),
        ("filled", &[7.0; 5]),
        ("never_filled", &[NAN; 5]),
        ("masked", &[0.0, 1.0, NAN, NAN, NAN]),
    ] {
        assert_same(&values(series, name).unwrap(), expected);
    }
}

#[test]
fn packing_and_fill_values_apply() {
    assert_storage_values(&open(fixture("storage.h5"), Reader::Direct).unwrap());
}

#[test]
fn file_on_which_versions_of_libnetcdf_differ_takes_the_library_path() {
    for (file, reason) in [
        ("bool_first.h5", "depend on whether libnetcdf skips bool"),
        ("f16_attribute.h5", "float16 attribute"),
        ("reserved_attribute.h5", "attribute that libnetcdf reserves"),
        ("narrow_integer.h5", "unusual type of number"),
        ("linked_scale.h5", "several names"),
    ] {
        let series = Series::open(fixture(file)).unwrap();
        assert!(series.variable("v").unwrap().library_reason().unwrap().contains(reason), "{file}");
        assert_eq!(values(&series, "v").unwrap(), positions(5), "{file}");
        assert_refused(open(fixture(file), Reader::Direct), &[file, reason]);
    }
}

#[test]
fn zstd_is_read_directly_in_such_a_file() {
    let series = Series::open(fixture("bool_first.h5")).unwrap();
    assert_eq!(series.variable("zstd").unwrap().library_reason(), None);
    assert_eq!(values(&series, "zstd").unwrap(), positions(5));
}

/// Each `NAME.series` was saved when libnetcdf, then 4.9.0, read the header of every plain file.
#[test]
fn series_saved_on_the_library_path_loads_from_a_copy() {
    set_up();
    for file in ["storage.h5", "zstd.h5", "null.h5"] {
        let copy = SavedFileCopy::new(fixture(file));
        let saved = copy.series_bytes(fixture(&format!("{file}.series")));
        let series = Series::from_bytes(&saved).unwrap();
        match file {
            "storage.h5" => assert_storage_values(&series),
            "null.h5" if open(fixture(file), Reader::Library).is_err() => {}
            _ => assert_eq!(values(&series, "v").unwrap(), positions(5), "{file}"),
        }
    }
}

#[test]
fn position_saved_on_the_library_path_resumes_in_the_same_order() {
    const SAVED: &str = "ncfeed-position/1 epoch=0 passed=3 reversed=0 world_size=1 \
        series=15607818596610432759 windows=8996736643274010007 shuffle=5725791225699937757";
    for reader in BOTH_PATHS {
        let series = open(fixture("storage.h5"), reader).unwrap();
        let builder = Frames::builder(&series).variables(["packed"]).device(Device::host());
        let mut frames = builder.shuffle(Shuffle::Blocks, 7).build().unwrap();
        frames.resume(&SAVED.parse().unwrap()).unwrap();
        let steps: Vec<usize> = frames.map(|window| window.unwrap()[0].step()).collect();
        assert_eq!(steps, [7, 8, 4, 0, 1, 5, 6, 3, 9]);
    }
}
