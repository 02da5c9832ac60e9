//! Where the cells of two dimensions are drawn, and how they are thinned.

use super::synthetic::{SHADE_IS_VALUE, Synthetic, runs};
use super::{MISSING, NO_CELL};

const NORTH: &[(&str, &str)] = &[("units", "degrees_north")];
const EAST: &[(&str, &str)] = &[("units", "degrees_east")];

/// A map whose values count its cells.
fn map(latitudes: &[f64], longitudes: &[f64]) -> Synthetic {
    Synthetic::new(&[("lat", latitudes.len()), ("lon", longitudes.len())])
        .with("lat", "lat", NORTH, latitudes.to_vec())
        .with("lon", "lon", EAST, longitudes.to_vec())
        .with("v", "lat lon", &[], 0..(latitudes.len() * longitudes.len()) as u32)
}

#[test]
fn uneven_latitudes_and_their_ticks_lie_where_they_belong() {
    // The edges are at 90 and 50 south, at 5 south, and at 45 and 90 north.
    let file = map(&[-90.0, -10.0, 0.0, 90.0], &[90.0, 270.0]);
    let drawn = file.draw(&format!("--size 360 {SHADE_IS_VALUE}"));
    assert_eq!(runs(&drawn.column(0)), [(6, 45), (4, 50), (2, 45), (0, 40)]);
    assert_eq!(runs(&drawn.plot[0]), [(6, 180), (7, 180)]);
    assert_eq!(drawn.ticks_up(), [30, 90, 150]);
    assert_eq!(drawn.ticks_across(), [0, 90, 180, 270, 359]);
}

#[test]
fn bounds_place_the_edges_and_leave_gaps() {
    let file = Synthetic::new(&[("lat", 3), ("lon", 2), ("two", 2)])
        .with("lat", "lat", &[NORTH[0], ("bounds", "edges")], [80, 30, 10])
        .with("edges", "lat two", &[], [90, 70, 50, 15, 15, 0])
        .with("v", "lat lon", &[], 0..6);
    let drawn = file.draw(&format!("--size 2x90 {SHADE_IS_VALUE}"));
    assert_eq!(runs(&drawn.column(0)), [(0, 20), (NO_CELL, 20), (2, 35), (4, 15)]);
}

#[test]
fn a_region_across_the_seam_is_in_one_piece() {
    for (longitudes, expected) in [
        ([350.0, 355.0, 0.0, 5.0], [0, 1, 2, 3]),
        ([0.0, 5.0, 350.0, 355.0], [2, 3, 0, 1]),
        ([-172.5, -177.5, 177.5, 172.5], [3, 2, 1, 0]),
    ] {
        let drawn = map(&[0.0], &longitudes).draw(&format!("--size 4x1 {SHADE_IS_VALUE}"));
        assert_eq!(drawn.plot, [expected], "{longitudes:?}");
    }
}

#[test]
fn a_strided_selection_has_no_gaps() {
    let file = map(&[0.0], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    let drawn = file.draw(&format!("--select lon=::2 --size 60x1 {SHADE_IS_VALUE}"));
    assert_eq!(runs(&drawn.plot[0]), [(0, 20), (2, 20), (4, 20)]);
}

#[test]
fn a_section_has_the_ground_below_and_the_sea_surface_above() {
    // Each case gives the level that belongs at the top.
    for (name, attribute, levels, top) in [
        ("lev", ("units", "hPa"), [1000, 500], 1),
        ("lev", ("units", "Pa"), [500, 1000], 0),
        ("lev", ("positive", "down"), [5, 15], 0),
        ("lev", ("positive", "up"), [5, 15], 1),
        ("depth", ("units", "m"), [5, 15], 0),
        ("depth", ("units", "m"), [-5, -15], 0),
        ("height", ("units", "m"), [5, 15], 1),
    ] {
        let file = Synthetic::new(&[(name, 2), ("lat", 2), ("lon", 2)])
            .with(name, name, &[attribute], levels)
            .with("lat", "lat", NORTH, [10, -10])
            .with("v", &format!("{name} lat lon"), &[], 0..8);
        let row = |level: u8| [4 * level + 3, 4 * level + 1];
        let drawn = file.draw(&format!("--select lon=1:2 --size 2x2 {SHADE_IS_VALUE}"));
        assert_eq!(drawn.plot, [row(top), row(1 - top)], "{name} {attribute:?}");
        assert!(drawn.stdout.contains("v, lon index 1;"), "{}", drawn.stdout);
    }
}

#[test]
fn a_plain_array_is_drawn_as_it_is_printed_or_along_the_axes_asked_for() {
    let file = Synthetic::new(&[("a", 2), ("b", 2), ("c", 3)]).with("v", "a b c", &[], 0..12);
    let plot = |options: &str| file.draw(&format!("{options} {SHADE_IS_VALUE}")).plot;
    assert_eq!(plot("--size 3"), [[0, 1, 2], [3, 4, 5]]);
    assert_eq!(plot("--size 3 --axes a,c --select b=1:"), [[3, 9], [4, 10], [5, 11]]);
}

#[test]
fn a_coordinate_that_places_nothing_gives_way_to_indices() {
    for longitudes in [[0.0; 3], [2.0, f64::NAN, 0.0], [1e308, 0.0, -1e308]] {
        let drawn = map(&[0.0], &longitudes).draw(&format!("--size 3x1 {SHADE_IS_VALUE}"));
        assert_eq!(drawn.plot, [[0, 1, 2]]);
    }
}

/// 100 x 100 cells of `rest`, with 200 in the first and 0 in the last.
fn two_lone_values(rest: f64) -> Synthetic {
    let mut values = vec![rest; 10_000];
    values[0] = 200.0;
    values[9999] = 0.0;
    Synthetic::new(&[("a", 100), ("b", 100)]).with("v", "a b", &[], values)
}

#[test]
fn thinning_keeps_a_lone_value() {
    let options = format!("--size 2 {SHADE_IS_VALUE}");
    let among_missing = two_lone_values(f64::NAN);
    for rule in ["extreme", "mean"] {
        let drawn = among_missing.draw(&format!("{options} --thin {rule}"));
        assert_eq!(drawn.plot, [[200, MISSING], [MISSING, 0]]);
        assert!(drawn.stdout.contains(&format!("{rule} of up to 2500 values per pixel")));
    }
    let among_others = two_lone_values(50.0);
    assert_eq!(among_others.draw(&options).plot, [[200, 50], [50, 0]]);
    assert_eq!(among_others.draw(&format!("{options} --thin mean")).plot, [[50, 50], [50, 50]]);
}

#[test]
fn values_too_few_to_see_are_enlarged() {
    let drawn = two_lone_values(f64::NAN).draw(&format!("--size 100 {SHADE_IS_VALUE}"));
    assert_eq!([200, 0, MISSING].map(|colour| drawn.count(colour)), [4, 4, 9992]);
}
