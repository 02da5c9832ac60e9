//! Checks that a variable is on one grid in all of its files.

use std::sync::Arc;

use super::checks::mend;
use super::home::FileVariable;
use super::step_dim::{auxiliary_coordinates, has_time_units};
use super::{Allow, SeriesBuilder};
use crate::Result;
use crate::layout::Dimension;
use crate::util::escape::format_escaped;
use crate::util::parallel;

/// One file's copy of a 1-D coordinate.
struct Coordinate<'a> {
    home: &'a FileVariable,
    index: usize,
    dimension: &'a Dimension,
    /// The position of `dimension` in a frame, and the name if it is an auxiliary coordinate.
    key: (usize, Option<&'a str>),
}

enum Difference {
    Reversed,
    At(usize),
}

pub(super) fn check(homes: &[FileVariable], options: &SeriesBuilder) -> Result<()> {
    homes.iter().try_for_each(|home| check_dimensions(home, &homes[0]))?;
    if options.allows(Allow::Coordinates) {
        return Ok(());
    }
    // Each coordinate is held against that of the first file which has it.
    let (mut firsts, mut others): (Vec<Coordinate<'_>>, Vec<_>) = Default::default();
    for own in homes.iter().flat_map(coordinates) {
        match firsts.iter().position(|first| first.key == own.key) {
            // Nearly all are, so most checks start no thread.
            Some(first) if own.is_known_to_equal(&firsts[first]) => {}
            Some(first) => others.push((own, first)),
            None => firsts.push(own),
        }
    }
    let is_needed = |at| others.iter().any(|(_, first)| *first == at);
    let expected = firsts.iter().enumerate().map(|(at, first)| match is_needed(at) {
        true => first.values(),
        false => Ok(Arc::default()),
    });
    let expected: Vec<Arc<[f64]>> = expected.collect::<Result<_>>()?;
    let compare = |(own, first): &(Coordinate<'_>, usize), _: &mut ()| {
        let (values, expected) = (own.values()?, &expected[*first]);
        if values == *expected {
            firsts[*first].keep(expected);
            own.keep(expected);
            return Ok(());
        }
        own.describe_difference(&values, &firsts[*first], expected).map_or(Ok(()), |(_, fault)| {
            Err(own.home.mismatch(format!("{fault}; {}", mend(Allow::Coordinates))))
        })
    };
    parallel::map(&others, options.threads, compare).map(drop)
}

/// Holds two variables from different files against each other, where their dimensions are alike.
///
/// Staggered grids differ in their coordinates, so only a reversed axis is an error.
pub(super) fn check_beside(
    home: &FileVariable,
    other: &FileVariable,
    options: &SeriesBuilder,
) -> Result<()> {
    if Arc::ptr_eq(&home.member, &other.member) || options.allows(Allow::Coordinates) {
        return Ok(());
    }
    for own in coordinates(home).filter(|own| own.key.1.is_none()) {
        let is_alike = |first: &Coordinate<'_>| {
            let (a, b) = (first.dimension, own.dimension);
            first.key.1.is_none()
                && a.len == b.len
                && (a.name.starts_with(&b.name) || b.name.starts_with(&a.name))
        };
        let Some(first) = coordinates(other).find(is_alike) else { continue };
        match own.describe_difference(&own.values()?, &first, &first.values()?) {
            Some((Difference::Reversed, fault)) => {
                return Err(home.mismatch(format!("{fault}; {}", mend(Allow::Coordinates))));
            }
            Some((_, fault)) => {
                log::warn!("{}", format_escaped!("{}: {fault}", home.path().display()))
            }
            None => {}
        }
    }
    Ok(())
}

/// Warns of files that seem to hold different levels or bands of one variable. Only the second and
/// the last are held against the first, which finds both files that alternate and a lasting change.
pub(super) fn warn_of_scalars(homes: &[FileVariable], options: &SeriesBuilder) {
    if homes.len() < 2 || options.allows(Allow::Coordinates) {
        return;
    }
    let first = &homes[0];
    let others = [Some(&homes[1]), homes[2..].last()];
    let header = &first.member.file.header;
    let scalars = auxiliary_coordinates(header, first.variable()).map(|at| &header.variables[at]);
    let scalars = scalars.filter(|found| {
        let is_in_frame = found.dimensions.iter().any(|d| first.variable().dimensions.contains(d));
        found.elements() == 1 && !is_in_frame && !has_time_units(found)
    });
    for scalar in scalars {
        let value = |home: &FileVariable| {
            let FileVariable { member, index } = FileVariable::find(&home.member, &scalar.name)?;
            member.coordinate(index).ok()?.first().copied()
        };
        let Some(expected) = value(first) else { continue };
        let mut values =
            others.into_iter().flatten().filter_map(|other| Some((other, value(other)?)));
        if let Some((other, own)) =
            values.find(|&(_, own)| difference(&[own], &[expected]).is_some())
        {
            let (name, path, first) =
                (&scalar.name, other.path().display(), first.path().display());
            let differs = format_escaped!("{path}: {name} is {own}, but {expected} in {first}");
            return log::warn!("{differs}; are they one series?");
        }
    }
}

