//! The part of a read that one file holds: locates its chunks, and reads and decodes them into the array.

use std::cell::RefCell;
use std::sync::Arc;

use super::context::{Context, KnownVariable};
use super::warnings::FrameTally;
use crate::codec::Decompressor;
use crate::dataset::FileSelection;
use crate::decode::cpu::{self, Target};
use crate::format::{Coalescer, OpenFile, OpenVariable};
use crate::layout::{
    Format, GroupSize, JoinedRead, Piece, PieceLimits, PieceSource, ReadGroup, group_reads, plan,
};
use crate::store::descriptors::{self, FileUse};
use crate::store::{CancelFlag, FetchWindow, Purpose, SerialReader, WindowShare};
use crate::util::bytes::grow;
use crate::{Error, Result};

/// A thread that has called a read keeps buffers of up to this size for its next one.
const MAX_KEPT_WORKSPACE_BYTES: usize = 16 << 20;

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::default();
}

/// The buffers that a thread reuses from job to job, and from read to read.
#[derive(Default)]
struct Workspace {
    decompressor: Decompressor,
    stored: Vec<u8>,
    decompressed: Vec<u8>,
}

/// A helper's workspace ends with the helper, but a caller's thread may live as long as the process.
pub(super) fn release_large_workspace() {
    WORKSPACE.with_borrow_mut(|workspace| {
        if workspace.stored.len() + workspace.decompressed.len() > MAX_KEPT_WORKSPACE_BYTES {
            *workspace = Workspace::default();
        }
    });
}

/// What the parts of one read have in common.
pub(super) struct ReadSettings {
    pub context: Arc<Context>,
    pub variable: Arc<KnownVariable>,
    pub cancel: CancelFlag,
    /// The limits on fetching remote files ahead.
    pub window: Arc<FetchWindow>,
    /// About the bytes that one job decodes.
    pub job_bytes: usize,
    /// Whether a program may be adding to the files.
    pub is_followed: bool,
    pub tally: FrameTally,
}

pub(super) struct FilePart {
    selection: FileSelection,
    variable: OpenVariable,
    coalescer: Option<Coalescer>,
    /// Declared last, and so dropped after the file.
    _file_use: FileUse,
}

impl FilePart {
    /// Opens the file, and plans the reads of each job. `number` orders the part's remote requests.
    pub fn locate(
        settings: &ReadSettings,
        selection: FileSelection,
        number: u64,
    ) -> Result<(Self, Vec<ReadGroup>)> {
        let share = Some(WindowShare { window: &settings.window, load_number: number });
        let boxes = selection.boxes_to_read();
        let locate =
            |file: &OpenFile| file.locate(selection.variable_index(), &boxes, &SerialReader, share);
        let open = || settings.context.indexes.with_file(&selection, &settings.cancel, locate);
        let ((variable, layout), file_use) = descriptors::when_available(open)?;
        if let Some(reason) = variable.library_reason() {
            settings.variable.warnings.library_path(&selection, reason);
        }
        let (coalescer, layout) = match &selection.coalesced {
            Some(coalesced) => {
                let (coalescer, layout) = Coalescer::new(&variable, layout, coalesced.clone());
                (Some(coalescer), layout)
            }
            None => (None, layout),
        };
        let max_bytes = settings.job_bytes;
        let max_gap = variable.max_gap();
        let pieces = plan(&layout, &selection.boxes, PieceLimits { max_bytes, max_gap });
        if selection.file().is_zarr_store() {
            settings.tally.count_absent(&pieces);
        }
        let variable = variable.expecting(&pieces, share);
        let fits = |size: &GroupSize| size.piece_bytes.max(size.read_bytes) <= max_bytes;
        let groups = group_reads(pieces, max_gap, fits);
        Ok((Self { selection, variable, coalescer, _file_use: file_use }, groups))
    }

    /// Returns the number of elements that it has written.
    pub fn decode(
        &self,
        settings: &ReadSettings,
        group: &ReadGroup,
        target: &mut Target<'_>,
    ) -> Result<u64> {
        let outcome = WORKSPACE.with_borrow_mut(|workspace| {
            let mut reads = group.reads.iter();
            reads.try_for_each(|read| self.decode_read(settings, read, workspace, target))
        });
        // A change to the file explains a failed read, or a bad chunk, better than their own errors do.
        if let Err(error) = self.check_unchanged(settings).and(outcome) {
            settings.context.indexes.forget_after(&error, self.selection.file());
            return Err(error.for_file(self.variable.path()));
        }
        let pieces = group.reads.iter().flat_map(|read| &read.pieces);
        Ok(pieces.flat_map(|piece| &piece.copies).map(|copy| copy.elements()).sum())
    }

    fn decode_read(
        &self,
        settings: &ReadSettings,
        read: &JoinedRead,
        workspace: &mut Workspace,
        target: &mut Target<'_>,
    ) -> Result<()> {
        let Workspace { decompressor, stored, decompressed } = workspace;
        let stored = grow(stored, read.len())?;
        let purpose = Purpose::Load(&settings.cancel);
        match (&self.coalescer, &read.pieces[0].source) {
            (Some(coalescer), PieceSource::Hyperslab(ranges)) => {
                coalescer.read(&self.variable, ranges, stored, purpose)?;
            }
            _ => self.variable.read(read, stored, purpose)?,
        }
        for piece in &read.pieces {
            let mut bytes = &stored[read.position_of(piece)];
            if piece.is_compressed() {
                let out = grow(decompressed, piece.len)?;
                self.variable.decompress(piece, bytes, out, decompressor)?;
                bytes = out;
            }
            self.decode_piece(settings, piece, bytes, target);
        }
        Ok(())
    }

    fn decode_piece(
        &self,
        settings: &ReadSettings,
        piece: &Piece,
        bytes: &[u8],
        target: &mut Target<'_>,
    ) {
        let decoding = &self.selection.decoding;
        let is_big_endian = self.variable.is_big_endian;
        let has_overflowed = settings.tally.with_marks(decoding, piece, |marks| {
            cpu::decode(decoding, is_big_endian, bytes, piece.tiles(0), target, marks)
        });
        if has_overflowed {
            settings.variable.warnings.overflow(&self.selection);
        }
    }

    /// What was read while the file changed is valid only if the change was an append. A program that appends to
    /// a NetCDF-4 file rewrites its last chunks, so a followed one must not change at all.
    fn check_unchanged(&self, settings: &ReadSettings) -> Result<()> {
        if !self.variable.has_changed() {
            return Ok(());
        }
        let must_rest =
            settings.is_followed && self.selection.file().header.format == Format::Netcdf4;
        let version = self.variable.version();
        let was_appended_to = |open: &OpenFile| Ok(open.is_resized_version_of(&version));
        let indexes = &settings.context.indexes;
        if !must_rest && indexes.with_file(&self.selection, &settings.cancel, was_appended_to)? {
            return Ok(());
        }
        Err(Error::Changed { path: self.variable.path().into() })
    }
}
