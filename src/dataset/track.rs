//! A channel as the files hold it, and the parts of files that a load of it reads.

use std::ops::Range;
use std::sync::Arc;

use super::home::FileVariable;
use super::series::Found;
use super::{
    Channel, ContentKey, Dimension, OutputOptions, Steps, cf, checks, grid, region, values,
};
use crate::decode::{Decoding, Normalisation};
use crate::format::{FileMetadata, OpenFile, limits};
use crate::layout::{Indices, Selection, Slice, Variable};
use crate::util::escape::escape_controls;
use crate::{DType, Result};

/// A channel, checked against every file that has its variable.
pub(crate) struct ResolvedChannel {
    pub name: String,
    pub dtype: DType,
    pub steps: Steps,
    /// Whether its first step stands for all. Any others should be copies of it.
    pub is_static: bool,
    /// That of its branch of the series.
    prefix: String,
    valid_range: bool,
    /// What a frame holds of each dimension but the step dimension.
    frame: Vec<Indices>,
    shape: Vec<usize>,
    /// One for each file.
    decodings: Vec<Arc<Decoding>>,
}

/// How much of a variable one file holds, in bytes before any compression.
#[derive(Clone, Copy)]
pub(crate) struct StoredSize {
    pub whole: usize,
    pub chunk: Option<usize>,
    /// Whether the direct path reads its chunks, and they are zlib streams.
    pub is_deflated: bool,
}

/// What one file gives to one track of a load.
pub(crate) struct FileSelection {
    /// The file's number among the track's.
    pub number: usize,
    pub decoding: Arc<Decoding>,
    /// The target is counted from the track's first loaded frame.
    pub boxes: Vec<Selection>,
    /// Which of the loaded frames the boxes fill.
    pub frames: Range<usize>,
    home: FileVariable,
}

impl FileSelection {
    pub fn file(&self) -> &Arc<FileMetadata> {
        &self.home.member.file
    }

    pub fn variable(&self) -> &Variable {
        self.home.variable()
    }

    /// The variable's position in the file's header.
    pub fn variable_index(&self) -> usize {
        self.home.index
    }

    /// Refuses the open file unless it holds what was scanned, perhaps with more steps after that.
    pub fn check_unchanged(&self, open: &OpenFile) -> Result<()> {
        self.home.member.check_unchanged(open)
    }

    pub fn elements(&self) -> u64 {
        self.boxes.iter().map(Selection::elements).sum()
    }
}

impl ResolvedChannel {
    pub(super) fn new(
        found: &Found<'_>,
        channel: &Channel,
        is_static: bool,
        wanted: OutputOptions,
    ) -> Result<Self> {
        let (branch, name) = (found.branch, channel.variable());
        let steps = match channel.is_static {
            Some(true) => {
                let first = found.homes.iter().find(|home| home.len() > 0);
                let first = first.ok_or_else(|| {
                    found.homes[0].mismatch(format!("{name} has no step to load"))
                })?;
                Steps::new([first.clone()].into(), None)
            }
            _ if is_static => Steps::new(Arc::clone(&found.homes), None),
            _ => {
                let (steps, doubt) = found.steps()?;
                doubt.inspect(|doubt| log::warn!("{}", escape_controls(doubt)));
                steps
            }
        };
        checks::check(&Found { branch, homes: Arc::clone(&steps.homes) })?;
        if !is_static {
            checks::warn(&steps);
            grid::warn_of_scalars(&steps.homes, &branch.options);
        }
        let valid_range = branch.options.valid_range;
        let frame = region::indices(&steps.homes[0], channel)?;
        let normalisation = region::normalisation(&steps.homes[0], channel, &frame, wanted.output)?;
        let decodings = decodings(&steps.homes, wanted, valid_range, normalisation)?;
        Ok(Self {
            name: channel.name().into(),
            dtype: decodings[0].output,
            is_static,
            prefix: branch.prefix.clone(),
            valid_range,
            shape: frame.iter().map(Indices::len).collect(),
            frame,
            decodings,
            steps,
        })
    }

    pub fn frame_shape(&self) -> &[usize] {
        &self.shape
    }

    /// The dimensions of the frame at a step, as that step's file has them.
    pub fn dimensions(&self, step: usize) -> Vec<Dimension> {
        let file = self.steps.locate(step).filter(|_| !self.is_static).map_or(0, |(file, _)| file);
        Dimension::all(&self.steps.homes[file], &self.frame)
    }

    /// Saturates, so that an absurd header meets a budget rather than wrapping round.
    pub fn frame_len(&self) -> usize {
        self.shape.iter().fold(1, |len, &count| len.saturating_mul(count))
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame_len().saturating_mul(self.dtype.size())
    }

    /// Refuses to stream so many steps, where they are far more than its files can hold.
    pub fn check_stream(&self, steps: usize) -> Result<()> {
        let homes = &self.steps.homes;
        let bytes = homes.iter().map(|home| home.member.file.bytes()).fold(0, u64::saturating_add);
        let lies_elsewhere = homes.iter().any(|home| home.variable().lies_elsewhere());
        let shape = [steps, self.frame_len()];
        limits::check_stream(homes[0].path(), bytes, &self.name, shape, lies_elsewhere)
    }

    /// The bits that missing values have, unless the frames are raw.
    pub fn sentinel(&self) -> Option<u64> {
        self.decodings[0].unpacking.as_ref().map(|unpacking| unpacking.sentinel)
    }

    pub fn normalisation(&self) -> Option<&Normalisation> {
        self.decodings[0].normalisation()
    }

    /// For a static track that is in several files: the step of the last one's copy.
    pub fn last_copy(&self) -> Option<usize> {
        (self.steps.homes.len() > 1).then(|| self.steps.len() - 1)
    }

