//! Quantised outputs, and an output type for each channel.

use ncfeed::{
    Cache, Channel, DType, Device, F16, Forcing, Frames, GpuBuffer, Output, Series, Stack,
};

use crate::support::{Folder, Spec, assert_refused, load, on_both_back_ends};

on_both_back_ends!(
    values_take_the_nearest_code_and_missing_ones_take_zero,
    the_range_applies_after_masks_transforms_and_normalising,
    every_code_stands_for_a_value_that_has_that_code,
    channels_of_one_variable_keep_their_own_types_and_ranges,
    batches_take_the_type_of_their_channels,
    statistics_ignore_a_channels_type_and_range,
    outputs_that_cannot_be_made_are_refused,
);

/// The codes of either width.
fn codes(series: &Series, channel: &Channel, output: Output, device: &Device) -> Vec<u16> {
    match output {
        Output::U8 => load::<u8>(series, channel.clone(), output, device)
            .unwrap()
            .into_iter()
            .map(u16::from)
            .collect(),
        _ => load(series, channel.clone(), output, device).unwrap(),
    }
}

/// Two steps that hold 0, 1, 2 and so on, but for a missing first value.
fn counting(folder: &Folder) -> Series {
    let stored: Vec<i16> = (0..30).collect();
    let spec = Spec::new(&[2, 3, 5]).deflate(&[1, 3, 5]).with("_FillValue", 0i16);
    Series::open(spec.write(&folder.join("a.nc"), &stored)).unwrap()
}

fn values_take_the_nearest_code_and_missing_ones_take_zero(device: Device) {
    let stored = [
        f32::NAN,
        f32::NEG_INFINITY,
        -1e30,
        10.0,
        10.5,
        10.51,
        11.5,
        12.5,
        264.0,
        265.0,
        1e30,
        f32::INFINITY,
    ];
    let folder = Folder::new();
    let series = Series::open(Spec::new(&[1, 12]).write(&folder.join("a.nc"), &stored)).unwrap();
    let up_to =
        |high, output| codes(&series, &Channel::new("v").range(10.0, high), output, &device);
    assert_eq!(up_to(264.0, Output::U8), [0, 1, 1, 1, 1, 2, 3, 3, 255, 255, 255, 255]);
    assert_eq!(up_to(65544.0, Output::U16), [0, 1, 1, 1, 1, 2, 3, 3, 255, 256, 65535, 65535]);
}

fn the_range_applies_after_masks_transforms_and_normalising(device: Device) {
    // Rows of 1200 are decoded in vectors, and rows of 1201 are not. A valid range makes the kernel mark frames.
    for (row_len, has_range) in [(1200, false), (1201, false), (1200, true), (1201, true)] {
        let stored: Vec<i16> = (0..4 * row_len).map(|at| (at * 37 % 2001) as i16 - 200).collect();
        let spec =
            Spec::new(&[2, 2, row_len]).dimensions(["time", "lev", "x"]).deflate(&[1, 1, 400]);
        let spec = spec.with("scale_factor", 0.013f32).with("_FillValue", 22i16);
        let spec = if has_range { spec.with("valid_max", 1500i16) } else { spec };
        let folder = Folder::new();
        let series = Series::open(spec.write(&folder.join("a.nc"), &stored)).unwrap();
        let v = || Channel::new("v");
        for channel in [
            v(),
            v().flip("x").clamp(-2.0, 5.0).log1p(),
            v().normalise_along("lev", [1.0, 2.0], [3.0, 5.0]),
        ] {
            let values: Vec<f64> =
                load(&series, channel.clone(), Output::F64, &Device::host()).unwrap();
            assert!(values.iter().any(|value| value.is_nan()));
            for (output, last) in [(Output::U8, 254.0), (Output::U16, 65534.0)] {
                let code = |&value: &f64| match value.is_nan() {
                    true => 0,
                    false => {
                        1 + ((value + 1.5) * (last / 7.5)).clamp(0.0, last).round_ties_even() as u16
                    }
                };
                let found = codes(&series, &channel.clone().range(-1.5, 6.0), output, &device);
                assert!(
                    found == values.iter().map(code).collect::<Vec<_>>(),
                    "{channel:?} {output}"
                );
            }
        }
    }
}

fn every_code_stands_for_a_value_that_has_that_code(device: Device) {
    let folder = Folder::new();
    let series = counting(&folder);
    for (output, max) in [(Output::U8, 255), (Output::U16, 65535)] {
        let channel = Channel::new("v").output(output).range(-0.1, 311.7);
        let buffer = GpuBuffer::builder(&series)
            .variables([channel])
            .device(device.clone())
            .build()
            .unwrap();
        let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
        let codes = handle.field("v").unwrap().quantisation().unwrap();
        assert_eq!((codes.max_code(), codes.value(1), codes.value(max)), (max, -0.1, 311.7));
        assert!(codes.value(0).is_nan());
        let [scale, offset] = [codes.sampler_scale(), codes.sampler_offset()];
        for code in 1..=max {
            assert_eq!(codes.code(codes.value(code)), code);
            let sampled = f64::from(code) / f64::from(max) * scale + offset;
            assert!((sampled - codes.value(code)).abs() < 1e-12);
        }
    }
}

