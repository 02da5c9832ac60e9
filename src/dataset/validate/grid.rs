//! Compares grids: the dimensions and 1-D coordinates of frames from different files.

use std::sync::Arc;

use super::allow_hint::allow_hint;
use crate::dataset::catalog::{Allow, FileVariable, SeriesBuilder};
use crate::dataset::cf::{auxiliary_coordinates, has_time_units};
use crate::layout::{Dimension, Variable};
use crate::util::escape::format_escaped;
use crate::util::parallel;
use crate::{Error, Result};

/// One file's copy of a 1-D coordinate of the frame.
struct FileCoordinate<'a> {
    /// The data variable that the coordinate belongs to.
    file: &'a FileVariable,
    /// The coordinate's position in the file's header.
    index: usize,
    dimension: &'a Dimension,
    /// The position of `dimension` in a frame.
    frame_axis: usize,
    /// `None` for the dimension's own coordinate, whose name may differ between files.
    auxiliary_name: Option<&'a str>,
}

/// A coordinate that must be read, to be compared with its reference.
struct Comparison<'a> {
    coordinate: FileCoordinate<'a>,
    /// A position in the list of references.
    reference: usize,
}

enum Difference {
    Reversed,
    /// The first position at which the values differ.
    At(usize),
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
        check_values(coordinate, &references[*reference], &reference_values[*reference])
    };
    parallel::map(&comparisons, options.threads, compare).map(drop)
}

fn check_values(
    coordinate: &FileCoordinate<'_>,
    reference: &FileCoordinate<'_>,
    expected: &Arc<[f64]>,
) -> Result<()> {
    let values = coordinate.values()?;
    if values == *expected {
        reference.cache(expected);
        coordinate.cache(expected);
        return Ok(());
    }
    let Some(difference) = find_difference(&values, expected) else { return Ok(()) };
    Err(coordinate.mismatch(&coordinate.describe(&difference, &values, reference, expected)))
}

/// Compares two variables from different files, along the dimensions that look alike.
///
/// Staggered grids differ in their coordinates, so only a reversed axis is an error.
pub(crate) fn check_between_variables(
    file: &FileVariable,
    other: &FileVariable,
    options: &SeriesBuilder,
) -> Result<()> {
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
            Difference::Reversed => return Err(coordinate.mismatch(&detail)),
            Difference::At(_) => {
                log::warn!("{}", format_escaped!("{}: {detail}", file.path().display()));
            }
        }
    }
    Ok(())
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
    let has_dimension = |file, name: &str| dimensions(file).any(|dimension| dimension.name == name);
    let pairs = || dimensions(file).zip(dimensions(first));
    // A dimension may be renamed, but not to the name of another.
    let has_moved = |(actual, expected): (&Dimension, &Dimension)| {
        actual.name != expected.name
            && (has_dimension(first, &actual.name) || has_dimension(file, &expected.name))
    };
    let problem = if dimensions(file).count() != dimensions(first).count() {
        "has other dimensions".into()
    } else if pairs().any(has_moved) {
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
    Err(file.mismatch(format!(
        "{} {problem}: ({}), but ({}) in {}",
        file.variable_name(),
        list(file),
        list(first),
        first.path().display()
    )))
}

/// The numeric 1-D coordinates of a frame. Time is left out, even where it is not stepped along.
fn frame_coordinates(file: &FileVariable) -> impl Iterator<Item = FileCoordinate<'_>> {
    let time_axis = file.stepping().time_axis;
    file.frame_dimensions()
        .enumerate()
        .filter(move |(_, (axis, _))| Some(*axis) != time_axis)
        .flat_map(|(frame_axis, (_, dimension))| coordinates_along(file, dimension, frame_axis))
}

/// The dimension's own coordinate, and then the auxiliary ones.
fn coordinates_along<'a>(
    file: &'a FileVariable,
    dimension: &'a Dimension,
    frame_axis: usize,
) -> impl Iterator<Item = FileCoordinate<'a>> {
    let header = file.header();
    let primary = header.coordinate(file.variable(), dimension);
    let auxiliary = auxiliary_coordinates(header, file.variable()).filter(move |&index| {
        let coordinate = &header.variables[index];
        Some(index) != primary
            && coordinate.dimensions == std::slice::from_ref(dimension)
            && !has_time_units(coordinate)
    });
    primary
        .into_iter()
        .chain(auxiliary)
        .filter(|&index| index != file.index && header.variables[index].dtype.is_some())
        .map(move |index| {
            let auxiliary_name = (Some(index) != primary).then(|| &*header.variables[index].name);
            FileCoordinate { file, index, dimension, frame_axis, auxiliary_name }
        })
}

impl FileCoordinate<'_> {
    /// Whether both are copies of the same coordinate.
    fn corresponds_to(&self, other: &Self) -> bool {
        self.frame_axis == other.frame_axis && self.auxiliary_name == other.auxiliary_name
    }

    fn values(&self) -> Result<Arc<[f64]>> {
        self.file.scanned.coordinate(self.index)
    }

    fn cached_values(&self) -> Option<Arc<[f64]>> {
        self.file.scanned.cached_coordinate(self.index)
    }

    /// Saves reading the values again for the next variable on this grid.
    fn cache(&self, values: &Arc<[f64]>) {
        self.file.scanned.cache_coordinate(self.index, Arc::clone(values));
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

    fn mismatch(&self, detail: &str) -> Error {
        self.file.mismatch(format!("{detail}; {}", allow_hint(Allow::Coordinates)))
    }
}

/// How two coordinates of the same length differ, beyond the rounding of `f32`.
fn find_difference(values: &[f64], expected: &[f64]) -> Option<Difference> {
    const EPSILON: f64 = f32::EPSILON as f64;
    let largest = expected.iter().fold(0f64, |largest, value| largest.max(value.abs()));
    let differs = |(position, &value): (usize, &f64)| {
        let target = expected[position];
        let neighbour = expected.get(position + 1).unwrap_or(&expected[position.saturating_sub(1)]);
        // A value near zero that was computed from the axis's end has the rounding error of that end.
        let inherited_error = (EPSILON * largest).min((target - neighbour).abs() / 1000.0);
        let is_close = (value - target).abs() <= inherited_error.max(EPSILON * target.abs());
        !(is_close || value == target || (value.is_nan() && target.is_nan()))
    };
    let position = values.iter().enumerate().position(differs)?;
    let is_reversed = !values.iter().rev().enumerate().any(differs);
    Some(if is_reversed { Difference::Reversed } else { Difference::At(position) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rounding_is_forgiven() {
        let exact: Vec<f64> = (0..1801).map(|at| -90.0 + 0.1 * f64::from(at)).collect();
        let rounded: Vec<f64> = exact.iter().map(|&value| f64::from(value as f32)).collect();
        let computed: Vec<f64> =
            (0..1801u16).map(|at| f64::from(-90.0 + 0.1 * f32::from(at))).collect();
        assert!(
            find_difference(&rounded, &exact).is_none()
                && find_difference(&exact, &rounded).is_none()
        );
        assert!(find_difference(&computed[..1200], &exact[..1200]).is_none());

        let pascals = find_difference(&[1e5, 1.0, 0.02, 0.01], &[1e5, 1.0, 0.02, 0.015]);
        assert!(matches!(pascals, Some(Difference::At(3))));
        assert!(matches!(find_difference(&[0.0, 1.0], &[0.0, f64::NAN]), Some(Difference::At(1))));
        assert!(matches!(find_difference(&[2.0, 1.0], &[1.0, 2.0]), Some(Difference::Reversed)));
    }
}
