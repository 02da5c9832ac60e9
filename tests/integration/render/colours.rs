//! Colour maps, their ranges, and the frame rate.

use super::synthetic::{Drawn, Synthetic};
use super::{HIGHEST, MISSING};

fn row(values: &[f64]) -> Synthetic {
    Synthetic::new(&[("y", 1), ("x", values.len())]).with("v", "y x", &[], values.to_vec())
}

/// With one pixel for each value.
fn draw(values: &[f64], options: &str) -> Drawn {
    row(values).draw(&format!("--size {}x1 {options}", values.len()))
}

#[test]
fn a_centred_range_is_symmetric_and_runs_from_blue_to_red() {
    let drawn = draw(&[-1.0, 0.0, 4.0], "--centre 0");
    assert_eq!(drawn.plot, [[94, 126, HIGHEST]]);
    assert!(drawn.stdout.contains("colours from -4.00000 to 4.00000"));
    assert_eq!(drawn.palette[..3], colorous::RED_BLUE.eval_continuous(1.0).as_array());
    let magma = draw(&[0.0, 1.0], "--centre 0 --colours magma").palette;
    assert_eq!(magma[..3], colorous::MAGMA.eval_continuous(0.0).as_array());
}

#[test]
fn a_logarithmic_range_covers_the_positive_values() {
    let values = [-1.0, 0.0, 0.01, 0.1, 1.0, 10.0, f64::NAN];
    assert_eq!(draw(&values, "--log").plot, [[0, 0, 0, 84, 168, HIGHEST, MISSING]]);
    assert_eq!(draw(&values, "--log --centre 1").plot, [[0, 0, 0, 63, 126, 189, MISSING]]);
    let (status, _, stderr) = row(&[-1.0, 0.0]).run("a.png", "--log");
    assert!(status == 1 && stderr.contains("a.nc: v cannot be drawn: --log needs"), "{stderr}");
}

#[test]
fn percentiles_leave_outliers_beyond_the_arrows() {
    let mut values: Vec<f64> = (0..=100).map(f64::from).collect();
    values[100] = 1e20;
    let whole = draw(&values, "");
    let clipped = draw(&values, "--percentiles 0:90");
    assert!(clipped.stdout.contains("colours from 0 to 90.0000"), "{}", clipped.stdout);
    assert_eq!([0, 45, 100].map(|x| clipped.plot[0][x]), [0, 126, HIGHEST]);
    let arrow = |shade| clipped.count_in_legend(shade) - whole.count_in_legend(shade);
    assert_eq!([arrow(0), arrow(HIGHEST)], [0, 49]);
}

#[test]
fn equal_percentiles_give_way_to_the_whole_range() {
    let drawn = draw(&[0.0, 0.0, 0.0, 0.0, 8.0], "--percentiles 10:60");
    assert!(
        drawn.stdout.contains("from 0 to 8.0") && drawn.stderr.contains("both percentiles are 0")
    );
}

#[test]
fn infinite_and_extreme_values_leave_the_rest_their_colours() {
    let infinite = [f64::NEG_INFINITY, 0.0, 1.0, 2.0, f64::INFINITY];
    assert_eq!(draw(&infinite, "").plot, [[0, 0, 126, HIGHEST, HIGHEST]]);
    assert_eq!(draw(&[f64::MIN, 0.0, f64::MAX], "--centre 1").plot, [[0, 126, HIGHEST]]);
}

#[test]
fn the_frame_rate_sets_the_delay() {
    let file = Synthetic::new(&[("time", 1), ("y", 1), ("x", 2)]).with("v", "time y x", &[], 0..2);
    let delay = |options: &str| file.animate(&format!("--size 8 {options}"))[0].1;
    assert_eq!(["", "--fps 25", "--fps 0.5"].map(delay), [12, 4, 200]);
}
