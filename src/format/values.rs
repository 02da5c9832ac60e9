//! Reads and decodes part of a variable, such as a coordinate, on the calling thread.

use super::locate::split_for_locating;
use super::open_file::OpenFile;
use super::variable::OpenVariable;
use crate::codec::Decompressor;
use crate::decode::Decoding;
use crate::decode::cpu::{self, Target};
use crate::layout::{PieceLimits, Route, Selection, Slice, VariableLayout, group_reads, plan};
use crate::store::{MetadataPages, Purpose, SerialReader};
use crate::util::bytes::grow;
use crate::{DType, Result};

const MAX_READ_BYTES: usize = 1 << 20;
/// Planning this many chunks takes about 8 MiB.
const MAX_CHUNKS_AT_ONCE: u64 = 1 << 14;

/// The bytes of the decoded values in one slice of each dimension.
pub(crate) fn read_slices(
    open: &OpenFile,
    mut variable_index: usize,
    decoding: &Decoding,
    slices: Vec<Slice>,
) -> Result<Vec<u8>> {
    let counts = slices.iter().map(|slice| slice.count);
    let len = counts.fold(decoding.output.size(), usize::saturating_mul);
    let variables = &open.file.header.variables;
    let mut selection = Selection::dense(slices);
    if let Route::Slice(slice) = variables[variable_index].route {
        selection.insert_axis(slice.axis, slice.index);
        variable_index = slice.variable_index;
    }
    let parts = split_for_locating(&variables[variable_index], vec![selection], MAX_CHUNKS_AT_ONCE);
    let mut values = Vec::new();
    let mut read = |boxes: &[Selection]| {
        let values = grow(&mut values, len)?;
        let (variable, layout) = open.locate(variable_index, boxes, &SerialReader, None)?;
        let reader = SelectionReader {
            variable: &variable,
            layout: &layout,
            purpose: Purpose::Metadata,
            pages: Some(&open.parsers.index.pages),
        };
        reader.read(decoding, variable.is_big_endian, boxes, values)
    };
    for (number, part) in parts.iter().enumerate() {
        if number > 0 {
            open.forget_chunks(variable_index);
        }
        read(part).map_err(|error| error.for_file(&open.file.path))?;
    }
    Ok(values)
}

/// Reads selections that lie within a located layout.
pub(super) struct SelectionReader<'a> {
    pub variable: &'a OpenVariable,
    pub layout: &'a VariableLayout,
    pub purpose: Purpose<'a>,
    /// Times and coordinates often lie among the metadata that have been read already.
    pub pages: Option<&'a MetadataPages>,
}

impl SelectionReader<'_> {
    /// Fills `out` with the selected elements, in their stored type and byte order.
    pub fn read_stored(&self, stored: DType, boxes: &[Selection], out: &mut [u8]) -> Result<()> {
        // The decoder swaps no bytes of elements that it takes for native ones.
        self.read(&Decoding::raw(stored), cfg!(target_endian = "big"), boxes, out)
    }

    fn read(
        &self,
        decoding: &Decoding,
        is_big_endian: bool,
        boxes: &[Selection],
        values: &mut [u8],
    ) -> Result<()> {
        let limits = PieceLimits { max_bytes: MAX_READ_BYTES, max_gap: self.variable.max_gap() };
        let pieces = plan(self.layout, boxes, limits);
        let variable = self.variable.expecting(&pieces, None);
        let groups = group_reads(pieces, limits.max_gap, |size| size.read_bytes <= MAX_READ_BYTES);

        let mut target = Target::new(values);
        let mut decompressor = Decompressor::default();
        let mut read_buffer = Vec::new();
        let mut piece_buffer = Vec::new();
        for read in groups.iter().flat_map(|group| &group.reads) {
            let stored = grow(&mut read_buffer, read.len())?;
            let in_pages = self.pages.zip(read.file_range.as_ref());
            if !in_pages.is_some_and(|(pages, range)| pages.copy_if_loaded(range.start, stored)) {
                variable.read(read, stored, self.purpose)?;
            }
            for piece in &read.pieces {
                let bytes = grow(&mut piece_buffer, piece.len)?;
                variable.decompress(
                    piece,
                    &stored[read.position_of(piece)],
                    bytes,
                    &mut decompressor,
                )?;
                cpu::decode(decoding, is_big_endian, bytes, piece.tiles(0), &mut target, None);
            }
        }
        Ok(())
    }
}
