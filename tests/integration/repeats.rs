//! Steps at the same time: `drop_repeats`, and the steps that a join drops.

use ncfeed::{Align, Allow, Device, Frames, Output, Series};

use crate::support::{Folder, Spec, assert_refused, load, numbered};

/// A file for each list of hours. The values are [`numbered`] by the hour, plus 10 for each earlier file.
fn runs(hours: &[&[usize]]) -> Folder {
    let folder = Folder::new();
    for (number, hours) in hours.iter().enumerate() {
        let values = numbered(hours.iter().map(|hour| hour + 10 * number));
        let spec = Spec::at(hours.iter().copied()).deflate(&[2, 4, 8]);
        spec.write(&folder.join(&format!("{number}.nc")), &values);
    }
    folder
}

fn without_repeats(folder: &Folder) -> Series {
    Series::builder().drop_repeats(true).open([folder.path()]).unwrap()
}

#[test]
fn the_first_step_at_each_time_is_kept() {
    let folder = runs(&[&[0, 1, 1, 2, 3], &[1, 2], &[2, 3, 4, 5], &[5, 6]]);
    let series = without_repeats(&folder);
    let expected = numbered([0, 1, 2, 3, 24, 25, 36]);
    assert_eq!(load::<f32>(&series, "v", Output::F32, &Device::host()).unwrap(), expected);
    let frames = Frames::builder(&series).device(Device::host()).build().unwrap();
    let played =
        frames.flat_map(|frame| frame.unwrap()[0].field("v").unwrap().to_vec::<f32>().unwrap());
    assert_eq!(played.collect::<Vec<_>>(), expected);

    let steps = series.steps("v").unwrap();
    assert!(steps.repeats().is_empty());
    assert_eq!(steps.by_file().collect::<Vec<_>>(), [0..4, 4..4, 4..6, 6..7]);
    assert_eq!(
        (steps.locate(4), steps.step(0, 2), steps.step(0, 3)),
        (Some((2, 2)), None, Some(2))
    );
}

#[test]
fn steps_without_a_time_are_kept() {
    let folder = runs(&[&[0, 1], &[1, 2]]);
    let undated = Spec { time_attributes: vec![], ..Spec::at([7, 7]) };
    undated.write_in(&folder, "undated.nc");
    let loaded = load::<f32>(&without_repeats(&folder), "v", Output::F32, &Device::host());
    assert_eq!(loaded.unwrap(), numbered([0, 1, 12, 7, 7]));
}

#[test]
fn an_overlap_names_drop_repeats_only_where_that_mends_it() {
    let restarted = runs(&[&[0, 1, 2], &[1, 2, 3]]);
    assert_refused(Series::open(restarted.path()).unwrap().check("v"), &["--drop-repeats"]);

    let interleaved = runs(&[&[0, 2, 4], &[2, 3, 5]]);
    for series in [Series::open(interleaved.path()).unwrap(), without_repeats(&interleaved)] {
        let error = assert_refused(series.check("v"), &["1.nc: ", "overlap", "leave one file out"]);
        assert!(!error.to_string().contains("repeats"), "{error}");
    }
    let builder = Series::builder().drop_repeats(true).allow(Allow::Overlap);
    assert_eq!(builder.open([interleaved.path()]).unwrap().steps("v").unwrap().len(), 5);
}

#[test]
fn series_without_repeats_join_on_identical_times() {
    let restarted = runs(&[&[0, 1, 2], &[1, 2, 3]]);
    let whole = runs(&[&[0, 1, 2, 3]]);
    let parts = [without_repeats(&restarted), Series::open(whole.path()).unwrap()];
    let joined = Series::join([("a", &parts[0]), ("b", &parts[1])], Align::Identical).unwrap();
    let loaded = load::<f32>(&joined, "a/v", Output::F32, &Device::host());
    assert_eq!(loaded.unwrap(), numbered([0, 1, 2, 13]));
}
