//! The launches of the decode kernel on one upload.

use std::ops::Range;
use std::slice;
use std::sync::Arc;
use std::time::Instant;

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::decode::cpu::{self, Target};
use crate::decode::{Decoding, FrameMarks, Mark, Tile};
use crate::device::{Kernel, Memory, Pass, Queue};
use crate::load::file_read::FileRead;
use crate::load::findings::FLAG_BYTES;
use crate::load::metrics::{Counter, Counters};
use crate::load::tables::{Launch, Tables};

/// How stored elements are decoded, and the memory that they go to.
pub(crate) struct DecodeTarget<'a> {
    pub decoding: &'a Arc<Decoding>,
    pub is_big_endian: bool,
    /// The table of the decoding's normalisation, on the device.
    pub normalisation: Option<&'a Memory>,
    /// The device addresses to write to. A tile's target offset counts from the start of this
    /// range.
    pub addresses: Range<usize>,
}

impl<'a> DecodeTarget<'a> {
    /// For the channel at this index among those of the file request.
    fn of(file_read: &'a FileRead, channel: usize) -> Self {
        let channel = &file_read.request.channels.0[channel];
        let target = &file_read.load().target;
        Self {
            decoding: &channel.decoding,
            is_big_endian: file_read.variable.is_big_endian,
            normalisation: channel.state.normalisation.as_ref(),
            addresses: target.address() + channel.target_offset..target.address() + target.len(),
        }
    }
}

/// Where an upload lies on the device.
pub(crate) struct UploadAddresses {
    /// The bytes to decode.
    pub source: Range<usize>,
    /// The address from which the offsets of the tables count.
    pub tables_base: usize,
    /// Where the findings are written. It holds zeros.
    pub findings: usize,
}

/// Queues the launches of an upload.
///
/// # Safety
/// The upload and the load's target must live until the launches have run, and no other work may have
/// the upload's elements of the target.
pub(in crate::load) unsafe fn launch_decode(
    queue: &dyn Queue,
    file_read: &FileRead,
    tables: &Tables,
    addresses: &UploadAddresses,
) -> Result<()> {
    // SAFETY: the same contract.
    kernels(file_read, tables, addresses)
        .try_for_each(|kernel| unsafe { queue.launch(Box::new(kernel)) })
}

/// Does on the calling thread what an upload does on a stream: decodes the elements that `tiles` describe
/// from the first `len` bytes of `staging`, and counts them as written. The tables must fit after `len`.
///
/// # Safety
/// The load's target must be host memory, and no other work may have these elements of it.
pub(in crate::load) unsafe fn decode_on_this_thread(
    file_read: &FileRead,
    staging: &mut [u8],
    len: usize,
    tiles: Vec<Tile>,
    counters: &Counters,
) {
    let start = Instant::now();
    let tables = file_read.request.write_tables(staging, len, tiles);
    let base = staging.as_mut_ptr() as usize;
    let addresses = UploadAddresses {
        source: base..base + len,
        tables_base: base,
        findings: base + tables.findings.start,
    };
    for kernel in kernels(file_read, &tables, &addresses) {
        // SAFETY: `staging` is borrowed, `file_read` keeps the target alive, and the caller vouches for the rest.
        unsafe { kernel.run_on_host() };
    }
    counters.add_time(Counter::Decoding, start.elapsed());
    counters.add(Counter::BytesUploaded, tables.end);
    counters.add(Counter::BytesTimedDecoding, tables.end);
    file_read.count_decoded(&tables, &staging[tables.findings.clone()]);
}

/// One kernel for each channel of an upload.
fn kernels(
    file_read: &FileRead,
    tables: &Tables,
    addresses: &UploadAddresses,
) -> impl Iterator<Item = DecodeKernel> {
    tables.launches.iter().map(|launch| {
        DecodeKernel::new(&DecodeTarget::of(file_read, launch.channel), addresses, tables, launch)
    })
}

/// `QuantisingArgs` in kernels/decode.cuh, which starts with the arguments of the simpler kernels.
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
    valid_min: u64,
    valid_max: u64,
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
    // `DecodeArgs` ends here.
    marks: u64,
    marks_start: u64,
    frame_len: u64,
    mark_count: u64,
    // `MarkingArgs` ends here.
    clamp_low: f64,
    clamp_high: f64,
    takes_log1p: u64,
    // `TransformingArgs` ends here.
    range_low: f64,
    codes_per_unit: f64,
}

const DECODE_ARGS_BYTES: usize = std::mem::offset_of!(Args, marks);
const MARKING_ARGS_BYTES: usize = std::mem::offset_of!(Args, clamp_low);
const TRANSFORMING_ARGS_BYTES: usize = std::mem::offset_of!(Args, range_low);
const _: () = assert!(DECODE_ARGS_BYTES == 128 && MARKING_ARGS_BYTES == 160);
const _: () = assert!(TRANSFORMING_ARGS_BYTES == 184 && size_of::<Args>() == 200);
const _: () = assert!(size_of::<Tile>() == 112);

