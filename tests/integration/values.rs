//! From stored numbers to values: every type, masks, packing and narrowing.

use half::{bf16, f16};
use ncfeed::ops::Reducer;
use ncfeed::{Bf16, Device, Element, F16, GpuBuffer, Output, Series};
use netcdf::NcTypeDescriptor;

use crate::support::{
    BOTH_PATHS, Folder, Format, Spec, assert_refused, assert_same, load, on_both_back_ends, open,
};

const NAN: f32 = f32::NAN;

on_both_back_ends!(
    every_type_gives_the_right_bits_in_every_output,
    narrowing_rounds_once,
    fills_and_ranges_mask_values,
    unsigned_reinterprets_data_fill_and_range,
    packing_computes_in_the_type_of_its_attributes,
    each_file_has_its_own_packing,
    range_test_can_be_switched_off,
    sentinel_stands_for_every_kind_of_missing_value,
);

/// Bit patterns of all kinds: for floats, NaNs, infinities and subnormals too.
fn noise<T: Element>(len: usize) -> Vec<T> {
    let mut state = 0x9e37_79b9_7f4a_7c15u64;
    let mut next = |at: usize| {
        state = (state ^ state >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).wrapping_add(1);
        let special = [0, !0, 1 << 31, 1 << 63, 0x7f80_0000, 0xfff0 << 48, 1];
        special.get(at).copied().unwrap_or(state >> (at % 3 * 24))
    };
    (0..len)
        .map(|at| bytemuck::pod_read_unaligned(&next(at).to_le_bytes()[..size_of::<T>()]))
        .collect()
}

/// The 16-bit float nearest to `value`, found by comparing candidates exactly.
fn nearest_half(value: f64, guess: u16, infinity: u16, to_f64: impl Fn(u16) -> f64) -> u16 {
    // Infinity stands where the next power of two would.
    let size = |bits| {
        if bits == infinity { 2.0 * to_f64(bits - 1) - to_f64(bits - 2) } else { to_f64(bits) }
    };
    let magnitude = value.abs().min(size(infinity));
    let candidates = (guess & 0x7fff).saturating_sub(1)..=((guess & 0x7fff) + 1).min(infinity);
    let nearest =
        candidates.min_by_key(|&bits| ((size(bits) - magnitude).abs().to_bits(), bits & 1));
    nearest.unwrap() | guess & 0x8000
}

/// `v` decodes to `exact` in each output type, with NaN for missing.
fn assert_decodes_to(series: &Series, exact: &[f64], device: &Device) {
    fn check<B: PartialEq + std::fmt::LowerHex + Copy>(
        got: Vec<B>,
        exact: &[f64],
        nan: B,
        round: impl Fn(f64) -> B,
    ) {
        assert_eq!(got.len(), exact.len());
        for (got, &exact) in got.into_iter().zip(exact) {
            let expected = if exact.is_nan() { nan } else { round(exact) };
            assert!(got == expected, "{exact:e} became {got:#x}, not {expected:#x}");
        }
    }
    let doubles = load::<f64>(series, "v", Output::F64, device).unwrap();
    check(bytemuck::cast_vec(doubles), exact, f64::NAN.to_bits(), f64::to_bits);
    let singles = load::<f32>(series, "v", Output::F32, device).unwrap();
    check(bytemuck::cast_vec(singles), exact, NAN.to_bits(), |value| (value as f32).to_bits());
    let halves = load::<F16>(series, "v", Output::F16, device).unwrap();
    check(bytemuck::cast_vec(halves), exact, 0x7e00, |value| {
        nearest_half(value, f16::from_f64(value).to_bits(), 0x7c00, |bits| {
            f16::from_bits(bits).to_f64()
        })
    });
    let brains = load::<Bf16>(series, "v", Output::Bf16, device).unwrap();
    check(bytemuck::cast_vec(brains), exact, 0x7fc0, |value| {
        nearest_half(value, bf16::from_f64(value).to_bits(), 0x7f80, |bits| {
            bf16::from_bits(bits).to_f64()
        })
    });
}

