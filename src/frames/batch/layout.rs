//! How the channels of a frame stack into `[channel, ...grid]`.

use std::ops::Range;
use std::sync::Arc;

use crate::dataset::ResolvedChannel;
use crate::{DType, Dimension, Direction, Error, Result};

pub(crate) struct BatchLayout {
    pub dtype: DType,
    /// The number of planes, and then the grid.
    pub shape: Vec<usize>,
    /// The name of each channel, and its planes.
    pub channels: Vec<(String, Range<usize>)>,
    pub bytes: usize,
}

impl BatchLayout {
    /// The grid is the last two dimensions, or fewer where a channel has no more beside its levels.
    /// Whatever comes before it is counted in planes.
    pub fn new(channels: &[Arc<ResolvedChannel>]) -> Result<Self> {
        let frames: Vec<Vec<Dimension>> =
            channels.iter().map(|channel| channel.dimensions(0)).collect();
        let after_levels = |frame: &Vec<Dimension>| {
            frame.iter().rev().take_while(|own| own.direction() != Some(Direction::Z)).count()
        };
        let rank = frames.iter().map(after_levels).fold(2, usize::min);
        let (first, grid) = (&channels[0], &frames[0][frames[0].len() - rank..]);

        let (mut plane_ranges, mut planes, mut bytes) = (Vec::new(), 0usize, 0usize);
        for (channel, frame) in channels.iter().zip(&frames) {
            let (levels, own) = frame.split_at(frame.len() - rank);
            let is_horizontal =
                |own: &&Dimension| matches!(own.direction(), Some(Direction::X | Direction::Y));
            let fault = match (channel.dtype == first.dtype, levels.iter().find(is_horizontal)) {
                (false, _) => {
                    Some(format!("it is {}, and {} is {}", channel.dtype, first.name, first.dtype))
                }
                (_, Some(across)) => Some(format!(
                    "{} is not among the last {rank} dimensions, which are all that every channel has after its levels",
                    across.name()
                )),
                _ => difference(own, grid)?.map(|fault| format!("{fault} in {}", first.name)),
            };
            if let Some(fault) = fault {
                return Err(Error::InvalidArgument(format!(
                    "{} cannot be stacked into a batch: {fault}",
                    channel.name
                )));
            }
            let count = levels.iter().fold(1usize, |count, own| count.saturating_mul(own.len()));
            plane_ranges.push((channel.name.clone(), planes..planes.saturating_add(count)));
            planes = planes.saturating_add(count);
            bytes = bytes.saturating_add(channel.frame_bytes());
        }
        let shape = [planes].into_iter().chain(grid.iter().map(Dimension::len)).collect();
        Ok(Self { dtype: first.dtype, shape, channels: plane_ranges, bytes })
    }
}

/// How one grid is not the other. Points may be staggered by less than a cell.
fn difference(own: &[Dimension], other: &[Dimension]) -> Result<Option<String>> {
    let describe = |grid: &[Dimension]| {
        grid.iter()
            .map(|own| format!("{} {}", own.name(), own.len()))
            .collect::<Vec<_>>()
            .join(", ")
    };
    for (a, b) in own.iter().zip(other) {
        let has_moved = a.name() != b.name() && other.iter().any(|d| d.name() == a.name());
        let has_turned = a.direction().zip(b.direction()).is_some_and(|(a, b)| a != b);
        if a.len() != b.len() || has_moved || has_turned {
            return Ok(Some(format!("its grid is ({}), but ({})", describe(own), describe(other))));
        }
        let (ours, theirs, turn) = match a.coordinate()?.zip(b.coordinate()?) {
            Some((ours, theirs)) => {
                let turn = if ours.is_longitude() { 360.0 } else { f64::INFINITY };
                let [ours, theirs] = [ours, theirs].map(|own| own.values().to_vec());
                (ours, theirs, turn)
            }
            None => {
                let [ours, theirs] = [a, b].map(|own| own.indices().map(|at| at as f64).collect());
                (ours, theirs, f64::INFINITY)
            }
        };
        if let Some(at) = first_apart(&ours, &theirs, turn) {
            return Ok(Some(format!(
                "point {at} of {} is at {}, but at {}",
                a.name(),
                ours[at],
                theirs[at]
            )));
        }
    }
    Ok(None)
}

/// The first point at which two axes are most of a cell apart. They wrap round at `turn`.
fn first_apart(ours: &[f64], theirs: &[f64], turn: f64) -> Option<usize> {
    let distance = |a: f64, b: f64| ((a - b).abs() % turn).min(turn - (a - b).abs() % turn);
    let cell = ours.windows(2).map(|pair| distance(pair[0], pair[1])).reduce(f64::max)?;
    ours.iter().zip(theirs).position(|(&a, &b)| distance(a, b) > 0.75 * cell)
}