pub(crate) struct DecodeKernel {
    args: Args,
    thread_blocks: u32,
    decoding: Arc<Decoding>,
    source_len: usize,
    target_len: usize,
}

impl DecodeKernel {
    /// `launch` is one of those in `tables`.
    pub fn new(
        target: &DecodeTarget<'_>,
        addresses: &UploadAddresses,
        tables: &Tables,
        launch: &Launch,
    ) -> Self {
        let UploadAddresses { source, tables_base, .. } = addresses;
        let decoding = target.decoding;
        let findings = &launch.findings_layout;
        let findings_address = addresses.findings + launch.findings_offset;
        let mut args = Args {
            source: source.start as u64,
            target: target.addresses.start as u64,
            tiles: (tables_base + launch.tiles) as u64,
            missing: (tables_base + tables.missing_values) as u64,
            overflowed: findings_address as u64,
            marks: (findings_address + FLAG_BYTES) as u64,
            marks_start: (findings.frames.start * findings.frame_len) as u64,
            frame_len: findings.frame_len as u64,
            mark_count: findings.mark_count() as u64,
            tile_count: launch.tile_count as u32,
            missing_count: decoding.missing().len() as u32,
            stored: decoding.stored as u32,
            output: decoding.output as u32,
            big_endian: target.is_big_endian.into(),
            clamp_low: f64::NEG_INFINITY,
            clamp_high: f64::INFINITY,
            ..Args::zeroed()
        };
        if let Some(unpacking) = &decoding.unpacking {
            args.valid_min = unpacking.low;
            args.valid_max = unpacking.high;
            args.scale = unpacking.scale;
            args.offset = unpacking.offset;
            args.sentinel = unpacking.sentinel;
            args.arithmetic = 1 + u32::from(unpacking.in_f64);
        }
        if let Some((normalisation, table)) = decoding.normalisation().zip(target.normalisation) {
            args.levels = table.address() as u64;
            args.level_count = normalisation.levels.len() as u64;
            args.level_len = normalisation.level_len as u64;
            if let Some(transform) = normalisation.transform {
                args.clamp_low = transform.low;
                args.clamp_high = transform.high;
                args.takes_log1p = transform.takes_log1p.into();
            }
        }
        if let Some(quantisation) = decoding.quantisation() {
            args.range_low = quantisation.low();
            args.codes_per_unit = quantisation.codes_per_unit();
        }
        Self {
            args,
            thread_blocks: launch.thread_blocks,
            decoding: Arc::clone(decoding),
            source_len: source.len(),
            target_len: target.addresses.len(),
        }
    }

    /// The simplest function of the fatbin that does the work, and the bytes of its arguments.
    fn function(&self) -> (&'static str, usize) {
        match self.decoding.normalisation().and_then(|normalisation| normalisation.transform) {
            _ if self.decoding.quantisation().is_some() => {
                ("decode_and_quantise", size_of::<Args>())
            }
            Some(_) => ("decode_and_transform", TRANSFORMING_ARGS_BYTES),
            None if self.args.mark_count > 0 => ("decode_and_mark", MARKING_ARGS_BYTES),
            None => ("decode", DECODE_ARGS_BYTES),
        }
    }
}

impl Kernel for DecodeKernel {
    fn passes(&self) -> Vec<Pass> {
        let (name, _) = self.function();
        vec![Pass::new(name, self.thread_blocks)]
    }

    fn args(&self) -> &[u8] {
        let (_, bytes) = self.function();
        &bytemuck::bytes_of(&self.args)[..bytes]
    }

    unsafe fn run_on_host(&self) {
        let args = &self.args;
        // SAFETY: the caller keeps the upload and the target alive, and nothing else touches the tiles' elements.
        // The tables are aligned.
        unsafe {
            let source = slice::from_raw_parts(args.source as *const u8, self.source_len);
            let tiles = slice::from_raw_parts(args.tiles as *const Tile, args.tile_count as usize);
            let mut target = Target::shared(args.target as *mut u8, self.target_len);
            let marks = (args.mark_count > 0).then(|| FrameMarks {
                marks: slice::from_raw_parts_mut(args.marks as *mut Mark, args.mark_count as usize),
                start: args.marks_start as usize,
                frame_len: args.frame_len as usize,
            });
            let overflowed = cpu::decode(
                &self.decoding,
                args.big_endian != 0,
                source,
                tiles.iter().copied(),
                &mut target,
                marks,
            );
            (args.overflowed as *mut u32).write(overflowed.into());
        }
    }
}
