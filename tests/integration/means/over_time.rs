//! Groups of steps, their weights, and their merging.

use std::collections::BTreeMap;

use ncfeed::{Channel, Device, Frames, Grouping, OnBadFile, Series};

use super::{Archive, FileTimes, MONTH_DAYS, assert_close, bits, value};
use crate::support::{Folder, Spec, assert_refused, on_both_back_ends};

on_both_back_ends!(
    each_grouping_averages_its_steps,
    the_bits_depend_on_neither_the_device_nor_the_budget_nor_the_threads,
    time_bounds_date_and_weight_the_steps,
    shards_and_periods_merge_into_the_whole,
    static_channels_and_doubles_are_averaged_beside_floats,
    a_skipped_file_leaves_its_groups_empty,
);

fn each_grouping_averages_its_steps(device: Device) {
    // Twelve months of 30 days keep the expected keys simple.
    let archive = Archive::new(130, 7.25, "360_day", 5);
    let key = |grouping, step: usize| {
        let (day, hour) = ((step * 174 / 24) as i64, (step * 174 % 24) as i64);
        match grouping {
            Grouping::Year => 2000 + day / 360,
            Grouping::Season => (day % 360 / 30 + 1) % 12 / 3,
            Grouping::Month => day % 360 / 30 + 1,
            Grouping::DayOfYear => day % 360 + 1,
            Grouping::Hour => hour,
            _ => 0,
        }
    };
    for &grouping in Grouping::ALL.iter().filter(|&&grouping| grouping != Grouping::Step) {
        let mut groups: BTreeMap<i64, Vec<_>> = BTreeMap::new();
        (3..130).for_each(|step| groups.entry(key(grouping, step)).or_default().push((step, 1.0)));
        let means = archive.frames(&device).steps(3..).mean().by(grouping).compute().unwrap();
        assert_eq!(means.keys(), Vec::from_iter(groups.keys().copied()), "{grouping}");
        assert_eq!(
            means.step_counts(),
            Vec::from_iter(groups.values().map(|steps| steps.len() as u64))
        );
        let expected: Vec<f64> =
            groups.values().flat_map(|steps| archive.expected(steps)).collect();
        assert_close(means.values("v").unwrap(), &expected);
    }
}

#[test]
fn the_day_of_the_year_follows_the_calendar() {
    // The last step is 365 days after 2000-01-01.
    for (calendar, last_day) in
        [("standard", 366), ("all_leap", 366), ("julian", 366), ("noleap", 1), ("360_day", 6)]
    {
        let frames = Archive::new(2, 365.0, calendar, 1);
        let means =
            frames.frames(&Device::host()).steps(1..).mean().by(Grouping::DayOfYear).compute();
        assert_eq!(means.unwrap().keys(), [last_day], "{calendar}");
    }
}

fn the_bits_depend_on_neither_the_device_nor_the_budget_nor_the_threads(device: Device) {
    let archive = Archive::new(300, 0.125, "standard", 700);
    for grouping in [Grouping::All, Grouping::Hour] {
        let on_host =
            archive.frames(&Device::host()).threads(1).mean().by(grouping).compute().unwrap();
        // The smaller budget has sums for three of the eight hours.
        for budget in [450_000, 64 << 20] {
            let means =
                archive.frames(&device).memory(budget).mean().by(grouping).compute().unwrap();
            assert!(bits(means.values("v").unwrap()) == bits(on_host.values("v").unwrap()));
            assert_eq!(means.counts("v").unwrap(), on_host.counts("v").unwrap());
        }
    }
    assert_refused(archive.frames(&device).memory(70_000).mean().compute(), &["budget"]);
}

fn time_bounds_date_and_weight_the_steps(device: Device) {
    let archive = Archive::monthly_with_bounds(2);
    let mean = |grouping| archive.frames(&device).mean().by(grouping);
    let year = |year: usize| {
        Vec::from_iter((0..12).map(|month| (12 * year + month, MONTH_DAYS[month] as f64)))
    };
    let by_year = mean(Grouping::Year).compute().unwrap();
    assert_eq!((by_year.keys(), by_year.has_time_bounds()), (vec![2000, 2001], true));
    assert_close(
        by_year.values("v").unwrap(),
        &[archive.expected(&year(0)), archive.expected(&year(1))].concat(),
    );
    assert_eq!(by_year.time_ranges()[1], Some(["2001", "2002"].map(|text| text.parse().unwrap())));

    let january = &mean(Grouping::Month).compute().unwrap().into_values()[0][..archive.frame_len()];
    assert_close(january, &archive.expected(&[(0, 1.0), (12, 1.0)]));
    let as_stamped = mean(Grouping::Year).time_bounds(false).compute().unwrap();
    assert_eq!((as_stamped.step_counts(), as_stamped.has_time_bounds()), (vec![11, 12, 1], false));
}

