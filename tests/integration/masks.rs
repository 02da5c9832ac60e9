//! Missing values and valid ranges as files really state them, and the warning about a range.

use ncfeed::{Device, Output};
use netcdf::NcTypeDescriptor;

use crate::support::{
    BOTH_PATHS, Folder, Format, Spec, assert_same, load, on_both_back_ends, open,
};

const NAN: f32 = f32::NAN;

on_both_back_ends!(
    missing_value_may_be_text,
    reversed_range_is_put_in_order,
    range_of_the_unpacked_type_is_in_unpacked_units,
    #[cfg(feature = "cli")]
    range_that_empties_a_frame_is_warned_of_once,
    #[cfg(feature = "cli")]
    frame_that_has_a_value_or_only_fills_is_not_warned_of,
);

/// One step that holds `stored` decodes to `expected`, in both formats and on both read paths.
#[track_caller]
fn check<T: NcTypeDescriptor + Copy>(
    device: &Device,
    with: impl Fn(Spec) -> Spec,
    stored: &[T],
    expected: &[f32],
) {
    let folder = Folder::new();
    for format in [Format::Cdf5, Format::Netcdf4] {
        let spec = with(Spec::new(&[1, stored.len()]).format(format));
        let path = spec.write(&folder.join("a.nc"), stored);
        for reader in BOTH_PATHS {
            let series = open(&path, reader).unwrap();
            assert_same(&load(&series, "v", Output::F32, device).unwrap(), expected);
        }
    }
}

fn missing_value_may_be_text(device: Device) {
    let missing = |text: &'static str| move |v: Spec| v.with("missing_value", text);
    for text in ["-99.9f", "-99.9", " -9.99E+01 ", "-9.99D1", "NaN, -99.9", "[-99.9]"] {
        check(&device, missing(text), &[1.5f32, -99.9], &[1.5, NAN]);
    }
    check(&device, missing("1.e+20f"), &[1e20, 1e20f32.into(), 2f64], &[NAN, NAN, 2.0]);
    check(&device, missing("-999s -888."), &[-999i16, 1, -888, -32767], &[NAN, 1.0, NAN, NAN]);
    let odd = (1i64 << 53) + 1;
    check(&device, missing("9007199254740993LL"), &[odd, odd - 1], &[NAN, odd as f32]);
    check(&device, |v| missing("255")(v).with("_Unsigned", "true"), &[-1i8, -2], &[NAN, 254.0]);
    check(&device, |v| missing("-1")(v).with("scale_factor", 0.5), &[-1i16, -2], &[NAN, -1.0]);
    for text in ["none", "", "1 or less", "1.5", "f"] {
        check(&device, missing(text), &[0i16, 1], &[0.0, 1.0]);
    }
}

fn reversed_range_is_put_in_order(device: Device) {
    let inside = [NAN, -5.0, 5.0, NAN];
    check(&device, |v| v.with("valid_range", vec![5f32, -5.0]), &[-6f32, -5.0, 5.0, 6.0], &inside);
    let apart = |v: Spec| v.with("valid_min", 5i16).with("valid_max", -5i16);
    check(&device, apart, &[-6i16, -5, 5, 6], &inside);
    let packed = |scale: f32| {
        move |v: Spec| v.with("scale_factor", scale).with("valid_range", vec![5f32, -5.0])
    };
    check(&device, packed(0.5), &[-11i16, -10, 10, 11], &inside);
    check(&device, packed(-0.5), &[11i16, 10, -10, -11], &inside);
    check(&device, |v| v.with("valid_range", vec![0i8, -2]), &[0i8, 7, -1], &[NAN; 3]);
    let unsigned = |v: Spec| v.with("_Unsigned", "true").with("valid_range", vec![-6i8, 1]);
    check(&device, unsigned, &[0i8, 1, -6, -5], &[NAN, 1.0, 250.0, NAN]);
}