fn every_type_gives_the_right_bits_in_every_output(device: Device) {
    fn check<T>(device: &Device, to_f64: impl Fn(T) -> f64)
    where
        T: Element + NcTypeDescriptor + PartialEq + Into<netcdf::AttributeValue>,
    {
        let (folder, stored) = (Folder::new(), noise::<T>(3 * 5 * 203));
        let fill = stored[20];
        let plain = Spec::new(&[3, 5, 203]).with("_FillValue", fill);
        let packed = plain.clone().with("scale_factor", 0.37f64).with("add_offset", -11.3f64);
        for (spec, unpack) in [
            (plain.clone().deflate(&[2, 2, 50]), false),
            (Spec { big_endian: true, ..packed.clone().deflate(&[1, 5, 203]) }, true),
            (Spec { unlimited: false, ..packed }, true),
            (plain.format(Format::Cdf5), false),
        ] {
            let path = spec.write(&folder.join("a.nc"), &stored);
            let exact = |&value: &T| match to_f64(value) {
                _ if value == fill => f64::NAN,
                number if unpack => number * 0.37 - 11.3,
                number => number,
            };
            for series in BOTH_PATHS.map(|reader| open(&path, reader).unwrap()) {
                let raw = load::<T>(&series, "v", Output::Raw, device).unwrap();
                assert!(
                    bytemuck::cast_slice::<T, u8>(&raw) == bytemuck::cast_slice::<T, u8>(&stored),
                    "{}",
                    T::DTYPE
                );
                assert_decodes_to(&series, &stored.iter().map(exact).collect::<Vec<_>>(), device);
            }
        }
    }
    macro_rules! each {
        ($($stored:ty),*) => { $(check::<$stored>(&device, |value| value as f64);)* };
    }
    each!(i8, u8, i16, u16, i32, u32, i64, u64, f32, f64);
}

fn narrowing_rounds_once(device: Device) {
    // Each lies just beside a tie of f16 or bf16, and rounds onto that tie as an f32.
    let nudge = 2f64.powi(-40);
    let ties = [
        1.0 + 2f64.powi(-11),
        1.0 + 3.0 * 2f64.powi(-11),
        1.0 + 2f64.powi(-8),
        65520.0,
        2f64.powi(-25),
    ];
    let stored: Vec<f64> =
        ties.iter().flat_map(|tie| [1.0 - nudge, 1.0, 1.0 + nudge].map(|by| -tie * by)).collect();
    let folder = Folder::new();
    let path = Spec::new(&[stored.len()]).write(&folder.join("a.nc"), &stored);
    assert_decodes_to(&Series::open(path).unwrap(), &stored, &device);
}

/// One step that holds `stored` decodes to `expected`, on both read paths.
#[track_caller]
fn check<T: NcTypeDescriptor + Copy>(
    device: &Device,
    with: impl Fn(Spec) -> Spec,
    stored: &[T],
    expected: &[f32],
) {
    let folder = Folder::new();
    let path = with(Spec::new(&[1, stored.len()])).write(&folder.join("a.nc"), stored);
    for reader in BOTH_PATHS {
        assert_same(
            &load(&open(&path, reader).unwrap(), "v", Output::F32, device).unwrap(),
            expected,
        );
    }
}

fn fills_and_ranges_mask_values(device: Device) {
    let device = &device;
    check(
        device,
        |v| v.with("_FillValue", 0f32),
        &[-2f32, 0.0, 9.96921e36],
        &[-2.0, NAN, 9.96921e36],
    );
    check(device, |v| v, &[1f32, 9.96921e36], &[1.0, NAN]);
    check(device, |v| v, &[-32767i16, -32768], &[NAN, -32768.0]);
    check(device, |v| v, &[255u8], &[255.0]);
    check(device, |v| v.with("missing_value", 1e20f64), &[1e20f32, 2.0], &[NAN, 2.0]);
    check(
        device,
        |v| v.with("missing_value", (1..30).collect::<Vec<i32>>()),
        &[0, 1, 29, 30],
        &[0.0, NAN, NAN, 30.0],
    );
    check(device, |v| v.with("missing_value", "n/a").with("valid_max", 0.5f64), &[1i32], &[1.0]);
    check(
        device,
        |v| v.with("valid_min", 1i16).with("valid_max", 2i16),
        &[0i16, 1, 2, 3],
        &[NAN, 1.0, 2.0, NAN],
    );
    check(device, |v| v.with("valid_range", vec![0i16, 255]), &[-1i8, 120], &[-1.0, 120.0]);
    check(device, |v| v.with("valid_range", vec![0f64, 0.1]), &[0.1f32, 0.11], &[0.1, NAN]);
    let unpacked_range =
        |v: Spec| v.with("scale_factor", -0.5f32).with("valid_range", vec![0f32, 50.0]);
    check(device, unpacked_range, &[1i16, -10, -100, -101], &[NAN, 5.0, 50.0, NAN]);
}

fn unsigned_reinterprets_data_fill_and_range(device: Device) {
    let unsigned = |v: Spec| v.with("_Unsigned", "TRUE");
    let with_range = |v| unsigned(v).with("_FillValue", -1i16).with("valid_range", vec![0i16, -6]);
    check(&device, with_range, &[4i16, -8, -3, -1], &[4.0, 65528.0, NAN, NAN]);
    check(&device, unsigned, &[-1i16, -32767], &[65535.0, 32769.0]);
}