#[test]
fn bounds_of_no_length_count_alike_and_bounds_that_do_not_fit_are_refused() {
    let with_bounds = |bounds: [Option<Vec<[f64; 2]>>; 2]| {
        let archive = Archive::empty(1);
        for (first_step, bounds) in [0, 2].into_iter().zip(bounds) {
            let days = vec![100.0 + first_step as f64, 101.0 + first_step as f64];
            drop(archive.add(FileTimes { first_step, days, bounds, ..FileTimes::default() }));
        }
        archive
    };
    let instants = |first: f64| Some(vec![[first; 2], [first + 1.0; 2]]);
    let archive = with_bounds([instants(100.0), instants(102.0)]);
    let means = archive.frames(&Device::host()).mean().compute().unwrap();
    assert_close(
        means.values("v").unwrap(),
        &archive.expected(&[0, 1, 2, 3].map(|step| (step, 1.0))),
    );

    for (second, fault) in [(None, "has no time bounds"), (instants(0.0), "far from its time")] {
        let archive = with_bounds([instants(100.0), second]);
        let mean = archive.frames(&Device::host()).mean();
        assert_refused(mean.clone().compute(), &["0002.nc", fault, "time bounds turned off"]);
        assert_eq!(mean.time_bounds(false).compute().unwrap().step_counts(), [4]);
    }
}

fn shards_and_periods_merge_into_the_whole(device: Device) {
    let archive = Archive::monthly_with_bounds(3);
    let by_season =
        |frames: ncfeed::FramesBuilder| frames.mean().by(Grouping::Season).compute().unwrap();
    let whole = by_season(archive.frames(&device));
    // Of 40 shards, some have no step.
    for count in [5, 40] {
        let shards = (0..count).map(|rank| by_season(archive.frames(&device).shard(rank, count)));
        let merged = shards.reduce(|merged, shard| merged.merge(&shard).unwrap()).unwrap();
        assert_close(merged.values("v").unwrap(), whole.values("v").unwrap());
        assert_eq!(
            (merged.step_counts(), merged.time_ranges()),
            (whole.step_counts(), whole.time_ranges())
        );
    }
    let other_levels =
        [0..1, 1..2].map(|levels| by_season(archive.frames(&device).select("lev", levels)));
    assert_refused(other_levels[0].merge(&other_levels[1]), &["the region"]);
    assert_refused(whole.merge(&archive.frames(&device).mean().compute().unwrap()), &["grouping"]);
}

fn static_channels_and_doubles_are_averaged_beside_floats(device: Device) {
    let archive = Archive::new(20, 40.0, "noleap", 4);
    let channels = [Channel::new("height"), Channel::new("v").clamp(0.0, 300.0)];
    let means =
        archive.frames(&device).variables(channels).mean().by(Grouping::Year).compute().unwrap();
    assert_eq!(
        means.values("height").unwrap(),
        Vec::from_iter((0..36).map(|point| f64::from(point % 12)))
    );
    let clamped = (0..10).map(|step| (value(step, 0).clamp(0.0, 300.0), 1.0));
    assert_close(&means.values("v").unwrap()[..1], &[super::weighted_mean(clamped)]);
}

fn a_skipped_file_leaves_its_groups_empty(device: Device) {
    let archive = Archive::monthly_with_bounds(3);
    let mean = archive.frames(&device).on_bad_file(OnBadFile::Skip).mean().by(Grouping::Year);
    let mean = mean.time_bounds(false);
    std::fs::remove_file(archive.folder.join("0024.nc")).unwrap();
    let means = mean.compute().unwrap();
    assert_eq!(means.step_counts(), [11, 12, 1, 0]);
    assert!(means.values("v").unwrap()[3 * archive.frame_len()..].iter().all(|mean| mean.is_nan()));
}

#[test]
fn a_mean_that_has_no_meaning_is_refused() {
    let archive = Archive::new(3, 1.0, "standard", 2);
    let frames = archive.frames(&Device::host());
    assert_refused(frames.clone().steps(3..).mean().compute(), &["none of its 3 steps"]);
    assert_refused(frames.clone().select("lev", 2..).mean().compute(), &["frames are empty"]);
    assert_refused(frames.clone().mean().by(Grouping::Step).compute(), &["needs weights"]);
    assert_refused(frames.draw("lev").mean().compute(), &["drawn"]);

    let folder = Folder::new();
    let untimed = Spec::at(0..2).time_with("units", "cycles").write_in(&folder, "a.nc");
    let mean = Frames::builder(&Series::open(untimed).unwrap()).device(Device::host()).mean();
    assert_eq!(mean.clone().compute().unwrap().step_counts(), [2]);
    assert_refused(mean.by(Grouping::Month).compute(), &["a.nc", "time"]);
}
