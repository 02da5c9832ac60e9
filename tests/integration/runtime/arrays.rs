use ncfeed::testing::FaultInjectingBackend;
use ncfeed::{Array, Device, Element, Frames, GpuBuffer, HostArray, Series};

use super::{eventually, let_other_threads_run, queue_read};
use crate::support::{Folder, Gate, assert_refused, entries, numbered, on_both_back_ends};

on_both_back_ends!(
    values_go_up_across_and_down,
    fill_sets_every_element_of_any_width_and_length,
    arrays_are_copied_between_devices,
    operations_return_at_once_and_keep_their_order_while_busy,
    a_stream_can_wait_for_a_result_while_busy,
    memory_outlives_dropped_and_forgotten_results_while_busy,
    fields_and_batches_are_downloaded_read_and_copied,
    a_download_keeps_its_slot_while_busy,
    many_elements_can_be_pending_at_once,
    wrong_lengths_and_indices_are_refused,
    size_and_rate_are_logged,
);

/// Makes an array, and does the pinning and loading that the first use of a device needs.
fn warm(device: &Device, len: usize) -> Array<i32> {
    let array = Array::zeros(device, len).unwrap();
    assert_eq!(array.get(0, &device.stream().unwrap()).unwrap().wait().unwrap(), 0);
    array
}

fn values_go_up_across_and_down(device: Device) {
    let stream = device.stream().unwrap();
    for len in [0, 1, 100_001] {
        let values: Vec<f64> = (0..len).map(f64::from).collect();
        let [mut first, mut second] =
            [(); 2].map(|()| Array::zeros(&device, values.len()).unwrap());
        assert_eq!(first.upload(values.clone(), &stream).unwrap().wait().unwrap(), values);
        first.copy_to(&mut second, &stream).unwrap();
        let pinned = HostArray::zeros(&device, values.len()).unwrap();
        let mut pinned = second.download(pinned, &stream).unwrap().wait().unwrap();
        assert_eq!(*pinned, values);

        pinned.reverse();
        second.upload(pinned, &stream).unwrap();
        let back = second.download(values.clone(), &stream).unwrap().wait().unwrap();
        assert!(back.iter().rev().eq(&values));
        assert_eq!(Array::from_slice(&device, &back).unwrap().to_vec().unwrap(), back);
    }
}

fn fill_sets_every_element_of_any_width_and_length(device: Device) {
    fn check<T: Element + PartialEq + std::fmt::Debug>(device: &Device, value: T) {
        for len in [0, 1, 3, 17, 4095, 32768, 32769, 70_001] {
            let mut array = Array::<T>::zeros(device, len).unwrap();
            assert!(array.to_vec().unwrap() == bytemuck::zeroed_vec(len));
            array.fill(value, &device.stream().unwrap()).unwrap();
            assert!(array.to_vec().unwrap() == vec![value; len], "{len} of {value:?}");
        }
    }
    check(&device, 0xa5u8);
    check(&device, -0x1234i16);
    check(&device, 0.1f32);
    check(&device, 0x0102_0304_0506_0708u64);
}

/// With one GPU, the host and a second handle to that GPU are the other devices.
fn arrays_are_copied_between_devices(device: Device) {
    let host = Device::host();
    let values = Vec::from_iter(0..5000u32);
    let other =
        if device.is_host() { Device::host() } else { Device::all().unwrap().pop().unwrap() };
    let here = device.stream().unwrap();
    let there = other.stream().unwrap();
    let mut arrays =
        [&host, &device, &other, &device, &host].map(|on| Array::zeros(on, 5000).unwrap());
    arrays[0].upload(values.clone(), &host.stream().unwrap()).unwrap();
    for at in 0..4 {
        let [from, to] = arrays.get_disjoint_mut([at, at + 1]).unwrap();
        from.copy_to(to, &here).unwrap();
    }
    assert_eq!(arrays[4].to_vec().unwrap(), values);

    let [_, mut first, second, ..] = arrays;
    first.fill(0, &here).unwrap();
    second.copy_to(&mut first, &there).unwrap().wait().unwrap();
    assert_eq!(first.to_vec().unwrap(), values);
    if !device.is_host() {
        let refused = second.copy_to(&mut first, &host.stream().unwrap());
        assert_refused(refused, &["is on cuda", "the stream is on host"]);
    }
}

