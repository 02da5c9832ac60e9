//! Files that get another inode or another time, and open files that go stale.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ncfeed::testing::{self, Access, AccessKind};
use ncfeed::{
    Allow, Device, Error, Frames, GpuBuffer, GpuBufferBuilder, Inflate, OnBadFile, Reader, Result,
    Series,
};

use crate::metadata::twins;
use crate::support::{
    BOTH_PATHS, Folder, Format, PATIENCE, Spec, assert_refused, numbered, open, values,
};

fn buffer_of(series: &Series) -> GpuBufferBuilder {
    GpuBuffer::builder(series).variables(["v"]).device(Device::host()).slots(1).threads(1)
}

fn load_all(buffer: &GpuBuffer) -> Result<Vec<f32>> {
    Ok(values(&buffer.load_steps(.., 0)?.handle_timeout(PATIENCE)?))
}

fn set_modified(path: &Path, time: SystemTime) {
    File::open(path).unwrap().set_modified(time).unwrap();
}

fn later(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

/// Puts a new file with these bytes, and the old time of modification, in the place of `path`.
fn replace(path: &Path, bytes: &[u8]) {
    let other = path.with_file_name(".other");
    fs::write(&other, bytes).unwrap();
    set_modified(&other, path.metadata().unwrap().modified().unwrap());
    fs::rename(other, path).unwrap();
}

/// A hook that runs `action` before the first read of values.
fn at_first_read(
    action: impl Fn() -> io::Result<()> + Send + Sync,
) -> impl Fn(&Access<'_>) -> io::Result<()> + Send + Sync {
    let is_first = AtomicBool::new(true);
    move |_| if is_first.swap(false, SeqCst) { action() } else { Ok(()) }
}

fn stale() -> io::Error {
    io::Error::from_raw_os_error(libc::ESTALE)
}

#[test]
fn a_file_with_another_inode_is_read_before_between_and_during_loads() {
    for format in [Format::Netcdf4, Format::Cdf2] {
        for reader in BOTH_PATHS {
            let folder = Folder::new();
            let path = Spec::at(0..3).format(format).write_in(&folder, "a.nc");
            let series = open(&path, reader).unwrap();
            let renumber = move || fs::read(&path).map(|bytes| replace(&path, &bytes));
            let buffer = buffer_of(&series).build().unwrap();
            for _ in 0..2 {
                renumber().unwrap();
                assert_eq!(load_all(&buffer).unwrap(), numbered(0..3));
            }
            let buffer = testing::steer_reads(buffer_of(&series), at_first_read(renumber));
            assert_eq!(load_all(&buffer.build().unwrap()).unwrap(), numbered(0..3));
        }
    }
}

#[test]
fn a_file_with_another_inode_is_refused_if_its_header_or_times_differ() {
    let spec = |hours, scale: f32| Spec::at(hours).format(Format::Cdf2).with("scale_factor", scale);
    for other in [spec(2..4, 1.0), spec(0..2, 2.0)] {
        let folder = Folder::new();
        let path = spec(0..2, 1.0).write_in(&folder, "a.nc");
        let series = Series::builder().allow(Allow::Touched).open([&path]).unwrap();
        let bytes = fs::read(other.write_in(&folder, "b.nc")).unwrap();
        assert_eq!(bytes.len() as u64, path.metadata().unwrap().len());
        replace(&path, &bytes);
        let outcome = load_all(&buffer_of(&series).build().unwrap());
        assert!(matches!(outcome, Err(Error::Changed { .. })));
    }
}

#[test]
fn a_touched_file_is_refused_unless_that_is_allowed() {
    for reader in BOTH_PATHS {
        let folder = Folder::with_series(&[3]);
        let strict = open(folder.path(), reader).unwrap();
        let lenient = Series::builder().reader(reader).allow(Allow::Touched).open([folder.path()]);
        set_modified(&folder.join("0.nc"), later(1));
        let outcome = load_all(&buffer_of(&strict).build().unwrap());
        let error = assert_refused(outcome, &["0.nc", "allow \"touched\"", "--allow touched"]);
        assert!(matches!(error, Error::Changed { .. }));

        let buffer = buffer_of(&lenient.unwrap()).build().unwrap();
        assert_eq!(load_all(&buffer).unwrap(), numbered(0..3));
        let mut longer = fs::read(folder.join("0.nc")).unwrap();
        longer.push(0);
        replace(&folder.join("0.nc"), &longer);
        assert!(matches!(load_all(&buffer), Err(Error::Changed { .. })));
    }
}

#[test]
fn a_file_with_another_inode_does_not_get_the_chunk_addresses_of_the_old_one() {
    let folder = Folder::new();
    let [ascending, descending] = twins(&folder);
    let path = folder.join("a.nc");
    fs::write(&path, ascending).unwrap();
    let buffer = buffer_of(&Series::open(&path).unwrap()).build().unwrap();
    assert_eq!(load_all(&buffer).unwrap(), numbered(0..4));
    replace(&path, &descending);
    assert_eq!(load_all(&buffer).unwrap(), numbered(0..4));
}

#[test]
fn chunks_are_located_again_if_they_move_during_a_load() {
    for is_in_place in [true, false] {
        let folder = Folder::new();
        let [ascending, descending] = twins(&folder);
        let path = folder.join("a.nc");
        fs::write(&path, ascending).unwrap();
        set_modified(&path, later(1));
        let series = Series::builder().allow(Allow::Touched).open([&path]).unwrap();
        let move_the_chunks = at_first_read(move || {
            if is_in_place {
                return fs::write(&path, &descending);
            }
            replace(&path, &descending);
            Err(stale())
        });
        let buffer = testing::steer_reads(buffer_of(&series), move_the_chunks).build().unwrap();
        assert_eq!(load_all(&buffer).unwrap(), numbered(0..4));
    }
}

#[test]
fn a_load_survives_a_stale_file_at_any_of_its_accesses() {
    let folder = Folder::with_scattered_series(&[3, 2]);
    for (reader, inflate) in [
        (Reader::Direct, Inflate::Cpu),
        (Reader::Direct, Inflate::Gpu),
        (Reader::Library, Inflate::Cpu),
    ] {
        let options =
            buffer_of(&open(folder.path(), reader).unwrap()).slot_steps(5).inflate(inflate);
        for doomed in 0.. {
            let accesses = Arc::new(AtomicUsize::new(0));
            let counted = Arc::clone(&accesses);
            let buffer = testing::steer_store(options.clone(), move |_| {
                if counted.fetch_add(1, SeqCst) == doomed { Err(stale()) } else { Ok(()) }
            });
            assert_eq!(load_all(&buffer.build().unwrap()).unwrap(), numbered(0..5), "{doomed}");
            if accesses.load(SeqCst) <= doomed {
                assert!(doomed >= 6, "the load made only {doomed} accesses");
                break;
            }
        }
    }
}

#[test]
fn a_file_that_stays_stale_is_opened_four_times_and_costs_only_its_own_frames() {
    for reader in BOTH_PATHS {
        let folder = Folder::with_series(&[2, 2, 2]);
        let series = open(folder.path(), reader).unwrap();
        let opens = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&opens);
        let hook = move |access: &Access<'_>| match (access.file(), access.kind()) {
            (1, AccessKind::Values(..) | AccessKind::LibraryValues) => Err(stale()),
            (1, AccessKind::Open) => {
                counted.fetch_add(1, SeqCst);
                Ok(())
            }
            _ => Ok(()),
        };
        let buffer = testing::steer_store(buffer_of(&series).slot_steps(6), hook.clone());
        assert_refused(load_all(&buffer.build().unwrap()), &["1.nc", "Stale"]);
        assert_eq!(opens.load(SeqCst), 4);

        let options = Frames::builder(&series).device(Device::host()).on_bad_file(OnBadFile::Skip);
        let frames = testing::steer_store_of_frames(options, hook).build().unwrap();
        let steps: Vec<usize> = frames.map(|window| window.unwrap()[0].step()).collect();
        assert_eq!(steps, [0, 1, 4, 5]);
    }
}

#[test]
fn a_stale_file_is_checked_when_it_is_reopened() {
    for reader in BOTH_PATHS {
        let folder = Folder::new();
        let path = Spec::at(0..2).write_in(&folder, "a.nc");
        let other = fs::read(Spec::at(2..4).write_in(&folder, "b.nc")).unwrap();
        let options = buffer_of(&open(&path, reader).unwrap());
        let replace_on_the_server = at_first_read(move || {
            replace(&path, &other);
            Err(stale())
        });
        let buffer = testing::steer_reads(options, replace_on_the_server).build().unwrap();
        assert!(matches!(load_all(&buffer), Err(Error::Changed { .. })));
    }
}
