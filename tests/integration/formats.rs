//! Every way of storing a variable gives the values that were written, on both read paths.

use ncfeed::{Channel, Device, GpuBuffer, Output, Reader, Series, Span};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::support::{
    BOTH_PATHS, Folder, Format, Spec, assert_refused, assert_same, load, on_both_back_ends, open,
    values,
};

on_both_back_ends!(
    any_layout_and_selection_gives_what_was_written,
    chunks_larger_than_staging_go_up_in_parts,
    classic_records_are_padded_unless_there_is_one_record_variable,
    classic_file_written_as_a_stream_has_the_records_that_it_holds,
    zstd_and_fletcher32_are_read_directly,
    every_hdf5_chunk_index_is_read_directly,
    what_the_direct_path_does_not_recognise_falls_back,
    what_was_never_written_reads_as_the_stored_fill,
    variable_shorter_than_an_inner_unlimited_dimension_is_filled,
    groups_scalars_and_names_shared_with_dimensions,
);

/// Each element holds its own position, as in tests/fixtures.
fn positions(len: usize) -> Vec<f32> {
    (0..len).map(|at| at as f32).collect()
}

/// A file, and a start, end and stride for each of its dimensions.
fn cases() -> impl Strategy<Value = (Spec, Vec<(usize, usize, usize)>)> {
    let axis = (1..6usize).prop_flat_map(|len| (Just(len), 1..=len, 0..len, 0..2usize, 1..3usize));
    let options = (0..7usize, any::<prop::sample::Index>(), any::<[bool; 3]>());
    (prop::collection::vec(axis, 1..7), options).prop_map(|(axes, (kind, time_axis, flags))| {
        let [unlimited, big_endian, whole] = flags;
        let shape: Vec<usize> = axes.iter().map(|axis| axis.0).collect();
        let base = Spec { time_axis: time_axis.index(shape.len()), unlimited, ..Spec::new(&shape) };
        let chunks = Some(axes.iter().map(|axis| axis.1).collect());
        let spec = match kind {
            0..3 => Spec {
                format: Format::CLASSIC[kind],
                unlimited: unlimited && base.time_axis == 0,
                ..base
            },
            3 => Spec { big_endian, ..base },
            _ => Spec {
                big_endian,
                chunks,
                deflate: [None, Some(false), Some(true)][kind - 4],
                ..base
            },
        };
        let select =
            |&(len, _, start, short, stride): &(usize, usize, usize, usize, usize)| match whole {
                true => (0, len, 1),
                false => (start / 2, (len - short).max(start / 2 + 1), stride),
            };
        (spec, axes.iter().map(select).collect())
    })
}

fn any_layout_and_selection_gives_what_was_written(device: Device) {
    let config = Config { cases: 150, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::default()));
    let outcome = runner.run(&cases(), |(spec, ranges)| {
        let folder = Folder::new();
        let path = spec.write(&folder.join("a.nc"), &positions(spec.shape.iter().product()));
        let span = |axis: usize| Span::from(ranges[axis].0..ranges[axis].1).step_by(ranges[axis].2);
        let frame_axes = (0..ranges.len()).filter(|&axis| axis != spec.time_axis);
        let channel = frame_axes
            .clone()
            .fold(Channel::new("v"), |v, axis| v.select(format!("d{axis}"), span(axis)));

        let mut expected = vec![0.0];
        for axis in [spec.time_axis].into_iter().chain(frame_axes) {
            let ((start, end, stride), inner) =
                (ranges[axis], spec.shape[axis + 1..].iter().product::<usize>());
            let along = |outer: f32| {
                (start..end).step_by(stride).map(move |at| outer + (at * inner) as f32)
            };
            expected = expected.into_iter().flat_map(along).collect();
        }
        for reader in BOTH_PATHS {
            let builder = GpuBuffer::builder(&open(&path, reader)?).variables([channel.clone()]);
            let buffer = builder.device(device.clone()).threads(2).slots(1).build()?;
            prop_assert_eq!(
                &values(&buffer.load_steps(span(spec.time_axis), 0)?.handle()?),
                &expected
            );
        }
        Ok(())
    });
    outcome.unwrap();
}

