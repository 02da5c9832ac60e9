//! A generated variable: its files, its channel, and the values that its frames must have.

use std::path::Path;

use ncfeed::{Channel, Span};
use proptest::sample::Index;

use crate::support::{Format, Spec};

pub const GRID: [usize; 3] = [4, 5, 6];
pub const FILL: f32 = -9.0;

/// A variable in its own files, and what is taken of it.
#[derive(Debug, Clone)]
pub struct Variable {
    /// The number of steps in each file, repeated as far as the series goes.
    pub lengths: Vec<usize>,
    pub time_axis: usize,
    /// Along time and the grid. `None` is a classic file, or a contiguous variable.
    pub chunks: Option<[usize; 4]>,
    pub axes: [(Taken, bool); 3],
    pub normalised_along: Option<usize>,
}

#[derive(Debug, Clone)]
pub enum Taken {
    All,
    Range(Index, usize),
    List(Vec<Index>),
}

impl Taken {
    pub fn indices(&self, len: usize) -> Vec<usize> {
        match self {
            Self::All => (0..len).collect(),
            Self::Range(start, stride) => (start.index(len) / 2..len).step_by(*stride).collect(),
            Self::List(list) => list.iter().map(|index| index.index(len)).collect(),
        }
    }

    pub fn span(&self, len: usize) -> Option<Span> {
        match self {
            Self::All => Some((..).into()),
            Self::Range(start, stride) => Some(Span::from(start.index(len) / 2..).step_by(*stride)),
            Self::List(_) => None,
        }
    }
}

impl Variable {
    /// Writes the files, and gives each step's frame as libnetcdf reads it back.
    pub fn write(&self, folder: &Path, name: &'static str, steps: usize) -> Vec<Vec<f32>> {
        let mut frames = Vec::new();
        for &len in self.lengths.iter().cycle() {
            let (first, len) = (frames.len(), len.min(steps - frames.len()));
            if len == 0 {
                break;
            }
            let mut spec = Spec::new(&self.with_time(len, GRID))
                .first_hour(first)
                .named(name)
                .with("_FillValue", FILL);
            spec.dimensions =
                self.with_time("time", ["d0", "d1", "d2"]).into_iter().map(String::from).collect();
            (spec.time_axis, spec.unlimited) = (self.time_axis, false);
            spec = match self.chunks {
                Some([depth, grid @ ..]) => spec.deflate(&self.with_time(depth.min(len), grid)),
                None => spec.format([Format::Cdf2, Format::Netcdf4][first % 2]),
            };
            let value = |at: usize| {
                if at % 11 == 3 {
                    FILL
                } else {
                    (first * 120 + at) as f32 + f32::from(name.as_bytes()[0]) / 128.0
                }
            };
            let path = spec.write(
                &folder.join(format!("{name}{first}.nc")),
                &(0..len * 120).map(value).collect::<Vec<_>>(),
            );

            let file = netcdf::open(path).unwrap();
            let read = |step| self.with_time(step..step + 1, GRID.map(|len| 0..len));
            frames.extend((0..len).map(|step| {
                file.variable(name).unwrap().get_values::<f32, _>(read(step)).unwrap()
            }));
        }
        frames
    }

    fn with_time<T>(&self, time: T, grid: [T; 3]) -> Vec<T> {
        let mut all = Vec::from(grid);
        all.insert(self.time_axis, time);
        all
    }

    fn indices(&self, axis: usize) -> Vec<usize> {
        let (taken, is_flipped) = &self.axes[axis];
        let indices = taken.indices(GRID[axis]).into_iter();
        if *is_flipped { indices.rev().collect() } else { indices.collect() }
    }

    pub fn channel(&self, name: &str) -> Channel {
        let mut channel = Channel::new(name);
        for (axis, (taken, is_flipped)) in self.axes.iter().enumerate() {
            let dimension = format!("d{axis}");
            channel = match taken.span(GRID[axis]) {
                Some(span) => channel.select(&dimension, span),
                None => channel.pick(&dimension, taken.indices(GRID[axis])),
            };
            channel = if *is_flipped { channel.flip(dimension) } else { channel };
        }
        let Some(axis) = self.normalised_along else { return channel };
        let levels = self.axes[axis].0.indices(GRID[axis]).into_iter();
        channel.normalise_along(format!("d{axis}"), levels.clone().map(mean), levels.map(std))
    }

    pub fn region(&self, frame: &[f32]) -> Vec<f32> {
        let [levels, rows, columns] = [0, 1, 2].map(|axis| self.indices(axis));
        let points = (0..levels.len() * rows.len() * columns.len()).map(|at| {
            let at = [
                levels[at / columns.len() / rows.len()],
                rows[at / columns.len() % rows.len()],
                columns[at % columns.len()],
            ];
            match (frame[(at[0] * GRID[1] + at[1]) * GRID[2] + at[2]], self.normalised_along) {
                (FILL, _) => f32::NAN,
                (value, None) => value,
                (value, Some(axis)) => ((f64::from(value) - mean(at[axis])) / std(at[axis])) as f32,
            }
        });
        points.collect()
    }
}

fn mean(level: usize) -> f64 {
    100.1 * level as f64
}

fn std(level: usize) -> f64 {
    0.7 + level as f64
}
