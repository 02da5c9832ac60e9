//! A channel's clamp and `log1p`.

use ncfeed::{Cache, Channel, Device, Frames, Output, Series};

use crate::support::{Folder, Spec, assert_refused, load, numbered, on_both_back_ends};

on_both_back_ends!(
    log1p_is_within_an_ulp_of_the_maths_library_and_equals_the_hosts,
    the_clamp_comes_first_then_log1p_then_the_normalisation,
    channels_of_one_variable_keep_their_own_transforms,
    the_cache_tells_transforms_apart,
    what_cannot_be_transformed_is_refused,
);

fn log1p_is_within_an_ulp_of_the_maths_library_and_equals_the_hosts(device: Device) {
    let of_any_size = (0..f64::INFINITY.to_bits()).step_by(0x1_3579_bdf2_4691).map(f64::from_bits);
    let mut stored: Vec<f64> = of_any_size.flat_map(|x| [x, -x, x - 1.0]).collect();
    stored.extend((0..30_000).map(|index| f64::from(index) * 1.7e-4 - 1.1));
    stored.extend([-1.0, f64::NAN, f64::MAX]);
    let folder = Folder::new();
    let series = Series::open(Spec::new(&[1, stored.len()]).write(&folder.join("a.nc"), &stored));
    let series = series.unwrap();

    let [found, on_host] = [device, Device::host()].map(|device| {
        let values = load::<f64>(&series, Channel::new("v").log1p(), Output::F64, &device);
        values.unwrap().into_iter().map(f64::to_bits).collect::<Vec<_>>()
    });
    assert!(found == on_host);
    for (x, bits) in stored.into_iter().zip(found) {
        match x.ln_1p() {
            expected if expected.is_nan() => assert!(f64::from_bits(bits).is_nan(), "{x:e}"),
            expected => assert!(bits.abs_diff(expected.to_bits()) <= 1, "{x:e}"),
        }
    }
}

fn the_clamp_comes_first_then_log1p_then_the_normalisation(device: Device) {
    const SENTINEL: f32 = -77.0;
    // Rows of 8 are decoded in vectors, and rows of 7 are not. A valid range makes the kernel mark frames.
    for (row_len, has_range) in [(8, false), (7, false), (8, true), (7, true)] {
        let stored: Vec<i16> = (0..4 * row_len as i16).map(|at| at - 6).collect();
        let mut spec =
            Spec::new(&[2, 2, row_len]).with("scale_factor", 0.5f32).with("_FillValue", 3i16);
        if has_range {
            spec = spec.with("valid_max", 19i16);
        }
        let folder = Folder::new();
        let series = Series::open(spec.write(&folder.join("a.nc"), &stored)).unwrap();
        let check = |channel: Channel, expected: &dyn Fn(f64, usize) -> f64| {
            let frames = Frames::builder(&series).variables([channel]).device(device.clone());
            let frames = frames.sentinel(SENTINEL.into()).build().unwrap();
            let found =
                frames.flat_map(|window| window.unwrap()[0].field("v").unwrap().to_vec().unwrap());
            let expected = stored.iter().enumerate().map(|(at, &stored)| {
                let value = expected(f64::from(stored) / 2.0, at / row_len % 2);
                let is_missing = stored == 3 || (has_range && stored > 19) || value.is_nan();
                if is_missing { SENTINEL } else { value as f32 }
            });
            assert_eq!(found.collect::<Vec<f32>>(), expected.collect::<Vec<_>>());
        };
        let v = || Channel::new("v");
        check(v().log1p(), &|x, _| x.ln_1p());
        check(v().clamp(0.0, f64::INFINITY), &|x, _| x.max(0.0));
        check(v().clamp(f64::NEG_INFINITY, 0.1), &|x, _| x.min(0.1));
        check(
            v().normalise_along("d1", [1.0, 2.0], [4.0, 0.5]).log1p().clamp(-0.5, 8.0),
            &|x, level| (x.clamp(-0.5, 8.0).ln_1p() - [1.0, 2.0][level]) / [4.0, 0.5][level],
        );
    }
}

fn channels_of_one_variable_keep_their_own_transforms(device: Device) {
    let folder = Folder::with_series(&[1]);
    let channels = [Channel::new("v"), Channel::new("v").named("low").clamp(0.0, 9.0)];
    let frames = Frames::builder(&Series::open(folder.path()).unwrap()).variables(channels);
    let window = frames.device(device).build().unwrap().next().unwrap().unwrap();
    let values = |name| window[0].field(name).unwrap().to_vec::<f32>().unwrap();
    assert_eq!(values("v"), numbered([0]));
    assert_eq!(values("low"), numbered([0]).iter().map(|value| value.min(9.0)).collect::<Vec<_>>());
}

fn the_cache_tells_transforms_apart(device: Device) {
    let folder = Folder::with_series(&[1]);
    let (series, cache) = (Series::open(folder.path()).unwrap(), Cache::new(&device, 1 << 20));
    let last_value = |channel: Channel| {
        let mut frames =
            Frames::builder(&series).variables([channel]).cache(&cache).build().unwrap();
        frames.next().unwrap().unwrap()[0].field("v").unwrap().to_vec::<f32>().unwrap()[31]
    };
    for _ in 0..2 {
        assert_eq!(last_value(Channel::new("v")), 31.0);
        assert_eq!(last_value(Channel::new("v").clamp(0.0, 9.0)), 9.0);
        assert_eq!(last_value(Channel::new("v").clamp(0.0, 8.0)), 8.0);
        assert_eq!(last_value(Channel::new("v").clamp(0.0, 8.0).log1p()), 9f64.ln() as f32);
    }
    assert_eq!(cache.misses(), 4);
}

fn what_cannot_be_transformed_is_refused(device: Device) {
    let folder = Folder::with_series(&[1]);
    let series = Series::open(folder.path()).unwrap();
    for channel in [Channel::new("v").log1p(), Channel::new("v").clamp(0.0, 1.0)] {
        assert_refused(load::<f32>(&series, channel, Output::Raw, &device), &["v cannot", "raw"]);
    }
    for (low, high) in [(1.0, 0.0), (f64::NAN, 1.0), (f64::INFINITY, f64::INFINITY)] {
        let channel = Channel::new("v").clamp(low, high);
        assert_refused(
            load::<f32>(&series, channel, Output::F32, &device),
            &["v cannot be clamped"],
        );
    }
}
