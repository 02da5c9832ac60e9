//! Compares grids: the dimensions and 1-D coordinates of frames from different files.

use std::sync::Arc;

use super::hints;
use crate::Result;
use crate::dataset::catalog::align::in_order_of;
use crate::dataset::catalog::{Allow, FileVariable, FrameAxis, SeriesBuilder};
use crate::dataset::cf::coordinate_values::{Difference, find_difference, run_opposite_ways};
use crate::dataset::cf::{auxiliary_coordinates, direction, has_time_units};
use crate::layout::{Dimension, Indices, Variable};
use crate::util::escape::format_escaped;
use crate::util::parallel;

/// One file's copy of a 1-D coordinate of the frame.
struct FileCoordinate<'a> {
    /// The data variable that the coordinate belongs to.
    file: &'a FileVariable,
    /// The coordinate's position in the file's header.
    index: usize,
    dimension: &'a Dimension,
    /// The position of `dimension` in a frame.
    frame_axis: usize,
    /// Whether the frame has the stored values in reverse.
    is_flipped: bool,
    /// `None` for the dimension's own coordinate, whose name may differ between files.
    auxiliary_name: Option<&'a str>,
}

/// A channel's first file, and the indices that the channel keeps of each dimension of a frame.
#[derive(Clone, Copy)]
pub(crate) struct ChannelGrid<'a> {
    pub file: &'a FileVariable,
    pub region: &'a [Indices],
}

/// A coordinate that must be read, to be compared with its reference.
struct Comparison<'a> {
    coordinate: FileCoordinate<'a>,
    /// A position in the list of references.
    reference: usize,
}

/// Checks that a variable is on the same grid in all of its files.
pub(super) fn check(files: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    files.iter().try_for_each(|file| check_dimensions(file, &files[0]))?;
    if options.allows(Allow::Coordinates) {
        return Ok(());
    }
    // The reference for each coordinate is its copy in the first file that has it.
    let mut references: Vec<FileCoordinate<'_>> = Vec::new();
    let mut comparisons = Vec::new();
    for coordinate in files.iter().flat_map(frame_coordinates) {
        match references.iter().position(|reference| reference.corresponds_to(&coordinate)) {
            // This is nearly always so, and then the check reads nothing and starts no thread.
            Some(reference) if coordinate.is_cached_and_equal(&references[reference]) => {}
            Some(reference) => comparisons.push(Comparison { coordinate, reference }),
            None => references.push(coordinate),
        }
    }
    let mut reference_values: Vec<Arc<[f64]>> = Vec::new();
    for (position, reference) in references.iter().enumerate() {
        let is_needed = comparisons.iter().any(|comparison| comparison.reference == position);
        reference_values.push(if is_needed { reference.values()? } else { Arc::default() });
    }
    let compare = |comparison: &Comparison<'_>, _: &mut ()| {
        let Comparison { coordinate, reference } = comparison;
        check_values(coordinate, &references[*reference], &reference_values[*reference], options)
    };
    let has_remote_files = files.iter().any(|file| file.scanned.metadata.is_remote());
    parallel::map(&comparisons, options.scan_threads(has_remote_files), compare).map(drop)
}

fn check_values(
    coordinate: &FileCoordinate<'_>,
    reference: &FileCoordinate<'_>,
    expected: &Arc<[f64]>,
    options: &SeriesBuilder,
) -> Result<()> {
    let values = coordinate.values()?;
    if values == *expected {
        reference.cache(expected);
        coordinate.cache(expected);
        return Ok(());
    }
    let Some(difference) = find_difference(&values, expected) else { return Ok(()) };
    let (difference, hint) = if run_opposite_ways(&values, expected) && !options.align {
        (Difference::Reversed, hints::ALIGN.into())
    } else {
        (difference, hints::allow(Allow::Coordinates))
    };
    let detail = coordinate.describe(&difference, &values, reference, expected);
    Err(coordinate.file.mismatch(format!("{detail}; {hint}")))
}

/// Compares two variables from different files, along the dimensions that look alike.
///
/// Staggered grids differ in their coordinates, so only a reversed axis is an error, unless the
/// channels' regions undo that.
pub(crate) fn check_between_variables(
    grid: ChannelGrid<'_>,
    other_grid: ChannelGrid<'_>,
    options: &SeriesBuilder,
) -> Result<()> {
    let file = grid.file;
    let other = other_grid.file;
    if file.is_in_same_file(other) || options.allows(Allow::Coordinates) {
        return Ok(());
    }
    let dimension_coordinates =
        |file| frame_coordinates(file).filter(|coordinate| coordinate.auxiliary_name.is_none());
    for coordinate in dimension_coordinates(file) {
        let reference = dimension_coordinates(other)
            .find(|reference| look_alike(reference.dimension, coordinate.dimension));
        let Some(reference) = reference else { continue };
        let values = coordinate.values()?;
        let expected = reference.values()?;
        let Some(difference) = find_difference(&values, &expected) else { continue };
        let detail = coordinate.describe(&difference, &values, &reference, &expected);
        match difference {
            Difference::Reversed => {
                let indices = &grid.region[coordinate.frame_axis];
                let other_indices = &other_grid.region[reference.frame_axis];
                if !run_the_same_way(&indices.mirrored(values.len()), other_indices) {
                    return Err(file.mismatch(format!(
                        "{detail}; flip {} on one of the two channels, or, within one series, {}",
                        coordinate.dimension.name,
                        hints::ALIGN
                    )));
                }
            }
            Difference::At(_) => {
                log::warn!("{}", format_escaped!("{}: {detail}", file.path().display()));
            }
        }
    }
    Ok(())
}

