//! A channel as the files hold it, and the parts of files that a load of it reads.

use std::sync::Arc;

use super::home::Home;
use super::series::Found;
use super::{Channel, Steps, Wanted, cf, checks, grid, values};
use crate::decode::{Recipe, dense_strides};
use crate::format::{NcFile, OpenFile, Selection, Slice, Variable};
use crate::{DType, Error, Result, Span};

/// A channel, checked against every file that has its variable.
pub(crate) struct Track {
    pub name: String,
    pub dtype: DType,
    pub steps: Steps,
    /// Whether its first step stands for all. Any others should be copies of it.
    pub is_static: bool,
    /// That of its branch of the series.
    prefix: String,
    valid_range: bool,
    /// What a frame holds of each dimension but the step dimension.
    frame: Vec<Slice>,
    /// One for each file.
    recipes: Vec<Arc<Recipe>>,
}

/// What one file gives to one track of a load.
pub(crate) struct Part {
    /// The file's number among the track's.
    #[cfg(feature = "testing")]
    pub number: usize,
    pub recipe: Arc<Recipe>,
    /// The target is counted from the track's first loaded frame.
    pub selection: Selection,
    home: Home,
}

impl Part {
    pub fn file(&self) -> &NcFile {
        &self.home.member.file
    }

    pub fn variable(&self) -> &Variable {
        self.home.variable()
    }

    /// The file, if it still holds what was scanned, and the variable's index there.
    pub fn open(&self) -> Result<(OpenFile, usize)> {
        Ok((self.home.member.reopen()?, self.home.index))
    }
}

impl Track {
    pub(super) fn new(
        found: &Found<'_>,
        channel: &Channel,
        is_static: bool,
        wanted: Wanted,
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
                doubt.inspect(|doubt| log::warn!("{doubt}"));
                steps
            }
        };
        checks::check(&Found { branch, homes: Arc::clone(&steps.homes) })?;
        if !is_static {
            checks::warn(&steps);
            grid::warn_of_scalars(&steps.homes, &branch.options);
        }
        let valid_range = branch.options.valid_range;
        let recipes = recipes(&steps.homes, wanted, valid_range)?;
        Ok(Self {
            name: name.into(),
            dtype: recipes[0].output,
            is_static,
            prefix: branch.prefix.clone(),
            valid_range,
            frame: select(&steps.homes[0], &channel.selections)?,
            recipes,
            steps,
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

    /// The bits that missing values have, unless the frames are raw.
    pub fn sentinel(&self) -> Option<u64> {
        self.recipes[0].unpacking.as_ref().map(|unpacking| unpacking.sentinel)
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

    /// For each file, the stored bytes of the variable, and of its unit of compression if any.
    pub fn stored_sizes(&self) -> impl Iterator<Item = (usize, Option<usize>)> {
        self.steps.homes.iter().zip(&self.recipes).map(|(home, recipe)| {
            let (variable, width) = (home.variable(), recipe.stored.size());
            let bytes = |shape: &[usize]| shape.iter().fold(width, |n, &len| n.saturating_mul(len));
            (variable.elements().saturating_mul(width), variable.chunks.as_deref().map(bytes))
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
        let find = |name| Home::find(&home.member, name);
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

    /// The parts that hold `steps`, in order. None is empty.
    pub fn parts(&self, steps: Slice) -> Vec<Part> {
        let place =
            |position| self.steps.locate(steps.index(position)).filter(|_| position < steps.count);
        let (mut parts, mut before) = (Vec::new(), 0);
        while let Some((file, start)) = place(before).filter(|_| self.frame_len() > 0) {
            let in_file = steps
                .within(steps.index(before)..self.steps.of_file(file).unwrap_or_default().end)
                .1;
            let indices = match self.steps.has_holes() {
                false => Slice { start, ..in_file },
                // As many as are evenly spaced in the file.
                true => {
                    let index = |more| place(before + more).map_or(0, |(_, index)| index);
                    let stride = if in_file.count > 1 { index(1) - start } else { 1 };
                    let even =
                        (0..in_file.count).take_while(|&more| index(more) == start + more * stride);
                    Slice::new(start, even.count(), stride)
                }
            };
            parts.push(self.part(file, indices, before));
            before += indices.count;
        }
        parts
    }

    /// The steps `indices` of one file, which follow `before` frames in the target.
    fn part(&self, number: usize, indices: Slice, before: usize) -> Part {
        let home = self.steps.homes[number].clone();
        let (mut slices, mut target_strides) =
            (self.frame.clone(), dense_strides(&self.frame_shape(), 1));
        let frame_len = self.frame_len() as u64;
        if let Some(axis) = home.stepping().axis {
            slices.insert(axis, indices);
            target_strides.insert(axis, frame_len);
        }
        Part {
            #[cfg(feature = "testing")]
            number,
            recipe: Arc::clone(&self.recipes[number]),
            selection: Selection { slices, target_strides, target: before as u64 * frame_len },
            home,
        }
    }
}

/// Each file has its own. They must all give frames of one type.
fn recipes(homes: &[Home], wanted: Wanted, valid_range: bool) -> Result<Vec<Arc<Recipe>>> {
    let mut recipes: Vec<Arc<Recipe>> = Vec::with_capacity(homes.len());
    for home in homes {
        let mut recipe =
            cf::recipe(&home.member.file, home.variable(), wanted.output, valid_range)?;
        if let Some((unpacking, sentinel)) = recipe.unpacking.as_mut().zip(wanted.sentinel) {
            unpacking.sentinel = sentinel;
        }
        if let Some(first) = recipes.first().filter(|first| first.output != recipe.output) {
            let (name, other) = (&home.variable().name, homes[0].path().display());
            return Err(home.mismatch(format!(
                "{name} is stored as {}, but as {} in {other}, so it cannot be loaded raw",
                recipe.output, first.output
            )));
        }
        let shared = recipes.last().filter(|last| ***last == recipe).cloned();
        recipes.push(shared.unwrap_or_else(|| recipe.into()));
    }
    Ok(recipes)
}

fn select(home: &Home, selections: &[(String, Span)]) -> Result<Vec<Slice>> {
    let known: Vec<&str> = home.frame().map(|(_, dimension)| &*dimension.name).collect();
    if let Some((unknown, _)) = selections.iter().find(|(name, _)| !known.contains(&&**name)) {
        let (variable, known) = (&home.variable().name, known.join(", "));
        let fault = format!("a frame of {variable} has no dimension {unknown:?}; it has: {known}");
        return Err(Error::InvalidArgument(fault));
    }
    let slices = home.frame().map(|(_, dimension)| {
        match selections.iter().find(|(name, _)| *name == dimension.name) {
            Some((_, span)) => span.resolve(dimension.len, &dimension.name),
            None => Ok(Slice::all(dimension.len)),
        }
    });
    slices.collect()
}
