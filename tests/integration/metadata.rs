//! What loads read of a file's metadata, and how they notice that a file has changed.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use ncfeed::testing::{self, Access, AccessKind};
use ncfeed::{Device, Error, Frames, FramesBuilder, GpuBuffer, GpuBufferBuilder, Series, Shuffle};
use parking_lot::Mutex;

use crate::support::{Folder, PATIENCE, Spec, assert_refused, numbered, values};

/// Every access of a buffer to its files, each with the file's number.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<(usize, AccessKind)>>>);

impl Log {
    fn hook(&self) -> impl Fn(&Access<'_>) -> std::io::Result<()> + use<> {
        let log = self.clone();
        move |access| {
            log.0.lock().push((access.file(), access.kind()));
            Ok(())
        }
    }

    fn count(&self, is_counted: impl Fn(AccessKind) -> bool) -> usize {
        self.0.lock().iter().filter(|&&(_, kind)| is_counted(kind)).count()
    }

    fn opens(&self) -> usize {
        self.count(|kind| kind == AccessKind::Open)
    }

    fn metadata_reads(&self) -> usize {
        self.count(|kind| matches!(kind, AccessKind::Metadata(..)))
    }

    fn assert_no_metadata_is_read_twice(&self) {
        let mut bytes_read = HashSet::new();
        for &(file, kind) in &*self.0.lock() {
            if let AccessKind::Metadata(offset, len) = kind {
                let is_new =
                    (offset..offset + len as u64).all(|byte| bytes_read.insert((file, byte)));
                assert!(is_new, "file {file}: {kind:?} overlaps an earlier read");
            }
        }
        assert!(!bytes_read.is_empty());
    }
}

/// Plays all frames, and returns the log and the number of loads.
fn play(builder: FramesBuilder) -> (Log, u64) {
    let log = Log::default();
    let builder = testing::steer_store_of_frames(builder.device(Device::host()), log.hook());
    let mut frames = builder.build().unwrap();
    frames.by_ref().for_each(|window| drop(window.unwrap()));
    (log, frames.metrics().loads())
}

fn buffer_of(series: &Series) -> GpuBufferBuilder {
    GpuBuffer::builder(series).device(Device::host()).slots(1)
}

fn load(buffer: &GpuBuffer, steps: std::ops::Range<usize>) -> ncfeed::Result<Vec<f32>> {
    Ok(values(&buffer.load_steps(steps, 0)?.handle()?))
}

#[test]
fn a_pass_reads_metadata_once_under_any_budget_and_in_order_opens_each_file_once() {
    let series = Series::open("data/storm").unwrap();
    let in_order = |budget| Frames::builder(&series).variables(["T", "U"]).memory(budget);
    for budget in [600 << 10, 2 << 20, 1 << 30] {
        let (log, loads) = play(in_order(budget).threads(1));
        assert!(loads > 20 || budget > 600 << 10, "{loads} loads");
        assert_eq!(log.opens(), 4);
        log.assert_no_metadata_is_read_twice();
        let (shuffled, _) = play(in_order(budget).shuffle(Shuffle::Exact, 1));
        shuffled.assert_no_metadata_is_read_twice();
    }
}

#[test]
fn loads_that_run_at_once_share_the_reads_of_a_large_chunk_index() {
    let folder = Folder::new();
    for (name, hours) in [("a.nc", 0..2000), ("b.nc", 2000..4000)] {
        Spec::at(hours).deflate(&[1, 4, 8]).write_in(&folder, name);
    }
    let builder = Frames::builder(&Series::open(folder.path()).unwrap()).threads(4);
    let (log, loads) = play(builder.memory(256 << 10));
    assert!(loads > 20 && log.metadata_reads() > 10, "{loads} loads");
    log.assert_no_metadata_is_read_twice();
}

#[test]
fn files_that_were_closed_in_between_keep_their_index() {
    let folder = Folder::with_series(&[2; 20]);
    let log = Log::default();
    let builder = buffer_of(&Series::open(folder.path()).unwrap());
    let buffer = testing::steer_store(builder, log.hook()).build().unwrap();
    for step in (0..40).step_by(2).chain((1..40).step_by(2)) {
        assert_eq!(load(&buffer, step..step + 1).unwrap(), numbered([step]));
    }
    assert_eq!(log.opens(), 40);
    log.assert_no_metadata_is_read_twice();
}