/// Whether two regions of one dimension both ascend or both descend. A single index runs the way of
/// only itself, because the two channels are meant to have the same point.
fn run_the_same_way(a: &Indices, b: &Indices) -> bool {
    let direction = |indices: &Indices| Some(indices.get(0)?.cmp(&indices.get(1)?));
    match (direction(a), direction(b)) {
        (None, None) => a.get(0) == b.get(0),
        (a, b) => a.zip(b).is_none_or(|(a, b)| a == b),
    }
}

/// Warns of an axis that is reversed where [`Allow::Coordinates`] lets that pass. It reads no file.
pub(super) fn warn_of_reversed_axes(files: &[FileVariable], options: &SeriesBuilder) {
    if !options.allows(Allow::Coordinates) || options.align {
        return;
    }
    let references: Vec<_> = frame_coordinates(&files[0]).collect();
    let describe_if_reversed = |coordinate: FileCoordinate<'_>| {
        let reference =
            references.iter().find(|reference| reference.corresponds_to(&coordinate))?;
        let values = coordinate.cached_values()?;
        let expected = reference.cached_values()?;
        if values == expected || !run_opposite_ways(&values, &expected) {
            return None;
        }
        let detail = coordinate.describe(&Difference::Reversed, &values, reference, &expected);
        Some(format_escaped!("{}: {detail}", coordinate.file.path().display()))
    };
    if let Some(detail) = files.iter().flat_map(frame_coordinates).find_map(describe_if_reversed) {
        log::warn!("{detail}; {}", hints::ALIGN);
    }
}

/// True for `lat` and `latitude` of the same length.
fn look_alike(a: &Dimension, b: &Dimension) -> bool {
    a.len == b.len && (a.name.starts_with(&b.name) || b.name.starts_with(&a.name))
}

/// Warns of files whose scalar coordinates differ, as when they hold different levels or bands.
///
/// Only the second and the last file are compared with the first. That finds both files that
/// alternate and a lasting change.
pub(super) fn warn_of_differing_scalars(files: &[FileVariable], options: &SeriesBuilder) {
    let [first, second, rest @ ..] = files else { return };
    if options.allows(Allow::Coordinates) {
        return;
    }
    for scalar in scalar_coordinates(first) {
        let name = &scalar.name;
        let value_in = |file: &FileVariable| {
            let index = file.header().find(name)?;
            file.scanned.coordinate(index).ok()?.first().copied()
        };
        let Some(expected) = value_in(first) else { continue };
        for other in [second].into_iter().chain(rest.last()) {
            if let Some(value) = value_in(other)
                && find_difference(&[value], &[expected]).is_some()
            {
                let path = other.path().display();
                let first_path = first.path().display();
                let detail =
                    format_escaped!("{path}: {name} is {value}, but {expected} in {first_path}");
                return log::warn!("{detail}; are they one series?");
            }
        }
    }
}

/// The auxiliary coordinates that hold one value, other than times.
fn scalar_coordinates(file: &FileVariable) -> impl Iterator<Item = &Variable> {
    let header = file.header();
    let variable = file.variable();
    let auxiliary = auxiliary_coordinates(header, variable).map(|index| &*header.variables[index]);
    auxiliary.filter(|coordinate| {
        let shares_a_dimension =
            coordinate.dimensions.iter().any(|dimension| variable.dimensions.contains(dimension));
        coordinate.elements() == 1 && !shares_a_dimension && !has_time_units(coordinate)
    })
}

fn check_dimensions(file: &FileVariable, first: &FileVariable) -> Result<()> {
    let dimensions = |file| FileVariable::frame_dimensions(file).map(|(_, dimension)| dimension);
    let pairs = || dimensions(file).zip(dimensions(first));
    // A dimension may be renamed, but not to the name of another.
    let has_moved = || {
        pairs().any(|(actual, expected)| actual.name != expected.name)
            && in_order_of(first, file).is_some_and(|axes| {
                let stored_axes = file.frame_dimensions().map(|(axis, _)| axis);
                axes.iter().map(|frame_axis| frame_axis.axis).ne(stored_axes)
            })
    };
    let problem = if dimensions(file).count() != dimensions(first).count() {
        "has other dimensions".into()
    } else if has_moved() {
        "has its dimensions in another order".into()
    } else if let Some((actual, _)) = pairs().find(|(actual, expected)| actual.len != expected.len)
    {
        format!("differs in the size of {}", actual.name)
    } else {
        return Ok(());
    };
    let list = |file| {
        let sizes =
            dimensions(file).map(|dimension| format!("{} {}", dimension.name, dimension.len));
        sizes.collect::<Vec<_>>().join(", ")
    };
    let hint = hint_for_dimensions(file, first).map(|hint| format!("; {hint}")).unwrap_or_default();
    Err(file.mismatch(format!(
        "{} {problem}: ({}), but ({}) in {}{hint}",
        file.variable_name(),
        list(file),
        list(first),
        first.path().display()
    )))
}

