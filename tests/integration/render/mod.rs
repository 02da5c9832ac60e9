//! `ncfeed render`, and the library's painter.

mod colours;
mod grids;
mod meshes;
mod synthetic;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use ncfeed::ops::{Painter, Side};
use ncfeed::{Device, Frames, Output, Series};

use crate::support::cli::run;
use crate::support::{Folder, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(colours_divide_the_range_evenly, north_is_up_however_the_file_is_laid_out);

/// Places in the command's palette.
const HIGHEST: u8 = 252;
const MISSING: u8 = 253;
const NO_CELL: u8 = 254;
const INK: u8 = 255;

fn colours_divide_the_range_evenly(device: Device) {
    let folder = Folder::new();
    let values = [-5.0, 0.0, 0.99, 1.0, 3.99, 4.0, f32::INFINITY, f32::NAN];
    let series = Series::open(Spec::new(&[1, 2, 4]).write(&folder.join("a.nc"), &values)).unwrap();
    let builder = Frames::builder(&series).device(device.clone());
    for builder in [builder.clone(), builder.output(Output::F64).sentinel(2.0)] {
        let window = builder.build().unwrap().next().unwrap().unwrap();
        let field = window[0].field("v").unwrap();
        let paint = |across, down| {
            Painter::new(device.stream()?, across, down, 4)?.paint(&field, 0.0..=4.0)
        };
        assert_eq!(paint(Side::new(1, 4), Side::new(0, 2)).unwrap(), [0, 0, 0, 1, 3, 3, 3, 4]);
        // Turned, enlarged across and thinned down.
        assert_eq!(
            paint(Side::new(0, 4).flipped(true), Side::new(1, 2)).unwrap(),
            [3, 3, 0, 0, 4, 4, 1, 1]
        );
        assert_refused(paint(Side::new(2, 4), Side::new(0, 2)), &["lacks the plane"]);
        assert_refused(paint(Side::new(0, 4), Side::new(0, 2)), &["two dimensions"]);
    }
}

/// The map's corners, from the top left in reading order.
fn corners(pixels: &[u8], width: usize) -> [u8; 4] {
    let (top, bottom) = (48, pixels.len() / width - 75);
    let row =
        |at: usize| pixels[at * width..][..width].iter().copied().filter(|&pixel| pixel <= MISSING);
    [row(top).next(), row(top).next_back(), row(bottom).next(), row(bottom).next_back()]
        .map(Option::unwrap)
}

fn png_corners(path: &Path) -> [u8; 4] {
    let mut reader =
        png::Decoder::new(BufReader::new(File::open(path).unwrap())).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width;
    corners(&pixels, width as usize)
}

fn north_is_up_however_the_file_is_laid_out(device: Device) {
    // North-west 3, north-east missing, south-west 0 and south-east 1.
    let value = |north: bool, east: bool| {
        [[0.0, 1.0], [3.0, f32::NAN]][usize::from(north)][usize::from(east)]
    };
    for layout in 0..16 {
        let [lon_first, lat_falls, lon_falls, is_curvilinear] =
            [1, 2, 4, 8].map(|bit| layout & bit != 0);
        let points = (0..4).map(|at| if lon_first { (at % 2, at / 2) } else { (at / 2, at % 2) });
        let points: Vec<_> = points
            .map(|(row, column)| ((row == 1) != lat_falls, (column == 1) != lon_falls))
            .collect();

        // The names of the dimensions tell nothing, or mislead.
        let folder = Folder::new();
        let mut file = netcdf::create(folder.join("a.nc")).unwrap();
        let names = if lon_first { ["y", "x"] } else { ["a", "b"] };
        for name in names {
            file.add_dimension(name, 2).unwrap();
        }
        for (is_lat, units, falls) in
            [(true, "degrees_north", lat_falls), (false, "degrees_east", lon_falls)]
        {
            let (along, line) = (
                names[usize::from(is_lat == lon_first)],
                if falls { [1.0, 0.0] } else { [0.0, 1.0] },
            );
            let plane: Vec<f64> = points
                .iter()
                .map(|&(north, east)| f64::from(if is_lat { north } else { east }))
                .collect();
            let (name, dimensions, values) = if is_curvilinear {
                (units, &names[..], &plane[..])
            } else {
                (along, &[along][..], &line[..])
            };
            let mut coordinate = file.add_variable::<f64>(name, dimensions).unwrap();
            coordinate.put_attribute("units", units).unwrap();
            coordinate.put_values(values, ..).unwrap();
        }
        let mut v = file.add_variable::<f32>("v", &names).unwrap();
        v.put_attribute("coordinates", "degrees_north degrees_east").unwrap();
        v.put_values(
            &points.iter().map(|&(north, east)| value(north, east)).collect::<Vec<_>>(),
            ..,
        )
        .unwrap();
        drop(file);

        let (path, out) = (folder.path().display(), folder.join("a.png"));
        let (status, _, stderr) =
            run(&format!("render {path}/a.nc --device {device} --size 64 --out {}", out.display()));
        assert_eq!((status, &*stderr), (0, ""));
        assert_eq!(png_corners(&out), [HIGHEST, MISSING, 0, 84], "layout {layout}");
    }
}

#[test]
fn a_gif_has_every_step_in_one_range_of_colours() {
    let folder = Folder::new();
    Spec::at(0..3).write_in(&folder, "a.nc");
    let first_points = |options: &str| {
        let out = folder.join("a.gif");
        let (status, stdout, _) = run(&format!(
            "render {} --device host --out {} {options}",
            folder.join("a.nc").display(),
            out.display()
        ));
        assert!(status == 0 && stdout.contains("3 steps from 2020-01-01T00:00:00"), "{stdout}");
        let pictures =
            gif::DecodeOptions::new().read_info(File::open(out).unwrap()).unwrap().into_iter();
        pictures
            .map(|own| own.map(|own| corners(&own.buffer, own.width.into())[2]).unwrap())
            .collect::<Vec<_>>()
    };
    // The values there are 0, 100 and 200, and the greatest of all is 231.
    assert_eq!(first_points(""), [0, 109, 219]);
    assert_eq!(first_points("--range -100:100"), [126, HIGHEST, HIGHEST]);
}

#[test]
fn the_level_that_is_drawn_is_told() {
    let folder = Folder::new();
    let told = |options: &str| {
        run(&format!(
            "render data/storm --var T --device host --out {} {options}",
            folder.join("a.png").display()
        ))
        .1
    };
    assert!(
        told("").contains("T, lev 1000 hPa (index 0); 2020-08-01T01:30:00, the first of 29 steps")
    );
    assert!(
        told("--select lev=-2: --steps 9:10")
            .contains("T, lev 500 hPa (index 4); 2020-08-02T04:30:00; colours from 2")
    );
}

#[test]
fn what_cannot_be_drawn_is_refused_and_nothing_is_written() {
    let (folder, out) = (Folder::new(), Folder::new());
    Spec::new(&[1, 8]).dimensions(["time", "cell"]).write_in(&folder, "a.nc");
    let mesh = folder.join("a.nc").display().to_string();
    for (input, name, status, words) in [
        (&*mesh, "a.png", 1, "a.nc: v cannot be drawn: its frame (cell 8) is no 2-D grid"),
        ("data/storm --var lat", "a.png", 1, "no 2-D grid"),
        ("data/storm --var T --select lev=0:0", "a.png", 1, "(lev 0, lat 37, lon 48)"),
        ("data/packed --steps 0:0", "a.gif", 1, "no step is selected"),
        ("data/packed", "a.jpg", 2, ".png or .gif"),
        ("data/packed --range 2:1", "a.png", 2, "low end must come first"),
        ("data/packed --range 0:1 --log", "a.png", 2, "must be above 0"),
        ("data/packed --centre nan", "a.png", 2, "must be finite"),
        ("data/packed --percentiles 2:101", "a.png", 2, "between 0 and 100"),
        ("data/packed --percentiles 2:98 --range 0:1", "a.png", 2, "cannot be used with"),
        ("data/packed --size 0x9", "a.png", 2, "1 to 4096 pixels"),
        ("data/packed --fps 0", "a.gif", 2, "0.01 to 50"),
        ("data/storm --var T --axes lat,lat", "a.png", 2, "two different dimensions"),
        ("data/storm --var T --axes lat,z", "a.png", 2, "frames have (lev 6, lat 37, lon 48)"),
    ] {
        let (found, _, stderr) =
            run(&format!("render {input} --device host --out {}", out.join(name).display()));
        assert!(found == status && stderr.contains(words), "{input}: {found} {stderr}");
    }
    assert_eq!(std::fs::read_dir(out.path()).unwrap().count(), 0);
}