fn channels_of_one_variable_keep_their_own_types_and_ranges(device: Device) {
    let folder = Folder::new();
    let series = counting(&folder);
    let cache = Cache::new(&device, 1 << 20);
    // The second pass must not get the first one's blocks.
    for shift in [0u8, 100] {
        let low = -f64::from(shift);
        let v = |name: &str| Channel::new("v").named(name);
        let channels = [
            v("bytes").output(Output::U8).range(low, low + 254.0),
            v("doubles").output(Output::F64),
            v("words").output(Output::U16).range(0.0, 32767.0),
            v("raw").output(Output::Raw),
            v("halves"),
        ];
        let frames =
            Frames::builder(&series).variables(channels).output(Output::F16).sentinel(-2.0);
        let frames = frames.device(device.clone()).cache(&cache).build().unwrap();
        let windows: Vec<_> = frames.map(Result::unwrap).collect();
        assert_eq!(windows.len(), 2);
        let field = |name| windows[0][0].field(name).unwrap();
        assert_eq!(field("bytes").to_vec::<u8>().unwrap()[..3], [0, 2 + shift, 3 + shift]);
        assert_eq!(field("doubles").to_vec::<f64>().unwrap()[..3], [-2.0, 1.0, 2.0]);
        assert_eq!(field("words").to_vec::<u16>().unwrap()[..3], [0, 3, 5]);
        assert_eq!(field("raw").to_vec::<i16>().unwrap()[..3], [0, 1, 2]);
        assert_eq!(field("halves").to_vec::<F16>().unwrap()[0].to_f32(), -2.0);
        assert_eq!(field("raw").quantisation(), None);
        let second = windows[1][0].field("bytes").unwrap().to_vec::<u8>().unwrap();
        assert_eq!(second, (16 + shift..31 + shift).collect::<Vec<_>>());
    }
}

fn batches_take_the_type_of_their_channels(device: Device) {
    let folder = Folder::new();
    let series = counting(&folder);
    let bytes = Channel::new("v").output(Output::U8).range(0.0, 254.0);
    let expected: Vec<u8> = [0].into_iter().chain(2..31).collect();
    let frames = || Frames::builder(&series).device(device.clone());
    let batch = frames().variables([bytes.clone()]).batches(2).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.to_vec::<u8>().unwrap(), expected);

    let stacks = [("x", Stack::new([bytes.clone()])), ("y", Stack::new(["v"]))];
    let sample = frames().samples(stacks, 2).unwrap().next().unwrap().unwrap();
    assert_eq!(sample.batches()[0].to_vec::<u8>().unwrap(), expected);
    assert_eq!(sample.batches()[1].dtype(), DType::F32);

    let mixed = [bytes.clone(), Channel::new("v").named("w")];
    assert_refused(frames().variables(mixed.clone()).batches(2), &["w", "f32", "u8"]);
    assert_refused(frames().samples([("x", Stack::new(mixed))], 2), &["w", "f32", "u8"]);
    let forced = Stack::new([bytes]).forcing(Forcing::CosZenith);
    assert_refused(frames().samples([("x", forced)], 2), &["cannot be u8"]);
}

fn statistics_ignore_a_channels_type_and_range(device: Device) {
    let folder = Folder::new();
    let channel = Channel::new("v").output(Output::U8).range(0.0, 1.0);
    let frames = Frames::builder(&counting(&folder)).variables([channel]).device(device);
    assert_eq!(frames.statistics().compute().unwrap().max(), [29.0]);
}

fn outputs_that_cannot_be_made_are_refused(device: Device) {
    let folder = Folder::new();
    let series = counting(&folder);
    let builder = |channel| GpuBuffer::builder(&series).variables([channel]).device(device.clone());
    let v = || Channel::new("v");
    assert_refused(builder(v()).output(Output::U8).build(), &["v needs a range", "u8"]);
    assert_refused(builder(v().range(0.0, 1.0)).build(), &["v has a range", "not f32"]);
    for (low, high) in [
        (1.0, 1.0),
        (2.0, 1.0),
        (f64::NAN, 1.0),
        (0.0, f64::INFINITY),
        (-1e308, 1e308),
        (0.0, 1e-320),
    ] {
        assert_refused(
            builder(v().range(low, high)).output(Output::U16).build(),
            &["v cannot be spread"],
        );
    }
    let bytes = builder(v().range(0.0, 1.0)).output(Output::U8);
    assert_refused(bytes.sentinel(9.0).build(), &["u8", "sentinel"]);
    assert_refused(
        builder(v().output(Output::F16)).sentinel(-9999.0).build(),
        &["f16 cannot hold"],
    );
    assert_refused(builder(v().output(Output::Raw).log1p()).build(), &["raw"]);
}
