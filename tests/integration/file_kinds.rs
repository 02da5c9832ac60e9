//! Sound files in encodings that libnetcdf seldom writes, and the line between those and damage.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ncfeed::{Device, Error, Frames, OnBadFile, Output, Reader, Result, Series};

use crate::support::{BOTH_PATHS, Folder, Format, Spec, assert_refused, load, numbered, open};

fn kind(name: &str) -> PathBuf {
    Path::new("tests/fixtures/kinds").join(name)
}

fn read(path: &Path, name: &str, reader: Reader) -> Result<Vec<f32>> {
    load(&open(path, reader)?, name, Output::F32, &Device::host())
}

fn positions() -> Vec<f32> {
    (0..105u8).map(f32::from).collect()
}

/// Changes a byte at `offset` from the last `mark` in the file.
fn flip(path: &Path, mark: &[u8], offset: usize) {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(mark.len()).rposition(|found| found == mark).unwrap();
    bytes[at + offset] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn assert_damaged(path: &Path) {
    for reader in [Reader::Auto, Reader::Direct, Reader::Library] {
        let error = assert_refused(open(path, reader), &["in its HDF5 metadata"]);
        assert!(matches!(error, Error::Damaged { .. }));
    }
}

/// `count` notes of `len` bytes, and then a scale, so that the scale lies at the end of the heap.
fn with_notes(folder: &Folder, count: usize, len: usize) -> PathBuf {
    let note = |spec: Spec, number| spec.with(format!("note{number}").leak(), "x".repeat(len));
    (0..count).fold(Spec::at(0..2), note).with("scale_factor", 2f32).write_in(folder, "a.nc")
}

/// Blocks nest from 512 KiB on. An attribute of over 4 KiB lies outside the blocks.
#[test]
fn attribute_heap_of_any_size_is_read() {
    let folder = Folder::new();
    let doubled: Vec<f32> = numbered(0..2).iter().map(|value| 2.0 * value).collect();
    for (count, len) in [(600, 1000), (1500, 3000), (2500, 4200)] {
        let path = with_notes(&folder, count, len);
        for reader in BOTH_PATHS {
            assert_eq!(read(&path, "v", reader).unwrap(), doubled, "{count} notes");
        }
    }
}

#[test]
fn damage_in_a_nested_block_of_a_heap_is_found() {
    let folder = Folder::new();
    for (mark, offset) in [(&b"FHIB"[..], 0), (b"FHIB", 20), (b"FHDB", 0), (b"note599", 200)] {
        let path = with_notes(&folder, 600, 1000);
        flip(&path, mark, offset);
        assert_damaged(&path);
    }
}

#[test]
fn link_heap_above_512_kib_is_read() {
    let folder = Folder::new();
    let path = folder.join("a.nc");
    let name = |number: u16| format!("v{number:0250}");
    let mut file = Format::Netcdf4.create(&path);
    for number in 0..2200 {
        file.add_variable::<u16>(&name(number), &[]).unwrap();
    }
    file.variable_mut(&name(2199)).unwrap().put_value(7u16, ()).unwrap();
    drop(file);
    for reader in BOTH_PATHS {
        let series = open(&path, reader).unwrap();
        assert_eq!(series.variables().len(), 2200);
        let values = load::<u16>(&series, &*name(2199), Output::Raw, &Device::host());
        assert_eq!(values.unwrap(), [7]);
    }
}

/// The library path gives the values, or says that its libhdf5 cannot.
#[track_caller]
fn assert_read_unless_libhdf5_is_old(path: &Path, name: &str) {
    match read(path, name, Reader::Library) {
        Ok(values) => assert_eq!(values, positions()),
        refused => {
            let error = assert_refused(refused, &["a newer libhdf5"]);
            assert!(matches!(error, Error::Unsupported { .. }));
        }
    }
}

#[test]
fn lengths_of_4_bytes_are_read() {
    for style in ["old", "new"] {
        let [long, short] = [8, 4].map(|address| kind(&format!("sizes_{address}_4_{style}.nc")));
        for name in ["group/contiguous", "single_chunk", "chunked", "alias"] {
            for reader in BOTH_PATHS {
                assert_eq!(read(&long, name, reader).unwrap(), positions(), "{style} {name}");
            }
            assert_eq!(read(&short, name, Reader::Direct).unwrap(), positions(), "{style} {name}");
            // HDF5 1.12 changed how a reference to a dimension holds an address of 4 bytes.
            assert_read_unless_libhdf5_is_old(&short, name);
        }
    }
}

#[test]
fn user_block_may_be_stripped_or_added() {
    let folder = Folder::new();
    let path = folder.join("moved.nc");
    let with_block = fs::read("tests/fixtures/layouts.nc").unwrap();
    let without_block = fs::read("tests/fixtures/old_style.nc").unwrap();
    for (bytes, name) in [
        (with_block[512..].to_vec(), "fixed_array"),
        ([&[0; 512], &with_block[..]].concat(), "contiguous"),
        ([&[0; 1024], &without_block[..]].concat(), "group/v"),
    ] {
        for reader in BOTH_PATHS {
            fs::write(&path, &bytes).unwrap();
            assert_eq!(read(&path, name, reader).unwrap(), positions());
            fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
            assert_refused(open(&path, reader), &["truncated", &bytes.len().to_string()]);
        }
    }
}

#[test]
fn file_that_is_newer_than_libhdf5_is_not_called_damaged() {
    assert_eq!(read(&kind("newest.nc"), "v", Reader::Direct).unwrap(), positions());
    assert_read_unless_libhdf5_is_old(&kind("newest.nc"), "v");
}

#[test]
fn gap_in_the_parser_leaves_the_file_to_the_library_path() {
    for (name, reason) in [("cache_image.nc", "cache image"), ("gap_first.nc", "layout class 3")] {
        for reader in [Reader::Auto, Reader::Library] {
            assert_eq!(read(&kind(name), "v", reader).unwrap(), positions(), "{name}");
        }
        let error = assert_refused(open(kind(name), Reader::Direct), &[name, reason]);
        assert!(matches!(error, Error::Unsupported { .. }));
    }
}

#[test]
fn gap_in_the_parser_hides_no_later_damage() {
    let folder = Folder::new();
    let path = folder.join("bent.nc");
    fs::copy(kind("gap_first.nc"), &path).unwrap();
    flip(&path, b"after the gap", 0);
    assert_damaged(&path);
}

/// A classic file with `v` and then `last`, each of three steps, less its last `missing` bytes.
fn short_file(folder: &Folder, format: Format, has_records: bool, missing: u64) -> PathBuf {
    let path = folder.join("short.nc");
    let mut file = format.create(&path);
    file.add_dimension("time", if has_records { 0 } else { 3 }).unwrap();
    file.add_dimension("x", 32).unwrap();
    for name in ["v", "last"] {
        file.add_variable::<f32>(name, &["time", "x"]).unwrap();
    }
    file.enddef().unwrap();
    for name in ["v", "last"] {
        file.variable_mut(name).unwrap().put_values(&numbered(0..3), [0..3, 0..32]).unwrap();
    }
    drop(file);
    let len = fs::metadata(&path).unwrap().len() - missing;
    File::options().write(true).open(&path).unwrap().set_len(len).unwrap();
    path
}

const STEP_BYTES: u64 = 128;

/// PnetCDF leaves such a file.
#[test]
fn only_reading_a_last_variable_that_was_never_written_is_an_error() {
    let folder = Folder::new();
    for format in Format::CLASSIC {
        for (has_records, steps_missing) in [(true, 1), (false, 3)] {
            let path = short_file(&folder, format, has_records, steps_missing * STEP_BYTES);
            for reader in BOTH_PATHS {
                assert_eq!(read(&path, "v", reader).unwrap(), numbered(0..3));
                let error = assert_refused(read(&path, "last", reader), &["short.nc"]);
                assert!(matches!(error, Error::Truncated { .. }));
            }
        }
    }
}

#[test]
fn earlier_records_of_that_variable_are_played() {
    let folder = Folder::new();
    let path = short_file(&folder, Format::Cdf5, true, STEP_BYTES);
    for reader in BOTH_PATHS {
        let builder = Frames::builder(&open(&path, reader).unwrap()).variables(["last"]);
        let frames = builder.on_bad_file(OnBadFile::Skip).device(Device::host()).build().unwrap();
        let played = frames.flat_map(|window| {
            window.unwrap()[0].fields().next().unwrap().to_vec::<f32>().unwrap()
        });
        assert_eq!(played.collect::<Vec<_>>(), numbered(0..2));
    }
}

#[test]
fn classic_file_that_ends_within_a_variable_or_lacks_a_record_was_cut() {
    let folder = Folder::new();
    for (has_records, missing) in [
        (true, STEP_BYTES - 4),
        (true, STEP_BYTES + 4),
        (true, 2 * STEP_BYTES),
        (true, 3 * STEP_BYTES),
        (false, STEP_BYTES),
    ] {
        let path = short_file(&folder, Format::Cdf2, has_records, missing);
        assert_refused(Series::open(path), &["short.nc", "truncated"]);
    }
}
