//! Which dimension of a variable is stepped along, and when each step is.

use std::ops::Range;
use std::sync::Arc;

use super::Time;
use crate::format::{Header, Variable};

/// Which dimension a series steps along.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum StepDim {
    /// A variable's time dimension, else its leading unlimited one, else none.
    #[default]
    Auto,
    /// None: each file is one step.
    None,
    /// The dimension of this name. For a variable without it, each file is one step.
    Named(String),
}

const TIME_NAMES: [&str; 5] = ["time", "times", "t", "valid_time", "time_counter"];

impl StepDim {
    /// The position of the step dimension among the variable's, and why it is that one.
    pub(super) fn axis(
        &self,
        header: &Header,
        variable: &Variable,
    ) -> Option<(usize, &'static str)> {
        let dimensions = &variable.dimensions;
        let by_coordinate = |test: fn(&Variable) -> bool| {
            let mut coordinates =
                dimensions.iter().map(|dimension| header.coordinate(variable, dimension));
            coordinates.position(|found| found.is_some_and(|at| test(&header.variables[at])))
        };
        let by_name =
            || dimensions.iter().position(|d| TIME_NAMES.contains(&&*d.name.to_lowercase()));
        match self {
            Self::None => None,
            Self::Named(name) => {
                Some((dimensions.iter().position(|d| d.name == *name)?, "it was asked for"))
            }
            Self::Auto => by_coordinate(is_marked_as_time)
                .or_else(|| by_coordinate(has_time_units))
                .map(|axis| (axis, "its coordinate is a time"))
                .or_else(|| Some((by_name()?, "it is named like a time")))
                .or_else(|| dimensions.first()?.unlimited.then_some((0, "it is unlimited"))),
        }
    }
}

fn is_marked_as_time(variable: &Variable) -> bool {
    let marks = [("axis", "T"), ("standard_name", "time"), ("_CoordinateAxisType", "Time")];
    marks
        .iter()
        .any(|(name, mark)| variable.text(name).is_some_and(|text| text.eq_ignore_ascii_case(mark)))
}

fn has_time_units(variable: &Variable) -> bool {
    variable.text("units").is_some_and(|units| units.to_lowercase().contains(" since "))
}

/// The variables that may hold the times of `variable`'s steps along `axis`, best first.
pub(super) fn time_candidates(
    header: &Header,
    variable: &Variable,
    axis: Option<usize>,
) -> Vec<usize> {
    let dimension = axis.map(|axis| &variable.dimensions[axis]);
    let own = dimension.and_then(|dimension| header.coordinate(variable, dimension));
    let names = variable.text("coordinates").unwrap_or_default().split_whitespace();
    let mut named: Vec<usize> = names.filter_map(|name| header.find_near(variable, name)).collect();
    named.retain(|&at| {
        let candidate = &header.variables[at];
        has_time_units(candidate)
            && match &candidate.dimensions[..] {
                [] => dimension.is_none_or(|dimension| dimension.len == 1),
                [along] => Some(along) == dimension,
                _ => false,
            }
    });
    // A forecast names its reference time too, which is not when its steps are.
    named.sort_by_key(|&at| {
        (header.variables[at].dimensions.is_empty(), !is_marked_as_time(&header.variables[at]))
    });
    own.into_iter().chain(named).filter(|&at| header.variables[at].dtype.is_some()).collect()
}

/// The decoded values of one time variable.
pub(super) type Times = Arc<[Option<Time>]>;

/// The steps of one variable, numbered from 0 through all files of a series.
#[derive(Debug, Clone)]
pub struct Steps {
    /// The first step of each file, and then the number of steps.
    starts: Vec<usize>,
    times: Vec<Option<Times>>,
}

impl Steps {
    /// From each file's number of steps, and their times.
    pub(super) fn new(files: impl IntoIterator<Item = (usize, Option<Times>)>) -> Self {
        let mut steps = Self { starts: vec![0], times: Vec::new() };
        for (count, times) in files {
            steps.starts.push(steps.len().saturating_add(count));
            steps.times.push(times);
        }
        steps
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.starts[self.times.len()]
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The steps that a file holds, if there is such a file.
    pub fn of_file(&self, file: usize) -> Option<Range<usize>> {
        Some(*self.starts.get(file)?..*self.starts.get(file + 1)?)
    }

    /// The steps of each file in turn.
    pub fn by_file(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The file that holds a step, and the step's index there.
    pub fn locate(&self, step: usize) -> Option<(usize, usize)> {
        let file = self.starts.partition_point(|&start| start <= step) - 1;
        (step < self.len()).then(|| (file, step - self.starts[file]))
    }

    /// When a step is, if its file says so in a way that can be decoded.
    pub fn time(&self, step: usize) -> Option<Time> {
        let (file, index) = self.locate(step)?;
        *self.times[file].as_ref()?.get(index)?
    }
}
