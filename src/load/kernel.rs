//! The launch of the decode kernel on one batch.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::queue::Opened;
use crate::decode::cpu::{self, Target};
use crate::decode::{Decoding, Tile};
use crate::device::Kernel;

/// Elements for each group of threads: `DECODE_GROUP_ELEMENTS` in kernels/decode.cuh.
const GROUP_ELEMENTS: u64 = 8192;

/// Gives each tile its first group, and returns how many groups there are.
pub(super) fn number_groups(tiles: &mut [Tile]) -> u32 {
    let mut groups = 0;
    for tile in tiles {
        tile.first_group = groups;
        groups += tile.elements().div_ceil(GROUP_ELEMENTS);
    }
    groups.try_into().expect("a batch fits its slot, and no device holds 2^43 elements")
}

/// Where the parts of a batch lie, from its start.
pub(super) struct Tables {
    /// The pieces.
    pub source: Range<usize>,
    pub missing: usize,
    pub tiles: usize,
    pub tile_count: usize,
    pub groups: u32,
}

/// `DecodeArgs` in kernels/decode.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Args {
    source: u64,
    target: u64,
    tiles: u64,
    missing: u64,
    overflowed: u64,
    levels: u64,
    level_count: u64,
    level_len: u64,
    low: u64,
    high: u64,
    sentinel: u64,
    scale: f64,
    offset: f64,
    tile_count: u32,
    missing_count: u32,
    stored: u32,
    output: u32,
    /// 0 copies, 1 computes in `f32`, 2 in `f64`.
    arithmetic: u32,
    big_endian: u32,
}

const _: () = assert!(size_of::<Args>() == 128 && size_of::<Tile>() == 112);

pub(super) struct DecodeKernel {
    args: Args,
    groups: u32,
    decoding: Arc<Decoding>,
    source_len: usize,
    target_len: usize,
}

impl DecodeKernel {
    /// `base` is the address of the batch on the device, and `flag` that of a word for overflow.
    pub fn new(opened: &Opened, tables: &Tables, base: usize, flag: usize) -> Self {
        let share = &opened.share;
        let (decoding, target) = (Arc::clone(&share.part.decoding), &share.load.target);
        let mut args = Args {
            source: (base + tables.source.start) as u64,
            target: (target.address() + share.offset) as u64,
            tiles: (base + tables.tiles) as u64,
            missing: (base + tables.missing) as u64,
            overflowed: flag as u64,
            tile_count: tables.tile_count as u32,
            missing_count: decoding.missing().len() as u32,
            stored: decoding.stored as u32,
            output: decoding.output as u32,
            big_endian: opened.source.big_endian().into(),
            ..Args::zeroed()
        };
        if let Some(unpacking) = &decoding.unpacking {
            (args.low, args.high) = (unpacking.low, unpacking.high);
            (args.scale, args.offset) = (unpacking.scale, unpacking.offset);
            args.sentinel = unpacking.sentinel;
            args.arithmetic = 1 + u32::from(unpacking.wide);
        }
        if let Some((by, table)) = decoding.normalisation().zip(share.loaded.levels.as_ref()) {
            args.levels = table.address() as u64;
            (args.level_count, args.level_len) = (by.levels.len() as u64, by.level_len as u64);
        }
        let (source_len, target_len) = (tables.source.len(), target.len() - share.offset);
        Self { args, groups: tables.groups, decoding, source_len, target_len }
    }
}

impl Kernel for DecodeKernel {
    fn name(&self) -> &'static str {
        "decode"
    }

    fn groups(&self) -> u32 {
        self.groups
    }

    fn args(&self) -> &[u8] {
        bytemuck::bytes_of(&self.args)
    }

    unsafe fn run_on_host(&self) {
        let args = &self.args;
        // SAFETY: the caller keeps the batch and the target alive, and the tiles' elements ours.
        // The tables are aligned.
        unsafe {
            let source = slice::from_raw_parts(args.source as *const u8, self.source_len);
            let tiles = slice::from_raw_parts(args.tiles as *const Tile, args.tile_count as usize);
            let mut target = Target::shared(args.target as *mut u8, self.target_len);
            let overflowed = cpu::decode(
                &self.decoding,
                args.big_endian != 0,
                source,
                tiles.iter().copied(),
                &mut target,
            );
            (args.overflowed as *mut u32).write(overflowed.into());
        }
    }
}
