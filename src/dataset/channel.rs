//! What is streamed: a channel as the caller names it, and a track as the files hold it.

use std::sync::Arc;

use super::series::Member;
use super::{Series, Steps, cf};
use crate::decode::{Recipe, dense_strides};
use crate::format::{NcFile, Selection, Slice, Variable};
use crate::{DType, Error, Output, Result, Span};

/// A variable with its own selection. A plain name converts into one.
///
/// ```
/// let lowest_levels = ncfeed::Channel::new("T").select("lev", 60..72);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Channel {
    variable: String,
    selections: Vec<(String, Span)>,
}

impl Channel {
    /// All of a variable, by `name` or `group/name`.
    pub fn new(variable: impl Into<String>) -> Self {
        Self { variable: variable.into(), selections: Vec::new() }
    }

    /// The variable's name.
    pub fn variable(&self) -> &str {
        &self.variable
    }

    /// Keeps only these indices of a dimension, in place of any earlier selection of it.
    pub fn select(mut self, dimension: impl Into<String>, indices: impl Into<Span>) -> Self {
        let dimension = dimension.into();
        self.selections.retain(|(name, _)| *name != dimension);
        self.selections.push((dimension, indices.into()));
        self
    }
}

impl<T: AsRef<str>> From<T> for Channel {
    fn from(variable: T) -> Self {
        Self::new(variable.as_ref())
    }
}

/// A channel, checked against every file of a series.
pub(crate) struct Track {
    pub name: String,
    pub dtype: DType,
    pub steps: Steps,
    /// What a frame holds of each dimension but the step dimension.
    frame: Vec<Slice>,
    files: Vec<Home>,
    members: Arc<[Member]>,
}

/// A track's variable in one file.
struct Home {
    file: Arc<NcFile>,
    index: usize,
    step_axis: Option<usize>,
    recipe: Arc<Recipe>,
}

/// What one file gives to one track of a load.
pub(crate) struct Part {
    /// The file's number in the series.
    pub number: usize,
    pub file: Arc<NcFile>,
    pub variable: usize,
    pub recipe: Arc<Recipe>,
    /// The target is counted from the track's first loaded frame.
    pub selection: Selection,
    members: Arc<[Member]>,
}

impl Part {
    /// For a file that has grown: tells appended steps from a longer file copied over it.
    pub fn check_times(&self) -> Result<()> {
        match self.members[self.number].has_same_times()? {
            true => Ok(()),
            false => Err(Error::Changed { path: self.file.path.clone() }),
        }
    }
}

impl Track {
    pub fn new(series: &Series, channel: &Channel, output: Output) -> Result<Self> {
        let name = &channel.variable;
        let mut files: Vec<Home> = Vec::new();
        for member in series.members.iter() {
            let (file, index) = (Arc::clone(&member.file), member.file.find(name)?);
            let variable = &file.header.variables[index];
            let recipe = cf::recipe(&file, variable, output, series.options.valid_range)?;
            file.check_route(variable)?;
            let home = Home {
                step_axis: series.step_axis(member, variable),
                file,
                index,
                recipe: recipe.into(),
            };
            files.first().map_or(Ok(()), |first| home.check_against(first))?;
            files.push(home);
        }
        let undated = series.members.iter().zip(&files).find_map(|(member, home)| {
            Some((
                home.file.path.display(),
                member.times_of(home.variable(), home.step_axis).err()?,
            ))
        });
        if let Some((path, cause)) = undated {
            log::warn!("{path}: the steps of {name} have no times, because {cause}");
        }
        let (dtype, frame) = (files[0].recipe.output, files[0].select(&channel.selections)?);
        Ok(Self {
            name: name.clone(),
            dtype,
            steps: series.steps(name)?,
            frame,
            files,
            members: Arc::clone(&series.members),
        })
    }

    pub fn frame_shape(&self) -> Vec<usize> {
        self.frame.iter().map(|slice| slice.count).collect()
    }

    /// Saturates, so that an absurd header meets a budget rather than wrapping round.
    pub fn frame_len(&self) -> usize {
        self.frame.iter().fold(1, |len, slice| len.saturating_mul(slice.count))
    }

    pub fn frame_bytes(&self) -> usize {
        self.frame_len().saturating_mul(self.dtype.size())
    }

