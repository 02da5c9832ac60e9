//! A bad file is an error that names it and the cause, never a wrong value.

use std::fs::{self, File};
use std::path::Path;

use ncfeed::{Device, Error, GpuBuffer, Output, Reader, Series, testing};

use crate::support::{
    BOTH_PATHS, Folder, Format, Spec, assert_refused, load, numbered, on_both_back_ends, open,
};

on_both_back_ends!(damaged_chunk_fails_its_load);

fn load_v(series: &Series) -> ncfeed::Result<Vec<f32>> {
    load(series, "v", Output::F32, &Device::host())
}

fn cut(path: &Path, len: u64) {
    File::options().write(true).open(path).unwrap().set_len(len).unwrap();
}

fn damaged_chunk_fails_its_load(device: Device) {
    let folder = Folder::new();
    let path = folder.join("bent.nc");
    let originals = [
        ("tests/fixtures/filters.nc", "fletcher32"),
        ("data/storm/synthetic_storm.20200801.nc4", "T"),
    ];
    for (original, name) in originals {
        let chunks =
            testing::stored_ranges(&Series::open(original).unwrap(), name, usize::MAX).unwrap();
        let mut bytes = fs::read(original).unwrap();
        // The last byte of a chunk is its checksum's.
        bytes[chunks.last().unwrap().bytes.end as usize - 1] ^= 1;
        fs::write(&path, bytes).unwrap();
        for reader in BOTH_PATHS {
            let loaded = load::<f32>(&open(&path, reader).unwrap(), name, Output::F32, &device);
            assert!(matches!(assert_refused(loaded, &["bent.nc", name]), Error::Damaged { .. }));
        }
    }
}

#[test]
fn truncated_file_is_refused_before_and_after_the_scan() {
    let folder = Folder::new();
    for format in [Format::Netcdf4, Format::Cdf2] {
        for reader in BOTH_PATHS {
            let path = Spec::new(&[40, 4, 8])
                .format(format)
                .write(&folder.join("half.nc"), &numbered(0..40));
            let (series, whole) =
                (open(&path, reader).unwrap(), fs::metadata(&path).unwrap().len());
            for len in [whole - 1, whole / 2, 30, 3] {
                cut(&path, len);
                assert_refused(load_v(&series), &["half.nc", "truncated"]);
                assert_refused(
                    open(&path, reader),
                    &["half.nc", "truncated", &format!("{len} bytes")],
                );
            }
        }
    }
}

#[test]
fn file_cut_short_during_a_load_is_refused() {
    let folder = Folder::new();
    let path =
        Spec::new(&[40, 4, 8]).format(Format::Cdf1).write(&folder.join("a.nc"), &numbered(0..40));
    let builder = GpuBuffer::builder(&Series::open(&path).unwrap()).device(Device::host());
    let builder = testing::steer_reads(builder, move |_| {
        cut(&path, 500);
        Ok(())
    });
    assert_refused(
        builder.build().unwrap().load_file(0, 0).unwrap().handle(),
        &["a.nc", "truncated"],
    );
}

#[test]
fn file_may_grow_after_the_scan_but_not_change() {
    let folder = Folder::new();
    let path = folder.join("a.nc");
    for format in [Format::Netcdf4, Format::Cdf1] {
        let spec = Spec::new(&[2, 4, 8]).format(format);
        let series = Series::open(spec.write(&path, &numbered(0..2))).unwrap();
        let mut file = netcdf::append(&path).unwrap();
        file.variable_mut("v").unwrap().put_values(&numbered([2]), [2..3, 0..4, 0..8]).unwrap();
        drop(file);
        assert_eq!(load_v(&series).unwrap(), numbered(0..2));

        let repacked =
            spec.clone().with("scale_factor", 2.0).write(&folder.join("b.nc"), &numbered(0..2));
        fs::copy(repacked, &path).unwrap();
        assert!(matches!(assert_refused(load_v(&series), &["a.nc"]), Error::Changed { .. }));
        fs::rename(spec.write(&folder.join("b.nc"), &numbered(5..7)), &path).unwrap();
        assert!(matches!(load_v(&series), Err(Error::Changed { .. })));
        fs::remove_file(&path).unwrap();
        assert!(matches!(assert_refused(load_v(&series), &["a.nc"]), Error::Io { .. }));
    }
}

