//! Which files a series has, in which order, and what its steps are.

use std::fs;

use ncfeed::{Device, Output, Reader, Series, StepDim};

use crate::support::{BOTH_PATHS, Folder, Spec, assert_refused, load, numbered, open};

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
        assert_eq!(
            [(1, 0), (3, 4), (3, 5), (4, 0)].map(|(file, index)| steps.step(file, index)),
            [Some(8), Some(28), None, None]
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
fn damaged_file_is_not_passed_over_for_lack_of_an_extension() {
    let folder = Folder::new();
    write(&folder, "wrfout_d01_2020-01-01_00", 0);
    fs::write(folder.join("rsl.out.0000"), "log").unwrap();
    assert_eq!(Series::open(folder.path()).unwrap().paths().len(), 1);
    fs::write(folder.join("wrfout_d01_2020-01-01_06"), "").unwrap();
    assert_refused(Series::open(folder.path()), &["01_06", "empty"]);
}

#[test]
fn gzipped_file_is_passed_over_only_beside_its_extracted_copy() {
    let folder = Folder::new();
    write(&folder, "a.nc", 0);
    fs::write(folder.join("a.nc.gz"), b"\x1f\x8b..").unwrap();
    assert_eq!(names(&Series::open(folder.path()).unwrap()), ["a.nc"]);
    fs::write(folder.join("b.nc.gz"), b"\x1f\x8b..").unwrap();
    assert_refused(Series::open(folder.path()), &["b.nc.gz", "unpack it"]);
}

#[test]
fn hidden_folders_are_searched_only_when_named() {
    let folder = Folder::new();
    fs::create_dir(folder.join(".trash")).unwrap();
    write(&folder, "a.nc", 0);
    write(&folder, ".trash/b.nc", 1);
    assert_eq!(names(&Series::open(folder.join("**/*.nc")).unwrap()), ["a.nc"]);
    assert_eq!(names(&Series::open(folder.join(".trash/*")).unwrap()), ["b.nc"]);
}

#[test]
fn files_that_are_nearly_alike_keep_their_own_attributes() {
    let folder = Folder::new();
    let scales = [1.0, 1.0, 2.0, 1.0, 3.0];
    for (hour, scale) in scales.into_iter().enumerate() {
        // HDF5 keeps more than 8 attributes in a heap.
        let attributes = ["a", "b", "c", "d", "e", "f", "g", "h", "i"];
        let spec = attributes
            .iter()
            .fold(Spec::new(&[1]).first_hour(hour), |spec, name| spec.with(name, 0));
        let offset = vec![format!("{}", 10 * (hour / 4))];
        spec.with("scale_factor", scale)
            .with("add_offset", offset)
            .write(&folder.join(&format!("{hour}.nc")), &[1i16]);
    }
    let series = Series::builder().reader(Reader::Direct).threads(1).open([folder.path()]).unwrap();
    assert_eq!(
        load::<f64>(&series, "v", Output::F64, &Device::host()).unwrap(),
        [1.0, 1.0, 2.0, 1.0, 13.0]
    );
}
