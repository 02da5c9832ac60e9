use std::sync::mpsc::channel;
use std::time::Duration;

use ncfeed::{Device, Stream, Timer};

use crate::support::{Gate, assert_refused, on_both_back_ends};

on_both_back_ends!(the_pool_gives_only_streams_whose_work_has_finished, a_timer_times_each_lap);

/// The stream's handle, or on the host its thread. The stream must have no blocked work.
fn identity(stream: &Stream) -> String {
    let (send, receive) = channel();
    stream.call(move || send.send(std::thread::current().id()).unwrap()).unwrap();
    stream.synchronize().unwrap();
    stream.as_raw().map_or(format!("{:?}", receive.recv().unwrap()), |raw| format!("{raw:?}"))
}

fn the_pool_gives_only_streams_whose_work_has_finished(device: Device) {
    // Opened again, for a pool that no other test has used.
    let device: Device = device.to_string().parse().unwrap();
    let first = identity(&device.stream().unwrap());
    let busy = device.stream().unwrap();
    assert_eq!(identity(&busy), first);

    let gate = Gate::close(&busy);
    let done = Timer::start(&device, &busy).unwrap();
    drop(busy);
    let second = device.stream().unwrap();
    drop(gate);
    assert_ne!(identity(&second), first);
    done.wait().unwrap();
    assert_eq!(identity(&device.stream().unwrap()), first);
}

fn a_timer_times_each_lap(device: Device) {
    let stream = device.stream().unwrap();
    let mut timer = Timer::start(&device, &stream).unwrap();
    let naps = [20, 2, 10].map(Duration::from_millis);
    for nap in naps {
        stream.call(move || std::thread::sleep(nap)).unwrap();
        timer.lap(&stream).unwrap();
    }
    let laps = timer.wait().unwrap();
    assert!(laps.len() == 3 && laps.iter().zip(naps).all(|(&lap, nap)| lap >= nap.mul_f32(0.9)));
    if !device.is_host() {
        assert_refused(timer.lap(&Device::host().stream().unwrap()), &["the stream is on host"]);
    }
}
