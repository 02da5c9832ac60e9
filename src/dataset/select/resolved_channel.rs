//! A channel that has been checked against its files, and maps the steps of a load to those files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::channel::Channel;
use super::content_key::{ContentKey, FrameSource};
use super::dimension::Dimension;
use super::file_selection::FileSelection;
use super::geography::{Geographic, GridAngles};
use super::geometry::Geometry;
use super::interleaving::Interleaving;
use super::normalisation::{UNSCALED, resolve_normalisation};
use super::output::OutputOptions;
use super::patch::{Patch, cell_starts};
use super::region::{Region, resolve_region};
use super::same_points::check_same_points;
use crate::codec::{Codec, GpuKernel, USUAL_MAX_BLOSC_BLOCK_BYTES};
use crate::dataset::catalog::{
    FileRun, FileVariable, Scan, SeriesBuilder, Steps, VariableFiles, whole_variable,
};
use crate::dataset::cf::packing;
use crate::dataset::validate::grid::ChannelGrid;
use crate::dataset::validate::{check_no_steps_lost, consistency};
use crate::decode::{Decoding, Normalisation, Quantisation, Transform};
use crate::format::{CoalescedAxis, limits};
use crate::layout::{Indices, Selection, Slice};
use crate::store::retry::with_reopening;
use crate::util::escape::escape_controls;
use crate::{DType, Error, Output, Result};

/// A channel, checked against every file that has its variable.
pub(crate) struct ResolvedChannel {
    pub name: String,
    pub dtype: DType,
    pub steps: Steps,
    /// Whether the first step stands for all steps. Any further steps should be copies of it.
    pub is_static: bool,
    /// The prefix of the variable's scan, in a joined series.
    prefix: String,
    pub(super) series_options: SeriesBuilder,
    verifies_checksums: bool,
    skips_absent: bool,
    /// One per file. Only the files of
    /// [concatenated](Self::concatenate) channels differ in these.
    regions: Vec<Arc<Region>>,
    frame_shape: Vec<usize>,
    /// One per file.
    decodings: Vec<Arc<Decoding>>,
    /// By file number, for the files that have several indices to coalesce.
    coalesced: BTreeMap<usize, CoalescedAxis>,
}

/// The uncompressed size of a variable in one file, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct StoredSize {
    /// The size of the whole variable.
    pub variable_bytes: usize,
    /// The size of one chunk, if the variable is chunked. Where Blosc blocks are read apart, of one block.
    pub chunk_bytes: Option<usize>,
    /// The kernel that may be able to decompress the chunks, if the direct path reads them.
    pub gpu_kernel: Option<GpuKernel>,
}

impl ResolvedChannel {
    pub(super) fn new(
        variable: &VariableFiles<'_>,
        channel: &Channel,
        is_static: bool,
        output: OutputOptions,
    ) -> Result<Self> {
        let steps = checked_steps(variable, channel, is_static)?;
        Self::of_steps(variable.scan, &steps.files[0].clone(), steps, channel, is_static, output)
    }

    /// For checked steps of some of a variable's files. The region is resolved in the variable's `first` file.
    pub(super) fn of_steps(
        scan: &Scan,
        first: &FileVariable,
        steps: Steps,
        channel: &Channel,
        is_static: bool,
        output: OutputOptions,
    ) -> Result<Self> {
        let output = output.for_channel(channel);
        let quantisation = output.quantisation(channel)?;
        let options = &scan.options;
        let region = resolve_region(first, channel)?;
        check_same_points(first, &steps.files, channel, &region, options)?;
        let normalisation =
            resolve_normalisation(first, channel, &region.dimensions(first), output.output)?;
        let decodings =
            decodings(&steps.files, output, options.valid_range, normalisation, quantisation)?;
        Ok(Self {
            name: channel.name().into(),
            dtype: decodings[0].output,
            is_static,
            prefix: scan.prefix.clone(),
            series_options: options.clone(),
            verifies_checksums: output.verifies_checksums,
            skips_absent: output.skips_absent && !is_static,
            frame_shape: region.frame_shape(),
            regions: vec![region.into(); steps.files.len()],
            decodings,
            coalesced: coalesced_axes(&steps.files, options.valid_range)?,
            steps,
        })
    }

