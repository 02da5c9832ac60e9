//! Applies HDF5's filters as their definitions say, with none of the library's code.

use libdeflater::{CompressionLvl, Compressor};

pub const DEFLATE: u16 = 1;
pub const SHUFFLE: u16 = 2;
pub const FLETCHER32: u16 = 3;
pub const ZSTD: u16 = 32015;

/// The parameter is a width for a shuffle, and else a level.
pub fn apply((id, parameter): (u16, u32), data: &[u8]) -> Vec<u8> {
    match id {
        DEFLATE => {
            let mut zlib = Compressor::new(CompressionLvl::new(parameter as i32 % 10).unwrap());
            let mut stream = vec![0; zlib.zlib_compress_bound(data.len())];
            let len = zlib.zlib_compress(data, &mut stream).unwrap();
            stream[..len].into()
        }
        SHUFFLE => {
            let (width, mut out) = (parameter as usize, data.to_vec());
            let count = data.len() / width;
            (0..count * width).for_each(|at| out[at % width * count + at / width] = data[at]);
            out
        }
        FLETCHER32 => {
            let carried = |sum: u32| (sum & 0xffff) + (sum >> 16);
            let (low, high) = data.chunks(2).fold((0, 0), |(low, high), word| {
                let low = carried(
                    low + 256 * u32::from(word[0]) + word.get(1).map_or(0, |&own| own.into()),
                );
                (low, carried(high + low))
            });
            [data, &(high << 16 | low).to_le_bytes()].concat()
        }
        ZSTD => zstd::bulk::compress(data, parameter as i32 % 4).unwrap(),
        _ => unreachable!("no target asks for filter {id}"),
    }
}