/// Names the option under which the two files would have frames of one shape, if there is one.
fn hint_for_dimensions(file: &FileVariable, first: &FileVariable) -> Option<String> {
    let agree_once_aligned = |file: &FileVariable, first: &FileVariable| {
        let shape = first.frame_dimensions().map(|(_, dimension)| dimension.len);
        let dimensions = &file.variable().dimensions;
        in_order_of(first, file).is_some_and(|axes| {
            axes.iter().map(|frame_axis| dimensions[frame_axis.axis].len).eq(shape)
        })
    };
    if agree_once_aligned(file, first) {
        return Some(hints::ALIGN.into());
    }
    let dimensions = file.frame_dimensions().chain(first.frame_dimensions());
    // Levels and points each hold values of their own.
    let may_coalesce = |dimension: &&Dimension| {
        dimension.len == 1 || direction::from_name(&dimension.name).is_none()
    };
    let dimensions = dimensions.map(|(_, dimension)| dimension).filter(may_coalesce);
    let mut names = dimensions.map(|dimension| &*dimension.name);
    let agree_without = |name: &&str| {
        let [file, first] = [file, first].map(|file| file.clone().coalescing(name));
        let is_in_only_one = file.coalesced_axis().is_some() != first.coalesced_axis().is_some();
        is_in_only_one && agree_once_aligned(&file, &first)
    };
    names.find(agree_without).map(hints::coalesce)
}

/// The numeric 1-D coordinates of a frame. Time is left out, even where it is not stepped along.
fn frame_coordinates(file: &FileVariable) -> impl Iterator<Item = FileCoordinate<'_>> {
    let time_axis = file.stepping().time_axis;
    let axes = file.frame_axes().into_iter().enumerate();
    axes.filter(move |(_, stored)| Some(stored.axis) != time_axis)
        .flat_map(|(frame_axis, stored)| coordinates_along(file, stored, frame_axis))
}

fn coordinates_along(
    file: &FileVariable,
    FrameAxis { axis, is_flipped }: FrameAxis,
    frame_axis: usize,
) -> impl Iterator<Item = FileCoordinate<'_>> {
    let dimension = &file.variable().dimensions[axis];
    file.coordinates_along(axis).map(move |(index, auxiliary_name)| FileCoordinate {
        file,
        index,
        dimension,
        frame_axis,
        is_flipped,
        auxiliary_name,
    })
}

impl FileCoordinate<'_> {
    /// Whether both are copies of the same coordinate.
    fn corresponds_to(&self, other: &Self) -> bool {
        self.frame_axis == other.frame_axis && self.auxiliary_name == other.auxiliary_name
    }

    /// In the frame's order, as all values here are.
    fn values(&self) -> Result<Arc<[f64]>> {
        Ok(self.flip(self.file.scanned.coordinate(self.index)?))
    }

    /// Turns the stored order into the frame's, and back.
    fn flip(&self, values: Arc<[f64]>) -> Arc<[f64]> {
        if self.is_flipped { values.iter().rev().copied().collect() } else { values }
    }

    fn cached_values(&self) -> Option<Arc<[f64]>> {
        self.file.scanned.cached_coordinate(self.index).map(|values| self.flip(values))
    }

    /// Saves reading the values again for the next variable on this grid.
    fn cache(&self, values: &Arc<[f64]>) {
        self.file.scanned.cache_coordinate(self.index, self.flip(Arc::clone(values)));
    }

    fn is_cached_and_equal(&self, other: &Self) -> bool {
        match (self.cached_values(), other.cached_values()) {
            (Some(a), Some(b)) => Arc::ptr_eq(&a, &b) || a == b,
            _ => false,
        }
    }

    fn describe(
        &self,
        difference: &Difference,
        values: &[f64],
        reference: &FileCoordinate<'_>,
        expected: &[f64],
    ) -> String {
        let variable = self.file.variable_name();
        let dimension = &self.dimension.name;
        let name = self.auxiliary_name.unwrap_or(dimension);
        let reference_path = reference.file.path().display();
        match *difference {
            Difference::Reversed => format!(
                "{variable} has {dimension} reversed: {name} runs from {} to {}, \
                 but the other way in {reference_path}",
                values[0],
                values[values.len() - 1]
            ),
            Difference::At(position) => format!(
                "{variable} is on another grid along {dimension}: {name}[{position}] is {}, \
                 but {} in {reference_path}",
                values[position], expected[position]
            ),
        }
    }
}
