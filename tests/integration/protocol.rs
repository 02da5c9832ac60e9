//! The slot protocol: leases, release events, superseded and failed loads, and dropping.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use ncfeed::ops::Reducer;
use ncfeed::{Device, Error, GpuBuffer, GpuBufferBuilder, Series, testing};

use crate::support::{
    Folder, Gate, PATIENCE, Reads, assert_refused, numbered, on_both_back_ends, values,
};

on_both_back_ends!(
    slow_kernel_never_sees_its_slot_overwritten,
    release_event_is_recorded_when_the_closure_unwinds,
    load_superseded_while_reading_is_never_returned,
    valid_data_is_not_returned_once_a_newer_load_is_asked_for,
    waiting_ticket_hears_that_it_was_superseded,
    failed_load_leaves_other_slots_and_later_loads_working,
    size_and_axis_are_answered_while_a_load_is_held_up,
    lease_holds_up_a_load_and_handle_says_so,
    timed_out_wait_leaves_no_lease_behind,
    empty_slot_is_an_error_at_once,
    cancelled_load_fails_its_slot_until_the_next,
    a_panic_in_a_fetch_thread_reaches_the_waiter,
    worker_panic_reaches_waiters_and_later_calls,
    drop_abandons_loads_in_flight_and_wakes_their_waiters,
    handle_outlives_its_buffer,
    threads_that_share_slots_get_their_own_data_or_an_error,
);

/// Four files of one step each.
fn builder(device: Device) -> (Folder, GpuBufferBuilder) {
    let folder = Folder::with_series(&[1; 4]);
    let builder =
        GpuBuffer::builder(&Series::open(folder.path()).unwrap()).device(device).threads(2);
    (folder, builder)
}

/// With one fetch thread, loads are read strictly in the order they started.
fn steered(device: Device) -> (Folder, GpuBuffer, Reads) {
    steered_with(device, 1)
}

fn steered_with(device: Device, threads: usize) -> (Folder, GpuBuffer, Reads) {
    let ((folder, builder), reads) = (builder(device), Reads::default());
    (folder, reads.attach(builder.threads(threads)).build().unwrap(), reads)
}

#[track_caller]
fn assert_holds(buffer: &GpuBuffer, slot: usize, file: usize) {
    let handle = buffer.handle_timeout(slot, PATIENCE).unwrap();
    assert_eq!((handle.steps().collect(), values(&handle)), (vec![file], numbered([file])));
}

/// File 1 was asked for in slot 0, and has not started: loads are read in order, and a later one
/// has overtaken it.
#[track_caller]
fn assert_held_up(buffer: &GpuBuffer, reads: &Reads) {
    buffer.load_file(2, 1).unwrap();
    drop(buffer.handle_timeout(1, PATIENCE).unwrap());
    assert!(!reads.have_begun(1), "the load started while its slot was in use");
    assert!(buffer.try_handle(0).unwrap().is_none());
}

/// A reducer that has its memory already, because allocating may wait for the device.
fn warm_reducer(buffer: &GpuBuffer) -> Reducer {
    let mut reducer = Reducer::new(buffer.device().stream().unwrap());
    reducer.start(&buffer.handle(0).unwrap().field("v").unwrap()).unwrap();
    reducer.finish().unwrap();
    reducer
}

fn slow_kernel_never_sees_its_slot_overwritten(device: Device) {
    let (_folder, buffer, reads) = steered(device);
    buffer.load_file(0, 0).unwrap();
    let mut reducer = warm_reducer(&buffer);
    let gate = Gate::close(reducer.stream());
    reducer.start(&buffer.handle(0).unwrap().field("v").unwrap()).unwrap();

    buffer.load_file(1, 0).unwrap();
    assert_held_up(&buffer, &reads);
    drop(gate);
    assert_eq!(reducer.finish().unwrap()[0].max(), Some(31.0));
    assert_holds(&buffer, 0, 1);
}

fn release_event_is_recorded_when_the_closure_unwinds(device: Device) {
    let (_folder, buffer, reads) = steered(device);
    let stream = buffer.device().stream().unwrap();
    let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
    let gate = Gate::close(&stream);
    let launch = || handle.field("v").unwrap().on::<f32, ()>(&stream, |_| panic!("after a launch"));
    assert!(catch_unwind(AssertUnwindSafe(launch)).is_err());
    drop(handle);

    buffer.load_file(1, 0).unwrap();
    assert_held_up(&buffer, &reads);
    drop(gate);
    assert_holds(&buffer, 0, 1);
}

/// On the host only: a GPU's driver waits for running kernels whenever memory is freed.
#[test]
fn kernel_may_outlive_the_buffer_and_own_the_last_handle() {
    let (_folder, buffer, _) = steered(Device::host());
    let stream = buffer.device().stream().unwrap();
    let handle = Arc::new(buffer.load_file(3, 0).unwrap().handle().unwrap());
    let (gate, own, (report, seen)) = (Gate::close(&stream), Arc::clone(&handle), mpsc::channel());
    let kernel = move || report.send(values(&own)).unwrap();
    handle.field("v").unwrap().on::<f32, _>(&stream, |_| stream.call(kernel)).unwrap().unwrap();
    let (report, finished) = mpsc::channel();
    stream.call(move || report.send(()).unwrap()).unwrap();

    drop((handle, buffer));
    assert!(seen.try_recv().is_err(), "dropping waited for the kernel");
    drop(gate);
    assert_eq!(seen.recv_timeout(PATIENCE).unwrap(), numbered([3]));
    finished.recv_timeout(PATIENCE).unwrap();
}

