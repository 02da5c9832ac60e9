//! Indexes of local series.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ncfeed::testing::{self, AccessKind};
use ncfeed::{Device, Error, GpuBuffer, Output, Series, StepDim};

use crate::support::{Folder, Format, Spec, assert_refused, load, numbered, outcomes, values};

fn write_index(folder: &Path, index: PathBuf) -> PathBuf {
    Series::builder().index([folder], &index).unwrap();
    index
}

/// The values of `v`, and how many reads of metadata their load made.
fn read_counting(index: &Path) -> (Vec<f32>, usize) {
    let series = Series::open(index).unwrap();
    let reads = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&reads);
    let builder = GpuBuffer::builder(&series).device(Device::host()).slots(1);
    let builder =
        testing::steer_store(builder.slot_steps(series.steps("v").unwrap().len()), move |access| {
            counter.fetch_add(matches!(access.kind(), AccessKind::Metadata(..)).into(), SeqCst);
            Ok(())
        });
    let loaded = values(&builder.build().unwrap().load_steps(.., 0).unwrap().handle().unwrap());
    (loaded, reads.load(SeqCst))
}

#[test]
fn every_fixture_gives_through_an_index_what_it_gives_itself() {
    let folder = Folder::new();
    let index = folder.join("a.ncfeed");
    for path in outcomes::sample_files() {
        let absolute = std::path::absolute(&path).unwrap();
        let series =
            Series::builder().index([&absolute], &index).and_then(|_| Series::open(&index));
        assert_eq!(
            outcomes::of(series, absolute.to_str().unwrap()),
            outcomes::of_local(&path),
            "{path:?}"
        );
    }
}

#[test]
fn a_load_reads_no_metadata() {
    let folder = Folder::with_scattered_series(&[3, 4]);
    let index = write_index(folder.path(), folder.join("all.ncfeed"));
    assert_eq!(read_counting(&index), (numbered(0..7), 0));
    assert_eq!(Series::open(folder.path()).unwrap().paths().len(), 2);
}

#[test]
fn it_survives_a_move_with_its_archive_and_a_move_without() {
    for place in ["archive/all.ncfeed", "all.ncfeed", "indexes/all.ncfeed"] {
        let (root, files) = (Folder::new(), Folder::with_series(&[2, 3]));
        fs::create_dir_all(root.join("old/indexes")).unwrap();
        fs::rename(files.path(), root.join("old/archive")).unwrap();
        write_index(&root.join("old/archive"), root.join("old").join(place));

        fs::copy(root.join("old").join(place), root.join("alone.ncfeed")).unwrap();
        assert_eq!(read_counting(&root.join("alone.ncfeed")), (numbered(0..5), 0), "{place}");
        fs::rename(root.join("old"), root.join("new")).unwrap();
        let moved = root.join("new").join(place);
        assert_eq!(read_counting(&moved), (numbered(0..5), 0), "{place}");
        assert_eq!(Series::open(moved).unwrap().refresh().unwrap().paths().len(), 2);
    }
}

