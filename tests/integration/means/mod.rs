//! Means over time and over the grid, and the NetCDF files that hold them.
//!
//! `bindings/python/tests/test_means.py` holds them against xarray and CDO.

mod files;
mod over_grid;
mod over_time;

use ncfeed::{Device, Frames, FramesBuilder, Series};

use crate::support::Folder;

const LATITUDES: [f64; 3] = [-60.0, 0.0, 30.0];
const LEVELS: usize = 2;

/// Files of `v(time, lev, lat, lon)` and `height(lat, lon)`, whose values follow from their positions.
struct Archive {
    folder: Folder,
    columns: usize,
}

/// The days of one file's steps, counted from 2000-01-01.
#[derive(Default)]
struct FileTimes {
    first_step: usize,
    days: Vec<f64>,
    bounds: Option<Vec<[f64; 2]>>,
    calendar: &'static str,
}

/// Point 1 is always missing, and others are now and then.
fn value(step: usize, point: usize) -> f64 {
    let is_missing = point == 1 || (step + point) % 11 == 3;
    let value = 250.0 + ((step * 7919 + point * 104_729) % 1009) as f32 / 7.0;
    if is_missing { f64::NAN } else { value.into() }
}

impl Archive {
    fn empty(columns: usize) -> Self {
        Self { folder: Folder::new(), columns }
    }

    /// The steps lie `spacing` days apart, 50 to a file.
    fn new(steps: usize, spacing: f64, calendar: &'static str, columns: usize) -> Self {
        let archive = Self::empty(columns);
        for first_step in (0..steps).step_by(50) {
            let days = (first_step..steps.min(first_step + 50))
                .map(|step| step as f64 * spacing)
                .collect();
            drop(archive.add(FileTimes { first_step, days, bounds: None, calendar }));
        }
        archive
    }

    /// Months of a year without leap days, each stamped at its end as CESM does.
    fn monthly_with_bounds(years: usize) -> Self {
        let archive = Self::empty(4);
        for year in 0..years {
            let edge =
                |month: usize| (365 * year + MONTH_DAYS[..month].iter().sum::<usize>()) as f64;
            let days = (1..=12).map(edge).collect();
            let bounds = Some((0..12).map(|month| [edge(month), edge(month + 1)]).collect());
            drop(archive.add(FileTimes {
                first_step: 12 * year,
                days,
                bounds,
                calendar: "noleap",
            }));
        }
        archive
    }

    fn frame_len(&self) -> usize {
        LEVELS * LATITUDES.len() * self.columns
    }

    /// Leaves the file open.
    fn add(&self, times: FileTimes) -> netcdf::FileMut {
        let FileTimes { first_step, days, bounds, calendar } = times;
        let mut file = netcdf::create(self.folder.join(&format!("{first_step:04}.nc"))).unwrap();
        file.add_attribute("title", "synthetic").unwrap();
        file.add_attribute("first_step", first_step as i32).unwrap();
        let longitudes: Vec<f64> = (0..self.columns).map(|column| column as f64 / 8.0).collect();
        let axes = [
            ("time", &days[..], "days since 2000-01-01"),
            ("lev", &[850.0, 500.0][..], "hPa"),
            ("lat", &LATITUDES[..], "degrees_north"),
            ("lon", &longitudes[..], "degrees_east"),
        ];
        for (name, values, units) in axes {
            file.add_dimension(name, values.len()).unwrap();
            put(&mut file, name, &[name], values).put_attribute("units", units).unwrap();
        }
        file.variable_mut("time").unwrap().put_attribute("calendar", calendar).unwrap();
        if let Some(bounds) = bounds {
            add_bounds(&mut file, "time", &bounds);
        }
        let steps = first_step..first_step + days.len();
        let values = steps
            .flat_map(|step| (0..self.frame_len()).map(move |point| value(step, point) as f32));
        let mut variable = file.add_variable::<f32>("v", &["time", "lev", "lat", "lon"]).unwrap();
        variable.put_attribute("units", "K").unwrap();
        variable.put_values(&values.collect::<Vec<_>>(), ..).unwrap();
        let heights: Vec<f64> = (0..3 * self.columns).map(|point| point as f64).collect();
        put(&mut file, "height", &["lat", "lon"], &heights);
        file
    }

    fn series(&self) -> Series {
        Series::open(self.folder.path()).unwrap()
    }

    fn frames(&self, device: &Device) -> FramesBuilder {
        Frames::builder(&self.series()).variables(["v"]).device(device.clone()).threads(2)
    }

    /// The mean of each point over these steps, each with its weight.
    fn expected(&self, steps: &[(usize, f64)]) -> Vec<f64> {
        let of_point =
            |point| weighted_mean(steps.iter().map(|&(step, weight)| (value(step, point), weight)));
        (0..self.frame_len()).map(of_point).collect()
    }
}

const MONTH_DAYS: [usize; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

fn put<'a>(
    file: &'a mut netcdf::FileMut,
    name: &str,
    dimensions: &[&str],
    values: &[f64],
) -> netcdf::VariableMut<'a> {
    let mut variable = file.add_variable::<f64>(name, dimensions).unwrap();
    variable.put_values(values, ..).unwrap();
    variable
}

fn add_bounds(file: &mut netcdf::FileMut, coordinate: &str, bounds: &[[f64; 2]]) {
    if file.dimension("ends").is_none() {
        file.add_dimension("ends", 2).unwrap();
    }
    let name = format!("{coordinate}_bounds");
    put(file, &name, &[coordinate, "ends"], bounds.as_flattened());
    file.variable_mut(coordinate).unwrap().put_attribute("bounds", name).unwrap();
}

/// Of values with their weights.
fn weighted_mean(values: impl Iterator<Item = (f64, f64)>) -> f64 {
    let present = values.filter(|(value, _)| !value.is_nan());
    let (sum, weight) = present
        .fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + weight * value, total + weight));
    sum / weight
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64]) {
    assert_eq!(actual.len(), expected.len());
    for (position, (a, b)) in actual.iter().zip(expected).enumerate() {
        let is_close = (a - b).abs() <= 1e-12 * b.abs() || (a.is_nan() && b.is_nan());
        assert!(is_close, "value {position} is {a}, and not {b}");
    }
}

fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}