    /// One channel whose steps are those of all `parts`, one part after another. The parts must have frames
    /// of the same shape and type.
    pub fn concatenate(parts: &[Self]) -> Result<Self> {
        let first = &parts[0];
        if parts.iter().any(|part| part.normalisation() != first.normalisation()) {
            let fault = format!(
                "the parts of {} that are drawn differ in their normalisation; compute its statistics with the same draw, which pools them",
                first.name
            );
            return Err(Error::InvalidArgument(fault));
        }
        let mut regions = Vec::new();
        let mut decodings = Vec::new();
        let mut coalesced = BTreeMap::new();
        for part in parts {
            for (file_number, axis) in &part.coalesced {
                coalesced.insert(regions.len() + file_number, axis.clone());
            }
            regions.extend_from_slice(&part.regions);
            decodings.extend_from_slice(&part.decodings);
        }
        Ok(Self {
            name: first.name.clone(),
            steps: Steps::concatenate(parts.iter().map(|part| &part.steps)),
            prefix: first.prefix.clone(),
            series_options: first.series_options.clone(),
            frame_shape: first.frame_shape.clone(),
            regions,
            decodings,
            coalesced,
            ..*first
        })
    }

    /// Keeps only the first `len` steps.
    pub(super) fn truncate(&mut self, len: usize) {
        self.steps = self.steps.truncated(len);
        let file_count = self.steps.files.len();
        self.regions.truncate(file_count);
        self.decodings.truncate(file_count);
        self.coalesced.retain(|&file, _| file < file_count);
    }

