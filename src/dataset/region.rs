//! Turns what a channel asks for into the indices of its frame.

use std::sync::Arc;

use super::channel::{Choice, Scaling};
use super::home::FileVariable;
use super::{Channel, Coordinate, Dimension};
use crate::decode::Normalisation;
use crate::layout::{Indices, Slice};
use crate::{Error, Output, Result};

/// Each box is planned on its own, for every load.
const MAX_BOXES: usize = 1 << 16;
const CIRCLE: f64 = 360.0;

/// What a frame holds of each dimension but the step dimension.
pub(super) fn indices(home: &FileVariable, channel: &Channel) -> Result<Vec<Indices>> {
    for name in channel.selections.iter().map(|(name, _)| name).chain(&channel.flips) {
        position(home, name)?;
    }
    let frame = home.frame().map(|(axis, dimension)| {
        let mut indices = Indices::from(Slice::all(dimension.len));
        if let Some((_, choice)) =
            channel.selections.iter().find(|(name, _)| *name == dimension.name)
        {
            indices = choose(&Dimension::new(home, axis, &indices), choice, home)?;
        }
        Ok(if channel.flips.contains(&dimension.name) { indices.reversed() } else { indices })
    });
    let frame: Vec<Indices> = frame.collect::<Result<_>>()?;
    let boxes = frame.iter().fold(1usize, |boxes, own| boxes.saturating_mul(own.runs().len()));
    if boxes > MAX_BOXES {
        return Err(Error::InvalidArgument(format!(
            "the region of {} falls into {boxes} evenly spaced boxes, but the limit is {MAX_BOXES}; \
             select ranges, or sort the lists",
            channel.name()
        )));
    }
    Ok(frame)
}

pub(super) fn normalisation(
    home: &FileVariable,
    channel: &Channel,
    frame: &[Indices],
    output: Output,
) -> Result<Option<Arc<Normalisation>>> {
    let Some(Scaling { dimension, means, stds }) = &channel.scaling else { return Ok(None) };
    let (count, inner) = match dimension {
        Some(name) => position(home, name).map(|at| (frame[at].len(), &frame[at + 1..]))?,
        None => (1, frame),
    };
    let mut levels: Vec<_> = means.iter().zip(stds).map(|(&mean, &std)| [mean, std]).collect();
    if dimension.as_ref().is_some_and(|name| channel.flips.contains(name)) {
        levels.reverse();
    }
    let is_unusable =
        |[mean, std]: &&[f64; 2]| !(mean.is_finite() && std.is_finite() && *std > 0.0);
    let fault = if output == Output::Raw {
        "its frames are raw".into()
    } else if (means.len(), stds.len()) != (count, count) {
        format!("it has {count} level(s), but {} means and {} deviations", means.len(), stds.len())
    } else if let Some([mean, std]) = levels.iter().find(is_unusable) {
        format!("the mean {mean} must be finite, and the deviation {std} finite and positive")
    } else {
        let level_len = inner.iter().fold(1usize, |len, own| len.saturating_mul(own.len())).max(1);
        return Ok((count > 0).then(|| Arc::new(Normalisation { levels, level_len })));
    };
    Err(Error::InvalidArgument(format!("{} cannot be normalised: {fault}", channel.name())))
}

/// Where a dimension stands in a frame.
fn position(home: &FileVariable, name: &str) -> Result<usize> {
    let known: Vec<&str> = home.frame().map(|(_, dimension)| &*dimension.name).collect();
    known.iter().position(|own| *own == name).ok_or_else(|| {
        let (variable, known) = (&home.variable().name, known.join(", "));
        Error::InvalidArgument(format!(
            "a frame of {variable} has no dimension {name:?}; it has: {known}"
        ))
    })
}

fn choose(whole: &Dimension, choice: &Choice, home: &FileVariable) -> Result<Indices> {
    let (name, len) = (whole.name(), whole.len());
    let coordinate = || {
        let fault = || format!("{name} has no coordinate to select by; select its indices");
        whole.coordinate()?.ok_or_else(|| home.mismatch(fault()))
    };
    let found = match *choice {
        Choice::Span(span) => return span.resolve(len, name).map(Into::into),
        Choice::Indices(ref indices) => match indices.iter().find(|&&index| index >= len) {
            Some(index) => Err(format!("has no index {index}: it has {len}, numbered from 0")),
            None => Ok(indices.clone()),
        },
        Choice::Values(ref values) => at(&coordinate()?, values),
        Choice::Between(from, to) => between(&coordinate()?, from, to),
    };
    let refusal =
        |fault| Error::InvalidArgument(format!("{}: {name} {fault}", home.path().display()));
    found.map(Indices::from_iter).map_err(refusal)
}

