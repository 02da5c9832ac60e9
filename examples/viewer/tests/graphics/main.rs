//! The viewer's pictures, on any Vulkan driver; and, on a GPU, what Vulkan and OpenGL read back.

mod opengl;
mod pictures;
mod vulkan;

use std::path::PathBuf;

use ncfeed::{Channel, Device, Frames, FramesBuilder, Output, Series};

/// How many frames go through each kind of target.
const FRAMES: usize = 1000;
/// Of the storm's volumes.
const SHAPE: [usize; 3] = [6, 37, 48];

/// U of the synthetic storm, round and round.
fn storm(device: &Device) -> FramesBuilder {
    let paths = ["data/storm", "../../data/storm"].map(PathBuf::from);
    let series = Series::open(paths.iter().find(|path| path.exists()).unwrap()).unwrap();
    Frames::builder(&series).variables(["U"]).device(device.clone()).looping(true)
}

/// The whole volume, or its first level.
fn storm_frames(device: &Device, output: Output, levels: usize) -> Frames {
    let channel = Channel::new("U").select("lev", 0..levels).output(output);
    let is_quantised = matches!(output, Output::U8 | Output::U16);
    let channel = if is_quantised { channel.range(-50.0, 50.0) } else { channel };
    storm(device).variables([channel]).build().unwrap()
}
