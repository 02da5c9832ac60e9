//! Blosc frames as c-blosc writes them, on the CPU and on the device, whole and block by block.

use ncfeed::{Device, Inflate, Span};

use super::{frames, play};
use crate::support::zarr::{Blosc, StoreSpec, edit_bytes};
use crate::support::{Folder, Random, assert_refused, on_both_back_ends};

on_both_back_ends!(
    every_compressor_and_shuffle_gives_the_values,
    a_region_reads_only_its_blocks,
    a_damaged_block_gives_one_error_wherever_it_is_decompressed,
    a_small_budget_takes_a_chunk_that_is_larger,
);

/// A chunk has 5 blocks of 64 KiB and a shorter one, whose elements are no multiple of 8.
const SHAPE: [usize; 4] = [2, 7, 99, 131];
const LEVEL_LEN: usize = SHAPE[2] * SHAPE[3];

fn values(shape: &[usize]) -> Vec<f32> {
    Random(1).field(shape.iter().product())
}

fn every_compressor_and_shuffle_gives_the_values(device: Device) {
    let mut cases = vec![
        Blosc { level: 0, ..Blosc::LZ4 },
        Blosc { threads: 3, ..Blosc::LZ4 },
        Blosc { block_bytes: 0, ..Blosc::LZ4 },
        Blosc { compressor: "zstd", block_bytes: 1000, ..Blosc::LZ4 },
        Blosc { compressor: "zstd", width: 3, block_bytes: 30_003, ..Blosc::LZ4 },
    ];
    for shuffle in 0..3 {
        let compressors = ["lz4", "lz4hc", "zstd", "zlib", "blosclz"];
        cases.extend(compressors.map(|compressor| Blosc { compressor, shuffle, ..Blosc::LZ4 }));
        cases.extend([1, 2, 8, 24].map(|width| Blosc { width, shuffle, ..Blosc::LZ4 }));
    }
    let folder = Folder::new();
    for blosc in cases {
        for shape in [&SHAPE[..], &[2, 33, 40]] {
            let values = values(shape);
            let spec = StoreSpec { blosc: Some(blosc), ..StoreSpec::new(shape) };
            let store = spec.write(&folder.join(&format!("{}.zarr", shape.len())), &values);
            for inflate in [Inflate::Cpu, Inflate::Gpu] {
                let mut frames = frames(&store, &device).inflate(inflate).build().unwrap();
                assert!(play(&mut frames).unwrap().1 == values, "{blosc:?} {shape:?} {inflate}");
                let suits_gpu = ["lz4", "lz4hc", "zstd"].contains(&blosc.compressor)
                    && blosc.level > 0
                    && shape == SHAPE;
                // A frame of tiny blocks is read whole.
                if inflate == Inflate::Gpu
                    && suits_gpu
                    && blosc.width == 4
                    && blosc.block_bytes != 1000
                {
                    let metrics = frames.metrics();
                    assert!(metrics.chunks_on_device() >= 2, "{blosc:?}");
                    assert_eq!(metrics.chunks_on_device(), metrics.chunks_decoded(), "{blosc:?}");
                }
            }
        }
    }
}

fn a_region_reads_only_its_blocks(device: Device) {
    let (folder, values) = (Folder::new(), values(&SHAPE));
    let store = StoreSpec::new(&SHAPE).write(&folder.join("a.zarr"), &values);
    for inflate in [Inflate::Cpu, Inflate::Gpu] {
        let builder = frames(&store, &device).inflate(inflate);
        let mut level = builder.clone().select("lev", 3..4).build().unwrap();
        let expected = [3, 10].map(|level| &values[level * LEVEL_LEN..][..LEVEL_LEN]).concat();
        assert!(play(&mut level).unwrap().1 == expected);
        // The level lies in the third and the fourth block of each chunk.
        assert_eq!(level.metrics().chunks_decoded(), 4);

        let region = builder.pick("lev", [6, 0, 2]).select("y", Span::from(5..90).step_by(7));
        let mut region = region.select("x", 100..131).flip("x").build().unwrap();
        let mut expected: Vec<f32> = Vec::new();
        for level in [6, 0, 2, 13, 7, 9] {
            for row in (5..90).step_by(7) {
                expected
                    .extend(values[level * LEVEL_LEN + row * SHAPE[3]..][100..131].iter().rev());
            }
        }
        assert!(play(&mut region).unwrap().1 == expected);
    }
}

fn a_damaged_block_gives_one_error_wherever_it_is_decompressed(device: Device) {
    let (folder, spec) = (Folder::new(), StoreSpec::new(&SHAPE));
    let store = spec.write(&folder.join("a.zarr"), &values(&SHAPE));
    // The last stream of the last block ends too soon.
    edit_bytes(&store.join(spec.key(1)), |frame| {
        let start = u32::from_le_bytes(frame[16 + 4 * 5..][..4].try_into().unwrap());
        let stream_len = u32::from_le_bytes(frame[start as usize..][..4].try_into().unwrap());
        frame[start as usize..][..4].copy_from_slice(&(stream_len - 1).to_le_bytes());
    });
    let [on_cpu, on_gpu] = [Inflate::Cpu, Inflate::Gpu].map(|inflate| {
        let builder = frames(&store, &device).inflate(inflate);
        assert_eq!(
            play(&mut builder.clone().select("lev", 0..6).build().unwrap()).unwrap().0,
            [0, 1]
        );
        assert_refused(play(&mut builder.build().unwrap()), &["a.zarr/v/1.0.0.0: damaged", "lz4"])
    });
    assert_eq!(on_cpu.to_string(), on_gpu.to_string());
}

fn a_small_budget_takes_a_chunk_that_is_larger(device: Device) {
    const SHAPE: [usize; 4] = [1, 40, 256, 256];
    let (folder, values) = (Folder::new(), values(&SHAPE));
    for blosc in [Some(Blosc::LZ4), None] {
        let store =
            StoreSpec { blosc, ..StoreSpec::new(&SHAPE) }.write(&folder.join("a.zarr"), &values);
        let mut frames =
            frames(&store, &device).select("lev", 20..21).memory(4 << 20).build().unwrap();
        assert!(play(&mut frames).unwrap().1 == values[20 << 16..21 << 16]);
        assert!(frames.metrics().bytes_read() <= 4 << 16);
    }
}