fn operations_return_at_once_and_keep_their_order_while_busy(device: Device) {
    let [slow, second, third, idle] = [(); 4].map(|()| device.stream().unwrap());
    let [mut array, mut copy, mut lent] = [(); 3].map(|()| warm(&device, 3));
    let [up, down] =
        [[1, 2, 3], [0; 3]].map(|values| HostArray::from_slice(&device, &values).unwrap());

    let gate = Gate::close(&slow);
    let uploaded = array.upload(up, &slow).unwrap();
    // Reads follow the write, and the next write follows them.
    let downloaded = array.download(down, &second).unwrap();
    let last = array.get(2, &second).unwrap();
    let copied = array.copy_to(&mut copy, &second).unwrap();
    let kernel =
        lent.on_mut(&third, |to| array.on(&third, |from| queue_read(&third, from, to.mut_ptr())));
    kernel.unwrap().unwrap();
    let filled = array.fill(9, &idle).unwrap();
    let done = [
        uploaded.is_done(),
        downloaded.is_done(),
        last.is_done(),
        copied.is_done(),
        filled.is_done(),
    ];
    assert_eq!(done, [false; 5]);

    drop(gate);
    eventually(|| filled.is_done());
    assert_eq!((&*downloaded.wait().unwrap(), last.wait().unwrap()), (&[1, 2, 3][..], 3));
    assert_eq!(
        [copy, lent, array].map(|array| array.to_vec().unwrap()),
        [[1, 2, 3], [1, 2, 3], [9; 3]]
    );
}

fn a_stream_can_wait_for_a_result_while_busy(device: Device) {
    let slow = device.stream().unwrap();
    let host = Device::host();
    let mut array = warm(&device, 1);
    let mut unrelated = [warm(&device, 1), warm(&host, 1)];
    let streams = [&device, &host].map(|on| on.stream().unwrap());

    let gate = Gate::close(&slow);
    let filled = array.fill(1, &slow).unwrap();
    let later = [0, 1].map(|at| {
        filled.wait_on(&streams[at]).unwrap();
        unrelated[at].fill(2, &streams[at]).unwrap()
    });
    let_other_threads_run();
    assert!(later.iter().all(|pending| !pending.is_done()));
    drop(gate);
    later.into_iter().for_each(|pending| pending.wait().unwrap());
    assert!(filled.is_done());
}

fn memory_outlives_dropped_and_forgotten_results_while_busy(device: Device) {
    // So large that freeing it gives the pages back, and a late copy would fault.
    const LEN: usize = 10 << 20;
    for let_go in [drop, std::mem::forget] {
        let stream = device.stream().unwrap();
        let mut array = warm(&device, LEN);
        let mut copy = warm(&device, LEN);
        let [mut up, down] = [(); 2].map(|()| HostArray::zeros(&device, LEN).unwrap());
        up.fill(7);

        let gate = Gate::close(&stream);
        let_go(array.upload(up, &stream).unwrap());
        let_go(array.download(down, &stream).unwrap());
        array.copy_to(&mut copy, &stream).unwrap();
        drop((array, gate));
        assert!(copy.to_vec().unwrap() == vec![7; LEN]);
    }
}

fn fields_and_batches_are_downloaded_read_and_copied(device: Device) {
    let folder = Folder::with_series(&[3]);
    let stream = device.stream().unwrap();
    let options = Frames::builder(&Series::open(folder.path()).unwrap()).device(device.clone());
    let window = options.clone().build().unwrap().nth(2).unwrap().unwrap();
    let field = window[0].field("v").unwrap();
    let mut kept = Array::<f32>::zeros(&device, 32).unwrap();
    assert_eq!(field.get::<f32>(&[3, 5], &stream).unwrap().wait().unwrap(), 229.0);
    assert_eq!(field.download(vec![0f32; 32], &stream).unwrap().wait().unwrap(), numbered([2]));
    field.copy_to(&mut kept, &stream).unwrap();
    assert_eq!(kept.to_vec().unwrap(), numbered([2]));
    assert_refused(field.get::<f64>(&[0, 0], &stream), &["v holds f32, not f64"]);
    assert_refused(field.get::<f32>(&[0, 8], &stream), &["[0, 8]", "[4, 8]"]);
    assert_refused(field.get::<f32>(&[0], &stream), &["[0]", "[4, 8]"]);

    let batch = options.batches(3).unwrap().next().unwrap().unwrap();
    let mut kept = Array::<f32>::zeros(&device, 96).unwrap();
    assert_eq!(batch.get::<f32>(&[1, 0, 0, 2, 1], &stream).unwrap().wait().unwrap(), 117.0);
    assert_eq!(batch.download(vec![0f32; 96], &stream).unwrap().wait().unwrap(), numbered(0..3));
    batch.copy_to(&mut kept, &stream).unwrap();
    assert_eq!(kept.to_vec().unwrap(), numbered(0..3));
}

fn a_download_keeps_its_slot_while_busy(device: Device) {
    let folder = Folder::with_series(&[2, 2]);
    let stream = device.stream().unwrap();
    let series = Series::open(folder.path()).unwrap();
    let buffer = GpuBuffer::builder(&series).device(device.clone()).build().unwrap();
    let pinned = HostArray::<f32>::zeros(&device, 64).unwrap();
    let _warm = warm(&device, 1);
    let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();

    let gate = Gate::close(&stream);
    let field = handle.field("v").unwrap();
    let all = field.download(pinned, &stream);
    let one = field.get::<f32>(&[1, 0, 2], &stream);
    drop(handle);
    buffer.load_file(1, 0).unwrap();
    drop(buffer.load_file(1, 1).unwrap().handle().unwrap());
    assert!(buffer.try_handle(0).unwrap().is_none());
    drop(gate);
    assert_eq!(*all.unwrap().wait().unwrap(), numbered(0..2));
    assert_eq!(one.unwrap().wait().unwrap(), 102.0);
}

