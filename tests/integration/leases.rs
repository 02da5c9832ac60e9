//! Leases, and the waits that a binding can look up from.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Poll;
use std::time::Duration;

use ncfeed::{DType, Device, Error, Frames, GpuBuffer, Lease, LeasedArray, Series, Shuffle};

use crate::support::{
    Folder, Gate, PATIENCE, Reads, assert_refused, numbered, on_both_back_ends, values,
};

on_both_back_ends!(
    a_lease_gives_the_arrays_of_a_frame_a_slot_and_a_batch,
    a_slot_is_reused_only_after_every_stream_of_its_lease_while_busy,
    a_bounded_wait_for_a_slot_still_tells_of_a_lease,
    a_batch_that_is_polled_for_is_kept_and_does_not_move_the_position,
    a_loop_of_batches_can_stop_between_epochs,
    ranks_on_a_node_divide_its_threads_and_staging,
);

const MOMENT: Duration = Duration::from_millis(20);

fn read(array: &LeasedArray<'_>) -> Vec<f32> {
    let mut values = vec![0f32; array.bytes() / 4];
    array.read(bytemuck::cast_slice_mut(&mut values)).unwrap();
    values
}

fn series_of(lengths: &[usize]) -> (Folder, Series) {
    let folder = Folder::with_series(lengths);
    let series = Series::open(folder.path()).unwrap();
    (folder, series)
}

fn a_lease_gives_the_arrays_of_a_frame_a_slot_and_a_batch(device: Device) {
    let (_folder, series) = series_of(&[3]);
    let frames = Frames::builder(&series).device(device.clone());
    let frame = frames.clone().build().unwrap().nth(1).unwrap().unwrap()[0].clone();
    let stream = device.stream().unwrap();
    let address = frame.field("v").unwrap().on::<f32, _>(&stream, |view| view.ptr()).unwrap();
    let lease = Lease::from(frame);
    let array = lease.array(lease.find("v").unwrap()).unwrap();
    assert_eq!((array.name(), array.shape(), array.dtype()), (Some("v"), &[4, 8][..], DType::F32));
    assert_eq!((array.ptr().cast(), read(&array)), (address, numbered([1])));
    assert_refused(array.read(&mut [0; 4]), &["128 bytes, not 4"]);
    assert_refused(lease.array(1), &["no channel 1"]);

    for target in [device.clone(), Device::host()] {
        let copy = array.to_device(&target).unwrap();
        assert_ne!(copy.array(0).unwrap().ptr(), array.ptr());
        assert_eq!((copy.device(), read(&copy.array(0).unwrap())), (&target, numbered([1])));
    }
    let buffer = GpuBuffer::builder(&series).device(device).build().unwrap();
    let slot = Lease::from(buffer.load_file(0, 0).unwrap().handle().unwrap());
    assert_eq!(read(&slot.array(0).unwrap()), numbered(0..3));
    let batch = Lease::from(frames.batches(2).unwrap().next().unwrap().unwrap());
    assert_eq!(batch.array(0).unwrap().shape(), [2, 1, 1, 4, 8]);
    assert_eq!(read(&batch.array(0).unwrap()), numbered(0..2));
}

fn a_slot_is_reused_only_after_every_stream_of_its_lease_while_busy(device: Device) {
    let ((_folder, series), reads) = (series_of(&[1, 1, 1]), Reads::default());
    let buffer = reads.attach(GpuBuffer::builder(&series).device(device.clone())).build().unwrap();
    buffer.load_file(0, 0).unwrap();
    let streams = [(); 2].map(|()| device.stream().unwrap());
    for (busy, file) in streams.iter().zip(1..) {
        let lease = Lease::from(buffer.handle(0).unwrap());
        streams.iter().for_each(|stream| lease.record_stream(stream).unwrap());
        let gate = Gate::close(busy);
        drop(lease);

        buffer.load_file(file, 0).unwrap();
        assert!(buffer.try_handle_for(0, MOMENT).unwrap().is_none() && !reads.have_begun(file));
        drop(gate);
        assert_eq!(values(&buffer.handle(0).unwrap()), numbered([file]));
    }
}

