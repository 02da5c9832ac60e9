//! An open variable: plans a selection, and fetches the pieces from any thread.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::libnetcdf::LibraryFile;
use super::{FileMetadata, OpenFile, Refusal, hdf5, limits, unrecognised};
use crate::codec::Decompressor;
use crate::decode::dense_strides;
use crate::layout::Selection;
use crate::layout::{Fetch, Piece};
use crate::layout::{Format, Route, Variable};
use crate::layout::{Layout, Storage, plan};
use crate::store::{FileHandle, FileVersion, Purpose};
use crate::util::bytes::grow;
use crate::{Error, Result};

pub(crate) struct Source {
    file: Arc<FileMetadata>,
    variable: usize,
    descriptor: Arc<dyn FileHandle>,
    /// As it was when the descriptor was opened.
    stamp: FileVersion,
    /// The open library file and the reason for it, on the library path.
    library: Option<(Arc<LibraryFile>, String)>,
    big_endian: bool,
}

/// What one fetch took.
#[derive(Default)]
pub(crate) struct Cost {
    pub reading: Duration,
    pub inflating: Duration,
    pub bytes_read: usize,
    pub chunks_decoded: usize,
}

impl Source {
    /// Opens a variable, and plans `boxes` of it in pieces of about `max_bytes`.
    pub fn open(
        open: &OpenFile,
        index: usize,
        boxes: &[Selection],
        max_bytes: usize,
    ) -> Result<(Self, Vec<Piece>)> {
        let OpenFile { file, input } = open;
        let variable = &file.header.variables[index];
        let dtype = variable.stored_type().map_or_else(|| file.numeric_type(variable), Ok)?;
        limits::check_variable(&file.path, variable)?;
        let hull = Selection::hull(boxes);
        if let Some(shape) = &variable.chunks {
            // Boxes may share chunks, and the box around them all may hold many that none touches.
            let each = boxes.iter().map(|part| part.chunks(shape)).fold(0, u64::saturating_add);
            let around =
                hull.iter().zip(shape).map(|(at, &len)| at.end.div_ceil(len) - at.start / len);
            let chunks = each.min(around.fold(1, usize::saturating_mul) as u64);
            limits::check_chunk_count(&file.path, &variable.name, chunks)?;
        }
        let located = match &variable.route {
            Route::Classic { offset, record_stride } => {
                let mut strides = dense_strides(&variable.extent, dtype.size() as u64);
                strides.iter_mut().zip(record_stride).for_each(|(first, record)| *first = *record);
                Ok((Storage::Strided { offset: *offset, strides }, true))
            }
            Route::Hdf5 { dataset } => {
                input.parser().and_then(|parser| hdf5::locate(parser, dataset, variable, &hull))
            }
            Route::Library { reason } => {
                if file.header.format == Format::Netcdf4
                    && let Ok(parser) = input.parser()
                {
                    hdf5::vet(parser, variable, &hull)?;
                }
                unrecognised(reason)
            }
        };
        let (storage, big_endian, library) = match located {
            Ok((storage, big_endian)) => (storage, big_endian, None),
            Err(Refusal::Fault(error)) => return Err(error),
            Err(Refusal::Unrecognised(reason)) => {
                file.allow_library(variable, &reason)?;
                let chunks = variable.chunks.clone();
                let library = Arc::clone(input.library()?);
                (Storage::Library { chunks }, cfg!(target_endian = "big"), Some((library, reason)))
            }
        };
        let fill = variable.fill_bytes(dtype, big_endian);
        let layout = Layout { width: dtype.size(), extent: variable.extent.clone(), fill, storage };
        let source = Self {
            file: Arc::clone(file),
            variable: index,
            descriptor: Arc::clone(&input.handle),
            stamp: input.stamp,
            library,
            big_endian,
        };
        Ok((source, plan(&layout, boxes, max_bytes)))
    }

    /// The byte order of what [`Self::fetch`] gives.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn big_endian(&self) -> bool {
        self.big_endian
    }

    /// Whether the file has been written to since it was opened.
    pub fn was_disturbed(&self) -> bool {
        !self.descriptor.stat().is_ok_and(|about| self.stamp == about)
    }

    /// Why libnetcdf does the reading, if it does.
    pub fn library_reason(&self) -> Option<&str> {
        self.library.as_ref().map(|(_, reason)| &**reason)
    }

    /// Fills `out`, which is `piece.bytes` long. The piece is no [chunk](Piece::chunk).
    pub fn fetch(&self, piece: &Piece, out: &mut [u8]) -> Result<Cost> {
        match &piece.fetch {
            Fetch::Given(bytes) => {
                out.copy_from_slice(bytes);
                Ok(Cost::default())
            }
            Fetch::Range { offset } => self.read(out, *offset),
            Fetch::Hyperslab(ranges) => {
                let (start, path) = (Instant::now(), &self.file.path);
                let (library, _) =
                    self.library.as_ref().expect("only the library path plans these");
                library.read(path, self.variable(), ranges, out)?;
                Ok(Cost { reading: start.elapsed(), bytes_read: out.len(), ..Cost::default() })
            }
            Fetch::Chunk { .. } => unreachable!("chunks are read with their neighbours"),
        }
    }

    /// As [`Self::fetch`], for any piece, with a read of its own.
    pub fn fetch_alone(
        &self,
        piece: &Piece,
        out: &mut [u8],
        workspace: &mut Decompressor,
    ) -> Result<()> {
        let Some(chunk) = piece.chunk() else { return self.fetch(piece, out).map(drop) };
        let mut stored = Vec::new();
        self.read(grow(&mut stored, (chunk.end - chunk.start) as usize)?, chunk.start)?;
        self.undo(piece, &stored, out, workspace).map(drop)
    }

    /// As [`Self::fetch`], for a chunk whose `stored` bytes have been read.
    pub fn undo(
        &self,
        piece: &Piece,
        stored: &[u8],
        out: &mut [u8],
        workspace: &mut Decompressor,
    ) -> Result<Cost> {
        let start = Instant::now();
        let Fetch::Chunk { offset, filters, .. } = &piece.fetch else {
            unreachable!("only chunks have filters")
        };
        workspace.decompress(filters, stored, out, |fault| {
            let chunk = format!("the chunk of {} at byte {offset}", self.variable().name);
            Error::damaged(&self.file.path, format!("{chunk}: {fault}"))
        })?;
        Ok(Cost { inflating: start.elapsed(), chunks_decoded: 1, ..Cost::default() })
    }

    fn variable(&self) -> &Variable {
        &self.file.header.variables[self.variable]
    }

    /// Fills `out` with the file's bytes from `offset` on.
    pub fn read(&self, out: &mut [u8], offset: u64) -> Result<Cost> {
        let (start, path, expected) = (Instant::now(), &self.file.path, offset + out.len() as u64);
        self.descriptor.read_at(offset, out, Purpose::Metadata).map_err(|cause| {
            match self.descriptor.stat() {
                Ok(about) if cause.kind() == ErrorKind::UnexpectedEof => {
                    Error::Truncated { path: path.clone(), expected, actual: about.len }
                }
                _ => Error::io(path, cause),
            }
        })?;
        Ok(Cost { reading: start.elapsed(), bytes_read: out.len(), ..Cost::default() })
    }
}
