//! Which files a series has, in which order, and what its steps are.

use std::fs;

use ncfeed::{Series, StepDim};

use crate::support::{BOTH_PATHS, Folder, Spec, assert_refused, numbered, open};

fn names(series: &Series) -> Vec<&str> {
    series.paths().map(|path| path.file_name().unwrap().to_str().unwrap()).collect()
}

fn write(folder: &Folder, name: &str, first_hour: usize) {
    Spec::new(&[1, 4, 8]).first_hour(first_hour).write(&folder.join(name), &numbered([0]));
}

#[test]
fn files_are_ordered_by_time_and_then_naturally_by_name() {
    let folder = Folder::new();
    [("feb.nc", 9), ("jan10.nc", 0), ("jan2.nc", 0)]
        .iter()
        .for_each(|(name, hour)| write(&folder, name, *hour));
    assert_eq!(names(&Series::open(folder.path()).unwrap()), ["jan2.nc", "jan10.nc", "feb.nc"]);
    let given = Series::from_paths([folder.join("feb.nc"), folder.join("jan2.nc")]).unwrap();
    assert_eq!(names(&given), ["feb.nc", "jan2.nc"]);
}

#[test]
fn folders_and_globs_take_only_their_netcdf_files() {
    let folder = Folder::new();
    fs::create_dir(folder.join("below")).unwrap();
    ["a.nc", "wrfout_d01", ".hidden.nc", "below/c.nc"]
        .iter()
        .zip(0..)
        .for_each(|(name, hour)| write(&folder, name, hour));
    fs::write(folder.join("README.txt"), "notes").unwrap();
    assert_eq!(names(&Series::open(folder.path()).unwrap()), ["a.nc", "wrfout_d01"]);
    assert_eq!(names(&Series::open(folder.join("*.nc")).unwrap()), ["a.nc"]);
    assert_eq!(names(&Series::open(folder.join("**")).unwrap()), ["a.nc", "wrfout_d01", "c.nc"]);
    assert_refused(Series::open(folder.join("*.nc4")), &["*.nc4", "no NetCDF files"]);

    fs::write(folder.join("b.nc"), "notes").unwrap();
    assert_refused(Series::open(folder.path()), &["b.nc", "not a NetCDF file"]);
}

#[test]
fn steps_know_their_file_and_time() {
    for reader in BOTH_PATHS {
        let steps = open("data/storm", reader).unwrap().steps("U").unwrap();
        assert_eq!(steps.by_file().collect::<Vec<_>>(), [0..8, 8..16, 16..24, 24..29]);
        assert_eq!(
            [7, 8, 28, 29].map(|step| steps.locate(step)),
            [Some((0, 7)), Some((1, 0)), Some((3, 4)), None]
        );
        assert_eq!(steps.time(9).unwrap().to_string(), "2020-08-02T04:30:00");
        assert_eq!((steps.of_file(usize::MAX), steps.time(29)), (None, None));
    }
}

#[test]
fn step_dimension_can_be_chosen() {
    let steps = |step_dim| Series::builder().step_dim(step_dim).open(["data/storm"])?.steps("T");
    assert_eq!(steps(StepDim::None).unwrap().len(), 4);
    let by_level = steps(StepDim::Named("lev".into())).unwrap();
    assert_eq!((by_level.len(), by_level.time(0)), (24, None));
    assert_refused(steps(StepDim::Named("level".into())), &["20200801.nc4", "\"level\""]);
}

#[test]
fn time_is_taken_from_an_auxiliary_coordinate_where_the_dimensions_own_has_none() {
    let folder = Folder::new();
    let path = Spec::new(&[2, 1])
        .with("coordinates", "absent centred")
        .write(&folder.join("a.nc"), &[1, 2]);
    let mut file = netcdf::append(&path).unwrap();
    file.variable_mut("time").unwrap().put_attribute("units", "model ticks").unwrap();
    let mut centred = file.add_variable::<f32>("centred", &["time"]).unwrap();
    centred.put_attribute("units", "days since 2015-01-01").unwrap();
    centred.put_attribute("calendar", "360_day").unwrap();
    centred.put_values(&[15f32, 59.5], 0..2).unwrap();
    drop(file);
    let steps = Series::open(path).unwrap().steps("v").unwrap();
    assert_eq!(steps.time(1).unwrap().to_string(), "2015-02-30T12:00:00");
}
