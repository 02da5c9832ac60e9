//! Scans and loads in a process that has few file descriptors left.

use std::fs::File;
use std::thread;

use ncfeed::{Device, GpuBuffer, Reader, Series};

use super::alone_on_the_host;
use crate::support::{Folder, PATIENCE, assert_refused, entries, numbered, values};

alone_on_the_host!(
    scans_on_many_threads_share_the_last_descriptors,
    buffers_share_the_descriptors_that_the_program_leaves,
    idle_buffers_keep_few_files_open_together,
    with_no_descriptor_left_a_load_fails_and_a_later_one_works,
);

const FILES: usize = 40;
/// The fewest that work. libnetcdf and libhdf5 open the file again, beside the store.
const FEWEST: [(Reader, usize); 2] = [(Reader::Direct, 1), (Reader::Library, 3)];

fn set_limit(descriptors: u64) {
    let limit = libc::rlimit { rlim_cur: descriptors, rlim_max: descriptors };
    // SAFETY: the call only reads `limit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
}

/// Opens files until only `free` descriptors are left.
fn hold_all_but(free: usize) -> Vec<File> {
    let mut held: Vec<File> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    held.truncate(held.len() - free);
    held
}

fn buffer_of(series: &Series, device: &Device) -> GpuBuffer {
    let options = GpuBuffer::builder(series).device(device.clone());
    options.slots(1).slot_steps(FILES).threads(4).build().unwrap()
}

fn load_all(buffer: &GpuBuffer) -> ncfeed::Result<Vec<f32>> {
    Ok(values(&buffer.load_steps(.., 0)?.handle_timeout(PATIENCE)?))
}

fn scans_on_many_threads_share_the_last_descriptors(_: Device) {
    let folder = Folder::with_series(&[1; FILES]);
    let paths: Vec<_> = (0..FILES).map(|file| folder.join(&format!("{file}.nc"))).collect();
    set_limit(256);
    for (reader, fewest) in FEWEST {
        for free in [fewest, fewest + 1, 12] {
            let _held = hold_all_but(free);
            let options = Series::builder().reader(reader).threads(64).skip_bad_files(true);
            let scan = || assert_eq!(options.clone().open(&paths).unwrap().paths().count(), FILES);
            thread::scope(|scope| drop([(); 4].map(|()| scope.spawn(scan))));
        }
    }
}

fn buffers_share_the_descriptors_that_the_program_leaves(device: Device) {
    let folder = Folder::with_series(&[1; FILES]);
    set_limit(256);
    for (reader, fewest) in FEWEST {
        for free in [fewest, fewest + 1, 7] {
            let series = Series::builder().reader(reader).open([folder.path()]).unwrap();
            let buffers = [(); 4].map(|()| buffer_of(&series, &device));
            let _held = hold_all_but(free);
            let check = |buffer| assert_eq!(load_all(buffer).unwrap(), numbered(0..FILES));
            thread::scope(|scope| {
                buffers.iter().for_each(|buffer| drop(scope.spawn(move || check(buffer))));
            });
            // The buffers that are idle now must give up the files that they keep open.
            buffers.iter().for_each(check);
        }
    }
}

fn idle_buffers_keep_few_files_open_together(device: Device) {
    let folder = Folder::with_series(&[1; FILES]);
    let series = Series::open(folder.path()).unwrap();
    set_limit(32);
    let before = entries("fd");
    let buffers = [(); 20].map(|()| buffer_of(&series, &device));
    buffers.iter().for_each(|buffer| assert_eq!(load_all(buffer).unwrap(), numbered(0..FILES)));
    assert!(entries("fd") <= before + 32 / 4);
}

fn with_no_descriptor_left_a_load_fails_and_a_later_one_works(device: Device) {
    let folder = Folder::with_series(&[1; FILES]);
    let buffer = buffer_of(&Series::open(folder.path()).unwrap(), &device);
    set_limit(64);
    let held = hold_all_but(0);
    assert_refused(load_all(&buffer), &[".nc", "Too many open files"]);
    assert_refused(Series::open(folder.join("0.nc")), &["0.nc", "Too many open files"]);
    drop(held);
    assert_eq!(load_all(&buffer).unwrap(), numbered(0..FILES));
}
