//! A device whose event queries fail: its memory is neither reused early nor held for ever.

use ncfeed::testing::{DeviceFault, FaultInjectingBackend};
use ncfeed::{Array, Cache, Device, GpuBuffer, HostArray, Series};

use super::{eventually, let_other_threads_run, queue_read};
use crate::support::{Gate, assert_refused};

fn backend() -> FaultInjectingBackend {
    FaultInjectingBackend::default().failing_event_queries()
}

/// A buffer with one slot, which every load therefore reuses.
fn one_slot(device: &Device) -> GpuBuffer {
    let series = Series::open("data/storm").unwrap();
    GpuBuffer::builder(&series).variables(["T"]).slots(1).device(device.clone()).build().unwrap()
}

#[test]
fn dropped_memory_is_freed_when_its_work_has_run_and_no_sooner() {
    let device = backend().with_memory_limit(1000).open();
    let stream = device.stream().unwrap();
    let array = Array::from_slice(&device, &[1u8; 600]).unwrap();
    let gate = Gate::close(&stream);
    array.on(&stream, |_| ()).unwrap();
    drop(array);
    std::thread::scope(|scope| {
        let allocation = scope.spawn(|| Array::<u8>::zeros(&device, 700).map(drop));
        let_other_threads_run();
        assert!(!allocation.is_finished() && device.free_memory().unwrap() == 400);
        drop(gate);
        allocation.join().unwrap().unwrap();
    });
    eventually(|| device.free_memory().unwrap() == 1000);
}

#[test]
fn a_dropped_download_keeps_its_host_buffer_until_it_has_run() {
    let backend = backend();
    let gauge = backend.gauge();
    let pinned_bytes = || gauge()[1];
    let device = backend.open();
    let stream = device.stream().unwrap();
    let array = Array::from_slice(&device, &[1u8; 600]).unwrap();
    let gate = Gate::close(&stream);
    drop(array.download(HostArray::zeros(&device, 600).unwrap(), &stream).unwrap());
    let_other_threads_run();
    assert_eq!(pinned_bytes(), 600);
    drop(gate);
    eventually(|| pinned_bytes() == 0);
}

#[test]
fn a_cache_entry_is_overwritten_only_after_its_readers() {
    let device = backend().open();
    let stream = device.stream().unwrap();
    let cache = Cache::new(&device, 100);
    let [first, second] = [1u8, 2].map(|value| cache.keep([value; 100]));
    let mut copy = Array::from_slice(&device, &[0u8; 100]).unwrap();
    let gate = Gate::close(&stream);
    first.hold().unwrap().copy_to(&mut copy, &stream).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(second.hold().unwrap().to_vec().unwrap(), [2; 100]));
        eventually(|| !first.is_resident());
        let_other_threads_run();
        drop(gate);
    });
    assert_eq!(copy.to_vec().unwrap(), [1; 100]);
}

#[test]
fn a_slot_is_loaded_again_after_its_readers_and_no_sooner() {
    let device = backend().open();
    let buffer = one_slot(&device);
    let stream = device.stream().unwrap();
    let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
    let field = handle.field("T").unwrap();
    let expected = field.to_bytes().unwrap();
    let mut copy = vec![0f32; expected.len() / 4];
    let gate = Gate::close(&stream);
    field.on(&stream, |view| queue_read(&stream, view, copy.as_mut_ptr())).unwrap();
    drop(handle);

    let ticket = buffer.load_file(1, 0).unwrap();
    let_other_threads_run();
    drop(gate);
    ticket.handle().unwrap();
    stream.synchronize().unwrap();
    assert!(bytemuck::cast_slice::<f32, u8>(&copy) == expected);
}

#[test]
fn a_dead_device_gives_its_error_and_its_memory_back() {
    let device =
        backend().with_memory_limit(1000).failing(|fault| fault == DeviceFault::Stream).open();
    let stream = device.stream().unwrap();
    let mut array = Array::<u8>::zeros(&device, 600).unwrap();
    let filling = array.fill(1, &stream).unwrap();
    eventually(|| filling.is_done());
    assert_refused(filling.wait(), &["work on a stream"]);
    assert_refused(array.to_vec(), &["work on a stream"]);
    drop(array);
    eventually(|| device.free_memory().unwrap() == 1000);
}