fn many_elements_can_be_pending_at_once(device: Device) {
    let values = Vec::from_iter(0..1200u16);
    let stream = device.stream().unwrap();
    let array = Array::from_slice(&device, &values).unwrap();
    let pending: Vec<_> = (0..1200).map(|at| array.get(at, &stream).unwrap()).collect();
    assert!(pending.into_iter().map(|pending| pending.wait().unwrap()).eq(values));
}

fn wrong_lengths_and_indices_are_refused(device: Device) {
    let stream = device.stream().unwrap();
    let mut array = warm(&device, 3);
    let mut long = warm(&device, 4);
    assert_refused(array.upload(vec![0; 2], &stream), &["has 2 elements", "target has 3"]);
    assert_refused(array.download(vec![0; 4], &stream), &["has 3 elements", "target has 4"]);
    assert_refused(array.copy_to(&mut long, &stream), &["has 3 elements", "target has 4"]);
    assert_refused(array.get(3, &stream), &["no element [3]"]);
    assert_refused(Array::<f64>::zeros(&device, 1 << 50), &["out of memory", "bytes wanted"]);
    assert!(Array::<f64>::zeros(&device, usize::MAX).is_err());
    assert!(HostArray::<f64>::zeros(&device, usize::MAX).is_err());
}

/// The log is the process's, so another process runs a test with it turned on.
fn size_and_rate_are_logged(device: Device) {
    let side = if device.is_host() { "host" } else { "cuda" };
    let mut test = crate::support::child::program(std::env::current_exe().unwrap());
    test.args(["--nocapture", &format!("arrays::{side}::values_go_up_across_and_down")]);
    let log =
        String::from_utf8(test.env("RUST_LOG", "ncfeed=debug").output().unwrap().stderr).unwrap();
    for what in ["upload", "download", "copy", "fill"] {
        let start = format!("{what} on {device}: 800008 bytes in ");
        assert!(log.lines().any(|line| line.contains(&start) && line.ends_with(" GB/s")), "{log}");
    }
}

#[test]
fn what_a_failed_stream_wrote_is_not_given_out_until_it_is_written_again() {
    let device = Device::host();
    let failed = device.stream().unwrap();
    let mut array = warm(&device, 2);
    array.on_mut(&failed, |_| failed.call(|| panic!("the test asked for it"))).unwrap().unwrap();
    assert_refused(array.to_vec(), &["the test asked for it"]);
    assert_refused(
        array.get(0, &device.stream().unwrap()).unwrap().wait(),
        &["the test asked for it"],
    );
    array.fill(5, &device.stream().unwrap()).unwrap();
    assert_eq!(array.to_vec().unwrap(), [5, 5]);
}

#[test]
fn an_allocation_waits_for_memory_that_is_about_to_be_freed() {
    let device = FaultInjectingBackend::default().with_memory_limit(1000).open();
    let stream = device.stream().unwrap();
    let mut array = warm(&device, 200);
    let gate = Gate::close(&stream);
    array.fill(1, &stream).unwrap();
    drop(array);
    assert_eq!(device.free_memory().unwrap(), 200);
    std::thread::scope(|scope| {
        let allocating = [(); 2].map(|()| scope.spawn(|| Array::<u8>::zeros(&device, 400)));
        let_other_threads_run();
        assert!(!allocating.iter().any(|thread| thread.is_finished()));
        drop(gate);
        assert_eq!(allocating.map(|thread| thread.join().unwrap().unwrap().len()), [400; 2]);
    });
}

#[test]
fn a_write_does_not_fail_with_an_earlier_reader() {
    let device = Device::host();
    let [failing, healthy] = [(); 2].map(|()| device.stream().unwrap());
    let mut array = warm(&device, 1);
    let gate = Gate::close(&failing);
    array.on(&failing, |_| failing.call(|| panic!("the test asked for it"))).unwrap().unwrap();
    array.fill(3, &healthy).unwrap();
    drop(gate);
    assert_eq!(array.get(0, &healthy).unwrap().wait().unwrap(), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn results_that_are_dropped_early_share_one_thread_and_hold_up_no_allocation() {
    let device = FaultInjectingBackend::default().with_memory_limit(1000).open();
    let stream = device.stream().unwrap();
    let array = warm(&device, 1);
    let _gate = Gate::close(&stream);
    (0..2000).for_each(|_| drop(array.get(0, &stream).unwrap()));
    assert!(entries("task") < 2000);
    assert_refused(Array::<u8>::zeros(&device, 1000), &["1000 bytes wanted, 996 free"]);
    assert!(!array.get(0, &stream).unwrap().is_done());
}