    /// `None` for stations, which are found by their positions whichever way the axes run.
    pub(super) fn grid(&self) -> Option<ChannelGrid<'_>> {
        let Region { indices, stations } = &*self.regions[0];
        stations.is_none().then(|| ChannelGrid { file: &self.steps.files[0], region: indices })
    }

    /// Whether one read of a chunk can serve both channels. They must be stored in the same variable of the
    /// same files, and agree in being static and in being raw.
    pub fn can_share_chunks(&self, other: &Self) -> bool {
        let is_same = |(a, b): (&FileVariable, &FileVariable)| {
            a.is_in_same_file(b) && a.stored_index() == b.stored_index()
        };
        self.is_static == other.is_static
            && self.sentinel().is_some() == other.sentinel().is_some()
            && self.steps.files.len() == other.steps.files.len()
            && self.steps.files.iter().zip(other.steps.files.iter()).all(is_same)
    }

    /// Whether a program may be adding to the files.
    pub fn is_followed(&self) -> bool {
        self.series_options.follows
    }

    pub fn frame_shape(&self) -> &[usize] {
        &self.frame_shape
    }

    /// The dimensions of the frame at a step, as that step's file has them.
    pub fn dimensions(&self, step: usize) -> Vec<Dimension> {
        let located = if self.is_static { None } else { self.steps.locate(step) };
        let (file_number, _) = located.unwrap_or_default();
        self.regions[file_number].dimensions(&self.steps.files[file_number])
    }

    /// The geometry of the frame at a step, or `None` if there is no such step.
    pub fn geometry(&self, step: usize) -> Option<Geometry> {
        let (file_number, index) = self.steps.locate(if self.is_static { 0 } else { step })?;
        let file = &self.steps.files[file_number];
        Some(Geometry::new(
            file,
            &self.regions[file_number],
            index,
            self.series_options.valid_range,
        ))
    }

    /// The latitude or longitude of each point of `grid`, which is some of the first file's dimensions.
    pub fn angles(&self, coordinate: Geographic, grid: &[Dimension]) -> Result<GridAngles> {
        coordinate.read(&self.steps.files[0], grid)
    }

    /// As [`cell_starts`], in the first file.
    pub fn cell_starts(&self, dimension: usize) -> Vec<usize> {
        cell_starts(&self.steps.files[0], &self.regions[0], dimension)
    }

    /// The elements in a frame. Saturates, so that an absurd header exceeds a budget and cannot wrap.
    pub fn frame_len(&self) -> usize {
        self.frame_shape.iter().copied().fold(1, usize::saturating_mul)
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame_len().saturating_mul(self.dtype.size())
    }

    /// Refuses to stream `step_count` steps if that is far more data than the files can hold.
    pub fn check_plausible_size(&self, step_count: usize) -> Result<()> {
        let files = &self.steps.files;
        let file_bytes =
            files.iter().map(|file| file.scanned.metadata.bytes()).fold(0, u64::saturating_add);
        let has_external_data = files.iter().any(|file| file.variable().has_external_data());
        let shape = [step_count, self.frame_len()];
        limits::check_plausible_size(
            files[0].path(),
            file_bytes,
            &self.name,
            shape,
            has_external_data,
        )
    }

    /// The bits that are written for missing values, unless the frames are raw.
    pub fn sentinel(&self) -> Option<u64> {
        self.decodings[0].unpacking.as_ref().map(|unpacking| unpacking.sentinel)
    }

    pub fn normalisation(&self) -> Option<&Normalisation> {
        self.decodings[0].normalisation()
    }

    pub fn transform(&self) -> Option<Transform> {
        self.normalisation()?.transform
    }

    /// Whether the values are in other units than the variable's.
    pub fn is_rescaled(&self) -> bool {
        self.transform().is_some_and(|transform| transform.takes_log1p)
            || self.normalisation().is_some_and(|scaling| scaling.levels != [UNSCALED])
    }

    pub fn quantisation(&self) -> Option<Quantisation> {
        self.decodings[0].quantisation()
    }

    /// For a static channel that is in several files, the step of the last file's copy.
    pub fn last_static_copy(&self) -> Option<usize> {
        (self.steps.files.len() > 1).then(|| self.steps.len() - 1)
    }

    /// The number of steps in one chunk of the first file, or 1 where steps do not map onto chunks.
    pub fn steps_per_chunk(&self) -> usize {
        if self.is_static || self.steps.may_omit_steps() {
            return 1;
        }
        steps_per_chunk(&self.steps.files[0]).unwrap_or(1)
    }

    /// Identifies the chunks that must be decompressed for a step: the file's number, and the chunks'
    /// position along the step dimension. Without codecs, each step has a position of its own.
    pub fn time_chunk_of(&self, step: usize) -> (usize, usize) {
        let (file_number, index) = self.steps.locate(step).unwrap_or_default();
        let file = &self.steps.files[file_number];
        let depth = match steps_per_chunk(file) {
            Some(depth) if !file.variable().codecs.is_empty() => depth.max(1),
            _ => 1,
        };
        (file_number, index / depth)
    }

    /// Whether any file has uncompressed steps that cannot be read apart.
    pub fn is_interleaved(&self) -> bool {
        self.steps.files.iter().any(|file| Interleaving::of(file).is_some())
    }

    /// Whether two steps are uncompressed, and reading one reads the other too.
    pub fn are_interleaved(&self, step: usize, other_step: usize) -> bool {
        let stretch_of = |step| {
            let (file_number, index) = self.steps.locate(step)?;
            let interleaving = Interleaving::of(&self.steps.files[file_number])?;
            Some((file_number, interleaving.stretch_start(index)))
        };
        stretch_of(step).is_some_and(|stretch| Some(stretch) == stretch_of(other_step))
    }

    /// The variable's size in each file.
    pub fn stored_sizes(&self) -> impl Iterator<Item = StoredSize> {
        self.steps.files.iter().zip(&self.decodings).map(|(file, decoding)| {
            let variable = file.variable();
            let width = decoding.stored.size();
            let bytes_of =
                |shape: &[usize]| shape.iter().copied().fold(width, usize::saturating_mul);
            let max_bytes = match variable.codecs[..] {
                [Codec::Blosc] if variable.is_direct() => USUAL_MAX_BLOSC_BLOCK_BYTES,
                // Any part of an uncompressed chunk can be read by itself.
                [] if variable.is_in_zarr_store() => 0,
                _ => usize::MAX,
            };
            let chunk_bytes = variable.chunks.as_deref().filter(|_| max_bytes > 0).map(bytes_of);
            let chunk_bytes = chunk_bytes.map(|bytes| bytes.min(max_bytes));
            StoredSize {
                variable_bytes: variable.elements().saturating_mul(width),
                chunk_bytes,
                gpu_kernel: chunk_bytes
                    .filter(|_| variable.is_direct())
                    .and_then(|bytes| variable.codecs.likely_gpu_kernel(bytes)),
            }
        })
    }

    /// Reads a scalar or 1-D variable from one of the channel's files, decoded to the bytes of `dtype`.
    /// If the file has no such variable, the inner error lists the variables that it has.
    pub fn read_axis(
        &self,
        file_number: usize,
        name: &str,
        dtype: DType,
    ) -> Result<Result<Vec<u8>, Vec<String>>> {
        let file = &self.steps.files[file_number];
        let header = file.header();
        let name = name.strip_prefix('/').unwrap_or(name);
        let by_full_name = name.strip_prefix(&self.prefix).and_then(|name| header.find(name));
        let Some(index) = by_full_name.or_else(|| header.find(name)) else {
            let variables = header.variables.iter();
            let known = variables.map(|variable| [&*self.prefix, &variable.name].concat());
            return Ok(Err(known.collect()));
        };
        let ndim = header.variables[index].dimensions.len();
        if ndim > 1 {
            return Err(file.mismatch(format!("{name} is no axis: it has {ndim} dimensions")));
        }
        let read = || {
            whole_variable::read_as(
                &file.scanned.reopen()?,
                index,
                dtype,
                self.series_options.valid_range,
            )
        };
        with_reopening(read).map(Ok)
    }

    /// One selection for each file that holds some of `steps`, which must ascend. None is empty.
    pub fn file_selections(&self, steps: &Indices) -> Vec<FileSelection> {
        let mut selections: Vec<FileSelection> = Vec::new();
        if self.frame_len() == 0 {
            return selections;
        }
        for (mut first_frame, run) in steps.runs() {
            for FileRun { file, indices } in self.steps.file_runs(run.slice) {
                let boxes = self.boxes(file, indices, first_frame, None);
                let frames = first_frame..first_frame + indices.count;
                first_frame = frames.end;
                self.add_boxes(&mut selections, file, boxes, frames);
            }
        }
        selections.into_iter().map(FileSelection::into_stored).collect()
    }

    /// As [`Self::file_selections`], for only some patches, which are in the order of their frames.
    pub fn patch_selections(&self, steps: &Indices, patches: &[Patch]) -> Vec<FileSelection> {
        let mut selections = Vec::new();
        for patch in patches.iter().filter(|patch| patch.elements() > 0) {
            let located = steps.get(patch.frame).and_then(|step| self.steps.locate(step));
            let (file, index) = located.expect("a patch lies in a frame of the load");
            let boxes = self.boxes(file, Slice::new(index, 1, 1), patch.frame, Some(patch));
            self.add_boxes(&mut selections, file, boxes, patch.frame..patch.frame + 1);
        }
        selections.into_iter().map(FileSelection::into_stored).collect()
    }

    /// Adds the boxes to the last selection if that is of the same file, and else starts a new one.
    fn add_boxes(
        &self,
        selections: &mut Vec<FileSelection>,
        file_number: usize,
        boxes: Vec<Selection>,
        frames: Range<usize>,
    ) {
        match selections.last_mut() {
            Some(selection) if selection.file_number == file_number => {
                selection.boxes.extend(boxes);
                selection.frames.end = frames.end;
            }
            _ => selections.push(FileSelection {
                file_number,
                decoding: Arc::clone(&self.decodings[file_number]),
                boxes,
                frames,
                coalesced: self.coalesced.get(&file_number).cloned(),
                verifies_checksums: self.verifies_checksums,
                skips_absent: self.skips_absent,
                source: self.steps.files[file_number].clone(),
            }),
        }
    }

    /// The cache key of the frames at `steps`.
    pub fn content_key(&self, steps: &Indices) -> ContentKey {
        let runs = steps.runs().flat_map(|(_, run)| self.steps.file_runs(run.slice));
        let sources = runs.map(|FileRun { file, indices }| FrameSource {
            file: self.steps.files[file].clone(),
            indices,
            region: Arc::clone(&self.regions[file]),
            decoding: Arc::clone(&self.decodings[file]),
        });
        ContentKey {
            sources: sources.collect(),
            is_verified: self.verifies_checksums,
            skips_absent: self.skips_absent,
        }
    }

    /// The boxes of the region, or of a patch of it, at `indices` of a file's step dimension. They are
    /// placed from `first_frame` on.
    fn boxes(
        &self,
        file_number: usize,
        indices: Slice,
        first_frame: usize,
        patch: Option<&Patch>,
    ) -> Vec<Selection> {
        let frame_len = self.frame_len() as u64;
        let file = &self.steps.files[file_number];
        let ndim = file.variable().dimensions.len();
        let frame_axes = file.frame_axes();
        let whole_region = &self.regions[file_number];
        let patch_region = patch.map(|patch| whole_region.part(&patch.points));
        let region = patch_region.as_ref().unwrap_or(whole_region);
        let in_file_order = |in_frame: Selection| {
            // A coalesced axis keeps this one index.
            let mut selection = Selection::all(&vec![1; ndim]);
            selection.target = in_frame.target + first_frame as u64 * frame_len;
            for (position, frame_axis) in frame_axes.iter().enumerate() {
                selection.slices[frame_axis.axis] = in_frame.slices[position];
                selection.target_strides[frame_axis.axis] = in_frame.target_strides[position];
            }
            if let Some(axis) = file.stepping().step_axis {
                selection.slices[axis] = indices;
                selection.target_strides[axis] = frame_len as i64;
            }
            selection
        };
        let mut frame = Selection::all(&self.frame_shape);
        for (points, &stride) in
            patch.iter().flat_map(|patch| &patch.points).zip(&frame.target_strides)
        {
            frame.target += points.start as u64 * stride as u64;
        }
        region.boxes(file, frame).into_iter().map(in_file_order).collect()
    }
}

