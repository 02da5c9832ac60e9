//! The memory in which a chunk is decompressed if it cannot go straight into staging.
//!
//! Each thread keeps a workspace for ordinary chunks. Large chunks share a few, whatever the number of threads.

use parking_lot::Mutex;

use crate::codec::Decompressor;
use crate::layout::{Piece, PieceSource};
use crate::load::sizing::Sizing;

/// What is reused from chunk to chunk.
#[derive(Default)]
pub(super) struct Workspace {
    pub decompressor: Decompressor,
    /// For a chunk that is not decompressed straight into staging.
    pub chunk: Vec<u8>,
}

/// What a large chunk needs of a workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct WorkspaceSize {
    chunk_bytes: usize,
    /// How many buffers of that size.
    buffers: usize,
}

impl WorkspaceSize {
    /// `None` if every thread can afford a workspace for such a piece.
    pub fn if_large(piece: &Piece, sizing: &Sizing) -> Option<Self> {
        let PieceSource::Compressed { codecs, .. } = &piece.source else { return None };
        let buffers = Decompressor::buffers_for(codecs) + usize::from(!sizing.holds(piece.len));
        let size = Self { chunk_bytes: piece.len, buffers };
        let share_of_thread = sizing.options.host_limits.workspace_bytes() / sizing.options.threads;
        (size.bytes() > share_of_thread).then_some(size)
    }

    pub fn bytes(self) -> usize {
        self.chunk_bytes.saturating_mul(self.buffers)
    }
}

/// The workspaces of large chunks. If callers keep those in use within `max_bytes`, all of them stay within it.
pub(super) struct SharedWorkspaces {
    max_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: Vec<(WorkspaceSize, Workspace)>,
    /// Of the workspaces that are idle or in use.
    bytes: usize,
}

impl SharedWorkspaces {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: Mutex::default() }
    }

    pub fn with<T>(&self, size: WorkspaceSize, work: impl FnOnce(&mut Workspace) -> T) -> T {
        let mut workspace = self.take(size);
        let outcome = work(&mut workspace);
        self.state.lock().idle.push((size, workspace));
        outcome
    }

    /// An idle workspace of this size, or else a new one, for which idle ones of other sizes make room.
    fn take(&self, size: WorkspaceSize) -> Workspace {
        let mut state = self.state.lock();
        if let Some(position) = state.idle.iter().rposition(|(idle_size, _)| *idle_size == size) {
            return state.idle.remove(position).1;
        }
        state.bytes += size.bytes();
        while state.bytes > self.max_bytes && !state.idle.is_empty() {
            state.bytes -= state.idle.remove(0).0.bytes();
        }
        Workspace::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workspaces_are_reused_and_make_room_for_those_of_another_size() {
        let workspaces = SharedWorkspaces::new(10);
        let is_reused = |chunk_bytes| {
            workspaces.with(WorkspaceSize { chunk_bytes, buffers: 1 }, |workspace| {
                !std::mem::replace(&mut workspace.chunk, vec![0; chunk_bytes]).is_empty()
            })
        };
        assert_eq!([4, 6, 4, 5, 4, 6].map(is_reused), [false, false, true, false, true, false]);
        assert_eq!(workspaces.state.lock().bytes, 10);
    }
}
