//! An array that outlives its frames, batches or buffer keeps none of their threads.

use ncfeed::{Cache, Channel, Device, Frames, GpuBuffer, Lease, Series};

use super::{alone, assert_settles};
use crate::support::{Folder, entries, numbered, set_up};

/// Only the host's streams are threads.
mod host {
    #[test]
    fn a_kept_array_keeps_no_thread() {
        super::set_up();
        let device = ncfeed::Device::host();
        super::alone(super::MODULE, "a_kept_array_keeps_no_thread", device, super::keep_arrays);
    }
}

const MODULE: &str = module_path!();

fn keep_arrays(device: Device) {
    let folder = Folder::with_series(&[3, 3]);
    let threads = entries("task");
    let series = Series::open(folder.path()).unwrap();
    // A table of means is uploaded on a stream of its own.
    let channel = Channel::new("v").normalise_along("d1", [0.0; 4], [1.0; 4]);
    let options = Frames::builder(&series).variables([channel]).device(device.clone());

    let first_frame = |options: ncfeed::FramesBuilder| {
        Lease::from(options.build().unwrap().next().unwrap().unwrap()[0].clone())
    };
    let frame = first_frame(options.clone());
    let cached = first_frame(options.clone().cache(&Cache::new(&device, 1 << 20)));
    let batch = Lease::from(options.batches(1).unwrap().next().unwrap().unwrap());
    let copy = frame.array(0).unwrap().to_device(&device).unwrap();
    let buffer = GpuBuffer::builder(&series).device(device).build().unwrap();
    let handle = Lease::from(buffer.load_steps(0..1, 0).unwrap().handle().unwrap());
    let _axis = buffer.axis::<f64>(0, "time").unwrap();
    drop(buffer);

    assert_settles(|| entries("task"), threads);
    for lease in [frame, cached, batch, copy, handle] {
        let mut values = vec![0f32; 32];
        lease.array(0).unwrap().read(bytemuck::cast_slice_mut(&mut values)).unwrap();
        assert_eq!(values, numbered([0]));
    }
}
