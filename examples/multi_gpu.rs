//! The mean and the extremes of a series, with its steps and the decompress threads divided among
//! GPUs.
//!
//! It takes every GPU, or the devices that are named. One may be named twice.
//!
//! ```sh
//! cargo run --release [--features cuda] --example multi_gpu [SERIES [VARIABLE [DEVICE...]]]
//! ```

use ncfeed::ops::{Reducer, Summary};
use ncfeed::{Device, Frames, FramesBuilder, Group, Member, Result, Series};

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    env_logger::init();
    let mut args = std::env::args().skip(1);
    let series = Series::open(args.next().unwrap_or("data/storm".into()))?;
    let name = args.next().unwrap_or("T".into());
    let named: Vec<Device> = args.map(|device| device.parse()).collect::<Result<_>>()?;
    let mut group = Group::new(if named.is_empty() { Device::all()? } else { named })?;

    let options = Frames::builder(&series).variables([&name]);
    let shards = group.execute(|member| summarise(member, &options, &name));
    let steps = shards.into_iter().collect::<Result<Vec<_>>>()?.concat();

    let frame_len: usize =
        series.dimensions(&name.as_str().into())?.iter().map(|own| own.len()).product();
    let present: u64 = steps.iter().map(|step| frame_len as u64 - step.missing()).sum();
    let mean = steps.iter().map(Summary::sum).sum::<f64>() / present as f64;
    let least = steps.iter().filter_map(Summary::min).fold(f64::NAN, f64::min);
    let greatest = steps.iter().filter_map(Summary::max).fold(f64::NAN, f64::max);
    println!("{name} over {} steps: from {least:.4} to {greatest:.4}, mean {mean:.4}", steps.len());
    Ok(())
}

/// Runs on the member's own thread, where its device's context is current.
fn summarise(member: &Member, options: &FramesBuilder, name: &str) -> Result<Vec<Summary>> {
    let mut frames = options.clone().member(member).build()?;
    let mut reducer = Reducer::new(member.stream().clone());
    for window in &mut frames {
        reducer.start(&window?[0].field(name)?)?;
    }
    let (rank, device) = (member.rank(), member.device());
    println!(
        "member {rank} on {device}: {} steps, {} threads",
        frames.epoch_len(),
        frames.threads()
    );
    reducer.finish()
}