fn range_of_the_unpacked_type_is_in_unpacked_units(device: Device) {
    let offset = |v: Spec| v.with("add_offset", 32768i32).with("valid_range", vec![1i32, 1000]);
    check(&device, offset, &[-32768i16, -32648, -31768, -31767], &[NAN, 120.0, 1000.0, NAN]);
    let tens = |v: Spec| v.with("scale_factor", 10i32).with("valid_range", vec![4i32, 96]);
    check(&device, tens, &[0i8, 1, 9, 10], &[NAN, 10.0, 90.0, NAN]);

    // A range of the stored type, of neither type, or of Python's default types is in stored units.
    let floats = |v: Spec| v.with("scale_factor", 0.25f64).with("valid_max", 8f64);
    check(&device, floats, &[8f32, 8.5], &[2.0, NAN]);
    let integers = |v: Spec| v.with("scale_factor", 10i64).with("valid_max", 20i64);
    check(&device, integers, &[20i16, 21], &[200.0, NAN]);
    let stored = |v: Spec| v.with("scale_factor", 10i16).with("valid_max", 20i16);
    check(&device, stored, &[20i16, 21], &[200.0, NAN]);
    let neither = |v: Spec| v.with("scale_factor", 10f32).with("valid_max", 20i32);
    check(&device, neither, &[20i16, 21], &[200.0, NAN]);
}

/// Ways to store 40 frames, so that an upload holds many frames, or a part of each.
#[cfg(feature = "cli")]
fn layouts() -> [Spec; 4] {
    [
        Spec::new(&[40, 4, 8]).format(Format::Cdf2),
        Spec { unlimited: false, ..Spec::new(&[40, 3, 5]) },
        Spec::new(&[40, 7, 9]).deflate(&[16, 2, 4]),
        Spec::new(&[40, 160, 400]).deflate(&[40, 40, 400]),
    ]
}

/// The warnings of a command that reads `spec`'s frames: those that `change` does not alter are all 1.
#[cfg(feature = "cli")]
fn warnings(device: &Device, spec: Spec, change: impl Fn(&mut [&mut [f32]])) -> Vec<Vec<String>> {
    let folder = Folder::new();
    let mut stored = vec![1f32; spec.shape.iter().product()];
    change(&mut stored.chunks_mut(spec.shape[1] * spec.shape[2]).collect::<Vec<_>>());
    let spec = spec.with("_FillValue", -9f32).with("valid_range", vec![0f32, 2.0]);
    let path = spec.write(&folder.join("a.nc"), &stored);
    let run = |options| {
        let line = format!("stats {} --var v --device {device} {options}", path.display());
        let (status, _, stderr) = crate::support::cli::run(&line);
        assert_eq!(status, 0, "{stderr}");
        stderr.lines().filter(|line| line.contains("valid range")).map(String::from).collect()
    };
    ["--inflate cpu", "--inflate gpu", "--no-valid-range"].map(run).into()
}

#[cfg(feature = "cli")]
fn range_that_empties_a_frame_is_warned_of_once(device: Device) {
    for spec in layouts() {
        let found = warnings(&device, spec, |frames| {
            frames[17].fill(-9.0);
            frames[17][5] = 3.0;
            frames[38].fill(-1.0);
        });
        assert_eq!(found.iter().map(Vec::len).collect::<Vec<_>>(), [1, 1, 0], "{found:?}");
        assert!(found[0][0].contains("a.nc: v ") && found[0][0].contains("--no-valid-range"));
    }
    let among_nans = warnings(&device, Spec::new(&[3, 1, 4]), |frames| {
        frames[1].copy_from_slice(&[NAN, -9.0, 7.0, NAN]);
    });
    assert_eq!(among_nans[0].len(), 1);
}

#[cfg(feature = "cli")]
fn frame_that_has_a_value_or_only_fills_is_not_warned_of(device: Device) {
    for spec in layouts() {
        let found = warnings(&device, spec, |frames| {
            frames[3].fill(-9.0);
            frames[4].fill(NAN);
            frames[5][1..].fill(3.0);
            frames[6].split_last_mut().unwrap().1.fill(3.0);
            frames[7].fill(-9.0);
        });
        assert_eq!(found.concat(), [""; 0]);
    }
}