#[test]
fn something_else_named_nc_is_told_for_what_it_is() {
    let folder = Folder::new();
    let contents: [(&[u8], _); 10] = [
        (b"PK\x03\x04..", "zip"),
        (b"\x1f\x8b..", "gzip"),
        (b"\n<!DOCTYPE html>", "HTML"),
        (b"GRIB..", "GRIB"),
        (b"IUSZ01 KWBC\r\r\nGRIB..", "GRIB"),
        (b"\x0e\x03\x13\x01..", "HDF4"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\xef\xbb\xbf<html>", "HTML"),
        (&[0; 600], "zeros"),
        (b"", "empty"),
    ];
    for (content, word) in contents {
        fs::write(folder.join("a.nc"), content).unwrap();
        for reader in BOTH_PATHS {
            let error = assert_refused(open(folder.join("a.nc"), reader), &["a.nc", word]);
            assert!(matches!(error, Error::NotNetcdf { .. }));
        }
    }
    assert_refused(Series::open("/dev/null"), &["not a regular file"]);
}

#[test]
fn no_changed_byte_of_a_classic_header_causes_a_panic() {
    let folder = Folder::new();
    let spec = Spec::new(&[2, 4, 8]).format(Format::Cdf5).with("scale_factor", 2.0);
    let path = spec.write(&folder.join("a.nc"), &numbered(0..2));
    let original = fs::read(&path).unwrap();
    let mut refused = 0;
    for at in 0..original.len() - 2 * (8 + 128) {
        let mut bytes = original.clone();
        bytes[at] ^= 0x81;
        fs::write(&path, bytes).unwrap();
        let outcome = open(&path, Reader::Direct).and_then(|series| load_v(&series));
        assert!(!matches!(outcome, Err(Error::Panicked { .. })), "byte {at}: {outcome:?}");
        refused += usize::from(outcome.is_err());
    }
    assert!(refused > 100);
}

#[test]
fn variables_that_cannot_be_loaded_are_named() {
    let folder = Folder::with_series(&[1, 1]);
    netcdf::append(folder.join("0.nc")).unwrap().add_string_variable("label", &["time"]).unwrap();
    let build = |path: &Path, name| {
        GpuBuffer::builder(&Series::open(path)?).variables([name]).device(Device::host()).build()
    };
    assert_refused(build(folder.path(), "t2m"), &["0.nc", "t2m", "time, v"]);
    let text = assert_refused(build(&folder.join("0.nc"), "label"), &["0.nc", "label", "text"]);
    assert!(matches!(text, Error::NotNumeric { .. }));
    let filter = assert_refused(
        build(Path::new("tests/fixtures/missing_filter.nc"), "zfp"),
        &["zfp filter"],
    );
    assert!(matches!(filter, Error::MissingFilter { .. }));

    Spec::new(&[1, 4, 9]).first_hour(2).write(&folder.join("wider.nc"), &[0f32; 36]);
    assert_refused(build(folder.path(), "v"), &["wider.nc", "d2 9", "0.nc", "d2 8"]);
}

#[test]
fn file_of_the_same_layout_copied_over_the_scanned_one_is_noticed() {
    let folder = Folder::new();
    for (steps, first_hour) in [(2, 0), (3, 99)] {
        let write = |name, steps, first_hour, first| {
            let spec = Spec::new(&[steps, 4, 8]).format(Format::Cdf2).first_hour(first_hour);
            spec.write(&folder.join(name), &numbered(first..first + steps))
        };
        let path = write("a.nc", 2, 0, 0);
        // Well before now, however coarse the file system's clock.
        File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let series = Series::open(&path).unwrap();
        fs::copy(write("b.nc", steps, first_hour, 7), path).unwrap();
        assert!(matches!(load_v(&series), Err(Error::Changed { .. })));
    }
}

#[test]
fn packing_that_is_not_one_number_is_refused_unless_raw() {
    let (folder, spec) = (Folder::new(), Spec::new(&[1]));
    for spec in [spec.clone().with("add_offset", "n/a"), spec.with("add_offset", vec![1.0, 2.0])] {
        let series = Series::open(spec.write(&folder.join("a.nc"), &[3i16])).unwrap();
        assert_refused(load_v(&series), &["a.nc", "v:add_offset", "raw"]);
        assert_eq!(load::<i16>(&series, "v", Output::Raw, &Device::host()).unwrap(), [3]);
    }
}

#[test]
fn file_rewritten_during_a_load_is_refused() {
    let folder = Folder::new();
    let spec = Spec::new(&[2, 4, 8]).format(Format::Cdf2);
    let [path, other] = [("a.nc", 0), ("b.nc", 5)]
        .map(|(name, first)| spec.write(&folder.join(name), &numbered(first..first + 2)));
    File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let builder = GpuBuffer::builder(&Series::open(&path).unwrap()).device(Device::host());
    let buffer = testing::steer_reads(builder, move |_| fs::copy(&other, &path).map(drop)).build();
    assert!(matches!(
        buffer.unwrap().load_file(0, 0).unwrap().handle(),
        Err(Error::Changed { .. })
    ));
}

#[test]
fn mark_of_a_writer_is_trusted_only_where_libraries_clear_it() {
    let folder = Folder::new();
    let (path, mut bytes) =
        (folder.join("marked.nc"), fs::read("tests/fixtures/layouts.nc").unwrap());
    let superblock = 512;
    assert_eq!(bytes[superblock + 8], 3);
    bytes[superblock + 11] = 1;
    fs::write(&path, bytes).unwrap();
    for reader in BOTH_PATHS {
        let error =
            assert_refused(open(&path, reader), &["marked.nc", "open for writing", "h5clear"]);
        assert!(matches!(error, Error::BeingWritten { .. }));
        // HDF5 1.6 left it on every file.
        let old = open("tests/fixtures/old_style.nc", reader).unwrap();
        assert_eq!(load::<f32>(&old, "group/v", Output::F32, &Device::host()).unwrap()[104], 104.0);
    }
}

#[test]
fn same_steps_written_again_are_no_append_however_long_the_file() {
    let (folder, spec) = (Folder::new(), Spec::new(&[2, 4000]).deflate(&[1, 4000]));
    let path = spec.write(&folder.join("a.nc"), &[0f32; 8000]);
    let both = BOTH_PATHS.map(|reader| open(&path, reader).unwrap());
    let rough: Vec<f32> = (0..8000u16).map(|at| f32::from(at).sin()).collect();
    let before = fs::metadata(&path).unwrap().len();
    assert!(fs::copy(spec.write(&folder.join("b.nc"), &rough), path).unwrap() > before);
    both.iter().for_each(|series| assert!(matches!(load_v(series), Err(Error::Changed { .. }))));
}

/// A NetCDF-4 file of three chunks, with one byte changed at `offset` from the last `signature`.
fn bent(folder: &Folder, signature: &[u8], offset: usize, byte: u8) -> std::path::PathBuf {
    let path = Spec::at(0..3).deflate(&[1, 4, 8]).write_in(folder, "bent.nc");
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(signature.len()).rposition(|found| found == signature).unwrap();
    bytes[at + offset] = byte;
    fs::write(&path, bytes).unwrap();
    path
}

#[test]
fn damaged_chunk_index_does_not_make_a_step_missing() {
    // The node's header, an entry, and the size and mask of the second key.
    let second_chunks_time = 24 + 48 + 8;
    let folder = Folder::new();
    let series = Series::open(bent(&folder, b"TREE\x01\x00\x03\x00", second_chunks_time, 255));
    assert_refused(load_v(&series.unwrap()), &["bent.nc", "chunk index"]);
}

#[test]
fn damaged_references_to_dimensions_never_reach_libnetcdf() {
    let folder = Folder::new();
    let outcomes = (0..160).map(|offset| Series::open(bent(&folder, b"GCOL", offset, 0x7f)));
    let mut refused = 0;
    for outcome in outcomes {
        match outcome {
            Ok(series) => assert_eq!(series.variable("v").unwrap().library_reason(), None),
            Err(Error::Damaged { .. }) => refused += 1,
            Err(other) => panic!("{other}"),
        }
    }
    assert!(refused > 40);
}