/// The steps to load, if their files fit together.
pub(super) fn checked_steps(
    variable: &VariableFiles<'_>,
    channel: &Channel,
    is_static: bool,
) -> Result<Steps> {
    let options = &variable.scan.options;
    let steps = steps_to_load(variable, channel, is_static)?;
    consistency::check(&steps.files, options)?;
    if !is_static {
        consistency::warn(&steps, options);
    }
    Ok(steps)
}

fn steps_to_load(
    variable: &VariableFiles<'_>,
    channel: &Channel,
    is_static: bool,
) -> Result<Steps> {
    let files = &variable.files;
    if channel.is_static == Some(true) {
        // The caller vouches for it, so only the first file with a step is used.
        let first = files.iter().find(|file| file.step_count() > 0).ok_or_else(|| {
            files[0].mismatch(format!("{} has no step to load", channel.variable()))
        })?;
        return Ok(Steps::all([first.clone()].into()));
    }
    if is_static {
        return Ok(Steps::all(Arc::clone(files)));
    }
    if let Some(warning) = check_no_steps_lost(variable)? {
        log::warn!("{}", escape_controls(&warning));
    }
    Ok(variable.unchecked_steps())
}

/// The length of a chunk along the step dimension, if there are both.
fn steps_per_chunk(file: &FileVariable) -> Option<usize> {
    Some(file.variable().chunks.as_ref()?[file.stepping().step_axis?])
}

