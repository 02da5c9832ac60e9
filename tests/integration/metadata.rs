//! What loads read of a file's metadata, and how they notice that a file has changed.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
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
fn a_pass_opens_each_file_once_and_reads_its_metadata_once_under_any_budget() {
    let series = Series::open("data/storm").unwrap();
    let in_order = |budget| Frames::builder(&series).variables(["T", "U"]).memory(budget);
    for budget in [600 << 10, 2 << 20, 1 << 30] {
        for builder in [in_order(budget), in_order(budget).shuffle(Shuffle::Exact, 1)] {
            let (log, loads) = play(builder.threads(1));
            assert!(loads > 20 || budget > 600 << 10, "{loads} loads");
            assert_eq!(log.opens(), 4);
            log.assert_no_metadata_is_read_twice();
        }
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
        let is_stale = AtomicBool::new(true);
        let fail_once = move |access: &Access<'_>| {
            let is_chosen = match access.kind() {
                AccessKind::Open => false,
                AccessKind::Metadata(..) => fails_metadata,
                AccessKind::Values(..) => !fails_metadata,
            };
            match is_chosen && is_stale.swap(false, SeqCst) {
                true => Err(std::io::ErrorKind::StaleNetworkFileHandle.into()),
                false => record(access),
            }
        };
        let builder = buffer_of(&Series::open(folder.path()).unwrap());
        let buffer = testing::steer_store(builder, fail_once).build().unwrap();
        assert_refused(load(&buffer, 0..1), &["0.nc", "stale"]);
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
