//! Where cells that have their own centres are drawn.

use super::NO_CELL;
use super::synthetic::{SHADE_IS_VALUE, Synthetic};
use crate::support::Random;

const NORTH: &[(&str, &str)] = &[("units", "degrees_north")];
const EAST: &[(&str, &str)] = &[("units", "degrees_east")];
const LINKED: &[(&str, &str)] = &[("coordinates", "east north")];

/// Longitudes from -180 and latitudes, in degrees, of points that cover the Earth evenly.
fn spiral(count: u32) -> (Vec<f64>, Vec<f64>) {
    let point = |index: u32| {
        let sine = (2.0 * f64::from(index) + 1.0) / f64::from(count) - 1.0;
        (f64::from(index) * 137.507_764 % 360.0 - 180.0, sine.asin().to_degrees())
    };
    (0..count).map(point).unzip()
}

fn mesh(longitudes: &[f64], latitudes: &[f64]) -> Synthetic {
    Synthetic::new(&[("cell", longitudes.len())])
        .with("east", "cell", EAST, longitudes.to_vec())
        .with("north", "cell", NORTH, latitudes.to_vec())
        .with("v", "cell", LINKED, 0..longitudes.len() as u32)
}

#[test]
fn each_pixel_of_a_global_mesh_shows_the_nearest_cell_on_the_sphere() {
    let (longitudes, latitudes) = spiral(200);
    let drawn = mesh(&longitudes, &latitudes).draw(&format!("--size 120x60 {SHADE_IS_VALUE}"));
    let [east, north] = [&longitudes, &latitudes]
        .map(|degrees| degrees.iter().map(|angle| angle.to_radians()).collect::<Vec<_>>());
    for (y, row) in drawn.plot.iter().enumerate() {
        for (x, &shade) in row.iter().enumerate() {
            let longitude = (3.0 * x as f64 - 178.5).to_radians();
            let latitude = (88.5 - 3.0 * y as f64).to_radians();
            let cosine = |cell: usize| {
                latitude.sin() * north[cell].sin()
                    + latitude.cos() * north[cell].cos() * (longitude - east[cell]).cos()
            };
            let nearest = (0..200).map(cosine).fold(-1.0, f64::max);
            assert!(shade < 200 && cosine(shade.into()) > nearest - 1e-12, "{x}, {y}: {shade}");
        }
    }
}

#[test]
fn centres_are_found_by_each_convention() {
    let (longitudes, latitudes) = spiral(50);
    let radians =
        |degrees: &[f64]| degrees.iter().map(|angle| angle.to_radians()).collect::<Vec<_>>();
    let in_radians = Synthetic::new(&[("cell", 50)])
        .with(
            "east",
            "cell",
            &[("standard_name", "longitude"), ("units", "radian")],
            radians(&longitudes),
        )
        .with(
            "north",
            "cell",
            &[("standard_name", "latitude"), ("units", "radian")],
            radians(&latitudes),
        )
        .with("v", "cell", LINKED, 0..50);
    let mpas = Synthetic::new(&[("nCells", 50), ("level", 2)])
        .with("lonCell", "nCells", &[], radians(&longitudes))
        .with("latCell", "nCells", &[], radians(&latitudes))
        .with("v", "nCells level", &[], (0..50).flat_map(|cell| [cell, 99]));
    let ugrid = Synthetic::new(&[("face", 50)])
        .with("unrelated", "face", EAST, [0; 50])
        .with("east", "face", EAST, longitudes.clone())
        .with("north", "face", NORTH, latitudes.clone())
        .with("topology", "", &[("face_coordinates", "east north")], [0])
        .with("v", "face", &[("mesh", "topology"), ("location", "face")], 0..50);
    let plot = |file: Synthetic| file.draw(&format!("--size 61x31 {SHADE_IS_VALUE}")).plot;
    let expected = plot(mesh(&longitudes, &latitudes));
    assert_eq!([in_radians, mpas, ugrid].map(plot), [(); 3].map(|()| expected.clone()));
}

