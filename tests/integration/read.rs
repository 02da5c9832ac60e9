//! `Series::read` gives what a load gives.

use std::thread;

use ncfeed::{Allow, Channel, Device, Error, Lease, Output, Reader, Series, Time};

use crate::support::{BOTH_PATHS, Folder, Spec, assert_refused, assert_same, load, numbered, open};

fn read(builder: ncfeed::ReadBuilder) -> Vec<f32> {
    builder.load().unwrap().as_slice().unwrap().to_vec()
}

#[test]
fn regions_and_packing_are_those_of_a_load_on_both_paths() {
    let region = Channel::new("T").pick("lev", [4, 0, 1]).select("lat", 3..20).flip("lon");
    let levels = region.clone().normalise_along("lev", [1.0, 2.0, 3.0], [2.0, 4.0, 8.0]);
    for reader in BOTH_PATHS {
        for (path, channel) in [("data/storm", levels.clone()), ("data/packed", "msl".into())] {
            let series = open(path, reader).unwrap();
            let loaded = load(&series, channel.clone(), Output::F32, &Device::host()).unwrap();
            assert_same(&read(series.read(channel).threads(3)), &loaded);
        }
    }
}

#[test]
fn steps_come_in_the_order_given_and_may_repeat() {
    let folder = Folder::with_series(&[3, 2, 4]);
    let series = Series::open(folder.path()).unwrap();
    let steps = [8, 0, 2, 2, 7, 6, 5, 1];
    let values = series.read("v").step_list(steps).load().unwrap();
    assert_eq!((values.shape(), values.steps()), (&[8, 4, 8][..], &steps[..]));
    assert_same(values.as_slice().unwrap(), &numbered(steps));
    assert_refused(values.as_slice::<f64>(), &["f32"]);
    let lease = Lease::from(values);
    assert_eq!(lease.array(0).unwrap().shape(), [8, 4, 8]);
    assert_eq!(series.read("v").steps(4..4).load().unwrap().shape(), [0, 4, 8]);
}

#[test]
fn times_keep_some_of_the_chosen_steps() {
    let folder = Folder::with_series(&[3, 2, 4]);
    let series = Series::open(folder.path()).unwrap();
    let hour = |hour: usize| format!("2020-01-01T{hour:02}").parse::<Time>().unwrap();
    let even = ncfeed::Span::from(..).step_by(2);
    assert_same(&read(series.read("v").steps(even).times(hour(1)..hour(6))), &numbered([2, 4]));
    let periods = [hour(7)..=hour(9), hour(0)..=hour(0), hour(8)..=hour(8)];
    assert_same(&read(series.read("v").periods(periods)), &numbered([0, 7, 8]));
    let listed = series.read("v").step_list([5, 0, 3]).times(hour(3)..);
    assert_same(&read(listed), &numbered([5, 3]));
    assert_refused(series.read("v").times(hour(9)..).load(), &["none of", "T08:00"]);
    assert_refused(series.read("v").step_list([9]).load(), &["no step 9"]);
}

#[test]
fn dropped_repeats_stay_dropped() {
    let folder = Folder::new();
    for (name, first) in [("a.nc", 0), ("b.nc", 1), ("c.nc", 2)] {
        let spec = Spec::new(&[3, 4, 8]).first_hour(first);
        spec.write(&folder.join(name), &numbered(first..first + 3));
    }
    let overlapping = Series::open(folder.path()).unwrap();
    assert_refused(overlapping.read("v").load(), &["overlap"]);
    assert_eq!(overlapping.allowing(Allow::Overlap).read("v").load().unwrap().shape()[0], 9);
    let series = Series::builder().drop_repeats(true).open([folder.path()]).unwrap();
    assert_same(&read(series.read("v").step_list([4, 1])), &numbered([4, 1]));
}

#[test]
fn a_static_variable_has_no_step_axis_and_its_copies_must_agree() {
    let folder = Folder::with_series(&[2, 2]);
    for (number, name) in ["0.nc", "1.nc"].into_iter().enumerate() {
        let mut file = netcdf::append(folder.join(name)).unwrap();
        for (name, value) in [("same", 1.0), ("differing", number as f32)] {
            file.add_variable::<f32>(name, &["d1"]).unwrap().put_values(&[value; 4], ..).unwrap();
        }
    }
    let series = Series::open(folder.path()).unwrap();
    assert_eq!(series.read("same").steps(3..4).load().unwrap().shape(), [4]);
    assert_refused(series.read("differing").load(), &["1.nc", "not the same as in"]);
    let by_file = Channel::new("differing").treat_as_static(false).select("d1", 0..1);
    assert_same(&read(series.read(by_file)), &[0.0, 1.0]);
}

#[test]
fn a_bad_file_fails_only_the_reads_that_need_it() {
    let folder = Folder::with_series(&[2, 2, 2]);
    let series = open(folder.path(), Reader::Direct).unwrap();
    assert_same(&read(series.read("v")), &numbered(0..6));
    let file = std::fs::OpenOptions::new().write(true).open(folder.join("1.nc")).unwrap();
    file.set_len(file.metadata().unwrap().len() - 8).unwrap();
    assert_refused(series.read("v").threads(3).load(), &["1.nc"]);
    assert_same(&read(series.read("v").step_list([0, 5])), &numbered([0, 5]));
}

#[test]
fn a_cancelled_read_stops() {
    let series = Series::open("data/storm").unwrap();
    let outcome = series.read("T").cancel_on(std::sync::Arc::new(true.into())).load();
    assert!(matches!(outcome, Err(Error::Cancelled)));
}

#[test]
fn threads_share_a_series_and_its_helpers() {
    let folder = Folder::with_series(&[2; 8]);
    let series = &Series::open(folder.path()).unwrap();
    thread::scope(|scope| {
        for first in 0..8 {
            scope.spawn(move || {
                for _ in 0..10 {
                    let values = read(series.read("v").steps(first..).threads(4));
                    assert_same(&values, &numbered(first..16));
                }
            });
        }
    });
}