fn at(coordinate: &Coordinate, wanted: &[f64]) -> Result<Vec<usize>, String> {
    let (values, turns) = (coordinate.values(), if coordinate.is_longitude() { 3 } else { 1 });
    let slack = slacks(values);
    let find = |&wanted: &f64| {
        let is_close = |turn: f64, at: usize| (values[at] + turn - wanted).abs() <= slack[at];
        let mut turns = [0.0, CIRCLE, -CIRCLE].into_iter().take(turns);
        let found = turns.find_map(|turn| (0..values.len()).find(|&at| is_close(turn, at)));
        found.ok_or_else(|| format!("has no value {wanted}; {}", describe(values)))
    };
    wanted.iter().map(find).collect()
}

fn between(coordinate: &Coordinate, from: f64, to: f64) -> Result<Vec<usize>, String> {
    let values = coordinate.values();
    let found = if from.is_nan() || to.is_nan() {
        Vec::new()
    } else if coordinate.is_longitude() && from.is_finite() && to.is_finite() {
        eastwards(values, from, to)?
    } else {
        let (low, high, slack) = (from.min(to), from.max(to), slacks(values));
        (0..values.len())
            .filter(|&at| (low - slack[at]..=high + slack[at]).contains(&values[at]))
            .collect()
    };
    match found.is_empty() {
        true => Err(format!("has no value between {from} and {to}; {}", describe(values))),
        false => Ok(found),
    }
}

fn eastwards(values: &[f64], from: f64, to: f64) -> Result<Vec<usize>, String> {
    let width = if to >= from { to - from } else { (to - from).rem_euclid(CIRCLE) };
    let slack = slacks(values);
    let east_of_start = |at: usize| (values[at] - from + slack[at]).rem_euclid(CIRCLE) - slack[at];
    let mut found: Vec<(f64, usize)> =
        (0..values.len()).map(|at| (east_of_start(at), at)).collect();
    found.retain(|&(east, at)| east <= width + slack[at]);
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    // Some global grids repeat their first column at the end.
    found.dedup_by(|b, a| {
        let apart = (values[a.1] - values[b.1]).abs();
        apart > 0.0 && (apart - CIRCLE).abs() <= slack[a.1] + slack[b.1]
    });

    let widest = values
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).abs())
        .map(|step| step.min((CIRCLE - step).abs()));
    let widest = widest.fold(0.0, f64::max);
    match found.windows(2).find(|pair| pair[1].0 - pair[0].0 > 1.5 * widest) {
        Some(hole) => Err(format!(
            "has nothing east of {} until {}, which the range from {from} to {to} crosses; give the western end first",
            values[hole[0].1], values[hole[1].1]
        )),
        None => Ok(found.into_iter().map(|(_, at)| at).collect()),
    }
}

/// How far each value may be from the number that it stands for: the rounding of `f32` at the
/// axis's largest value, but never a noticeable part of the way to a neighbour.
fn slacks(values: &[f64]) -> Vec<f64> {
    let finite = values.iter().filter(|value| value.is_finite());
    let rounding =
        4.0 * f64::from(f32::EPSILON) * finite.fold(0f64, |most, value| most.max(value.abs()));
    let slack = |at: usize| {
        let neighbours =
            [at.checked_sub(1), Some(at + 1)].into_iter().flatten().filter_map(|at| values.get(at));
        neighbours.fold(rounding, |slack, other| slack.min((other - values[at]).abs() / 20.0))
    };
    (0..values.len()).map(slack).collect()
}

fn describe(values: &[f64]) -> String {
    let show = |value: &f64| match f64::from(*value as f32) == *value {
        true => (*value as f32).to_string(),
        false => value.to_string(),
    };
    match values {
        [] => "it is empty".into(),
        [first, .., last] if values.len() > 40 => {
            format!("it runs from {} to {}", show(first), show(last))
        }
        _ => format!("it has: {}", values.iter().map(show).collect::<Vec<_>>().join(", ")),
    }
}
