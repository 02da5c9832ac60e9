//! `Series::refresh`, on local files.

use std::fs;

use ncfeed::{Align, Device, Output, Series};

use crate::support::{Folder, Spec, load, numbered};

fn write(folder: &Folder, name: &str, steps: std::ops::Range<usize>) {
    let spec = Spec::new(&[steps.len(), 4, 8]).first_hour(steps.start);
    fs::rename(spec.write(&folder.join(".new"), &numbered(steps)), folder.join(name)).unwrap();
}

#[test]
fn it_finds_new_files_and_new_steps_and_drops_files_that_have_gone() {
    let folder = Folder::with_series(&[1, 2, 1]);
    let series = Series::open(folder.join("*.nc")).unwrap();
    let restored = Series::from_bytes(&series.to_bytes()).unwrap();
    fs::remove_file(folder.join("0.nc")).unwrap();
    write(&folder, "2.nc", 3..5);
    write(&folder, "3.nc", 5..6);
    for series in [series, restored] {
        let values = load::<f32>(&series.refresh().unwrap(), "v", Output::F32, &Device::host());
        assert_eq!(values.unwrap(), numbered(1..6));
        assert_eq!(series.steps("v").unwrap().len(), 4);
    }
}

#[test]
fn it_does_not_scan_a_file_that_has_not_changed() {
    let folder = Folder::with_series(&[2]);
    let series = Series::open(folder.path()).unwrap();
    // No scan could read this, and only its status tells that it has changed.
    let file = fs::File::options().write(true).open(folder.join("0.nc")).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, &[0; 64], 0).unwrap();
    file.set_modified(modified).unwrap();
    drop(file);
    write(&folder, "1.nc", 2..3);
    assert_eq!(series.refresh().unwrap().steps("v").unwrap().len(), 3);
    assert!(Series::open(folder.path()).is_err());
}

#[test]
fn a_join_on_common_times_finds_those_again() {
    let [a, b] = [Folder::with_series(&[2, 2]), Folder::with_series(&[2])];
    let parts = [&a, &b].map(|folder| Series::open(folder.path()).unwrap());
    let joined = Series::join([("a", &parts[0]), ("b", &parts[1])], Align::Common).unwrap();
    write(&b, "1.nc", 2..3);
    let refreshed = joined.refresh().unwrap();
    for name in ["a/v", "b/v"] {
        assert_eq!(
            load::<f32>(&refreshed, name, Output::F32, &Device::host()).unwrap(),
            numbered(0..3)
        );
    }
}
