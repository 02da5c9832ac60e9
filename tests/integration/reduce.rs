//! Statistics of frames, on the device.

use std::time::Instant;

use ncfeed::ops::{Histogram, Reducer, Summary};
use ncfeed::{Bf16, Channel, DType, Device, F16, Field, GpuBuffer, Output, Series};

use crate::support::{Folder, Gate, PATIENCE, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(
    summaries_are_right_and_equal_the_hosts,
    reductions_queue_up_beyond_the_reducers_memory,
    every_output_has_a_summary_and_a_histogram,
    raw_integers_of_every_width_are_reduced,
    polling_never_waits_and_gives_each_result_once_in_order,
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

/// The values that a field's elements stand for, with NaN for missing.
fn values_of(field: &Field<'_>, sentinel: f64) -> Vec<f64> {
    fn all<T: ncfeed::Element>(field: &Field<'_>, value: impl Fn(T) -> f64) -> Vec<f64> {
        field.to_vec().unwrap().into_iter().map(value).collect()
    }
    let values = match field.dtype() {
        DType::U8 => all(field, |code: u8| field.quantisation().unwrap().value(code.into())),
        DType::U16 => all(field, |code| field.quantisation().unwrap().value(code)),
        DType::F16 => all(field, |half: F16| half.to_f32().into()),
        DType::Bf16 => all(field, |half: Bf16| half.to_f32().into()),
        DType::F32 => all(field, |value: f32| value.into()),
        _ => all(field, |value: f64| value),
    };
    values.into_iter().map(|value| if value == sentinel { f64::NAN } else { value }).collect()
}

fn every_output_has_a_summary_and_a_histogram(device: Device) {
    const SENTINEL: f64 = -2048.0;
    for (len, bins) in [(1, 1), (257, 10), (70_001, Histogram::MAX_BINS)] {
        let value = |at: usize| if at % 7 == 1 { f32::NAN } else { (at as f32).cos() * 1e3 };
        let stored: Vec<f32> = (0..2 * len).map(value).collect();
        let folder = Folder::new();
        let series =
            Series::open(Spec::new(&[2, len]).write(&folder.join("a.nc"), &stored)).unwrap();
        for &output in Output::ALL {
            let mut channel = Channel::new("v").output(output);
            if matches!(output, Output::U8 | Output::U16) {
                channel = channel.range(-700.3, 900.0);
            }
            let [(found, histograms, values), (on_host, ..)] = [device.clone(), Device::host()]
                .map(|device| {
                    let mut reducer = Reducer::new(device.stream().unwrap());
                    let builder =
                        GpuBuffer::builder(&series).variables([channel.clone()]).sentinel(SENTINEL);
                    let buffer = builder.device(device).build().unwrap();
                    let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
                    let field = handle.field("v").unwrap();
                    reducer.start(&field).unwrap();
                    reducer.start_histogram(&field, -500.0..=900.0, bins).unwrap();
                    (
                        reducer.finish().unwrap(),
                        reducer.finish_histograms().unwrap(),
                        values_of(&field, SENTINEL),
                    )
                });
            assert_eq!(found, on_host);
            assert_eq!((found.len(), histograms.len()), (2, 2));
            for ((summary, histogram), frame) in
                found.iter().zip(&histograms).zip(values.chunks(len))
            {
                let present = || frame.iter().copied().filter(|value| !value.is_nan());
                assert_eq!(summary.min(), present().reduce(f64::min), "{output}");
                assert_eq!(summary.max(), present().reduce(f64::max), "{output}");
                assert!((summary.sum() - present().sum::<f64>()).abs() < 1e-4, "{output}");
                let missing = (len - present().count()) as u64;
                assert_eq!((summary.missing(), histogram.missing()), (missing, missing));
                assert_eq!(
                    histogram.below() as usize,
                    present().filter(|&value| value < -500.0).count()
                );
                assert_eq!(
                    histogram.above() as usize,
                    present().filter(|&value| value > 900.0).count()
                );
                let mut counts = vec![0; bins];
                for value in present().filter(|value| histogram.range().contains(value)) {
                    counts[(((value + 500.0) * (bins as f64 / 1400.0)) as usize).min(bins - 1)] +=
                        1;
                }
                assert!(histogram.counts() == counts, "{output}");
            }
        }
    }
}

fn raw_integers_of_every_width_are_reduced(device: Device) {
    macro_rules! check {
        ($($type:ty),*) => {$({
            let folder = Folder::new();
            let stored = [<$type>::MIN, 5, <$type>::MAX].repeat(3);
            let series = Series::open(Spec::new(&[3, 3]).write(&folder.join("a.nc"), &stored)).unwrap();
            let last = summaries(&series, Output::Raw, device.clone()).unwrap()[2];
            assert_eq!((last.min(), last.max()), (Some(<$type>::MIN as f64), Some(<$type>::MAX as f64)));
            assert_eq!(last.missing(), 0);
        })*};
    }
    check!(i8, u8, i16, u16, i32, u32, i64, u64);
}

fn polling_never_waits_and_gives_each_result_once_in_order(device: Device) {
    let folder = Folder::new();
    let values: Vec<f32> = (0..200).map(|at| at as f32).collect();
    let series = Series::open(Spec::new(&[200]).write(&folder.join("a.nc"), &values)).unwrap();
    let buffer = GpuBuffer::builder(&series).device(device.clone()).build().unwrap();
    let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
    let mut reducer = Reducer::new(device.stream().unwrap());
    let start = |reducer: &mut Reducer, frame| {
        let field = handle.frame("v", frame).unwrap();
        reducer.start(&field).unwrap();
        reducer.start_histogram(&field, 0.0..=200.0, 200).unwrap();
    };
    // The first launches allocate.
    start(&mut reducer, 0);
    let mut found = reducer.finish().unwrap();
    let mut histograms = reducer.finish_histograms().unwrap();

    let gate = Gate::close(reducer.stream());
    for frame in 1..4 {
        start(&mut reducer, frame);
        assert!(
            reducer.poll().unwrap().is_empty() && reducer.poll_histograms().unwrap().is_empty()
        );
    }
    drop(gate);
    let deadline = Instant::now() + PATIENCE;
    let mut frames = 4..200;
    while found.len() < 200 || histograms.len() < 200 {
        assert!(Instant::now() < deadline);
        if let Some(frame) = frames.next() {
            start(&mut reducer, frame);
        }
        found.extend(reducer.poll().unwrap());
        histograms.extend(reducer.poll_histograms().unwrap());
        std::thread::yield_now();
    }
    assert!(found.iter().map(|summary| summary.sum() as f32).eq(values));
    for (bin, histogram) in histograms.iter().enumerate() {
        assert_eq!((histogram.counts()[bin], histogram.counts().iter().sum()), (1, 1u64));
    }
    assert!(
        reducer.finish().unwrap().is_empty() && reducer.finish_histograms().unwrap().is_empty()
    );
}

fn reducer_refuses_what_it_cannot_do(device: Device) {
    let folder = Folder::with_series(&[3]);
    let series = Series::open(folder.path()).unwrap();
    let buffer = GpuBuffer::builder(&series).device(device.clone()).build().unwrap();
    let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
    let field = handle.frame("v", 0).unwrap();
    let mut reducer = Reducer::new(device.stream().unwrap());
    for bins in [0, Histogram::MAX_BINS + 1] {
        assert_refused(reducer.start_histogram(&field, 0.0..=1.0, bins), &["from 1 to 4096 bins"]);
    }
    for range in [1.0..=0.0, 0.0..=f64::INFINITY, f64::NAN..=1.0, 0.0..=1e-320] {
        assert_refused(reducer.start_histogram(&field, range, 8), &["no range"]);
    }
    // The range of a constant frame is not refused.
    reducer.start_histogram(&field, 1.0..=1.0, 2).unwrap();
    assert_eq!(reducer.finish_histograms().unwrap()[0].counts(), [1, 0]);
}
