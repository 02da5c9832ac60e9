//! Statistics, held to a plain computation in two passes.

mod merging;
mod normalising;
mod tendency;
mod values;
mod weights;

use ncfeed::{Device, Frames, FramesBuilder, Series, Statistics};

use crate::support::{Folder, Spec};

/// Values of `v(time, lev, lat, lon)` in files, and the same in memory.
struct Archive {
    folder: Folder,
    series: Series,
    /// By step and level.
    planes: Vec<Vec<Vec<f64>>>,
}

const LEVELS: [f64; 3] = [850.0, 500.0, 0.1];

/// Values that look random, with a few missing. Each level has its own mean and spread.
fn weather(hour: usize, level: usize, point: usize) -> f32 {
    let noise =
        ((hour * hour * 31 + point * 7 + level) as f64).sin() * (1 + level + hour % 3) as f64;
    if (hour + point) % 11 == level {
        f32::NAN
    } else {
        (280.0 - 40.0 * level as f64 + noise) as f32
    }
}

impl Archive {
    /// A file for each list of hours, with chunks of two steps.
    fn new(files: &[Vec<usize>], latitudes: &[f64], lon_len: usize) -> Self {
        let (folder, mut planes) = (Folder::new(), Vec::new());
        for (number, hours) in files.iter().enumerate() {
            let plane = |hour, level| {
                (0..latitudes.len() * lon_len)
                    .map(|point| weather(hour, level, point).into())
                    .collect()
            };
            let steps: Vec<Vec<Vec<f64>>> = hours
                .iter()
                .map(|&hour| (0..3).map(|level| plane(hour, level)).collect())
                .collect();
            let values: Vec<f32> =
                steps.concat().concat().iter().map(|&value| value as f32).collect();
            let mut spec = Spec::new(&[hours.len(), 3, latitudes.len(), lon_len])
                .dimensions(["time", "lev", "lat", "lon"])
                .coordinate("lev", "lev", &LEVELS)
                .coordinate("lat", "lat", latitudes)
                .deflate(&[2, 1, latitudes.len(), lon_len]);
            spec.hours = hours.iter().map(|&hour| hour as f64).collect();
            spec.write(&folder.join(&format!("{number}.nc")), &values);
            planes.extend(steps);
        }
        Self { series: Series::open(folder.path()).unwrap(), folder, planes }
    }

    /// 23 hourly steps in three files.
    fn hourly() -> Self {
        Self::new(
            &[(0..8).collect(), (8..11).collect(), (11..23).collect()],
            &[-60.0, 0.0, 60.0],
            15,
        )
    }

    fn frames(&self, device: &Device) -> FramesBuilder {
        Frames::builder(&self.series).variables(["v"]).device(device.clone()).threads(2)
    }

    /// For each level, the values of these steps.
    fn values(&self, steps: impl IntoIterator<Item = usize> + Clone) -> Vec<Vec<f64>> {
        let of_level = |level: usize| {
            steps.clone().into_iter().flat_map(|step| self.planes[step][level].clone()).collect()
        };
        (0..3).map(of_level).collect()
    }

    /// For each level, the values of each pair's second step less those of its first.
    fn differences(&self, pairs: impl IntoIterator<Item = (usize, usize)>) -> Vec<Vec<f64>> {
        let (first, second): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let subtract = |(first, second): (Vec<f64>, Vec<f64>)| {
            second.iter().zip(first).map(|(second, first)| second - first).collect()
        };
        self.values(first).into_iter().zip(self.values(second)).map(subtract).collect()
    }
}

/// The weights repeat for as long as there are values.
fn mean_and_std(values: &[f64], weights: &[f64]) -> (f64, f64) {
    let present = || values.iter().zip(weights.iter().cycle()).filter(|(value, _)| !value.is_nan());
    let total: f64 = present().map(|(_, weight)| weight).sum();
    let mean_of = |term: &dyn Fn(f64) -> f64| {
        present().map(|(&value, weight)| weight * term(value)).sum::<f64>() / total
    };
    let rough = mean_of(&|value| value);
    let mean = rough + mean_of(&|value| value - rough);
    (mean, mean_of(&|value| (value - mean).powi(2)).sqrt())
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    let is_close = |(found, expected): (&f64, &f64)| {
        (found - expected).abs() <= 1e-11 * expected.abs() || (found.is_nan() && expected.is_nan())
    };
    let are_close = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(are_close, "{found:?} is not {expected:?}");
}

/// `planes` has all the values of each plane.
#[track_caller]
fn assert_describes(statistics: &Statistics, planes: &[Vec<f64>], weights: &[f64]) {
    let (means, stds): (Vec<_>, Vec<_>) =
        planes.iter().map(|plane| mean_and_std(plane, weights)).unzip();
    assert_close(&statistics.mean(), &means);
    assert_close(&statistics.std(), &stds);
    let extremes = |pick: fn(f64, f64) -> f64| -> Vec<f64> {
        planes.iter().map(|plane| plane.iter().copied().fold(f64::NAN, pick)).collect()
    };
    assert_close(&statistics.min(), &extremes(f64::min));
    assert_close(&statistics.max(), &extremes(f64::max));
    let missing =
        planes.iter().map(|plane| plane.iter().filter(|value| value.is_nan()).count() as u64);
    assert_eq!(statistics.missing(), missing.collect::<Vec<_>>());
}

#[track_caller]
fn assert_tendency(statistics: &Statistics, differences: &[Vec<f64>], weights: &[f64]) {
    let stds: Vec<f64> = differences.iter().map(|plane| mean_and_std(plane, weights).1).collect();
    assert_close(&statistics.tendency_std().unwrap(), &stds);
}
