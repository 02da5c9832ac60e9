//! `Frames` and `Batches`.

mod bad_files;
mod batches;
mod counts;
mod following;
mod order;
mod outages;
mod play;
mod property;
mod regions;
mod resuming;
mod runs;
mod samples;
mod scrubbing;
mod seeking;
mod shared_chunks;
mod switching;

use ncfeed::{Device, Error, Frames, FramesBuilder, Result, Series, Window};

use crate::support::{Folder, numbered};

fn builder(folder: &Folder, device: &Device) -> FramesBuilder {
    Frames::builder(&Series::open(folder.path()).unwrap()).device(device.clone()).threads(2)
}

/// The least budget that `build` takes.
fn least_budget<T>(build: impl Fn(usize) -> Result<T>) -> usize {
    let mut budget = 1;
    loop {
        match build(budget) {
            Ok(_) => return budget,
            Err(Error::OverBudget { needed, .. }) if needed as usize > budget => {
                budget = needed as usize
            }
            Err(error) => panic!("{error}"),
        }
    }
}

/// With the least budget that works, plus `more` frames of [`numbered`] values.
pub fn tight(builder: FramesBuilder, more: usize) -> FramesBuilder {
    let least = least_budget(|budget| builder.clone().memory(budget).build());
    builder.memory(least + more * size_of_val(&numbered([0])[..]))
}

/// The steps of a window, which must hold their [`numbered`] values.
fn checked(window: &Window) -> Vec<usize> {
    for frame in window.iter() {
        assert_eq!(frame.field("v").unwrap().to_vec::<f32>().unwrap(), numbered([frame.step()]));
    }
    window.iter().map(|frame| frame.step()).collect()
}

fn windows(frames: impl Iterator<Item = Result<Window>>) -> Vec<Vec<usize>> {
    frames.map(|window| checked(&window.unwrap())).collect()
}

/// The first step of each window.
pub fn steps(frames: impl Iterator<Item = Result<Window>>) -> Vec<usize> {
    windows(frames).iter().map(|window| window[0]).collect()
}

pub fn sorted(mut steps: Vec<usize>) -> Vec<usize> {
    steps.sort_unstable();
    steps
}
