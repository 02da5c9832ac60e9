//! The load-ahead loop, with the caller's own kernel on a cust stream.
//!
//! While the kernel, kernels/examples/double_buffer.cu, works on one slot, the next file loads into
//! the other.
//!
//! ```sh
//! cargo run --release --features cuda --example double_buffer [SERIES]
//! ```

use std::error::Error;

use cust::prelude::*;
use ncfeed::{GpuBuffer, Series};

const KERNELS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/double_buffer.fatbin"));
const THREADS: u32 = 256;

fn main() -> Result<(), Box<dyn Error>> {
    env_logger::init();
    let series = Series::open(std::env::args().nth(1).unwrap_or("data/storm".into()))?;
    let device = ncfeed::Device::cuda(0)?;
    let buffer =
        GpuBuffer::builder(&series).variables(["U", "V"]).slots(2).device(device).build()?;

    // cust opens the GPU's primary context, which is the one that ncfeed uses.
    let _context = Context::new(Device::get_device(0)?)?;
    let module = Module::from_fatbin(KERNELS, &[])?;
    let track_peak_wind = module.get_function("track_peak_wind")?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let size = buffer.size(0)?;
    let points =
        size.elements("U")?.checked_div(size.steps()).ok_or("the first file has no steps")?;
    let peak = DeviceBuffer::from_slice(&vec![0f32; points])?;

    let files = series.paths().len();
    buffer.load_file(0, 0)?;
    for file in 0..files {
        if file + 1 < files {
            // Returns at once. The load starts when the last kernel on that slot has finished.
            buffer.load_file(file + 1, (file + 1) % 2)?;
        }
        let handle = buffer.handle(file % 2)?;
        let (u, v) = (handle.field("U")?, handle.field("V")?);
        u.on::<f32, _>(&stream, |u| {
            v.on::<f32, _>(&stream, |v| {
                let (steps, blocks) = (u.shape()[0], (points as u32).div_ceil(THREADS));
                let (u, v) = (DevicePointer::<f32>::from_raw(u.ptr() as _), DevicePointer::<f32>::from_raw(v.ptr() as _));
                // SAFETY: the arguments match the kernel's, and both fields are lent to `stream`.
                unsafe {
                    launch!(track_peak_wind<<<blocks, THREADS, 0, stream>>>(u, v, peak.as_device_ptr(), steps, points))
                }
            })
        })???;
        // The handle is dropped here, perhaps before its kernel has run. Nothing synchronises.
    }

    stream.synchronize()?;
    let (lat, lon) = (buffer.axis::<f32>(0, "lat")?, buffer.axis::<f32>(0, "lon")?);
    let (lat, lon) = (lat.values(), lon.values());
    let peak = peak.as_host_vec()?;
    let (at, speed) =
        peak.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).ok_or("no points")?;
    let (lat, lon) = (lat[at / lon.len() % lat.len()], lon[at % lon.len()]);
    println!("fastest wind: {speed:.2} m/s at latitude {lat}, longitude {lon}");
    println!("{}", buffer.metrics());
    Ok(())
}