#[test]
fn a_hole_in_a_projected_mesh_stays_empty() {
    let is_water = |&(x, y): &(u32, u32)| !((4..11).contains(&x) && (4..11).contains(&y));
    let (x, y): (Vec<u32>, Vec<u32>) =
        (0..225).map(|cell| (cell % 15, cell / 15)).filter(is_water).unzip();
    let file = Synthetic::new(&[("cell", x.len())])
        .with("east", "cell", &[("standard_name", "projection_x_coordinate")], x)
        // The standard name outranks a wrong axis.
        .with(
            "north",
            "cell",
            &[("standard_name", "projection_y_coordinate"), ("axis", "x")],
            y.clone(),
        )
        .with("v", "cell", LINKED, y);
    let mut column = file.draw(&format!("--size 160 {SHADE_IS_VALUE}")).column(80);
    column.dedup();
    assert_eq!(
        column[column.iter().position(|&shade| shade == 14).unwrap()..][..9],
        [14, 13, 12, 11, NO_CELL, 3, 2, 1, 0]
    );
}

#[test]
fn stations_are_dots_and_those_without_a_place_are_counted() {
    let mut random = Random(1);
    let mut degrees = || (0..40).map(|_| random.below(2000) as f64 / 100.0).collect::<Vec<_>>();
    let [mut longitudes, mut latitudes] = [degrees(), degrees()];
    longitudes[0] = f64::NAN;
    latitudes[1] = -999.0;
    let drawn = mesh(&longitudes, &latitudes).draw(&format!("--size 300 {SHADE_IS_VALUE}"));
    assert!(drawn.stderr.contains("2 of 40 cells have no valid centre"), "{}", drawn.stderr);
    assert_eq!(drawn.count(0) + drawn.count(1), 0);
    assert!((2..40).all(|station| (1..40).contains(&drawn.count(station))));

    let (status, _, stderr) = mesh(&[f64::NAN; 2], &[0.0; 2]).run("a.png", "");
    assert!(
        status == 1 && stderr.contains("east and north give none of its cells a place"),
        "{stderr}"
    );
}

#[test]
fn selected_stations_are_mapped_or_drawn_against_the_levels() {
    let file = Synthetic::new(&[("lat", 2), ("lon", 2), ("lev", 3)])
        .with("lat", "lat", NORTH, [0, 10])
        .with("lon", "lon", EAST, [0, 10])
        .with("lev", "lev", &[("units", "hPa")], [100, 200, 300])
        .with("v", "lat lon lev", &[], 1..13);
    let options = format!("-p 0,0 -p 10,10 --size 60x60 {SHADE_IS_VALUE}");
    let map = file.draw(&options);
    let row_of = |shade| map.plot.iter().position(|row| row.contains(&shade));
    assert!(map.stdout.contains("lev 100 hPa") && row_of(10).unwrap() < row_of(1).unwrap());
    let mut column = file.draw(&format!("{options} --axes station,lev")).column(50);
    column.dedup();
    assert_eq!(column, [10, 11, 12]);
}

#[test]
fn every_tile_is_drawn_where_its_cells_lie() {
    // Two tiles of 2 x 2 cells, of which the second lies to the west, across the date line.
    let file = Synthetic::new(&[("tile", 2), ("y", 2), ("x", 2)])
        .with("x", "x", EAST, [0, 1])
        .with("y", "y", NORTH, [0, 1])
        .with("east", "tile y x", EAST, [-179, -177, -179, -177, 177, 179, 177, 179])
        .with("north", "tile y x", NORTH, [0, 0, 2, 2, 0, 0, 2, 2])
        .with("v", "tile y x", LINKED, 0..8);
    let mut rows = file.draw(&format!("--size 80 {SHADE_IS_VALUE}")).plot;
    for row in &mut rows {
        row.retain(|&shade| shade != NO_CELL);
        row.dedup();
    }
    rows.dedup();
    assert_eq!(rows, [[6, 7, 2, 3], [4, 5, 0, 1]]);
}

#[test]
fn an_animation_follows_centres_that_move() {
    let file = Synthetic::new(&[("time", 2), ("y", 2), ("x", 2)])
        .with("east", "time y x", EAST, [0, 1, 0, 1, 11, 10, 11, 10])
        .with("north", "time y x", NORTH, [0, 0, 1, 1, 0, 0, 1, 1])
        .with("v", "time y x", LINKED, 0..8);
    let pictures = file.animate(&format!("--size 20 {SHADE_IS_VALUE}"));
    let top_left: Vec<u8> = pictures.iter().map(|(plot, _)| plot[5][5]).collect();
    assert_eq!(top_left, [2, 7]);
}
