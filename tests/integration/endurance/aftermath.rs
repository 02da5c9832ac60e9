//! When a read of contiguous data fails, libhdf5 keeps the buffer that it was for as if it were filled,
//! and serves every opener of the file from it.

use std::sync::atomic::Ordering::Relaxed;

use ncfeed::{Device, GpuBuffer, GpuBufferBuilder, Output, Reader, Series};

use super::alone;
use super::faults::FAILING_LEN;
use crate::support::{
    Folder, Reads, Spec, assert_refused, load, numbered, on_both_back_ends, open, values,
};

on_both_back_ends!(
    another_load_of_the_file_gives_the_right_values,
    the_file_is_refused_while_the_user_keeps_it_open,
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
    assert_refused(buffer.load_steps(0..1, 0).unwrap().handle(), &["a.nc", "cannot read v"]);
    FAILING_LEN.store(usize::MAX, Relaxed);
}