fn check_dimensions(home: &FileVariable, first: &FileVariable) -> Result<()> {
    let [own, expected] = [home, first].map(|home| home.frame().map(|(_, dimension)| dimension));
    let pairs = || own.clone().zip(expected.clone());
    let has_moved = |(a, b): (&Dimension, &Dimension)| {
        a.name != b.name
            && (expected.clone().any(|d| d.name == a.name) || own.clone().any(|d| d.name == b.name))
    };
    let fault = if own.clone().count() != expected.clone().count() {
        "has other dimensions".into()
    } else if pairs().any(has_moved) {
        "has its dimensions in another order".into()
    } else if let Some((dimension, _)) = pairs().find(|(a, b)| a.len != b.len) {
        format!("differs in the size of {}", dimension.name)
    } else {
        return Ok(());
    };
    let [own, expected] = [own, expected].map(|dimensions| {
        dimensions.map(|d| format!("{} {}", d.name, d.len)).collect::<Vec<_>>().join(", ")
    });
    let (name, other) = (&home.variable().name, first.path().display());
    Err(home.mismatch(format!("{name} {fault}: ({own}), but ({expected}) in {other}")))
}

/// The numeric 1-D coordinates of a frame. Time is none, even where it is not stepped along.
fn coordinates(home: &FileVariable) -> impl Iterator<Item = Coordinate<'_>> {
    let (header, variable) = (&home.member.file.header, &**home.variable());
    let frame =
        home.frame().enumerate().filter(|(_, (axis, _))| Some(*axis) != home.stepping().time_axis);
    frame.flat_map(move |(position, (_, dimension))| {
        let own = header.coordinate(variable, dimension);
        let auxiliary = auxiliary_coordinates(header, variable).filter(move |&index| {
            let found = &header.variables[index];
            Some(index) != own
                && found.dimensions == std::slice::from_ref(dimension)
                && !has_time_units(found)
        });
        let all = own.into_iter().chain(auxiliary);
        all.filter(|&index| index != home.index && header.variables[index].dtype.is_some()).map(
            move |index| {
                let name = (Some(index) != own).then(|| &*header.variables[index].name);
                Coordinate { home, index, dimension, key: (position, name) }
            },
        )
    })
}

impl Coordinate<'_> {
    fn values(&self) -> Result<Arc<[f64]>> {
        self.home.member.coordinate(self.index)
    }

    /// Saves reading it again for the next variable on this grid.
    fn keep(&self, values: &Arc<[f64]>) {
        self.home.member.keep_coordinate(self.index, Arc::clone(values));
    }

    /// Without reading either.
    fn is_known_to_equal(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|one| one.home.member.known_coordinate(one.index));
        own.zip(other).is_some_and(|(own, other)| Arc::ptr_eq(&own, &other) || own == other)
    }

    fn describe_difference(
        &self,
        values: &[f64],
        first: &Self,
        expected: &[f64],
    ) -> Option<(Difference, String)> {
        let difference = difference(values, expected)?;
        let (variable, dimension) = (&self.home.variable().name, &self.dimension.name);
        let (name, other) = (self.key.1.unwrap_or(dimension), first.home.path().display());
        let fault = match difference {
            Difference::Reversed => format!(
                "{variable} has {dimension} reversed: {name} runs from {} to {}, but the other way in {other}",
                values[0],
                values[values.len() - 1]
            ),
            Difference::At(at) => format!(
                "{variable} is on another grid along {dimension}: {name}[{at}] is {}, but {} in {other}",
                values[at], expected[at]
            ),
        };
        Some((difference, fault))
    }
}

/// How two coordinates of one length differ, beyond the rounding of `f32`.
fn difference(values: &[f64], expected: &[f64]) -> Option<Difference> {
    const EPSILON: f64 = f32::EPSILON as f64;
    let largest = expected.iter().fold(0f64, |largest, value| largest.max(value.abs()));
    let differs = |(at, &value): (usize, &f64)| {
        let (wanted, neighbour) =
            (expected[at], expected.get(at + 1).unwrap_or(&expected[at.saturating_sub(1)]));
        // A value near zero that was worked out from the axis's end has the rounding of that end.
        let inherited = (EPSILON * largest).min((wanted - neighbour).abs() / 1000.0);
        let is_close = (value - wanted).abs() <= inherited.max(EPSILON * wanted.abs());
        !(is_close || value == wanted || (value.is_nan() && wanted.is_nan()))
    };
    let at = values.iter().enumerate().position(differs)?;
    Some(if values.iter().rev().enumerate().any(differs) {
        Difference::At(at)
    } else {
        Difference::Reversed
    })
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
        assert!(difference(&rounded, &exact).is_none() && difference(&exact, &rounded).is_none());
        assert!(difference(&computed[..1200], &exact[..1200]).is_none());

        let pascals = difference(&[1e5, 1.0, 0.02, 0.01], &[1e5, 1.0, 0.02, 0.015]);
        assert!(matches!(pascals, Some(Difference::At(3))));
        assert!(matches!(difference(&[0.0, 1.0], &[0.0, f64::NAN]), Some(Difference::At(1))));
        assert!(matches!(difference(&[2.0, 1.0], &[1.0, 2.0]), Some(Difference::Reversed)));
    }
}
