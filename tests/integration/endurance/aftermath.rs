//! libhdf5 keeps what a failed read has left half made, and serves every opener of the file from it.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use ncfeed::{Device, GpuBuffer, GpuBufferBuilder, Output, Reader, Result, Series};

use super::faults::{FAILING_LEN, READS_TO_A_FAILURE};
use super::{alone, assert_settles};
use crate::support::{
    Folder, Reads, Spec, assert_refused, entries, load, numbered, on_both_back_ends, open, values,
};

on_both_back_ends!(
    another_load_of_the_file_gives_the_right_values,
    the_file_is_refused_while_the_user_keeps_it_open,
    whichever_read_fails_no_value_is_wrong_and_nothing_stays_open,
);

fn another_load_of_the_file_gives_the_right_values(device: Device) {
    alone(module_path!(), "another_load_of_the_file_gives_the_right_values", device, |device| {
        let ((_folder, series), reads) = (contiguous(), Reads::default());
        reads.hold(0);
        let other = reads.attach(options(&series, &device)).build().unwrap();
        let pending = other.load_steps(1..2, 0).unwrap();
        reads.wait_until_begun(0);
        fail_a_read(&series, &device);
        reads.release(0);
        assert_eq!(values(&pending.handle().unwrap()), numbered([1]));
    });
}

fn the_file_is_refused_while_the_user_keeps_it_open(device: Device) {
    alone(module_path!(), "the_file_is_refused_while_the_user_keeps_it_open", device, |device| {
        let (folder, series) = contiguous();
        let load = || load::<f32>(&series, "v", Output::F32, &device);
        let users = netcdf::open(folder.join("a.nc")).unwrap();
        fail_a_read(&series, &device);
        for _ in 0..2 {
            assert_refused(load(), &["a.nc", "libhdf5", "close it"]);
        }
        drop(users);
        assert_eq!(load().unwrap(), numbered(0..3));
        let _users = netcdf::open(folder.join("a.nc")).unwrap();
        assert_eq!(load().unwrap(), numbered(0..3));
    });
}

fn whichever_read_fails_no_value_is_wrong_and_nothing_stays_open(device: Device) {
    let name = "whichever_read_fails_no_value_is_wrong_and_nothing_stays_open";
    alone(module_path!(), name, device, |device| {
        let (folder, scaled) =
            (Folder::new(), Vec::from_iter(numbered(0..3).iter().map(|x| x / 2.0)));
        let load =
            |path: &Path| load::<f32>(&open(path, Reader::Library)?, "v", Output::F32, &device);
        // A few are added to the variable's header, and many go to a heap.
        for attributes in [2, 12] {
            let path = with_late_attributes(&folder, attributes);
            for_each_read(&path, load, |outcome| assert_eq!(outcome.unwrap(), scaled));
        }
        // libnetcdf would follow its links for ever.
        for_each_read("tests/fixtures/tangled/circle.h5".as_ref(), load, |outcome| {
            assert_refused(outcome, &["link in a circle"]);
        });
    });
}

/// Fails each read of `load` in turn. It may give an error, but then the next must pass `check`.
fn for_each_read<T>(path: &Path, load: impl Fn(&Path) -> Result<T>, check: impl Fn(Result<T>)) {
    check(load(path));
    let (descriptors, mut errors) = (entries("fd"), 0);
    for read in 0.. {
        READS_TO_A_FAILURE.store(read, Relaxed);
        let outcome = load(path);
        if READS_TO_A_FAILURE.swap(-1, Relaxed) >= 0 {
            break;
        }
        match outcome {
            Ok(_) => check(outcome),
            Err(error) => {
                assert_eq!(error.path(), Some(path), "{error}");
                errors += 1;
            }
        }
        check(load(path));
        assert_settles(|| entries("fd").saturating_sub(descriptors), 0);
    }
    assert!(errors > 5, "the reads did not fail");
}

/// The last halves the values.
fn with_late_attributes(folder: &Folder, count: usize) -> PathBuf {
    let spec = Spec { unlimited: false, ..Spec::new(&[3, 4, 8]) };
    let path = spec.write(&folder.join(&format!("{count}.nc")), &numbered(0..3));
    let mut file = netcdf::append(&path).unwrap();
    for number in 0..count {
        // libhdf5 1.10.8 itself can crash when it fails to list more than eight members of a group.
        if number < 2 {
            file.add_variable::<f32>(&format!("w{number}"), &["time"]).unwrap();
        }
        let mut v = file.variable_mut("v").unwrap();
        v.put_attribute(&format!("a{number}"), "x".repeat(300)).unwrap();
        file.sync().unwrap();
    }
    let mut v = file.variable_mut("v").unwrap();
    v.put_attribute("strings", vec!["a".to_owned(), "b".to_owned()]).unwrap();
    v.put_attribute("scale_factor", 0.5f32).unwrap();
    path
}

fn contiguous() -> (Folder, Series) {
    let (folder, spec) = (Folder::new(), Spec { unlimited: false, ..Spec::new(&[3, 4, 8]) });
    let path = spec.write(&folder.join("a.nc"), &numbered(0..3));
    (folder, open(path, Reader::Library).unwrap())
}

fn options(series: &Series, device: &Device) -> GpuBufferBuilder {
    GpuBuffer::builder(series).variables(["v"]).device(device.clone())
}

/// libhdf5 reads all of so small a variable at once.
fn fail_a_read(series: &Series, device: &Device) {
    let buffer = options(series, device).build().unwrap();
    FAILING_LEN.store(size_of_val(&*numbered(0..3)), Relaxed);
    assert_refused(buffer.load_steps(0..1, 0).unwrap().handle(), &["a.nc", "os error 5"]);
    FAILING_LEN.store(usize::MAX, Relaxed);
}
