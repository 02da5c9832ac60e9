//! The mean of each cell over a whole series, however long, in the memory of a few frames.
//!
//! ```sh
//! cargo run --release [--features cuda] --example climatology [SERIES [VARIABLE]]
//! ```

#[cfg(feature = "cuda")]
#[path = "support/gpu.rs"]
mod gpu;

use ncfeed::{Frames, Series};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The sum of a cell's values that are not missing, and their count.
type Cell = [f64; 2];

fn main() -> Result<()> {
    env_logger::init();
    let mut args = std::env::args().skip(1);
    let series = Series::open(args.next().unwrap_or("data/storm".into()))?;
    let name = args.next().unwrap_or("T".into());
    let mut frames = Frames::builder(&series).variables([&name]).build()?;
    let dimensions = frames.dimensions(&name)?;
    let mut cells = vec![Cell::default(); dimensions.iter().map(|own| own.len()).product()];

    match frames.device().is_host() {
        #[cfg(feature = "cuda")]
        false => on_gpu(&mut frames, &name, &mut cells)?,
        _ => on_host(&mut frames, &name, &mut cells)?,
    }

    println!("the mean of {name} over {} steps, on {}:", frames.epoch_len(), frames.device());
    let means = cells.iter().map(|[sum, count]| sum / count).enumerate();
    let means = means.filter(|(_, mean)| !mean.is_nan());
    let by_mean = |a: &(usize, f64), b: &(usize, f64)| a.1.total_cmp(&b.1);
    for (what, extreme) in
        [("least", means.clone().min_by(by_mean)), ("greatest", means.max_by(by_mean))]
    {
        let (mut at, mean) = extreme.ok_or("every value is missing")?;
        let mut place = Vec::new();
        for dimension in dimensions.iter().rev() {
            let index = at % dimension.len();
            let value = dimension.coordinate()?.map_or(index as f64, |own| own.values()[index]);
            place.insert(0, format!("{} {value}", dimension.name()));
            at /= dimension.len();
        }
        println!("  {what} {mean:.4} at {}", place.join(", "));
    }
    eprintln!("{}", frames.metrics());
    Ok(())
}

fn on_host(frames: &mut Frames, name: &str, cells: &mut [Cell]) -> Result<()> {
    for window in frames {
        let window = window?;
        let values = window[0].field(name)?.as_slice::<f32>()?.ok_or("not on the host")?;
        for ([sum, count], &value) in cells.iter_mut().zip(values).filter(|(_, own)| !own.is_nan())
        {
            *sum += f64::from(value);
            *count += 1.0;
        }
    }
    Ok(())
}

#[cfg(feature = "cuda")]
fn on_gpu(frames: &mut Frames, name: &str, cells: &mut [Cell]) -> Result<()> {
    use cust::memory::{CopyDestination, DeviceBuffer};

    let gpu = gpu::Gpu::open(include_bytes!(concat!(env!("OUT_DIR"), "/climatology.fatbin")))?;
    let on_device = DeviceBuffer::from_slice(cells)?;
    for window in frames {
        // The frame is dropped before its kernel has run. Nothing synchronises until the end.
        window?[0].field(name)?.on::<f32, _>(&gpu.stream, |frame| {
            let args = [frame.ptr() as u64, on_device.as_device_ptr().as_raw(), frame.len() as u64];
            // SAFETY: `Args` in kernels/examples/climatology.cu, with a cell for each value.
            unsafe { gpu.launch("accumulate", frame.len(), args) }
        })??;
    }
    gpu.stream.synchronize()?;
    Ok(on_device.copy_to(cells)?)
}