fn load_superseded_while_reading_is_never_returned(device: Device) {
    let (_folder, buffer, reads) = steered_with(device, 2);
    reads.hold(0);
    reads.hold(1);
    let older = buffer.load_file(0, 0).unwrap();
    reads.wait_until_begun(0);
    let newer = buffer.load_file(1, 0).unwrap();
    assert!(matches!(older.try_handle(), Err(Error::Superseded { slot: 0, .. })));
    // The older read can still write to the slot, so the newer load must wait for it.
    assert_held_up(&buffer, &reads);

    reads.release(0);
    reads.wait_until_begun(1);
    assert!(buffer.try_handle(0).unwrap().is_none(), "the older load's end made the slot valid");
    reads.release(1);
    assert_eq!(values(&newer.handle().unwrap()), numbered([1]));
    assert!(matches!(older.handle(), Err(Error::Superseded { .. })));
}

fn valid_data_is_not_returned_once_a_newer_load_is_asked_for(device: Device) {
    let (_folder, buffer, reads) = steered(device);
    let older = buffer.load_file(0, 0).unwrap();
    assert_holds(&buffer, 0, 0);
    reads.hold(1);
    buffer.load_file(1, 0).unwrap();
    assert!(buffer.try_handle(0).unwrap().is_none());
    assert!(matches!(older.try_handle(), Err(Error::Superseded { .. })));
    reads.release(1);
    assert_holds(&buffer, 0, 1);
}

fn waiting_ticket_hears_that_it_was_superseded(device: Device) {
    let (_folder, buffer, reads) = steered(device);
    reads.hold(0);
    let older = buffer.load_file(0, 0).unwrap();
    let waiter = thread::spawn(move || older.handle_timeout(PATIENCE));
    reads.wait_until_begun(0);
    buffer.load_file(1, 0).unwrap();
    assert!(matches!(waiter.join().unwrap(), Err(Error::Superseded { .. })));
    reads.release(0);
}

fn failed_load_leaves_other_slots_and_later_loads_working(device: Device) {
    let (_folder, builder) = builder(device);
    let builder = testing::steer_reads(builder.threads(1), |read| match read.file() {
        1 => Err(io::Error::other("the disk is on fire")),
        _ => Ok(()),
    });
    let buffer = builder.build().unwrap();
    // More failures than there are staging buffers, in case each one loses its own.
    for _ in 0..10 {
        (0..3).for_each(|file| drop(buffer.load_file(file, file).unwrap()));
        let error = assert_refused(buffer.handle_timeout(1, PATIENCE), &["1.nc", "on fire"]);
        assert!(matches!(error, Error::Io { .. }));
        assert_holds(&buffer, 0, 0);
        assert_holds(&buffer, 2, 2);
    }
    buffer.load_file(3, 1).unwrap();
    assert_holds(&buffer, 1, 3);
}

fn size_and_axis_are_answered_while_a_load_is_held_up(device: Device) {
    let (_folder, buffer, reads) = steered(device);
    reads.hold(0);
    buffer.load_file(0, 0).unwrap();
    reads.wait_until_begun(0);

    assert_eq!(buffer.size(1).unwrap().elements("v").unwrap(), 32);
    assert_eq!(buffer.axis::<i32>(2, "time").unwrap().values(), [2]);
    assert!(buffer.try_handle(0).unwrap().is_none(), "the answers waited for the load");
    reads.release(0);
    assert_holds(&buffer, 0, 0);
}

fn lease_holds_up_a_load_and_handle_says_so(device: Device) {
    let (_folder, buffer, reads) = steered(device);
    let first = buffer.load_file(0, 0).unwrap().handle().unwrap();
    let second = buffer.handle(0).unwrap();
    buffer.load_file(1, 0).unwrap();
    drop(second);
    assert!(matches!(buffer.handle(0), Err(Error::SlotLeased { slot: 0, .. })));
    assert!(matches!(buffer.handle_timeout(0, Duration::ZERO), Err(Error::Timeout { .. })));
    assert_held_up(&buffer, &reads);
    assert_eq!(values(&first), numbered([0]));

    thread::scope(|scope| {
        scope.spawn(|| assert_holds(&buffer, 0, 1));
        drop(first);
    });
}

fn timed_out_wait_leaves_no_lease_behind(device: Device) {
    let (_folder, buffer, _) = steered(device);
    for round in 0..200 {
        buffer.load_file(round % 4, 0).unwrap();
        drop(buffer.handle_timeout(0, Duration::from_micros(2 * round as u64)));
        buffer.load_file(0, 0).unwrap();
        drop(buffer.handle(0).unwrap());
        drop(buffer.handle_timeout(0, Duration::ZERO).unwrap());
    }
    drop(buffer.handle_timeout(0, Duration::MAX).unwrap());
}