    /// How many steps deep the first file's chunks are.
    pub fn chunk_depth(&self) -> usize {
        let first = &self.files[0];
        first
            .variable()
            .chunks
            .as_ref()
            .zip(first.step_axis)
            .map_or(1, |(chunks, axis)| chunks[axis])
    }

    /// For each file, the stored bytes of the variable, and of its unit of compression if any.
    pub fn stored_sizes(&self) -> impl Iterator<Item = (usize, Option<usize>)> {
        self.files.iter().map(|home| {
            let bytes = |shape: &[usize]| {
                shape.iter().fold(home.recipe.stored.size(), |n, &len| n.saturating_mul(len))
            };
            let variable = home.variable();
            (bytes(&variable.shape()), variable.chunks.as_deref().map(bytes))
        })
    }

    /// The parts that hold `steps`, in order. None is empty.
    pub fn parts(&self, steps: Slice) -> impl Iterator<Item = Part> {
        let file_of = |step| self.steps.locate(step).map_or(0, |(file, _)| file);
        let numbers = match steps.count.checked_sub(1).filter(|_| self.frame_len() > 0) {
            Some(last) => file_of(steps.start)..file_of(steps.index(last)) + 1,
            None => 0..0,
        };
        numbers.filter_map(move |number| {
            let range = self.steps.of_file(number)?;
            let (before, own) = steps.within(range.clone());
            (own.count > 0)
                .then(|| self.part(number, Slice { start: own.start - range.start, ..own }, before))
        })
    }

    /// The steps `indices` of one file, which follow `before` frames in the target.
    fn part(&self, number: usize, indices: Slice, before: usize) -> Part {
        let home = &self.files[number];
        let (mut slices, mut target_strides) =
            (self.frame.clone(), dense_strides(&self.frame_shape(), 1));
        let frame_len = self.frame_len() as u64;
        if let Some(axis) = home.step_axis {
            slices.insert(axis, indices);
            target_strides.insert(axis, frame_len);
        }
        let selection = Selection { slices, target_strides, target: before as u64 * frame_len };
        let (file, recipe) = (Arc::clone(&home.file), Arc::clone(&home.recipe));
        Part {
            number,
            file,
            variable: home.index,
            recipe,
            selection,
            members: Arc::clone(&self.members),
        }
    }
}

impl Home {
    fn variable(&self) -> &Variable {
        &self.file.header.variables[self.index]
    }

    /// The name and length of each dimension of a whole frame.
    fn frame(&self) -> Vec<(&str, usize)> {
        let dimensions = self.variable().dimensions.iter().enumerate();
        dimensions
            .filter(|(axis, _)| Some(*axis) != self.step_axis)
            .map(|(_, d)| (&*d.name, d.len))
            .collect()
    }

    /// Frames must be of one shape and type to share a slot.
    fn check_against(&self, first: &Self) -> Result<()> {
        let describe = |home: &Self| {
            let dimensions: Vec<_> =
                home.frame().iter().map(|(name, len)| format!("{name} {len}")).collect();
            format!("{} frames of ({})", home.recipe.output, dimensions.join(", "))
        };
        let lens = |home: &Self| home.frame().iter().map(|(_, len)| *len).collect::<Vec<_>>();
        if lens(self) == lens(first) && self.recipe.output == first.recipe.output {
            return Ok(());
        }
        let (name, other) = (&self.variable().name, first.file.path.display());
        let fault = format!("{name} has {}, but {other} has {}", describe(self), describe(first));
        Err(Error::mismatch(&self.file.path, fault))
    }

    fn select(&self, selections: &[(String, Span)]) -> Result<Vec<Slice>> {
        let (frame, variable) = (self.frame(), &self.variable().name);
        if let Some((unknown, _)) =
            selections.iter().find(|(name, _)| frame.iter().all(|(own, _)| own != name))
        {
            let known: Vec<&str> = frame.iter().map(|(name, _)| *name).collect();
            let fault = format!(
                "a frame of {variable} has no dimension {unknown:?}; it has: {}",
                known.join(", ")
            );
            return Err(Error::InvalidArgument(fault));
        }
        let select = |&(dimension, len): &(&str, usize)| match selections
            .iter()
            .find(|(name, _)| name == dimension)
        {
            Some((_, span)) => span.resolve(len, dimension),
            None => Ok(Slice::all(len)),
        };
        frame.iter().map(select).collect()
    }
}
