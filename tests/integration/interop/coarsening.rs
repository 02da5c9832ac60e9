//! The means of boxes of a field.

use ncfeed::ops::Coarsener;
use ncfeed::{Bf16, Channel, Device, Element, F16, Frames, GpuBuffer, Output, Series};

use super::{Buffer, storm};
use crate::support::{Folder, PATIENCE, Spec, assert_refused, assert_same, on_both_back_ends};

on_both_back_ends!(
    means_leave_missing_values_out_and_end_with_smaller_boxes,
    earlier_dimensions_are_kept_apart,
    every_type_has_the_hosts_bits,
    codes_are_rounded_to_even_and_keep_the_code_for_missing,
    what_cannot_be_averaged_is_refused,
);

const NAN: f32 = f32::NAN;

fn means_leave_missing_values_out_and_end_with_smaller_boxes(device: Device) {
    let folder = Folder::new();
    let rows =
        [[1.0, 2.0, -9.0, -9.0, 5.0], [3.0, -9.0, -9.0, -9.0, 8.0], [4.0, 5.0, 6.0, 8.0, 7.0f32]];
    let spec = Spec::new(&[1, 3, 5]).with("missing_value", -9f32);
    let series = Series::open(spec.write(&folder.join("a.nc"), rows.as_flattened())).unwrap();
    let mut coarsener = Coarsener::new(device.stream().unwrap(), &[2, 2]).unwrap();
    for sentinel in [NAN, 1e20] {
        let builder = Frames::builder(&series).device(device.clone()).sentinel(sentinel.into());
        let window = builder.build().unwrap().next().unwrap().unwrap();
        let coarse = coarsener.coarsen(&window[0].field("v").unwrap()).unwrap();
        drop(window);
        let expected = [2.0, sentinel, 6.5, 4.5, 7.0, 7.0];
        assert_eq!(coarse.shape(), [2, 3]);
        let mut buffer = Buffer::new(&device, 24, None);
        coarse.copy_into(&mut buffer.target, &device.stream().unwrap()).unwrap();
        assert_same(&bytemuck::pod_collect_to_vec(&buffer.into_bytes()), &expected);
        assert_same(&coarse.to_vec().unwrap(), &expected);
    }
}

fn codes_are_rounded_to_even_and_keep_the_code_for_missing(device: Device) {
    let folder = Folder::new();
    let values = [1.0, 2.0, 2.0, 3.0, NAN, 255.0, NAN, NAN];
    let series = Series::open(Spec::new(&[1, 1, 8]).write(&folder.join("a.nc"), &values)).unwrap();
    let mut coarsener = Coarsener::new(device.stream().unwrap(), &[2]).unwrap();
    // Over these ranges, each value is its own code.
    for (output, highest) in [(Output::U8, 255.0), (Output::U16, 65535.0)] {
        let channel = Channel::new("v").output(output).range(1.0, highest);
        let builder = Frames::builder(&series).device(device.clone()).variables([channel]);
        let window = builder.build().unwrap().next().unwrap().unwrap();
        let coarse = coarsener.coarsen(&window[0].field("v").unwrap()).unwrap();
        let codes = match output {
            Output::U8 => coarse.to_vec::<u8>().unwrap().into_iter().map(u16::from).collect(),
            _ => coarse.to_vec::<u16>().unwrap(),
        };
        assert_eq!(codes, [2, 2, 255, 0]);
    }
}

fn earlier_dimensions_are_kept_apart(device: Device) {
    let folder = Folder::new();
    let values = Vec::from_iter((0..2 * 3 * 2 * 2).map(|index| index as f32));
    let series =
        Series::open(Spec::new(&[2, 3, 2, 2]).write(&folder.join("a.nc"), &values)).unwrap();
    let buffer = GpuBuffer::builder(&series).device(device.clone()).build().unwrap();
    let handle = buffer.load_file(0, 0).unwrap().handle_timeout(PATIENCE).unwrap();
    let mut coarsener = Coarsener::new(device.stream().unwrap(), &[2, usize::MAX, 2]).unwrap();
    let coarse = coarsener.coarsen(&handle.field("v").unwrap()).unwrap();
    assert_eq!(coarse.shape(), [2, 2, 1, 1]);
    assert_eq!(coarse.to_vec::<f32>().unwrap(), [3.5, 9.5, 15.5, 21.5]);
}

/// Of the first frame of the storm, which has missing values, as bytes and as numbers.
fn storm_means<T: Element>(
    device: &Device,
    output: Output,
    as_number: fn(T) -> f32,
) -> (Vec<u8>, Vec<f32>) {
    let window = storm(device, output).next().unwrap().unwrap();
    let mut coarsener = Coarsener::new(device.stream().unwrap(), &[1, 3, 2]).unwrap();
    let means = coarsener.coarsen(&window[0].field("T").unwrap()).unwrap().to_vec::<T>().unwrap();
    (bytemuck::cast_slice(&means).into(), means.into_iter().map(as_number).collect())
}

fn every_type_has_the_hosts_bits(device: Device) {
    let [actual, on_host] = [&device, &Device::host()].map(|device| {
        [
            storm_means(device, Output::F64, |mean: f64| mean as f32),
            storm_means(device, Output::F32, |mean: f32| mean),
            storm_means(device, Output::F16, F16::to_f32),
            storm_means(device, Output::Bf16, Bf16::to_f32),
        ]
    });
    let exact = &on_host[0].1;
    assert!(exact.iter().any(|mean| mean.is_nan()));
    // The spacing of each type's numbers near 300.
    for (((bytes, means), (expected_bytes, _)), spacing) in
        actual.iter().zip(&on_host).zip([0.0, 4e-5, 0.25, 2.0])
    {
        assert!(bytes == expected_bytes);
        let is_near = |(mean, exact): (&f32, &f32)| {
            (mean - exact).abs() <= spacing || (mean.is_nan() && exact.is_nan())
        };
        assert!(means.iter().zip(exact).all(is_near), "{spacing}");
    }
}

fn what_cannot_be_averaged_is_refused(device: Device) {
    let coarsener = |factors: &[usize]| Coarsener::new(device.stream().unwrap(), factors);
    for factors in [&[][..], &[2, 0], &[1, 1, 1, 1]] {
        assert_refused(coarsener(factors), &["1 to 3 factors"]);
    }
    let raw = storm(&device, Output::Raw).next().unwrap().unwrap();
    assert_refused(coarsener(&[2]).unwrap().coarsen(&raw[0].field("T").unwrap()), &["T is raw"]);
    let maps = Frames::builder(&Series::open("data/packed").unwrap()).device(device.clone());
    let map = maps.build().unwrap().next().unwrap().unwrap();
    assert_refused(
        coarsener(&[2; 3]).unwrap().coarsen(&map[0].field("msl").unwrap()),
        &["msl", "too short"],
    );
}
