//! Frames that follow a writer. `bindings/python/tests/test_follow.py` races one for 1,000 steps.

use std::fs;
use std::path::Path;
use std::task::Poll;
use std::time::Duration;

use ncfeed::{
    Device, Frames, FramesBuilder, OnBadFile, Reader, Result, Series, Shuffle, Span, Window,
};

use super::{checked, tight};
use crate::support::{Folder, Format, PATIENCE, Reads, Spec, assert_refused, numbered};

fn following(folder: &Folder) -> FramesBuilder {
    let series = Series::builder().follow(true).open([folder.path()]).unwrap();
    Frames::builder(&series).device(Device::host()).threads(2).follow(true)
}

/// Leaves the file open.
fn append(path: &Path, index: usize, step: usize) -> netcdf::FileMut {
    let mut file = netcdf::append(path).unwrap();
    file.variable_mut("time").unwrap().put_values(&[step as f64], index..index + 1).unwrap();
    let extents = [index..index + 1, 0..4, 0..8];
    file.variable_mut("v").unwrap().put_values(&numbered([step]), extents).unwrap();
    file
}

fn next(frames: &mut Frames) -> Option<Result<Window>> {
    let Poll::Ready(window) = frames.next_for(PATIENCE) else { panic!("no window came") };
    window
}

fn take(frames: &mut Frames, count: usize) -> Vec<usize> {
    (0..count).flat_map(|_| checked(&next(frames).unwrap().unwrap())).collect()
}

/// The steps that a look finds complete now.
fn complete_steps(folder: &Folder) -> usize {
    Series::builder().follow(true).open([folder.path()]).unwrap().steps("v").unwrap().len()
}

/// Gives the follower a chance to look. The tests hold whether it does or not.
fn assert_waits(frames: &mut Frames) {
    assert!(frames.poll_for(Duration::from_millis(30)).is_pending());
}

#[test]
fn windows_go_on_through_appended_steps_and_new_files() {
    for format in [Format::Cdf2, Format::Netcdf4] {
        let folder = Folder::new();
        let first = Spec::at([]).format(format).write_in(&folder, "0.nc");
        let mut frames = following(&folder).window(2).steps(..6).build().unwrap();
        assert_waits(&mut frames);
        (0..2).for_each(|step| drop(append(&first, step, step)));
        let held = next(&mut frames).unwrap().unwrap();

        let open = append(&first, 2, 2);
        open.sync().unwrap();
        assert_waits(&mut frames);
        drop(open);
        assert_eq!(take(&mut frames, 1), [1, 2]);

        let second = Spec::at([]).format(format).write_in(&folder, "1.nc");
        assert_waits(&mut frames);
        drop(append(&second, 0, 3));
        Spec::at(4..8).format(format).write_in(&folder, "2.nc");
        assert_eq!(take(&mut frames, 3), [2, 3, 3, 4, 4, 5]);
        assert!(next(&mut frames).is_none());
        assert_eq!(checked(&held), [0, 1]);
    }
}

#[test]
fn a_classic_file_that_stays_open_gives_all_steps_but_its_last() {
    let folder = Folder::new();
    let path = Spec::at([0]).format(Format::Cdf2).write_in(&folder, "0.nc");
    let series = Series::builder().follow_open_files(true).open([folder.path()]).unwrap();
    let mut frames = Frames::builder(&series).device(Device::host()).follow(true).build().unwrap();
    // Opening the file again takes no step back.
    let mut open = netcdf::append(&path).unwrap();
    assert_eq!(series.refresh().unwrap().steps("v").unwrap().len(), 1);
    assert_eq!(take(&mut frames, 1), [0]);
    for step in 1..5 {
        open.variable_mut("time").unwrap().put_value(step as f64, step).unwrap();
        open.sync().unwrap();
        // The step has its time, and no values yet.
        assert_eq!(take(&mut frames, usize::from(step > 1)), Vec::from_iter(1.max(step - 1)..step));
        assert_eq!(series.refresh().unwrap().steps("v").unwrap().len(), step);
        let extents = [step..step + 1, 0..4, 0..8];
        open.variable_mut("v").unwrap().put_values(&numbered([step]), extents).unwrap();
    }
    Spec::at([5]).format(Format::Cdf2).write_in(&folder, "1.nc");
    assert_eq!(series.refresh().unwrap().steps("v").unwrap().len(), 4);
    assert_waits(&mut frames);
    drop(open);
    assert_eq!(take(&mut frames, 2), [4, 5]);
}

