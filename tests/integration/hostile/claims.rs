//! A small file that claims terabytes is refused in little memory, and a sparse one stays readable.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ncfeed::{Channel, Device, Error, Frames, Output, Reader, Series, Time};

use super::{Cap, capped, patch, unwritten};
use crate::support::cli::{command, outcome};
use crate::support::{BOTH_PATHS, Folder, Format, Random, Spec, assert_refused, load, open};

const HUGE: usize = 1 << 38;

fn run(subcommand: &str, path: &Path, options: &str) -> (i32, String, String) {
    let line =
        format!("{subcommand} {} --var v --device host --threads 2 {options}", path.display());
    let mut command = capped(command(&line), &[Cap::Memory, Cap::CpuSeconds(30)]);
    outcome(command.current_dir(path.parent().unwrap()))
}

/// `info` refuses it too, unless it `is_described`: that reads no data.
#[track_caller]
fn assert_refused_with(reader: Reader, path: &Path, is_described: bool, words: &str) {
    for subcommand in ["info", "stats", "export --out a.npy", "render --out a.gif", "bench"] {
        let (status, _, stderr) = run(subcommand, path, &format!("--reader {reader}"));
        let error = stderr.lines().last().unwrap_or_default();
        let is_right = match subcommand == "info" && is_described {
            true => status == 0,
            false => status == 1 && error.contains("claim.nc") && error.contains(words),
        };
        assert!(is_right, "{subcommand} with {reader}: {status}, {stderr}");
    }
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}

#[track_caller]
fn assert_refused_by_all(path: &Path, is_described: bool, words: &str) {
    for reader in BOTH_PATHS {
        assert_refused_with(reader, path, is_described, words);
    }
}

/// Two steps of 4 by 8, with an attribute of seven numbers.
fn sound(folder: &Folder, format: Format) -> PathBuf {
    Spec::at(0..2).format(format).with("levels", vec![0f64; 7]).write_in(folder, "claim.nc")
}

#[test]
fn a_classic_file_must_be_as_long_as_its_records_dimensions_and_attributes() {
    let folder = Folder::new();
    for (mark, offset) in [(b"CDF\x05".as_slice(), 4), (b"lon", 4), (b"levels", 12)] {
        let path = sound(&folder, Format::Cdf5);
        patch(&path, mark, offset, &HUGE.to_be_bytes());
        assert_refused_by_all(&path, false, "truncated");
    }
}

#[test]
fn an_hdf5_attribute_must_fit_its_message() {
    let folder = Folder::new();
    let path = sound(&folder, Format::Netcdf4);
    patch(&path, bytemuck::cast_slice(&[7u64, 7]), 0, bytemuck::cast_slice(&[HUGE, HUGE]));
    assert_refused_by_all(&path, false, "damaged");
}

#[test]
fn a_header_has_a_limit() {
    let (folder, words) = (Folder::new(), "takes more than the limit of 128 MiB");
    // The file is long enough for what it claims, but is nearly all a hole.
    let path = sound(&folder, Format::Cdf5);
    patch(&path, b"levels", 12, &(1u64 << 29).to_be_bytes());
    File::options().write(true).open(&path).unwrap().set_len(1 << 33).unwrap();
    assert_refused_by_all(&path, false, words);

    // A number takes far more space in memory than in the file.
    for format in [Format::Cdf1, Format::Netcdf4] {
        let spec = Spec::at(0..1).format(format).with("levels", vec![0i8; 5 << 20]);
        let error = assert_refused(Series::open(spec.write_in(&folder, "claim.nc")), &[words]);
        assert!(matches!(error, Error::Damaged { .. }));
    }
}

#[test]
fn a_name_has_a_limit() {
    let (folder, longest) = (Folder::new(), "n".repeat(256).leak());
    let path = Spec::at(0..1).format(Format::Cdf1).named(longest).write_in(&folder, "claim.nc");
    assert_eq!(Series::open(&path).unwrap().only_variable().unwrap().name(), longest);
    patch(&path, b"\0\0\x01\0nnnn", 3, &[1]);
    assert_refused_by_all(&path, false, "a name has 257 bytes, but the limit is 256");
}

