//! How a variable is stored, and which of its bytes a selection needs. Nothing here does any I/O.

mod chunk_index;
mod header;
mod join;
mod piece;
mod plan;
mod selection;
mod span;
mod split;
mod zarr;

pub(crate) use chunk_index::{ChunkIndex, ChunkRegion, ChunkTable, Corner, StoredChunk};
pub(crate) use header::{
    Attribute, Dimension, EXTERNAL_DATA, Format, Header, NON_COORDINATE_PREFIX, PHONY_PREFIX,
    Route, SliceOf, Variable,
};
pub(crate) use join::{GroupSize, JoinedRead, ReadGroup, group_reads};
pub(crate) use piece::{Piece, PieceSource};
pub(crate) use plan::{ChunkInterior, PieceLimits, Storage, VariableLayout, plan};
pub(crate) use selection::{Indices, Selection, Slice};
pub use span::Span;
pub(crate) use split::{chunk_count, chunk_ranges, split_by_chunks, touched_corners};
pub(crate) use zarr::{Sharding, ZarrArray, ZarrRoot, is_permutation};