#[cfg(feature = "cli")]
#[test]
fn the_command_follows_a_classic_file_that_stays_open() {
    let folder = Folder::new();
    let path = Spec::at(0..2).format(Format::Cdf2).write_in(&folder, "0.nc");
    let open = append(&path, 2, 2);
    open.sync().unwrap();
    let options = "--follow --follow-open-files --json --steps :2 --device host";
    let (status, rows, errors) =
        crate::support::cli::run(&format!("stats {} {options}", path.display()));
    assert_eq!((status, rows.lines().count()), (0, 2), "{errors}");
}

#[test]
fn a_netcdf4_file_that_stays_open_is_never_read() {
    let folder = Folder::with_series(&[1]);
    let path = Spec::at(1..3).format(Format::Netcdf4).write_in(&folder, "1.nc");
    let open = append(&path, 2, 3);
    open.sync().unwrap();
    let series = Series::builder().follow_open_files(true).open([folder.path()]).unwrap();
    assert_eq!(series.steps("v").unwrap().len(), 1);
    drop(open);
    assert_eq!(series.refresh().unwrap().steps("v").unwrap().len(), 4);
}

#[test]
fn an_incomplete_file_holds_back_those_after_it() {
    let folder = Folder::with_series(&[1, 1]);
    let open = append(&folder.join("1.nc"), 1, 2);
    Spec::at([3]).dimensions(["time", "d1", "d2"]).write_in(&folder, "2.nc");
    assert_refused(Series::open(folder.path()), &["1.nc"]);
    assert_eq!(complete_steps(&folder), 1);
    let mut frames = following(&folder).build().unwrap();
    assert_eq!(take(&mut frames, 1), [0]);
    assert_waits(&mut frames);
    drop(open);
    assert_eq!(take(&mut frames, 3), [1, 2, 3]);
}

#[test]
fn a_short_file_is_waited_for_until_a_later_one_shows_that_it_is_damaged() {
    let folder = Folder::new();
    Spec::at([0]).write_in(&folder, "0.nc");
    let mut frames = following(&folder).build().unwrap();
    let path = Spec::at([1]).write_in(&folder, "1.nc");
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    assert_eq!((take(&mut frames, 1), complete_steps(&folder)), (vec![0], 1));
    assert_waits(&mut frames);
    Spec::at([2]).write_in(&folder, "2.nc");
    assert_refused(next(&mut frames).unwrap(), &["1.nc"]);
    let skipping = Series::builder().follow(true).skip_bad_files(true).open([folder.path()]);
    assert_eq!(skipping.unwrap().skipped().next().unwrap().path(), path);
    fs::write(&path, bytes).unwrap();
    assert_eq!(take(&mut frames, 2), [1, 2]);
}

#[test]
fn a_load_that_meets_the_writer_waits_and_reads_again() {
    let (folder, reads) = (Folder::with_series(&[2]), Reads::default());
    reads.hold(0);
    let mut frames = reads.watch(following(&folder)).build().unwrap();
    reads.wait_until_begun(0);
    let open = append(&folder.join("0.nc"), 2, 2);
    open.sync().unwrap();
    reads.release(0);
    assert_waits(&mut frames);
    drop(open);
    assert_eq!(take(&mut frames, 3), [0, 1, 2]);
    assert!(reads.count(0) > 1);
}

#[test]
fn steps_keep_their_numbers_when_old_files_go_and_an_earlier_file_is_refused() {
    let folder = Folder::new();
    Spec::at(0..2).write_in(&folder, "0.nc");
    let mut frames = tight(following(&folder), 8).build().unwrap();
    assert_eq!(take(&mut frames, 2), [0, 1]);
    fs::remove_file(folder.join("0.nc")).unwrap();
    Spec::at([2]).write_in(&folder, "1.nc");
    assert_eq!(take(&mut frames, 1), [2]);
    Spec::at([0]).time_with("units", "hours since 2019-01-01").write_in(&folder, "2.nc");
    assert_refused(next(&mut frames).unwrap(), &["2.nc", "step 0", "at its end"]);
}