#[test]
fn libnetcdf_gets_no_file_that_would_make_it_loop_or_overrun_a_name() {
    for (fixture, words) in [
        ("circle.h5", "link in a circle"),
        ("doubling.h5", "more objects than the limit"),
        ("long_name.h5", "a name has 3000 bytes"),
        ("linked.h5", "a name has 3000 bytes"),
    ] {
        let path = Path::new("tests/fixtures/tangled").join(fixture).canonicalize().unwrap();
        for reader in ["auto", "library"] {
            let (status, _, stderr) = run("stats", &path, &format!("--reader {reader}"));
            assert!(status == 1 && stderr.contains(fixture) && stderr.contains(words), "{stderr}");
        }
    }
}

#[test]
fn groups_have_a_limit_to_their_depth() {
    let folder = Folder::new();
    let nested = |depth| {
        let path = Spec::at(0..1).write_in(&folder, "claim.nc");
        netcdf::append(&path).unwrap().add_group(&vec!["g"; depth].join("/")).unwrap();
        path
    };
    Series::open(nested(64)).unwrap();
    assert_refused_by_all(&nested(65), false, "nest past the limit of 64");
}

#[test]
fn an_axis_that_lies_in_another_file_has_the_limit_of_this_one() {
    let series = Series::open("tests/fixtures/tangled/external.h5").unwrap();
    let frames = Frames::builder(&series).variables(["w"]).device(Device::host()).build();
    assert_refused(frames, &["external.h5", "67108864 step(s) of 1 values", "only 2153 bytes"]);
    assert_eq!(series.steps("w").unwrap().calendar(), None);
}

#[test]
fn a_chunk_that_memory_cannot_hold_is_blamed_on_its_file() {
    let folder = Folder::new();
    // Enough of the data is incompressible that the chunk could inflate to the size that it claims.
    let mut random = Random(1);
    let values: Vec<u32> = (0..1 << 20).map(|_| random.below(1 << 32) as u32).collect();
    let spec = Spec::new(&[1, 1024, 1024]).deflate(&[1, 1024, 1024]);
    let path = spec.write(&folder.join("claim.nc"), &values);
    patch(&path, bytemuck::cast_slice(&[1u32, 1024, 1024, 4]), 0, &900u32.to_le_bytes());
    let (status, _, stderr) = run("stats", &path, "");
    assert!(status == 1 && stderr.contains("claim.nc: out of memory"), "{stderr}");
}

#[test]
fn a_period_of_a_sparse_variable_is_within_the_limit() {
    let folder = Folder::new();
    let mut file = unwritten(&folder.join("claim.nc"), [20_000, 1000, 1000], [1, 1000, 1000]);
    let mut time = file.add_variable::<i32>("time", &["time"]).unwrap();
    time.put_attribute("units", "hours since 2000-1-1").unwrap();
    time.put_values(&Vec::from_iter(0..20_000), ..).unwrap();
    drop(file);
    let options = Frames::builder(&Series::open(folder.path()).unwrap()).device(Device::host());
    let within = |period| options.clone().times(Time::period(period).unwrap()).build();
    assert_eq!(within("2000-01-01T05").unwrap().epoch_len(), 1);
    assert_refused(options.clone().build(), &["20000 step(s)", "select less"]);
    assert_refused(options.times(.."2002-03".parse::<Time>().unwrap()).build(), &["18960 step(s)"]);
}

#[test]
fn the_number_of_dimensions_has_a_limit() {
    let folder = Folder::new();
    for reader in BOTH_PATHS {
        let [most, more] = [32, 33].map(|ndim| {
            let path =
                Spec::new(&vec![1; ndim]).format(Format::Cdf1).write(&folder.join("a.nc"), &[7f32]);
            load::<f32>(&open(path, reader)?, "v", Output::F32, &Device::host())
        });
        assert_eq!(most.unwrap(), [7.0]);
        assert_refused(more, &["a.nc", "v has 33 dimensions, but the limit is 32"]);
    }
}

