//! Reads and decodes a small variable, such as a coordinate, on the calling thread.

use super::open_file::OpenFile;
use crate::Result;
use crate::codec::Decompressor;
use crate::decode::Decoding;
use crate::decode::cpu::{self, Target};
use crate::layout::{PieceLimits, Selection, Slice, group_reads, plan};
use crate::store::{Purpose, SerialReader};
use crate::util::bytes::grow;

const MAX_READ_BYTES: usize = 1 << 20;

/// The bytes of the decoded values in one slice of each dimension.
pub(crate) fn read_slices(
    open: &OpenFile,
    variable_index: usize,
    decoding: &Decoding,
    slices: Vec<Slice>,
) -> Result<Vec<u8>> {
    let shape: Vec<usize> = slices.iter().map(|slice| slice.count).collect();
    let len = shape.iter().fold(decoding.output.size(), |bytes, &len| bytes.saturating_mul(len));
    let selection = Selection { slices: slices.into(), ..Selection::all(&shape) };
    let mut values = Vec::new();
    let read = || read_into(open, variable_index, decoding, selection, grow(&mut values, len)?);
    read().map_err(|error| error.for_file(&open.file.path))?;
    Ok(values)
}

fn read_into(
    open: &OpenFile,
    variable_index: usize,
    decoding: &Decoding,
    selection: Selection,
    values: &mut [u8],
) -> Result<()> {
    let boxes = [selection];
    let (variable, layout) = open.locate(variable_index, &boxes, &SerialReader)?;
    let limits = PieceLimits { max_bytes: MAX_READ_BYTES, max_gap: variable.max_gap() };
    let pieces = plan(&layout, &boxes, limits);
    let groups = group_reads(pieces, limits.max_gap, |size| size.read_bytes <= MAX_READ_BYTES);

    let mut target = Target::new(values);
    let mut decompressor = Decompressor::default();
    let mut read_buffer = Vec::new();
    let mut piece_buffer = Vec::new();
    for read in groups.iter().flat_map(|group| &group.reads) {
        let stored = grow(&mut read_buffer, read.len())?;
        variable.read(read, stored, Purpose::Metadata)?;
        for piece in &read.pieces {
            let bytes = grow(&mut piece_buffer, piece.len)?;
            variable.decompress(
                piece,
                &stored[read.position_of(piece)],
                bytes,
                &mut decompressor,
            )?;
            let tiles = piece.tiles(0);
            cpu::decode(decoding, variable.is_big_endian, bytes, tiles, &mut target, None);
        }
    }
    Ok(())
}