#[test]
fn variables_in_files_of_their_own_are_played_together() {
    let folder = Folder::new();
    let write =
        |name, step| Spec::at([step]).named(name).write_in(&folder, &format!("{name}{step}.nc"));
    write("v", 0);
    write("w", 0);
    let mut frames = following(&folder).variables(["v", "w"]).build().unwrap();
    assert_eq!(take(&mut frames, 1), [0]);
    write("v", 1);
    assert_waits(&mut frames);
    write("w", 1);
    assert_eq!(take(&mut frames, 1), [1]);
}

/// A file with room for two steps of `name` from `first`, of which the first `written` have values.
fn write_fixed(folder: &Folder, name: &str, first: usize, written: usize) {
    let mut file = netcdf::create(folder.join(&format!("{name}{first}.nc"))).unwrap();
    for (dimension, len) in [("time", 2), ("y", 4), ("x", 8)] {
        file.add_dimension(dimension, len).unwrap();
    }
    let mut time = file.add_variable::<f64>("time", &["time"]).unwrap();
    time.put_attribute("units", "hours since 2020-01-01").unwrap();
    time.put_values(&[first as f64, first as f64 + 1.0], ..).unwrap();
    let mut variable = file.add_variable::<f32>(name, &["time", "y", "x"]).unwrap();
    variable.put_values(&numbered(first..first + written), [0..written, 0..4, 0..8]).unwrap();
}

#[test]
fn a_file_with_a_fixed_step_dimension_waits_for_a_later_one_of_its_variable() {
    let folder = Folder::new();
    for name in ["v", "w"] {
        write_fixed(&folder, name, 0, 2);
        write_fixed(&folder, name, 2, 1);
    }
    assert_eq!(complete_steps(&folder), 2);
    let whole = Series::open(folder.path()).unwrap();
    assert_refused(Frames::builder(&whole).follow(true).build(), &["v2.nc", "unlimited"]);

    let mut frames = following(&folder).variables(["v", "w"]).build().unwrap();
    assert_eq!(take(&mut frames, 2), [0, 1]);
    assert_waits(&mut frames);
    for name in ["v", "w"] {
        let mut file = netcdf::append(folder.join(&format!("{name}2.nc"))).unwrap();
        file.variable_mut(name).unwrap().put_values(&numbered([3]), [1..2, 0..4, 0..8]).unwrap();
        drop(file);
        write_fixed(&folder, name, 4, 1);
    }
    assert_eq!(take(&mut frames, 2), [2, 3]);
    assert_waits(&mut frames);
}

#[test]
fn the_steps_that_all_variables_have_are_played_while_one_stays_ahead() {
    let folder = Folder::new();
    let write = |name, steps: std::ops::Range<usize>| {
        Spec::at(steps.clone()).named(name).write_in(&folder, &format!("{name}{}.nc", steps.start))
    };
    write("v", 0..3);
    write("w", 0..2);
    let mut frames = following(&folder).variables(["v", "w"]).build().unwrap();
    assert_eq!(take(&mut frames, 2), [0, 1]);
    assert_waits(&mut frames);
    write("v", 3..5);
    write("v", 5..6);
    write("w", 2..4);
    assert_eq!(take(&mut frames, 2), [2, 3]);
    assert_waits(&mut frames);
    write("w", 4..8);
    assert_eq!(take(&mut frames, 2), [4, 5]);
    assert_waits(&mut frames);
}