fn coalesced_axes(
    files: &[FileVariable],
    valid_range: bool,
) -> Result<BTreeMap<usize, CoalescedAxis>> {
    let mut axes = BTreeMap::new();
    for (file_number, file) in files.iter().enumerate() {
        let variable = file.variable();
        if let Some(axis) = file.coalesced_axis()
            && variable.dimensions[axis].len > 1
        {
            let mask =
                packing::decoding(&file.scanned.metadata, variable, Output::F32, valid_range)?;
            axes.insert(file_number, CoalescedAxis { axis, mask: mask.into() });
        }
    }
    Ok(axes)
}

/// One decoding per file, because packing may differ. All must give frames of the same type.
fn decodings(
    files: &[FileVariable],
    options: OutputOptions,
    valid_range: bool,
    normalisation: Option<Arc<Normalisation>>,
    quantisation: Option<Quantisation>,
) -> Result<Vec<Arc<Decoding>>> {
    let sentinel = options.sentinel_bits()?.or(quantisation.map(|_| Quantisation::MISSING.into()));
    let mut decodings: Vec<Arc<Decoding>> = Vec::with_capacity(files.len());
    for file in files {
        let metadata = &file.scanned.metadata;
        let mut decoding =
            packing::decoding(metadata, file.variable(), options.output, valid_range)?;
        if let Some(unpacking) = &mut decoding.unpacking {
            unpacking.sentinel = sentinel.unwrap_or(unpacking.sentinel);
            unpacking.quantisation = quantisation;
            unpacking.normalisation = normalisation.clone();
        }
        if let Some(first) = decodings.first()
            && first.output != decoding.output
        {
            return Err(file.mismatch(format!(
                "{} is stored as {}, but as {} in {}, so it cannot be loaded raw",
                file.variable_name(),
                decoding.output,
                first.output,
                files[0].path().display()
            )));
        }
        let shared = match decodings.last() {
            Some(previous) if **previous == decoding => Arc::clone(previous),
            _ => Arc::new(decoding),
        };
        decodings.push(shared);
    }
    Ok(decodings)
}
