//! What the tests share.

pub mod child;
#[cfg(feature = "cli")]
pub mod cli;
mod files;
pub mod outcomes;
mod random;
mod saved;
pub mod shim;
mod steering;
pub mod streams;
pub mod zarr;

use std::time::Duration;

pub use files::{Folder, Format, Spec, numbered};
use ncfeed::{Channel, DataHandle, Device, Element, GpuBuffer, Output, Reader, Result, Series};
pub use random::Random;
pub use saved::SavedFileCopy;
pub use steering::{Gate, Reads};

/// How long a test waits for something that must happen, before it fails rather than hangs.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub const BOTH_PATHS: [Reader; 2] = [Reader::Direct, Reader::Library];

/// Makes a test on each back end out of each function that takes a `Device`.
macro_rules! on_both_back_ends {
    ($($(#[$only:meta])* $test:ident),* $(,)?) => {
        mod host {$(
            $(#[$only])*
            #[test]
            fn $test() {
                crate::support::set_up();
                super::$test(ncfeed::Device::host());
            }
        )*}
        mod cuda {$(
            $(#[$only])*
            #[test]
            #[cfg_attr(not(feature = "cuda"), ignore = "needs the `cuda` feature and a GPU")]
            fn $test() {
                crate::support::with_gpu(super::$test);
            }
        )*}
    };
}
pub(crate) use on_both_back_ends;

/// Starts the log, and keeps libhdf5 from printing about the test's own use of libnetcdf.
pub fn set_up() {
    use hdf5_metno_sys::{LOCK, h5e};
    drop(env_logger::builder().is_test(true).try_init());
    let _lock = LOCK.lock();
    // SAFETY: under the lock; no handler means no printing.
    unsafe { h5e::H5Eset_auto2(h5e::H5E_DEFAULT, None, std::ptr::null_mut()) };
}

/// One at a time: freeing GPU memory in one test would wait for a stream that another holds up.
pub fn with_gpu(test: impl FnOnce(Device)) {
    static GPU: parking_lot::Mutex<Option<Device>> = parking_lot::Mutex::new(None);
    set_up();
    let mut gpu = GPU.lock();
    test(gpu.get_or_insert_with(|| Device::cuda(0).unwrap()).clone());
}

pub fn open(path: impl AsRef<std::path::Path>, reader: Reader) -> Result<Series> {
    Series::builder().reader(reader).open([path])
}

/// All steps of a channel.
pub fn load<T: Element>(
    series: &Series,
    channel: impl Into<Channel>,
    output: Output,
    device: &Device,
) -> Result<Vec<T>> {
    let channel: Channel = channel.into();
    let steps = series.steps(channel.variable())?.len().max(1);
    let builder =
        GpuBuffer::builder(series).variables([channel]).output(output).device(device.clone());
    let buffer = builder.slots(1).slot_steps(steps).threads(2).build()?;
    buffer.load_steps(.., 0)?.handle_timeout(PATIENCE)?.fields().next().unwrap().to_vec()
}

/// Counts the process's threads (`task`) or descriptors (`fd`).
pub fn entries(of: &str) -> usize {
    std::fs::read_dir(format!("/proc/self/{of}")).unwrap().count()
}

/// The `f32` values of `v`.
pub fn values(handle: &DataHandle) -> Vec<f32> {
    handle.field("v").unwrap().to_vec().unwrap()
}

/// Equality for which NaN is NaN.
#[track_caller]
pub fn assert_same(actual: &[f32], expected: &[f32]) {
    let bits = |values: &[f32]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
    assert!(bits(actual) == bits(expected), "{actual:?} is not {expected:?}");
}

/// The result is an error whose message has all these words.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &[&str]) -> ncfeed::Error {
    let Err(error) = result else { panic!("no error, where one with {words:?} was expected") };
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
    error
}

/// What a view points at, read without ncfeed's help.
pub fn read_view<T: Element>(device: &Device, view: ncfeed::View<'_, T>) -> Vec<T> {
    #[cfg(feature = "cuda")]
    if !device.is_host() {
        return crate::cust_interop::download(view);
    }
    assert!(device.is_host());
    // SAFETY: on the host a view points at `len` elements, which are lent to the caller.
    unsafe { std::slice::from_raw_parts(view.ptr(), view.len()) }.to_vec()
}
