//! The ordinary memory that loads take beside their budget, where chunks are very large or very many.

use std::fs;

use ncfeed::{Device, Frames, GpuBuffer, Series};

use super::alone_on_the_host;
use crate::support::{Folder, Spec, values};

alone_on_the_host!(
    large_chunks_take_no_memory_for_each_thread,
    many_tiny_chunks_are_planned_in_parts,
    a_few_of_many_chunks_are_found_without_listing_the_others,
);

const MIB: usize = 1 << 20;

/// By how many bytes the process's resident memory grows during `work`, at the most.
fn peak_growth(work: impl FnOnce()) -> usize {
    let peak = || -> usize {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
    };
    // SAFETY: the call takes no pointers. Freed memory that stayed resident would hide growth.
    unsafe { libc::malloc_trim(0) };
    // This sets the peak back to the present size.
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = peak();
    work();
    let growth = peak() - before;
    println!("the peak grew by {} MiB", growth / MIB);
    growth
}

fn large_chunks_take_no_memory_for_each_thread(device: Device) {
    const STEPS: usize = 12;
    const SIDE: usize = 2900;
    let folder = Folder::new();
    let path = folder.join("a.nc");
    let spec =
        Spec { deflate: Some(false), ..Spec::new(&[0, SIDE, SIDE]).deflate(&[1, SIDE, SIDE]) };
    spec.write::<f32>(&path, &[]);
    let mut file = netcdf::append(&path).unwrap();
    for step in 0..STEPS {
        let mut variable = file.variable_mut("v").unwrap();
        variable.put_value(step as f32, [step, 0, 0]).unwrap();
    }
    drop(file);

    // Each chunk has 32 MiB, and one value of it is wanted, so that a small slot keeps all threads busy.
    let corner = ncfeed::Channel::new("v").select("d1", 0..1).select("d2", 0..1);
    let options = GpuBuffer::builder(&Series::open(&path).unwrap()).variables([corner]);
    let growth = peak_growth(|| {
        let buffer = options.device(device).threads(STEPS).memory(64 * MIB).build().unwrap();
        let loaded = values(&buffer.load_steps(.., 0).unwrap().handle().unwrap());
        assert!(loaded.into_iter().eq((0..STEPS).map(|step| step as f32)));
    });
    assert!(growth < 96 * MIB);
}

const TINY_STEPS: usize = 400;
const TINY_FRAME_LEN: usize = 1000;

/// 400,000 chunks of one value, which is the chunk's number.
fn tiny_chunks(folder: &Folder) -> Series {
    let path = folder.join("a.nc");
    let spec = Spec { chunks: Some(vec![1, 1]), ..Spec::new(&[0, TINY_FRAME_LEN]) };
    spec.write::<f32>(&path, &[]);
    let mut file = netcdf::append(&path).unwrap();
    for step in 0..TINY_STEPS {
        let mut variable = file.variable_mut("v").unwrap();
        variable.put_values(&tiny_frame(step), [step..step + 1, 0..TINY_FRAME_LEN]).unwrap();
    }
    drop(file);
    Series::open(path).unwrap()
}

fn tiny_frame(step: usize) -> Vec<f32> {
    (0..TINY_FRAME_LEN).map(|at| (step * TINY_FRAME_LEN + at) as f32).collect()
}

fn many_tiny_chunks_are_planned_in_parts(device: Device) {
    let folder = Folder::new();
    let options = Frames::builder(&tiny_chunks(&folder)).device(device).threads(4).memory(64 * MIB);
    let growth = peak_growth(|| {
        let mut frames = options.build().unwrap();
        for step in 0..TINY_STEPS {
            let window = frames.next().unwrap().unwrap();
            assert_eq!(window[0].field("v").unwrap().to_vec::<f32>().unwrap(), tiny_frame(step));
        }
    });
    assert!(growth < 96 * MIB);
}

fn a_few_of_many_chunks_are_found_without_listing_the_others(device: Device) {
    let folder = Folder::new();
    let column = ncfeed::Channel::new("v").select("d1", 7..8);
    let options = GpuBuffer::builder(&tiny_chunks(&folder)).variables([column]).device(device);
    let growth = peak_growth(|| {
        let buffer = options.threads(4).memory(64 * MIB).build().unwrap();
        let loaded = values(&buffer.load_steps(.., 0).unwrap().handle().unwrap());
        assert!(loaded.into_iter().eq((0..TINY_STEPS).map(|step| tiny_frame(step)[7])));
    });
    assert!(growth < 40 * MIB);
}