#[test]
fn a_file_that_has_grown_is_checked_once() {
    let folder = Folder::with_series(&[4]);
    let log = Log::default();
    let builder = buffer_of(&Series::open(folder.path()).unwrap());
    let buffer = testing::steer_store(builder, log.hook()).build().unwrap();
    assert_eq!(load(&buffer, 0..1).unwrap(), numbered([0]));
    let before_append = log.metadata_reads();

    let mut file = netcdf::append(folder.join("0.nc")).unwrap();
    file.variable_mut("v").unwrap().put_values(&numbered([4]), [4..5, 0..4, 0..8]).unwrap();
    drop(file);
    assert_eq!(load(&buffer, 1..2).unwrap(), numbered([1]));
    let after_check = log.metadata_reads();
    assert_eq!(load(&buffer, 2..4).unwrap(), numbered(2..4));
    assert!(before_append < after_check && log.metadata_reads() == after_check);
}

#[test]
fn a_file_with_a_cached_index_is_refused_once_it_is_replaced_rewritten_or_removed() {
    let changes: [fn(&std::path::Path, &std::path::Path); 3] = [
        |path, other| fs::rename(other, path).unwrap(),
        |path, other| fs::copy(other, path).map(drop).unwrap(),
        |path, _| fs::remove_file(path).unwrap(),
    ];
    for change in changes {
        let folder = Folder::new();
        let spec = Spec::at(0..2).deflate(&[1, 4, 8]);
        let path = spec.write(&folder.join("a.nc"), &numbered(0..2));
        let other = spec.write(&folder.join("b.nc"), &numbered(5..7));
        fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let buffer = buffer_of(&Series::open(&path).unwrap()).build().unwrap();
        assert_eq!(load(&buffer, 0..2).unwrap(), numbered(0..2));
        change(&path, &other);
        let error = assert_refused(load(&buffer, 0..2), &["a.nc"]);
        assert_eq!(matches!(error, Error::Changed { .. }), path.exists(), "{error}");
    }
}

#[test]
fn a_file_is_opened_afresh_after_any_read_of_it_has_failed() {
    for fails_metadata in [true, false] {
        let folder = Folder::with_series(&[1]);
        let log = Log::default();
        let record = log.hook();
        let is_failing = AtomicBool::new(true);
        let fail_once = move |access: &Access<'_>| {
            let is_chosen = match access.kind() {
                AccessKind::Open => false,
                AccessKind::Metadata(..) => fails_metadata,
                AccessKind::Values(..) | AccessKind::LibraryValues => !fails_metadata,
            };
            match is_chosen && is_failing.swap(false, SeqCst) {
                true => Err(std::io::ErrorKind::TimedOut.into()),
                false => record(access),
            }
        };
        let builder = buffer_of(&Series::open(folder.path()).unwrap());
        let buffer = testing::steer_store(builder, fail_once).build().unwrap();
        assert_refused(load(&buffer, 0..1), &["0.nc", "timed out"]);
        assert_eq!(load(&buffer, 0..1).unwrap(), numbered([0]));
        assert_eq!(log.opens(), 2);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_nodes_of_a_chunk_index_are_read_at_once_from_slow_storage() {
    // Values that hardly compress keep the leaves of the index far apart.
    let folder = Folder::new();
    let field: Vec<f32> =
        (0..1200 * 128u32).map(|index| index.wrapping_mul(2_654_435_761) as f32).collect();
    let path = Spec::new(&[1200, 128]).deflate(&[1, 128]).write(&folder.join("a.nc"), &field);
    let series = Series::open(path).unwrap();
    let most_at_once = Arc::new(AtomicUsize::new(0));
    let start = Instant::now();
    while most_at_once.load(SeqCst) < 3 && start.elapsed() < PATIENCE {
        let in_flight = AtomicUsize::new(0);
        let most_at_once = Arc::clone(&most_at_once);
        let slow_metadata = move |access: &Access<'_>| {
            if let AccessKind::Metadata(..) = access.kind() {
                most_at_once.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
                std::thread::sleep(Duration::from_millis(5));
                in_flight.fetch_sub(1, SeqCst);
            }
            Ok(())
        };
        let builder = buffer_of(&series).threads(1);
        let buffer = testing::steer_store(builder, slow_metadata).build().unwrap();
        assert!(load(&buffer, 0..1200).unwrap() == field);
    }
    assert!(most_at_once.load(SeqCst) >= 3);
}