fn packing_computes_in_the_type_of_its_attributes(device: Device) {
    let stored: Vec<i16> = (0..2000).map(|at| at * 13 - 9000).collect();
    let (scale, offset) = (0.001_234_567f32, 273.15f32);
    let in_f32: Vec<f32> = stored.iter().map(|&value| f32::from(value) * scale + offset).collect();
    let fused: Vec<f32> =
        stored.iter().map(|&value| f32::from(value).mul_add(scale, offset)).collect();
    let in_f64: Vec<f32> = stored
        .iter()
        .map(|&v| (f64::from(v) * f64::from(scale) + f64::from(offset)) as f32)
        .collect();
    assert!(in_f32 != fused && in_f32 != in_f64, "these values cannot tell the three apart");
    check(&device, |v| v.with("scale_factor", scale).with("add_offset", offset), &stored, &in_f32);
    check(
        &device,
        |v| v.with("scale_factor", scale).with("add_offset", f64::from(offset)),
        &stored,
        &in_f64,
    );
    check(&device, |v| v.with("scale_factor", 100i16), &[1000i16], &[100_000.0]);
    check(&device, |v| v.with("scale_factor", " 0.5"), &[3i16], &[1.5]);
}

fn each_file_has_its_own_packing(device: Device) {
    let folder = Folder::new();
    let spec = Spec::new(&[1, 2]).with("_FillValue", -1i16);
    spec.clone()
        .format(Format::Cdf2)
        .with("scale_factor", 0.5)
        .write(&folder.join("a.nc"), &[100i16, -1]);
    spec.first_hour(1).with("add_offset", 300.0).write(&folder.join("b.nc"), &[100i16, -1]);
    let series = Series::open(folder.path()).unwrap();
    assert_same(&load(&series, "v", Output::F32, &device).unwrap(), &[50.0, NAN, 400.0, NAN]);
}

fn range_test_can_be_switched_off(device: Device) {
    let folder = Folder::new();
    let spec = Spec::new(&[3]).with("valid_max", 5).with("_FillValue", 9);
    let series =
        Series::builder().valid_range(false).open([spec.write(&folder.join("a.nc"), &[1, 7, 9])]);
    assert_same(&load(&series.unwrap(), "v", Output::F32, &device).unwrap(), &[1.0, 7.0, NAN]);
}

fn sentinel_stands_for_every_kind_of_missing_value(device: Device) {
    let folder = Folder::new();
    let spec = Spec::new(&[1, 5])
        .with("_FillValue", 7f32)
        .with("valid_max", 9f32)
        .with("scale_factor", 2f32);
    let path = spec.write(&folder.join("a.nc"), &[1f32, 7.0, NAN, 10.0, 3.0]);
    let expected = [2f32, -512.0, -512.0, -512.0, 6.0];
    for reader in BOTH_PATHS {
        let builder = GpuBuffer::builder(&open(&path, reader).unwrap()).device(device.clone());
        for (output, bytes) in [
            (Output::F32, expected.map(f32::to_ne_bytes).concat()),
            (Output::F64, expected.map(|value| f64::from(value).to_ne_bytes()).concat()),
            (Output::F16, expected.map(|value| f16::from_f32(value).to_ne_bytes()).concat()),
            (Output::Bf16, expected.map(|value| bf16::from_f32(value).to_ne_bytes()).concat()),
        ] {
            let buffer = builder.clone().output(output).sentinel(-512.0).build().unwrap();
            let handle = buffer.load_file(0, 0).unwrap().handle().unwrap();
            let field = handle.field("v").unwrap();
            assert_eq!(field.to_bytes().unwrap(), bytes, "{output:?}");
            if matches!(output, Output::F32 | Output::F64) {
                let mut reducer = Reducer::new(device.stream().unwrap());
                reducer.start(&field).unwrap();
                let summary = reducer.finish().unwrap()[0];
                assert_eq!(
                    (summary.min(), summary.mean(), summary.missing()),
                    (Some(2.0), Some(4.0), 3)
                );
            }
        }
    }
}

#[test]
fn sentinel_that_does_not_fit_is_refused() {
    let builder = GpuBuffer::builder(&Series::open("data/packed").unwrap()).device(Device::host());
    let build = |output, sentinel| builder.clone().output(output).sentinel(sentinel).build();
    for (output, sentinel) in [
        (Output::F32, 1e39),
        (Output::F32, 1e-60),
        (Output::F16, 1e20),
        (Output::F16, -9999.0),
        (Output::Bf16, -999.0),
        (Output::Raw, 0.0),
    ] {
        assert_refused(build(output, sentinel), &["sentinel"]);
    }
    for (output, sentinel) in [
        (Output::F32, 1e20),
        (Output::F16, 0.0),
        (Output::Bf16, f64::INFINITY),
        (Output::F16, f64::NAN),
    ] {
        build(output, sentinel).unwrap();
    }
}
