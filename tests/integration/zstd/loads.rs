//! Loads of zstd give the same values and the same errors wherever their chunks are decompressed.

use std::path::{Path, PathBuf};

use bytemuck::cast_slice;
use ncfeed::{Device, GpuBuffer, GpuBufferBuilder, Inflate, Metrics, Result, Series};

use super::frames::with_offset;
use crate::support::zarr::{StoreSpec, edit_bytes, put};
use crate::support::{Folder, PATIENCE, Random, assert_refused, on_both_back_ends};

on_both_back_ends!(
    zarrs_codec_is_decompressed_on_the_device,
    netcdfs_filter_is_decompressed_on_the_device,
    a_chunk_that_is_larger_than_staging_is_read_in_parts,
    a_damaged_chunk_has_the_cpus_error,
    a_match_from_beyond_the_kernels_reach_gives_the_values,
);

fn builder(path: &Path, device: &Device, inflate: Inflate) -> GpuBufferBuilder {
    let series = Series::open(path).unwrap();
    GpuBuffer::builder(&series).device(device.clone()).inflate(inflate).slots(1).threads(2)
}

fn load(builder: GpuBufferBuilder, variable: &str, steps: usize) -> Result<(Vec<f32>, Metrics)> {
    let buffer = builder.variables([variable]).slot_steps(steps).build()?;
    let handle = buffer.load_steps(0..steps, 0)?.handle_timeout(PATIENCE)?;
    Ok((handle.field(variable)?.to_vec()?, buffer.metrics()))
}

fn spec(shape: &[usize]) -> StoreSpec {
    StoreSpec { blosc: None, zstd_level: Some(3), ..StoreSpec::new(shape) }
}

fn write_field(folder: &Folder, spec: &StoreSpec) -> (PathBuf, Vec<f32>) {
    let values = Random(1).field(spec.shape.iter().product());
    (spec.write(&folder.join("a.zarr"), &values), values)
}

fn zarrs_codec_is_decompressed_on_the_device(device: Device) {
    for (shape, chunks_per_shard) in
        [([6, 3, 5], None), ([6, 301, 333], None), ([6, 90, 91], Some(3))]
    {
        let folder = Folder::new();
        let (store, values) = write_field(&folder, &StoreSpec { chunks_per_shard, ..spec(&shape) });
        for (inflate, on_device) in [(Inflate::Cpu, 0), (Inflate::Gpu, 6)] {
            let (actual, metrics) = load(builder(&store, &device, inflate), "v", 6).unwrap();
            assert!(actual == values, "{shape:?} {inflate}");
            assert_eq!((metrics.chunks_decoded(), metrics.chunks_on_device()), (6, on_device));
        }
    }
}

fn netcdfs_filter_is_decompressed_on_the_device(device: Device) {
    let path = Path::new("tests/fixtures/filters.nc");
    let [(expected, _), (actual, metrics)] = [Inflate::Cpu, Inflate::Gpu]
        .map(|inflate| load(builder(path, &device, inflate), "zstd", 2).unwrap());
    assert_eq!(actual, expected);
    assert!(metrics.chunks_on_device() > 0);
    assert_eq!(metrics.chunks_on_device(), metrics.chunks_decoded());
}

fn a_chunk_that_is_larger_than_staging_is_read_in_parts(device: Device) {
    let folder = Folder::new();
    let (store, values) = write_field(&folder, &spec(&[6, 500, 600]));
    let in_parts = builder(&store, &device, Inflate::Gpu).threads(16).memory(80 << 20);
    let (actual, metrics) = load(in_parts, "v", 3).unwrap();
    assert!(actual == values[..3 * 500 * 600]);
    assert_eq!(metrics.chunks_on_device(), 3);
    // The budget leaves a staging buffer about 570 kB.
    assert!(metrics.bytes_read() > 3 * 600_000, "{metrics}");
}

fn a_damaged_chunk_has_the_cpus_error(device: Device) {
    let (folder, spec) = (Folder::new(), spec(&[2, 301, 333]));
    let (store, values) = write_field(&folder, &spec);
    edit_bytes(&store.join(spec.key(1)), |frame| frame.truncate(frame.len() - 1));
    let [on_cpu, on_gpu] = [Inflate::Cpu, Inflate::Gpu].map(|inflate| {
        let builder = builder(&store, &device, inflate);
        let error =
            assert_refused(load(builder.clone(), "v", 2), &["a.zarr/v/1.0.0: damaged", "zstd"]);
        assert!(load(builder, "v", 1).unwrap().0 == values[..301 * 333]);
        error.to_string()
    });
    assert_eq!(on_cpu, on_gpu);
}

fn a_match_from_beyond_the_kernels_reach_gives_the_values(device: Device) {
    let chunk = with_offset((8 << 20) + 4);
    let (folder, spec) = (Folder::new(), spec(&[1, 4, chunk.len / 16]));
    let store = spec.write(&folder.join("a.zarr"), &vec![0.0; chunk.len / 4]);
    put(&store.join(spec.key(0)), &chunk.bytes);
    let (actual, metrics) = load(builder(&store, &device, Inflate::Gpu), "v", 1).unwrap();
    assert!(cast_slice::<f32, u8>(&actual) == chunk.decompress_on_cpu().unwrap());
    // The host's stand-in for the kernel is libzstd.
    assert_eq!(metrics.chunks_on_device(), u64::from(device.is_host()));
}