fn chunks_larger_than_staging_go_up_in_parts(device: Device) {
    let (folder, stored) = (Folder::new(), positions(3 * 301 * 502));
    let spec = Spec::new(&[3, 301, 502]).deflate(&[2, 300, 400]);
    for deflate in [Some(true), Some(false), None] {
        let path = Spec { deflate, ..spec.clone() }.write(&folder.join("a.nc"), &stored);
        for reader in BOTH_PATHS {
            let builder = GpuBuffer::builder(&open(&path, reader).unwrap()).device(device.clone());
            let buffer = builder.slots(1).threads(2).memory(2_500_000).build().unwrap();
            assert!(buffer.metrics().pinned_bytes() < 2 * 300 * 400 * 4);
            assert!(values(&buffer.load_file(0, 0).unwrap().handle().unwrap()) == stored);
        }
    }
}

fn classic_records_are_padded_unless_there_is_one_record_variable(device: Device) {
    let folder = Folder::new();
    let (path, stored) = (folder.join("a.nc"), (0..12).collect::<Vec<i16>>());
    for format in Format::CLASSIC {
        for names in [&["v"][..], &["before", "v", "after"]] {
            let mut file = format.create(&path);
            file.add_unlimited_dimension("record").unwrap();
            file.add_dimension("x", 3).unwrap();
            names
                .iter()
                .for_each(|name| drop(file.add_variable::<i16>(name, &["record", "x"]).unwrap()));
            file.enddef().unwrap();
            file.variable_mut("v").unwrap().put_values(&stored, [0..4, 0..3]).unwrap();
            drop(file);
            let series = open(&path, Reader::Direct).unwrap();
            assert_eq!(load::<i16>(&series, "v", Output::Raw, &device).unwrap(), stored);
        }
    }
}

fn classic_file_written_as_a_stream_has_the_records_that_it_holds(device: Device) {
    let folder = Folder::new();
    let path = Spec::new(&[2, 3]).format(Format::Cdf1).write(&folder.join("a.nc"), &positions(6));
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[4..8].fill(0xff);
    std::fs::write(&path, bytes).unwrap();
    for series in BOTH_PATHS.map(|reader| open(&path, reader).unwrap()) {
        assert_eq!(series.steps("v").unwrap().len(), 2);
        assert_eq!(load::<f32>(&series, "v", Output::F32, &device).unwrap(), positions(6));
    }
}

/// A variable of a file in tests/fixtures.
fn fixture(file: &str, name: &str, reader: Reader, device: &Device) -> ncfeed::Result<Vec<f32>> {
    load(&open(format!("tests/fixtures/{file}"), reader)?, name, Output::F32, device)
}

fn zstd_and_fletcher32_are_read_directly(device: Device) {
    for name in ["zstd", "fletcher32", "fletcher32_shuffle_deflate"] {
        assert_eq!(
            fixture("filters.nc", name, Reader::Direct, &device).unwrap(),
            positions(105),
            "{name}"
        );
    }
}

#[test]
fn plain_hdf5_is_read_directly() {
    let series = Series::open("tests/fixtures/plain.h5").unwrap();
    for name in ["deflate", "zstd"] {
        assert_eq!(series.variable(name).unwrap().library_reason(), None);
        let values = fixture("plain.h5", name, Reader::Direct, &Device::host());
        assert_eq!(values.unwrap(), positions(105));
    }
}

#[test]
fn soft_link_is_followed() {
    for reader in BOTH_PATHS {
        assert_eq!(
            fixture("old_style.nc", "new/alias", reader, &Device::host()).unwrap(),
            positions(105)
        );
    }
}

fn every_hdf5_chunk_index_is_read_directly(device: Device) {
    let names = "contiguous compact single_chunk implicit fixed_array fixed_array_unfiltered \
                 extensible_array extensible_array_inner btree2 shuffle_deflate_fletcher32 skipped_filter";
    let corner: Vec<f32> =
        (0..3).flat_map(|step| [32.0, 33.0, 34.0].map(|at| at + 35.0 * step as f32)).collect();
    for reader in BOTH_PATHS {
        let series = open("tests/fixtures/layouts.nc", reader).unwrap();
        for name in names.split_whitespace() {
            assert_eq!(
                load::<f32>(&series, name, Output::F32, &device).unwrap(),
                positions(105),
                "{name}"
            );
            let channel = Channel::new(name).select("y", 4..).select("x", 4..);
            assert_eq!(
                load::<f32>(&series, channel, Output::F32, &device).unwrap(),
                corner,
                "{name}"
            );
        }
    }
}