/// The bytes of two files with the same values and the same length, whose chunks lie in opposite orders.
pub fn twins(folder: &Folder) -> [Vec<u8>; 2] {
    [[0, 1, 2, 3], [3, 2, 1, 0]].map(|order| {
        let path = folder.join("twin");
        let mut file = netcdf::create(&path).unwrap();
        file.add_unlimited_dimension("time").unwrap();
        file.add_dimension("x", 32).unwrap();
        file.add_variable::<f32>("v", &["time", "x"]).unwrap().set_chunking(&[1, 32]).unwrap();
        drop(file);
        for step in order {
            let mut file = netcdf::append(&path).unwrap();
            let mut variable = file.variable_mut("v").unwrap();
            variable.put_values(&numbered([step]), [step..step + 1, 0..32]).unwrap();
        }
        fs::read(path).unwrap()
    })
}

#[test]
fn an_index_is_not_reused_for_a_file_that_was_overwritten_and_given_its_old_time() {
    let folder = Folder::new();
    let [ascending, descending] = twins(&folder);
    assert!(ascending.len() == descending.len() && ascending != descending);
    let path = folder.join("a.nc");
    let status_changed = || path.metadata().map(|file| (file.ctime(), file.ctime_nsec())).ok();
    let write = |bytes: &[u8]| {
        let before = status_changed();
        // The file system's clock may tick only every few milliseconds.
        while status_changed() == before {
            fs::write(&path, bytes).unwrap();
            fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
    };
    write(&ascending);
    let buffer = buffer_of(&Series::open(&path).unwrap()).build().unwrap();
    assert_eq!(load(&buffer, 0..4).unwrap(), numbered(0..4));
    write(&descending);
    assert_eq!(load(&buffer, 0..4).unwrap(), numbered(0..4));
}

#[test]
fn frames_of_a_file_that_is_rewritten_during_its_read_are_changed_and_not_damaged() {
    let folder = Folder::with_series(&[4]);
    let path = folder.join("0.nc");
    fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let builder = Frames::builder(&Series::open(&path).unwrap()).device(Device::host());
    let spoil_the_chunks = move |read: &Access<'_>| {
        let AccessKind::Values(offset, _) = read.kind() else { unreachable!() };
        fs::File::options().write(true).open(&path)?.write_all_at(&[0xff; 16], offset)
    };
    let mut frames = testing::steer_frames(builder, spoil_the_chunks).build().unwrap();
    assert!(matches!(frames.next(), Some(Err(Error::Changed { .. }))));
}

#[test]
fn files_are_not_opened_far_ahead_of_the_chunks_that_are_decompressed() {
    let folder = Folder::new();
    let field: Vec<f32> = (0..1 << 16).map(|index| (index % 7) as f32).collect();
    for hour in 0..40 {
        let spec = Spec::new(&[1, 256, 256]).deflate(&[1, 256, 256]).first_hour(hour);
        spec.write(&folder.join(&format!("{hour}.nc")), &field);
    }
    let builder = buffer_of(&Series::open(folder.path()).unwrap()).threads(1).slot_steps(40);
    let shared = Arc::new(OnceLock::<Weak<GpuBuffer>>::new());
    let most_ahead = Arc::new(AtomicUsize::new(0));
    let note_lead = {
        let shared = Arc::clone(&shared);
        let most_ahead = Arc::clone(&most_ahead);
        move |access: &Access<'_>| {
            if access.kind() == AccessKind::Open {
                let decompressed = shared.wait().upgrade().unwrap().metrics().chunks_decoded();
                most_ahead.fetch_max(access.file() - decompressed as usize, SeqCst);
            }
            Ok(())
        }
    };
    let buffer = Arc::new(testing::steer_store(builder, note_lead).build().unwrap());
    shared.set(Arc::downgrade(&buffer)).unwrap();
    assert!(load(&buffer, 0..40).unwrap() == field.repeat(40));
    assert!(most_ahead.load(SeqCst) <= 2, "{most_ahead:?}");
}