fn a_bounded_wait_for_a_slot_still_tells_of_a_lease(device: Device) {
    let (_folder, series) = series_of(&[1, 1]);
    let buffer = GpuBuffer::builder(&series).device(device).build().unwrap();
    let held = buffer.load_file(0, 0).unwrap().try_handle_for(PATIENCE).unwrap().unwrap();
    buffer.load_file(1, 0).unwrap();
    assert!(matches!(buffer.try_handle_for(0, PATIENCE), Err(Error::SlotLeased { .. })));
    drop(held);
    assert_eq!(values(&buffer.try_handle_for(0, PATIENCE).unwrap().unwrap()), numbered([1]));
}

fn a_batch_that_is_polled_for_is_kept_and_does_not_move_the_position(device: Device) {
    let ((_folder, series), reads) = (series_of(&[2, 2, 2]), Reads::default());
    let options = reads.watch(Frames::builder(&series).device(device).threads(4));
    for restarts in [false, true] {
        reads.hold(2);
        let mut batches = options.clone().batches(3).unwrap();
        batches.next().unwrap().unwrap();
        let position = batches.current_position();
        assert!(batches.poll_for(MOMENT).is_pending() && batches.poll_for(MOMENT).is_pending());
        assert_eq!(batches.current_position(), position);

        if restarts {
            batches.set_epoch(1).unwrap();
        }
        reads.release(2);
        let Poll::Ready(Some(Ok(batch))) = batches.poll_for(PATIENCE) else { panic!("no batch") };
        assert_eq!(batch.to_vec::<f32>().unwrap(), numbered(if restarts { 0..3 } else { 3..6 }));
    }
}

fn a_loop_of_batches_can_stop_between_epochs(device: Device) {
    let (_folder, series) = series_of(&[4, 3]);
    let options = Frames::builder(&series).device(device).shuffle(Shuffle::Exact, 3);
    for (drop_last, count) in [(false, 3), (true, 2)] {
        let options = options.clone().drop_last(drop_last);
        let mut batches = options.clone().looping(true).batches(3).unwrap();
        let mut single = options.batches(3).unwrap();
        for epoch in 0..3 {
            let next = || match batches.poll_in(epoch, PATIENCE) {
                Poll::Ready(batch) => Some(batch?.unwrap().to_vec::<f32>().unwrap()),
                Poll::Pending => panic!("no batch"),
            };
            let given: Vec<_> = std::iter::from_fn(next).collect();
            single.set_epoch(epoch).unwrap();
            assert!(
                single.by_ref().map(|own| own.unwrap().to_vec::<f32>().unwrap()).eq(given.clone())
            );
            assert_eq!((given.len(), batches.current_position().epoch()), (count, epoch));
        }
    }
}

fn ranks_on_a_node_divide_its_threads_and_staging(device: Device) {
    let options = Frames::builder(&Series::open("data/packed").unwrap()).device(device);
    let alone = options.clone().placement(ncfeed::Placement::Anywhere);
    let [whole, first, second] = [(0, 1), (0, 2), (1, 2)]
        .map(|(rank, ranks)| alone.clone().share_node(rank, ranks).build().unwrap());
    assert_eq!(first.threads() + second.threads(), whole.threads().max(2));
    assert!(first.metrics().pinned_bytes() <= whole.metrics().pinned_bytes() * 6 / 10);
    assert_eq!(options.clone().share_node(1, 2).threads(6).build().unwrap().threads(), 6);
    assert_refused(options.share_node(2, 2).build(), &["no rank 2 on a node with 2"]);
}

#[test]
fn a_scan_can_be_cancelled() {
    let open =
        |flag| Series::builder().cancel_on(Arc::new(AtomicBool::new(flag))).open(["data/storm"]);
    assert!(matches!(open(true), Err(Error::Cancelled)));
    assert_eq!(open(false).unwrap().paths().len(), 4);
}