    /// How many steps deep the first file's chunks are.
    pub fn chunk_depth(&self) -> usize {
        let first = &self.steps.homes[0];
        let chunks =
            first.variable().chunks.as_ref().filter(|_| !self.is_static && !self.steps.has_holes());
        chunks.zip(first.stepping().axis).map_or(1, |(chunks, axis)| chunks[axis])
    }

    /// Names the chunks that a step cannot be decoded without: its file, and their place along the
    /// step dimension. Steps that are stored unfiltered stand alone.
    pub fn layer(&self, step: usize) -> (usize, usize) {
        let (file, index) = self.steps.locate(step).unwrap_or_default();
        let home = &self.steps.homes[file];
        let variable = home.variable();
        let chunks = variable.chunks.as_ref().filter(|_| !variable.codecs.is_empty());
        (
            file,
            index
                / chunks.zip(home.stepping().axis).map_or(1, |(chunks, axis)| chunks[axis].max(1)),
        )
    }

    /// One for each file.
    pub fn stored_sizes(&self) -> impl Iterator<Item = StoredSize> {
        self.steps.homes.iter().zip(&self.decodings).map(|(home, decoding)| {
            let (variable, width) = (home.variable(), decoding.stored.size());
            let bytes = |shape: &[usize]| shape.iter().fold(width, |n, &len| n.saturating_mul(len));
            StoredSize {
                whole: variable.elements().saturating_mul(width),
                chunk: variable.chunks.as_deref().map(bytes),
                is_deflated: variable.is_direct() && variable.is_deflated(),
            }
        })
    }

    /// The decoded values of a variable of one dimension in one of the track's files, as the bytes
    /// of `dtype`; or else the names of the variables that the file has.
    pub fn read_axis(
        &self,
        file: usize,
        name: &str,
        dtype: DType,
    ) -> Result<Result<Vec<u8>, Vec<String>>> {
        let home = &self.steps.homes[file];
        let name = name.strip_prefix('/').unwrap_or(name);
        let find = |name| FileVariable::find(&home.member, name);
        let Some(axis) = name.strip_prefix(&self.prefix).and_then(find).or_else(|| find(name))
        else {
            let variables = home.member.file.header.variables.iter();
            return Ok(Err(variables
                .map(|variable| [&*self.prefix, &variable.name].concat())
                .collect()));
        };
        match axis.variable().dimensions.len() {
            0 | 1 => values::converted(&home.member.reopen()?, axis.index, dtype, self.valid_range)
                .map(Ok),
            rank => Err(home.mismatch(format!("{name} is no axis: it has {rank} dimensions"))),
        }
    }

    /// The parts that hold `steps`, which ascend: one for each file. None is empty.
    pub fn file_selections(&self, steps: &Indices) -> Vec<FileSelection> {
        let mut parts: Vec<FileSelection> = Vec::new();
        let runs = steps.runs().filter(|_| self.frame_len() > 0);
        for (earlier, run) in runs {
            let mut before = earlier;
            for (file, indices) in self.steps.in_files(run.slice) {
                let boxes = self.boxes(file, indices, before);
                let frames = before..before + indices.count;
                match parts.last_mut() {
                    Some(part) if part.number == file => {
                        part.boxes.extend(boxes);
                        part.frames.end = frames.end;
                    }
                    _ => parts.push(FileSelection {
                        number: file,
                        decoding: Arc::clone(&self.decodings[file]),
                        boxes,
                        frames,
                        home: self.steps.homes[file].clone(),
                    }),
                }
                before += indices.count;
            }
        }
        parts
    }

    /// Where the frames of `steps` come from.
    pub fn content_key(&self, steps: &Indices) -> ContentKey {
        let runs = steps.runs().flat_map(|(_, run)| self.steps.in_files(run.slice));
        let runs = runs.map(|(file, indices)| {
            (self.steps.homes[file].clone(), indices, Arc::clone(&self.decodings[file]))
        });
        ContentKey { frame: self.frame.clone(), runs: runs.collect() }
    }

    /// The steps `indices` of one file, which follow `before` frames in the target.
    fn boxes(&self, file: usize, indices: Slice, before: usize) -> Vec<Selection> {
        let (mut boxes, frame_len) = (Selection::boxes(&self.frame), self.frame_len() as u64);
        for part in &mut boxes {
            part.target += before as u64 * frame_len;
            if let Some(axis) = self.steps.homes[file].stepping().axis {
                part.slices.insert(axis, indices);
                part.target_strides.insert(axis, frame_len as i64);
            }
        }
        boxes
    }
}

/// Each file has its own. They must all give frames of one type.
fn decodings(
    homes: &[FileVariable],
    wanted: OutputOptions,
    valid_range: bool,
    normalisation: Option<Arc<Normalisation>>,
) -> Result<Vec<Arc<Decoding>>> {
    let mut decodings: Vec<Arc<Decoding>> = Vec::with_capacity(homes.len());
    for home in homes {
        let mut decoding =
            cf::decoding(&home.member.file, home.variable(), wanted.output, valid_range)?;
        if let Some(unpacking) = &mut decoding.unpacking {
            unpacking.sentinel = wanted.sentinel.unwrap_or(unpacking.sentinel);
            unpacking.normalisation = normalisation.clone();
        }
        if let Some(first) = decodings.first().filter(|first| first.output != decoding.output) {
            let (name, other) = (&home.variable().name, homes[0].path().display());
            return Err(home.mismatch(format!(
                "{name} is stored as {}, but as {} in {other}, so it cannot be loaded raw",
                decoding.output, first.output
            )));
        }
        let shared = decodings.last().filter(|last| ***last == decoding).cloned();
        decodings.push(shared.unwrap_or_else(|| decoding.into()));
    }
    Ok(decodings)
}