#[test]
fn a_static_channel_outlives_the_file_that_it_was_loaded_from() {
    let folder = Folder::new();
    let write = |step: usize| {
        let path = Spec::at([step]).write_in(&folder, &format!("{step}.part"));
        let mut file = netcdf::append(&path).unwrap();
        let dimensions: Vec<_> = file.variable("v").unwrap().dimensions()[1..]
            .iter()
            .map(|found| found.name())
            .collect();
        let mut mask = file.add_variable::<f32>("mask", &[&dimensions[0], &dimensions[1]]).unwrap();
        mask.put_values(&numbered([7]), ..).unwrap();
        drop(file);
        fs::rename(&path, path.with_extension("nc")).unwrap();
    };
    (0..2).for_each(write);
    let series = Series::builder().follow(true).open([folder.join("*.nc")]).unwrap();
    let options = Frames::builder(&series).device(Device::host()).follow(true);
    let mut frames = options.variables(["v", "mask"]).build().unwrap();
    (0..2).for_each(|_| drop(next(&mut frames).unwrap().unwrap()));
    for step in 2..4 {
        fs::remove_file(folder.join(&format!("{}.nc", step - 2))).unwrap();
        write(step);
        let window = next(&mut frames).unwrap().unwrap();
        assert_eq!(window[0].step(), step);
        assert_eq!(window[0].field("mask").unwrap().to_vec::<f32>().unwrap(), numbered([7]));
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_command_does_not_warn_of_a_period_that_has_yet_to_begin() {
    let folder = Folder::with_series(&[2]);
    let path = folder.path().display();
    let line = format!("stats {path} --follow --steps :2 --from 2020-01-02 --device host");
    let (_, _, errors) = crate::support::cli::run(&line);
    assert!(!errors.contains("none of the"), "{errors}");
}

#[test]
fn a_follower_seeks_and_switches_among_the_steps_that_have_arrived() {
    let folder = Folder::with_series(&[1]);
    let options = following(&folder);
    let mut frames = options.clone().build().unwrap();
    (1..5).for_each(|step| drop(append(&folder.join("0.nc"), step, step)));
    assert_eq!(take(&mut frames, 5), [0, 1, 2, 3, 4]);
    assert_waits(&mut frames);
    frames.seek(2).unwrap();
    frames.switch(options.steps(Span::from(..).step_by(2))).unwrap();
    (5..7).for_each(|step| drop(append(&folder.join("0.nc"), step, step)));
    assert_eq!(take(&mut frames, 3), [2, 4, 6]);
}

#[test]
fn play_ends_with_the_period() {
    let folder = Folder::with_series(&[1]);
    let end: ncfeed::Time = "2020-01-01T01:00".parse().unwrap();
    let mut frames = following(&folder).times(..=end).build().unwrap();
    assert_eq!(take(&mut frames, 1), [0]);
    drop(append(&folder.join("0.nc"), 1, 1));
    assert_eq!(take(&mut frames, 1), [1]);
    assert!(next(&mut frames).is_none());
}

#[test]
fn what_cannot_follow_is_refused() {
    let folder = Folder::with_series(&[2]);
    let options = || following(&folder);
    for (options, words) in [
        (options().shuffle(Shuffle::Exact, 0), "a shuffle"),
        (options().looping(true), "looping"),
        (options().shard(0, 2), "shards"),
        (options().step_list([0]), "a list"),
        (options().steps(Span::slice(Some(-1), None)), "from the end"),
        (options().on_bad_file(OnBadFile::Skip), "skipping"),
    ] {
        assert_refused(options.build(), &["follow", words]);
    }
    assert_refused(options().batches(1), &["only frames can follow"]);
    let opening = || Series::builder().follow(true);
    assert_refused(opening().reader(Reader::Library).open([folder.path()]), &["lock"]);
    assert_refused(opening().open([folder.join("nowhere")]), &["nowhere"]);
}

#[cfg(feature = "cli")]
#[test]
fn the_command_prints_each_step_as_it_arrives() {
    use std::io::{BufRead, BufReader};

    let folder = Folder::new();
    let line =
        format!("stats {} --follow --json --steps :3 --device host", folder.path().display());
    let mut command = crate::support::cli::command(&line);
    let mut child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    for step in 0..3 {
        Spec::at([step]).write_in(&folder, &format!("{step}.nc"));
        let row: serde_json::Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        assert_eq!(
            (row["step"].as_u64(), row["min"].as_f64()),
            (Some(step as u64), Some(100.0 * step as f64))
        );
    }
    assert!(lines.next().is_none() && child.wait().unwrap().success());
}