fn what_the_direct_path_does_not_recognise_falls_back(device: Device) {
    for (name, reason) in [("scaleoffset", "scaleoffset filter"), ("raw_edges", "edge chunks")] {
        assert_eq!(
            fixture("layouts.nc", name, Reader::Auto, &device).unwrap(),
            positions(105),
            "{name}"
        );
        assert_refused(
            fixture("layouts.nc", name, Reader::Direct, &device),
            &["layouts.nc", reason],
        );
    }
    assert_refused(
        fixture("missing_filter.nc", "zfp", Reader::Auto, &device),
        &["missing_filter.nc", "zfp filter"],
    );
    assert_eq!(fixture("layouts.nc", "lzf", Reader::Direct, &device).unwrap(), positions(105));
}

fn what_was_never_written_reads_as_the_stored_fill(device: Device) {
    for (name, fill) in [("filled", 7.0), ("filled_by_default", 0.0), ("never_filled", f32::NAN)] {
        let expected = [positions(70), vec![fill; 35]].concat();
        for reader in BOTH_PATHS {
            assert_same(&fixture("layouts.nc", name, reader, &device).unwrap(), &expected);
        }
    }
}

/// A NetCDF-4 file that `write` fills, opened on each read path.
fn written(
    folder: &Folder,
    write: impl FnOnce(&mut netcdf::FileMut) -> netcdf::Result<()>,
) -> [Series; 2] {
    let path = folder.join("a.nc");
    write(&mut Format::Netcdf4.create(&path)).unwrap();
    BOTH_PATHS.map(|reader| open(&path, reader).unwrap())
}

fn variable_shorter_than_an_inner_unlimited_dimension_is_filled(device: Device) {
    let folder = Folder::new();
    let both = written(&folder, |file| {
        file.add_dimension("y", 2)?;
        file.add_unlimited_dimension("x")?;
        file.add_variable::<f32>("v", &["y", "x"])?.put_values(&positions(4), [0..2, 0..2])?;
        file.add_variable::<f32>("longer", &["x"])?.put_values(&positions(3), 0..3)?;
        file.add_variable::<f32>("untouched", &["y"]).map(drop)
    });
    for series in both {
        assert_same(
            &load(&series, "v", Output::F32, &device).unwrap(),
            &[0.0, 1.0, f32::NAN, 2.0, 3.0, f32::NAN],
        );
        assert_same(&load(&series, "untouched", Output::F32, &device).unwrap(), &[f32::NAN; 2]);
    }
}

fn groups_scalars_and_names_shared_with_dimensions(device: Device) {
    let folder = Folder::new();
    let both = written(&folder, |file| {
        // Of equal length, so that matching dimensions by size would mix them up.
        file.add_dimension("a", 2)?;
        file.add_dimension("b", 2)?;
        file.add_variable::<f32>("a", &["b", "a"])?.put_values(&positions(4), ..)?;
        file.add_variable::<f32>("b", &["b", "a"])?.put_values(&[4f32, 5.0, 6.0, 7.0], ..)?;
        file.add_group("outer/inner")?.add_variable::<f32>("scalar", &[])?.put_value(9f32, ())
    });
    for series in both {
        let variables = series.variables();
        let described: Vec<_> = variables.iter().map(|v| (v.name(), v.dimensions())).collect();
        assert_eq!(described.len(), 3);
        for expected in
            [("a", vec!["b", "a"]), ("b", vec!["b", "a"]), ("outer/inner/scalar", vec![])]
        {
            assert!(described.contains(&expected), "{described:?}");
        }
        for (name, expected) in
            [("a", &positions(4)[..]), ("b", &[4.0, 5.0, 6.0, 7.0]), ("outer/inner/scalar", &[9.0])]
        {
            assert_eq!(load::<f32>(&series, name, Output::F32, &device).unwrap(), expected);
        }
    }
}

#[test]
fn unlimited_dimension_of_an_outer_group_is_stepped_along() {
    let folder = Folder::new();
    let both = written(&folder, |file| {
        file.add_unlimited_dimension("record")?;
        let mut group = file.add_group("outer/inner")?;
        group.add_variable::<f32>("v", &["record"])?.put_values(&positions(3), 0..3)
    });
    assert_eq!(both.map(|series| series.steps("outer/inner/v").unwrap().len()), [3, 3]);
}
