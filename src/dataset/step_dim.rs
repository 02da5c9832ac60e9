//! Which dimension of a variable is stepped along, and which variable tells when each step is.

use super::time::TimeUnits;
use crate::layout::{Header, Variable};

/// Which dimension a series steps along.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default)]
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

/// `auto`, `none`, or else the name of a dimension.
impl From<&str> for StepDim {
    fn from(name: &str) -> Self {
        match name {
            "auto" => Self::Auto,
            "none" => Self::None,
            _ => Self::Named(name.into()),
        }
    }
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
        let by_name = || {
            dimensions
                .iter()
                .position(|d| TIME_NAMES.iter().any(|name| d.name.eq_ignore_ascii_case(name)))
        };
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

pub(super) fn has_time_units(variable: &Variable) -> bool {
    variable.text("units").is_some_and(TimeUnits::are_meant)
}

/// The variables that may hold the times of `variable`'s steps along `axis`, best first.
pub(super) fn time_candidates(
    header: &Header,
    variable: &Variable,
    axis: Option<usize>,
) -> Vec<usize> {
    let dimension = axis.map(|axis| &variable.dimensions[axis]);
    let is_numeric = |&at: &usize| header.variables[at].dtype.is_some();
    let own =
        dimension.and_then(|dimension| header.coordinate(variable, dimension)).filter(is_numeric);

    let mut named: Vec<usize> =
        auxiliary_coordinates(header, variable).filter(is_numeric).collect();
    named.retain(|&at| {
        let fits = match &header.variables[at].dimensions[..] {
            [] => dimension.is_none_or(|dimension| dimension.len == 1),
            [along] => Some(along) == dimension,
            _ => false,
        };
        fits && has_time_units(&header.variables[at])
    });
    // A forecast names its reference time too, which is not when its steps are.
    named.sort_by_key(|&at| {
        let time = &header.variables[at];
        (time.text("standard_name") == Some("forecast_reference_time"), !is_marked_as_time(time))
    });
    let (scalars, along): (Vec<_>, Vec<_>) =
        named.iter().partition(|&&at| header.variables[at].dimensions.is_empty());

    let wrf = header.find_near(variable, "Times").filter(|&at| {
        let times = &header.variables[at];
        times.is_chars && matches!(&times.dimensions[..], [along, _] if Some(along) == dimension)
    });
    own.into_iter().chain(along).chain(wrf).chain(scalars).collect()
}

/// The variables that `coordinates` names. Names that do not exist are ignored.
pub(super) fn auxiliary_coordinates<'a>(
    header: &'a Header,
    variable: &'a Variable,
) -> impl Iterator<Item = usize> + 'a {
    let names = variable.text("coordinates").unwrap_or_default().split([' ', ',', '\t', '\n']);
    names.filter_map(|name| header.find_near(variable, name))
}
