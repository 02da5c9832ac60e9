//! An open variable, whose pieces any thread can read and decompress.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::file::FileMetadata;
use super::libnetcdf::LibraryFile;
use super::zarr::ObjectNames;
use crate::codec::{Decompressor, ZlibChunk};
use crate::layout::{JoinedRead, Piece, PieceSource, Variable};
use crate::store::{Advice, FileHandle, FileVersion, Purpose, WindowShare, advised};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct OpenVariable {
    pub(super) file: Arc<FileMetadata>,
    pub(super) variable: Arc<Variable>,
    pub(super) handle: Arc<dyn FileHandle>,
    pub(super) library: Option<LibraryPath>,
    /// Set if the file that `handle` reads is made of the objects of a Zarr array.
    pub(super) objects: Option<ObjectNames>,
    /// The byte order of the elements in its pieces.
    pub is_big_endian: bool,
}

/// The file as libnetcdf has it open, and why the direct path does not read the variable.
#[derive(Clone)]
pub(super) struct LibraryPath {
    pub file: Arc<LibraryFile>,
    pub reason: String,
}

impl OpenVariable {
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// See [`FileHandle::max_gap`].
    pub fn max_gap(&self) -> u64 {
        self.handle.max_gap()
    }

    /// The same variable, after its store has been told that `pieces` will be read.
    pub fn expecting(&self, pieces: &[Piece], share: Option<WindowShare<'_>>) -> Self {
        let ranges = &mut pieces.iter().filter_map(Piece::file_range);
        Self { handle: advised(&self.handle, Advice::WillRead { ranges, share }), ..self.clone() }
    }

    /// Whether the file may have been written to since it was opened.
    pub fn has_changed(&self) -> bool {
        !self.handle.stat().is_ok_and(|version| version == self.handle.version())
    }

    /// The version that the file had when it was opened.
    pub fn version(&self) -> FileVersion {
        self.handle.version()
    }

    /// Why libnetcdf does the reading, if it does.
    pub fn library_reason(&self) -> Option<&str> {
        self.library.as_ref().map(|library| &*library.reason)
    }

    /// Fills `out`, which is `read.len()` bytes long.
    pub fn read(&self, read: &JoinedRead, out: &mut [u8], purpose: Purpose<'_>) -> Result<()> {
        match &read.file_range {
            Some(range) => self.read_at(range.start, out, purpose),
            None => self.read_piece(&read.pieces[0], out, purpose),
        }
    }

    /// Fills `out` with one piece as it is stored.
    pub fn read_piece(&self, piece: &Piece, out: &mut [u8], purpose: Purpose<'_>) -> Result<()> {
        match &piece.source {
            PieceSource::Plain { offset } | PieceSource::Compressed { offset, .. } => {
                self.read_at(*offset, out, purpose)
            }
            PieceSource::InMemory(bytes) => {
                out.copy_from_slice(bytes);
                Ok(())
            }
            PieceSource::Hyperslab(ranges) => {
                let library = self.library.as_ref().expect("only the library path has hyperslabs");
                self.handle
                    .prepare_library_read(purpose)
                    .map_err(|cause| Error::io(self.path(), cause))?;
                library.file.read(self.path(), &self.variable, ranges, out)
            }
        }
    }

    /// Fills `out`, which is `piece.len` bytes long, from the piece's `stored` bytes. Returns how many
    /// bytes it has written, which are fewer if it could stop after the piece's [front](Piece::front).
    pub fn decompress(
        &self,
        piece: &Piece,
        stored: &[u8],
        out: &mut [u8],
        decompressor: &mut Decompressor,
    ) -> Result<usize> {
        let PieceSource::Compressed { offset, codecs, .. } = &piece.source else {
            out.copy_from_slice(stored);
            return Ok(out.len());
        };
        let damaged = |fault| {
            let name = &self.variable.name;
            let (path, offset) = match &self.objects {
                Some(objects) => objects.place_of(*offset),
                None => (self.path().into(), *offset),
            };
            Error::damaged(&path, format!("the chunk of {name} at byte {offset}: {fault}"))
        };
        if let Some(chunk) = piece.front.filter(ZlibChunk::cpu_should_stop_early) {
            decompressor.inflate_front(stored, &mut out[..chunk.wanted_len]).map_err(damaged)?;
            return Ok(chunk.wanted_len);
        }
        decompressor.decompress(codecs, stored, out, damaged)?;
        Ok(out.len())
    }

    /// Fills `out` with the file's bytes from `offset` on.
    pub fn read_at(&self, offset: u64, out: &mut [u8], purpose: Purpose<'_>) -> Result<()> {
        let end = offset + out.len() as u64;
        self.handle.read_at(offset, out, purpose).map_err(|cause| match self.handle.stat() {
            Ok(version) if cause.kind() == ErrorKind::UnexpectedEof => {
                Error::Truncated { path: self.path().into(), expected: end, actual: version.len }
            }
            _ => Error::io(self.path(), cause),
        })
    }
}
