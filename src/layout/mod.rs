//! How a variable is stored and which of its bytes a selection needs, in terms of no file format.

mod header;
mod piece;
mod plan;
mod selection;
mod span;

pub(crate) use header::{
    Attribute, Dimension, Format, Header, LIES_ELSEWHERE, NON_COORDINATE_PREFIX, Route, Variable,
};
pub(crate) use piece::{Fetch, MAX_GAP, Piece, join};
pub(crate) use plan::{ChunkTable, Layout, Storage, StoredChunk, plan};
pub(crate) use selection::{Indices, Selection, Slice};
pub use span::Span;