#[test]
fn namesakes_of_its_files_are_not_taken_for_them() {
    let root = Folder::new();
    // Classic files of one shape have one length.
    let write = |folder: &str, steps| {
        fs::create_dir_all(root.join(folder)).unwrap();
        let path = Spec::new(&[2, 4, 8])
            .format(Format::Cdf2)
            .write(&root.join(folder).join("0.nc"), &numbered(steps));
        fs::File::open(path).unwrap()
    };
    write("run/archive", 0..2);
    for folder in ["", "other/archive"] {
        write(folder, 5..7).set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    write_index(&root.join("other/../run/archive/."), root.join("run/archive/../all.ncfeed"));
    std::os::unix::fs::symlink("../run/all.ncfeed", root.join("other/link.ncfeed")).unwrap();
    fs::copy(root.join("run/all.ncfeed"), root.join("other/copy.ncfeed")).unwrap();
    for index in
        ["run/all.ncfeed", "other/../run/all.ncfeed", "other/link.ncfeed", "other/copy.ncfeed"]
    {
        assert_eq!(read_counting(&root.join(index)).0, numbered(0..2), "{index}");
    }
    fs::remove_dir_all(root.join("other")).unwrap();
    fs::rename(root.join("run"), root.join("moved")).unwrap();
    assert_eq!(read_counting(&root.join("moved/all.ncfeed")).0, numbered(0..2));
}

#[test]
fn a_file_that_has_changed_is_scanned_again_or_looked_up_afresh() {
    let folder = Folder::with_series(&[2, 2]);
    let path = folder.join("1.nc");
    let rewrite = |steps: std::ops::Range<usize>, values: &[f32]| {
        Spec::new(&[steps.len(), 4, 8])
            .first_hour(steps.start)
            .deflate(&[1, 4, 8])
            .write(&path, values);
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_len(50_000).unwrap();
        file
    };
    let modified = rewrite(2..4, &[0.0; 64]).metadata().unwrap().modified().unwrap();
    let index = write_index(folder.path(), folder.join("all.ncfeed"));

    // Only the time of the change of status tells that the chunks have moved.
    std::thread::sleep(std::time::Duration::from_millis(20));
    rewrite(2..4, &numbered(2..4)).set_modified(modified).unwrap();
    assert_eq!(read_counting(&index).0, numbered(0..4));

    rewrite(2..5, &numbered(2..5));
    assert_eq!(read_counting(&index).0, numbered(0..5));
    fs::remove_file(&path).unwrap();
    assert_refused(Series::open(&index), &["1.nc", "No such file"]);
}

#[test]
fn it_keeps_its_options_unless_others_are_given() {
    let folder = Folder::with_series(&[2, 3]);
    let index = folder.join("all.ncfeed");
    let steps =
        |builder: ncfeed::SeriesBuilder| builder.open([&index]).unwrap().steps("v").unwrap().len();
    let first = folder.join("0.nc");
    Series::builder().step_dim(StepDim::None).index([&first], &index).unwrap();
    assert_eq!(steps(Series::builder()), 1);
    assert_eq!(steps(Series::builder().step_dim("time".into())), 2);
    assert_eq!(Series::builder().index([&first], &index).unwrap().steps("v").unwrap().len(), 1);
    fs::remove_file(&index).unwrap();
    Series::builder().index([&first], &index).unwrap();
    let both = Series::builder().open([index.clone(), folder.join("1.nc")]).unwrap();
    assert_eq!(load::<f32>(&both, "v", Output::F32, &Device::host()).unwrap(), numbered(0..5));
}

#[test]
fn any_cut_and_any_altered_byte_is_refused() {
    let folder = Folder::with_series(&[2]);
    let index = write_index(folder.path(), folder.join("all.ncfeed"));
    let intact = fs::read(&index).unwrap();
    for position in 0..intact.len() {
        let mut altered = intact.clone();
        altered[position] ^= 0x10;
        for bytes in [&altered[..], &intact[..position]] {
            fs::write(&index, bytes).unwrap();
            assert_refused(Series::open(&index), &["all.ncfeed", "index"]);
        }
    }
    // A damaged index is simply written anew.
    assert_eq!(read_counting(&write_index(folder.path(), index.clone())).0, numbered(0..2));
    fs::write(&index, b"ncfeed-index/2\n").unwrap();
    assert_refused(Series::open(&index), &["version 2"]);
}

#[test]
fn a_failed_run_leaves_the_old_index_and_no_other_file_is_overwritten() {
    let folder = Folder::with_series(&[2]);
    let index = write_index(folder.path(), folder.join("all.ncfeed"));
    let intact = fs::read(&index).unwrap();
    fs::write(folder.join("1.nc"), "no NetCDF").unwrap();
    assert!(matches!(
        Series::builder().index([folder.path()], &index),
        Err(Error::NotNetcdf { .. })
    ));
    assert!(
        fs::read(&index).unwrap() == intact && fs::read_dir(folder.path()).unwrap().count() == 3
    );

    Series::builder().skip_bad_files(true).index([folder.path()], &index).unwrap();
    assert_eq!(Series::open(&index).unwrap().skipped().count(), 1);
    let first = folder.join("0.nc");
    assert_refused(Series::builder().index([&first], &first), &["must end in .ncfeed"]);
    assert_refused(Series::builder().index([&index], &index), &["not of indexes"]);
    fs::write(&index, "notes").unwrap();
    assert_refused(Series::builder().index([&first], &index), &["is no index"]);
}

#[test]
fn the_version_1_fixture_still_finds_its_values() {
    let bytes = fs::read("tests/fixtures/index_v1/fixtures.ncfeed").unwrap();
    let listed = testing::fuzzing::describe_index(&bytes, None).unwrap().1;
    let folder = Folder::new();
    let paths = ["tests/fixtures/filters.nc", "tests/fixtures/layouts.nc"];
    Series::builder().index(paths, folder.join("a.ncfeed")).unwrap();
    let mut fresh =
        testing::fuzzing::describe_index(&fs::read(folder.join("a.ncfeed")).unwrap(), None)
            .unwrap()
            .1;
    // The fixture leaves this variable to libnetcdf, and so has no table of it.
    fresh.retain(|table| !table.starts_with("lzf:"));
    assert!(listed.len() > 10);
    assert_eq!(listed, fresh);
}

#[test]
#[cfg(feature = "cli")]
fn the_command_scans_only_what_is_new_and_warns_of_a_stale_index() {
    use crate::support::cli::{command, outcome, run};
    let (root, files) = (Folder::new(), Folder::with_series(&[2, 2]));
    let index = root.join("all.ncfeed");
    let scanned = |archive: &Path| {
        let mut command =
            command(&format!("index {} --out {}", archive.display(), index.display()));
        let (status, stdout, stderr) = outcome(command.env("RUST_LOG", "ncfeed=info"));
        assert!(status == 0 && stdout.starts_with("indexed"), "{stderr}");
        stderr.split_once("of which ").unwrap().1.split(' ').next().unwrap().to_owned()
    };
    assert_eq!([scanned(files.path()), scanned(files.path())], ["2", "0"]);
    Spec::at(4..6).write_in(&files, "2.nc");
    assert_eq!(scanned(files.path()), "1");
    fs::rename(files.path(), root.join("moved")).unwrap();
    assert_eq!(scanned(&root.join("moved")), "0");

    Spec::at(4..7).write_in(&root, "moved/2.nc");
    let (status, stdout, stderr) = run(&format!("info {}", index.display()));
    assert!(status == 0 && stdout.contains("steps    7"), "{stdout}");
    assert!(
        stderr.contains("1 file(s) have changed") && stderr.contains("ncfeed index"),
        "{stderr}"
    );
}