#[test]
fn a_chunk_has_a_limit_and_must_be_able_to_come_from_its_bytes() {
    let folder = Folder::new();
    let with_depth = |steps: u32| {
        let path = Spec::at(0..1).deflate(&[1, 4, 8]).write_in(&folder, "claim.nc");
        patch(&path, bytemuck::cast_slice(&[1u32, 4, 8, 4]), 0, &steps.to_le_bytes());
        path
    };
    let path = with_depth(u32::MAX);
    let words = "a chunk of v has 549755813760 bytes, but the limit is 4294967295";
    assert_refused_with(Reader::Direct, &path, true, words);
    // libhdf5 has the same limit, and does not open the file.
    assert_refused_with(Reader::Library, &path, false, "damaged");

    assert_refused_by_all(&with_depth(1 << 24), true, "has an entry of the wrong size");
}

#[test]
fn dimensions_and_chunk_counts_have_limits() {
    let folder = Folder::new();
    let path = folder.join("claim.nc");
    for (shape, chunks, words) in [
        ([1, 1 << 20, 1 << 20], [1, 64, 64], "1 step(s) of 1099511627776 values are chosen of v"),
        ([1 << 19, 2000, 2000], [1, 64, 64], "values in all; select less"),
        ([HUGE, 4, 8], [1, 4, 8], "steps; select less"),
        ([1 << 25, 1, 1], [1, 1, 1], "steps; select less"),
        ([1, 1 << 15, 1 << 16], [1, 64, 64], "a frame has 8589934592 bytes"),
        ([1, 1 << 30, 1 << 30], [1, 64, 64], "but the limit is 2^59 values"),
        ([1, 4000, 4000], [1, 1, 1], "takes 16000000 chunks of v, but the limit is 4194304"),
    ] {
        drop(unwritten(&path, shape, chunks));
        assert_refused_by_all(&path, true, words);
    }
}

#[test]
fn times_and_coordinates_have_a_limit() {
    let folder = Folder::new();
    let path = folder.join("claim.nc");
    for (name, shape) in [("time", [HUGE, 4, 8]), ("lon", [1, 4, HUGE])] {
        let mut file = unwritten(&path, shape, [1, 4, 8]);
        let mut axis = file.add_variable::<f64>(name, &[name]).unwrap();
        axis.set_chunking(&[512]).unwrap();
        axis.put_attribute(
            "units",
            if name == "lon" { "degrees_east" } else { "s since 2000-1-1" },
        )
        .unwrap();
        drop(file);
        assert_refused_by_all(&path, true, "limit");

        // Times are left out with a warning, and a map cannot be drawn without its coordinates.
        let (status, _, stderr) = run("render --out a.png", &path, "--select lon=:8");
        let words = format!("{name} has {HUGE} values, but the limit is");
        assert!(status == i32::from(name == "lon") && stderr.contains(&words), "{stderr}");
        drop(fs::remove_file(folder.join("a.png")));
    }
}

#[test]
fn a_part_of_a_sparse_variable_of_exabytes_is_read() {
    let (folder, side) = (Folder::new(), 1 << 28);
    let (path, at) = (folder.join("claim.nc"), side / 2);
    let mut file = unwritten(&path, [2, side, side], [1, 2, 2]);
    let mut v = file.variable_mut("v").unwrap();
    v.put_values(&[1f32, 2.0, 3.0], [1..2, at..at + 1, at + 1..at + 4]).unwrap();
    drop(file);
    for reader in BOTH_PATHS {
        let channel = Channel::new("v").select("lat", at - 3..at + 4).select("lon", at - 3..at + 7);
        let values: Vec<f32> =
            load(&open(&path, reader).unwrap(), channel, Output::F32, &Device::host()).unwrap();
        let known: Vec<_> =
            values.into_iter().enumerate().filter(|(_, own)| !own.is_nan()).collect();
        assert_eq!(known, [(104, 1.0), (105, 2.0), (106, 3.0)]);
    }
    // A million chunks that were never written, and then rows that lie far apart.
    for (lat, count) in
        [(format!("{at}:{}", at + 2000), 3_999_997), (format!("::{}", side / 4), 7997)]
    {
        let options =
            format!("--json --steps 1: --select lat={lat} --select lon={at}:{}", at + 2000);
        let (_, stdout, stderr) = run("stats", &path, &options);
        assert!(
            stdout.contains(&format!(r#""mean":2.0,"max":3.0,"missing":{count}"#)),
            "{stdout}{stderr}"
        );
    }
}
