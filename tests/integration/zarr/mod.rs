//! Zarr stores on disk. What xarray and anemoi write is tested from Python, against those libraries' own.

mod absent;
mod blosc;
mod changes;
mod faults;
mod opening;
pub mod random_stores;

use std::path::Path;

use ncfeed::{Device, Frames, FramesBuilder, Output, Result, Series};

use crate::support::load;

/// All steps of `v`.
fn read(series: &Series) -> Result<Vec<f32>> {
    load(series, "v", Output::F32, &Device::host())
}

fn open_and_read(path: &Path) -> Result<Vec<f32>> {
    read(&Series::open(path)?)
}

fn frames(path: &Path, device: &Device) -> FramesBuilder {
    Frames::builder(&Series::open(path).unwrap()).variables(["v"]).device(device.clone()).threads(2)
}

/// The steps that are given, and all their values.
fn play(frames: &mut Frames) -> Result<(Vec<usize>, Vec<f32>)> {
    let mut played = (Vec::new(), Vec::new());
    for window in frames {
        let frame = &window?[0];
        played.0.push(frame.step());
        played.1.extend(frame.field("v")?.to_vec::<f32>()?);
    }
    Ok(played)
}
