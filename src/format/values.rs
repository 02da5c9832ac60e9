//! Reads a small variable on the calling thread.

use super::{OpenFile, Source};
use crate::codec::Decompressor;
use crate::decode::Decoding;
use crate::decode::cpu::{self, Target};
use crate::layout::{Selection, Slice};
use crate::util::bytes::grow;
use crate::{Error, Result};

const PIECE_BYTES: usize = 1 << 20;

/// The bytes of the values in one slice of each dimension.
pub(crate) fn read_slices(
    open: &OpenFile,
    index: usize,
    decoding: &Decoding,
    slices: Vec<Slice>,
) -> Result<Vec<u8>> {
    let shape: Vec<usize> = slices.iter().map(|slice| slice.count).collect();
    let selection = Selection { slices, ..Selection::all(&shape) };
    let (mut values, named) = (Vec::new(), |error: Error| error.for_file(&open.file.path));
    let bytes = shape.iter().fold(decoding.output.size(), |bytes, &len| bytes.saturating_mul(len));
    let mut target = Target::new(grow(&mut values, bytes).map_err(|e| named(e.into()))?);
    let (source, pieces) = Source::open(open, index, &[selection], PIECE_BYTES)?;
    let (mut buffer, mut workspace) = (Vec::new(), Decompressor::default());
    for piece in pieces {
        let stored = grow(&mut buffer, piece.bytes).map_err(|e| named(e.into()))?;
        source.fetch_alone(&piece, stored, &mut workspace).map_err(named)?;
        cpu::decode(
            decoding,
            source.big_endian(),
            stored,
            piece.blocks.iter().flat_map(|block| block.tiles(0, piece.plane)),
            &mut target,
        );
    }
    Ok(values)
}
