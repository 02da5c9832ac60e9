//! What the viewer draws. Without a GPU, a software driver draws it.

use ncfeed::Device;
use ncfeed_viewer::offscreen::Offscreen;

use crate::storm;

const SIZE: [u32; 2] = [240, 216];
/// The pixels above the sliders.
const VOLUME_PIXELS: usize = 240 * 150;

fn open(device: &Device) -> Offscreen {
    let mut offscreen = Offscreen::new(storm(device).build().unwrap(), "U", SIZE).unwrap();
    offscreen.viewer.player.is_playing = false;
    offscreen
}

fn volume_pixels(offscreen: &Offscreen) -> Vec<[u8; 4]> {
    offscreen.pixels().unwrap().as_chunks().0[..VOLUME_PIXELS].into()
}

fn picture_of(offscreen: &mut Offscreen, step: usize) -> Vec<[u8; 4]> {
    offscreen.viewer.player.seek(step).unwrap();
    offscreen.wait_for_step().unwrap();
    volume_pixels(offscreen)
}

fn lightness(pixel: [u8; 4]) -> u32 {
    pixel[..3].iter().copied().map(u32::from).sum()
}

/// Seen from above and cut down to its floor, the picture is a map of the lowest level, with north at the top.
#[test]
fn the_floor_shows_each_value_where_it_lies() {
    let device = Device::auto().unwrap();
    let mut offscreen = open(&device);
    offscreen.viewer.controls.angles = [0.0, std::f32::consts::FRAC_PI_2];
    offscreen.viewer.controls.level = 0.0;
    for step in [0, 17] {
        let picture = picture_of(&mut offscreen, step);
        let window = storm(&Device::host()).build().unwrap().nth(step).unwrap().unwrap();
        let values = window[0].field("U").unwrap().to_vec::<f32>().unwrap();
        // The map is centred, and its width is the picture's height over 0.95.
        let pixel_of = |point: usize| {
            let width = 150.0 / 0.95;
            let x = 120.0 + width * ((point % 48) as f32 / 47.0 - 0.5);
            let y = 75.0 - width * 37.0 / 48.0 * ((point / 48) as f32 / 36.0 - 0.5);
            picture[y as usize * 240 + x as usize]
        };
        let inner = (48..36 * 48).filter(|point| (1..47).contains(&(point % 48)));
        let (missing, mut present): (Vec<_>, Vec<_>) =
            inner.partition(|&point| values[point].is_nan());
        assert!(!missing.is_empty() && missing.iter().all(|&point| pixel_of(point) == picture[0]));

        present.retain(|&point| pixel_of(point) != picture[0]);
        present.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
        assert!(present.len() > 1400);
        let [least, median, greatest] = [0, present.len() / 2, present.len() - 1]
            .map(|rank| lightness(pixel_of(present[rank])));
        assert!(least + 50 < median && median + 50 < greatest, "{least}, {median}, {greatest}");
    }
}

#[test]
fn a_step_has_one_picture_whether_it_is_played_or_scrubbed_to() {
    let mut offscreen = open(&Device::auto().unwrap());
    offscreen.viewer.player.is_playing = true;
    let mut played = vec![volume_pixels(&offscreen)];
    for _ in 1..12 {
        offscreen.wait_for_step().unwrap();
        played.push(volume_pixels(&offscreen));
    }
    assert!(played.windows(2).all(|pair| pair[0] != pair[1]));

    offscreen.viewer.player.is_playing = false;
    for step in (4..28).rev() {
        offscreen.viewer.player.seek(step).unwrap();
        offscreen.viewer.tick().unwrap();
    }
    assert!(picture_of(&mut offscreen, 3) == played[3]);
    assert!(!offscreen.viewer.tick().unwrap());
}

#[test]
fn the_level_slider_lowers_the_volume_and_the_colour_range_lightens_it() {
    let mut offscreen = open(&Device::auto().unwrap());
    let covered =
        |picture: &[[u8; 4]]| picture.iter().filter(|&pixel| *pixel != picture[0]).count();
    let light = |picture: &[[u8; 4]]| picture.iter().copied().map(lightness).sum::<u32>();
    let whole = volume_pixels(&offscreen);
    offscreen.viewer.controls.level = 0.2;
    let low = volume_pixels(&offscreen);
    assert!(covered(&low) < covered(&whole) * 4 / 5);
    offscreen.viewer.controls.colours = [0.0, 0.5];
    assert!(light(&volume_pixels(&offscreen)) > light(&low) * 5 / 4);
}

#[test]
fn a_variable_that_would_give_a_misleading_picture_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut file = netcdf::create(folder.path().join("a.nc")).unwrap();
    let cases = [
        ("transposed", ["lon", "lat"], 1.0, "stored as (lon, lat)"),
        ("infinite", ["lat", "lon"], f32::INFINITY, "infinite values"),
    ];
    for name in ["lat", "lon"] {
        file.add_dimension(name, 2).unwrap();
    }
    for (name, dimensions, value, _) in cases {
        file.add_variable::<f32>(name, &dimensions).unwrap().put_values(&[value; 4], ..).unwrap();
    }
    drop(file);
    let series = ncfeed::Series::open(folder.path()).unwrap();
    for (name, _, _, fault) in cases {
        let frames = ncfeed::Frames::builder(&series).variables([name]).build().unwrap();
        assert!(Offscreen::new(frames, name, SIZE).err().unwrap().to_string().contains(fault));
    }
}

#[test]
fn the_command_writes_a_picture_of_each_step() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ncfeed-viewer"));
    command
        .args(["../../data/packed", "--var", "msl", "--size", "64", "90", "--out"])
        .arg(folder.path());
    assert!(command.output().unwrap().status.success());
    let steps = ncfeed::Series::open("../../data/packed").unwrap().steps("msl").unwrap().len();
    assert_eq!(folder.path().read_dir().unwrap().count(), steps);
    let file =
        std::io::BufReader::new(std::fs::File::open(folder.path().join("0001.png")).unwrap());
    assert_eq!(png::Decoder::new(file).read_info().unwrap().info().size(), (64, 90));
}