fn empty_slot_is_an_error_at_once(device: Device) {
    let (_folder, buffer, _) = steered(device);
    assert!(matches!(buffer.handle(2), Err(Error::SlotEmpty { slot: 2, .. })));
    assert!(matches!(buffer.try_handle(2), Err(Error::SlotEmpty { .. })));
    assert!(matches!(buffer.handle_timeout(2, PATIENCE), Err(Error::SlotEmpty { .. })));
}

fn cancelled_load_fails_its_slot_until_the_next(device: Device) {
    let (_folder, buffer, reads) = steered(device);
    reads.hold(0);
    let cancelled = buffer.load_file(0, 0).unwrap();
    reads.wait_until_begun(0);
    cancelled.cancel();
    assert!(matches!(buffer.handle(0), Err(Error::Cancelled)));
    reads.release(0);

    let finished = buffer.load_file(1, 0).unwrap();
    cancelled.cancel();
    assert_holds(&buffer, 0, 1);
    finished.cancel();
    assert_holds(&buffer, 0, 1);
}

fn a_panic_in_a_fetch_thread_reaches_the_waiter(device: Device) {
    let (_folder, builder) = builder(device);
    let buffer = testing::steer_reads(builder.threads(1), |read| match read.file() {
        0 => panic!("a bug in a reader"),
        _ => Ok(()),
    });
    let buffer = buffer.build().unwrap();
    let error = assert_refused(
        buffer.load_file(0, 0).unwrap().handle_timeout(PATIENCE),
        &["a bug in a reader"],
    );
    assert!(matches!(error, Error::Panicked { .. }));
    buffer.load_file(1, 0).unwrap();
    assert_holds(&buffer, 0, 1);
}

fn worker_panic_reaches_waiters_and_later_calls(device: Device) {
    let (_folder, buffer, reads) = steered(device);
    reads.hold(0);
    let ticket = buffer.load_file(0, 0).unwrap();
    let waiter = thread::spawn(move || ticket.handle());
    reads.wait_until_begun(0);
    testing::crash_worker(&buffer);

    let words = ["the IO worker panicked", "a test asked for it"];
    assert_refused(waiter.join().unwrap(), &words);
    assert_refused(buffer.size(0), &words);
    assert_refused(buffer.load_file(1, 1), &words);
    reads.release(0);
}

fn drop_abandons_loads_in_flight_and_wakes_their_waiters(device: Device) {
    let folder = Folder::with_series(&[50; 3]);
    let (begun, has_begun) = mpsc::channel();
    let (reads, cancelled) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (counter, flag) = (Arc::clone(&reads), Arc::clone(&cancelled));
    let builder =
        GpuBuffer::builder(&Series::open(folder.path()).unwrap()).device(device).threads(1);
    let builder = testing::steer_reads(builder, move |read| {
        counter.fetch_add(1, Ordering::Relaxed);
        begun.send(()).unwrap();
        let start = Instant::now();
        while !read.is_cancelled() && start.elapsed() < PATIENCE {
            thread::yield_now();
        }
        flag.store(read.is_cancelled(), Ordering::Relaxed);
        Ok(())
    });
    let buffer = builder.build().unwrap();
    let tickets: Vec<_> = (0..3).map(|file| buffer.load_file(file, file).unwrap()).collect();
    let waiter = thread::spawn(move || tickets[2].handle());
    has_begun.recv().unwrap();

    drop(buffer);
    assert!(matches!(waiter.join().unwrap(), Err(Error::WorkerGone)));
    assert!(cancelled.load(Ordering::Relaxed));
    assert_eq!(reads.load(Ordering::Relaxed), 1, "of 150 chunks, only the one that had begun");
    assert_eq!(Arc::strong_count(&reads), 1, "a thread of the buffer is still alive");
}

fn handle_outlives_its_buffer(device: Device) {
    let (folder, buffer, _) = steered(device);
    let handle = buffer.load_file(2, 1).unwrap().handle().unwrap();
    drop((buffer, folder));
    assert_eq!(values(&handle), numbered([2]));
}

fn threads_that_share_slots_get_their_own_data_or_an_error(device: Device) {
    let (_folder, builder) = builder(device);
    let buffer = builder.slots(2).build().unwrap();
    let delivered = AtomicUsize::new(0);
    let caller = |file: usize| {
        for round in 0..100 {
            match buffer.load_file(file, (file + round) % 2).unwrap().handle_timeout(PATIENCE) {
                Err(Error::Superseded { .. }) => continue,
                handle => assert_eq!(values(&handle.unwrap()), numbered([file])),
            }
            delivered.fetch_add(1, Ordering::Relaxed);
        }
    };
    thread::scope(|scope| (0..4).for_each(|file| drop(scope.spawn(move || caller(file)))));
    assert!(delivered.into_inner() > 0);
}
