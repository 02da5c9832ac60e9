//! Statistics of frames, on the device.

use ncfeed::ops::{Reducer, Summary};
use ncfeed::{Device, GpuBuffer, Output, Series};

use crate::support::{Folder, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(
    summaries_are_right_and_equal_the_hosts,
    reductions_queue_up_beyond_the_reducers_memory,
    reducer_refuses_what_it_cannot_do
);

fn summaries(series: &Series, output: Output, device: Device) -> ncfeed::Result<Vec<Summary>> {
    let mut reducer = Reducer::new(device.stream()?);
    let buffer = GpuBuffer::builder(series).output(output).device(device).build()?;
    for steps in [0..0, 0..1, 1..3] {
        reducer.start(&buffer.load_steps(steps, 0)?.handle()?.field("v")?)?;
    }
    reducer.finish()
}

fn summaries_are_right_and_equal_the_hosts(device: Device) {
    for len in [1, 255, 32768, 100_003] {
        let value = |at: usize| {
            if at / len == 1 || at % 7 == 6 { f32::NAN } else { (at as f32).sin() * 1e3 }
        };
        let folder = Folder::new();
        let stored = (0..3 * len).map(value).collect::<Vec<_>>();
        let series =
            Series::open(Spec::new(&[3, len]).write(&folder.join("a.nc"), &stored)).unwrap();
        for output in [Output::F32, Output::F64] {
            let found = summaries(&series, output, device.clone()).unwrap();
            assert_eq!(found, summaries(&series, output, Device::host()).unwrap());
            assert_eq!(found.len(), 3);
            for (summary, frame) in found.iter().zip(stored.chunks(len)) {
                let present =
                    || frame.iter().filter(|value| !value.is_nan()).map(|&value| f64::from(value));
                assert_eq!(
                    (summary.min(), summary.max()),
                    (present().reduce(f64::min), present().reduce(f64::max))
                );
                assert_eq!(summary.missing() as usize, len - present().count());
                assert!((summary.sum() - present().sum::<f64>()).abs() < 1e-6);
                assert_eq!(
                    summary.mean(),
                    present().next().map(|_| summary.sum() / present().count() as f64)
                );
            }
        }
    }
}

fn reductions_queue_up_beyond_the_reducers_memory(device: Device) {
    let folder = Folder::new();
    let values: Vec<f32> = (0..20_000).map(|at| at as f32).collect();
    let series = Series::open(Spec::new(&[20_000]).write(&folder.join("a.nc"), &values)).unwrap();
    let buffer = GpuBuffer::builder(&series).device(device.clone()).build().unwrap();
    let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
    let mut reducer = Reducer::new(device.stream().unwrap());
    for field in [handle.field("v"), handle.frame("v", 7), handle.field("v")] {
        reducer.start(&field.unwrap()).unwrap();
    }
    let sums: Vec<f32> =
        reducer.finish().unwrap().iter().map(|summary| summary.sum() as f32).collect();
    assert!(sums == [&values[..], &[7.0], &values].concat());
    assert_eq!(reducer.finish().unwrap(), []);
    assert_refused(handle.frame("v", 20_000), &["no frame 20000"]);
}

fn reducer_refuses_what_it_cannot_do(device: Device) {
    let folder = Folder::with_series(&[3]);
    assert_refused(
        summaries(&Series::open(folder.path()).unwrap(), Output::F16, device),
        &["holds f16"],
    );
}
