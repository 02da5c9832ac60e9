//! Chooses the dimension of a variable that a series steps along.

use super::coordinates::{has_time_units, is_marked_as_time};
use crate::layout::{Dimension, Header, Variable};

const TIME_DIMENSION_NAMES: [&str; 5] = ["time", "times", "t", "valid_time", "time_counter"];
/// These are stepped along only where times are found for them.
const DATE_DIMENSION_NAMES: [&str; 6] =
    ["date", "dates", "datetime", "date_time", "timestamp", "tstep"];

/// Which dimension a series steps along.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum StepDim {
    /// A variable's time dimension, else its leading unlimited dimension, else none.
    #[default]
    Auto,
    /// No dimension: each file is one step.
    None,
    /// The dimension of this name. For a variable without it, each file is one step.
    Named(String),
}

/// Parses `auto`, `none`, or else the name of a dimension.
impl From<&str> for StepDim {
    fn from(name: &str) -> Self {
        match name {
            "auto" => Self::Auto,
            "none" => Self::None,
            _ => Self::Named(name.into()),
        }
    }
}

/// The step dimension that was chosen for one variable.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StepAxis {
    /// The position among the variable's dimensions.
    pub axis: usize,
    /// Why this dimension was chosen, for the user.
    pub reason: &'static str,
}

impl StepDim {
    /// Explains `axis`, which a scan chose. The scan also reads times, so it may differ from [`Self::choose`].
    pub(in crate::dataset) fn explain(
        &self,
        header: &Header,
        variable: &Variable,
        axis: usize,
    ) -> StepAxis {
        let by_header = self.choose(header, variable).filter(|chosen| chosen.axis == axis);
        by_header.unwrap_or(StepAxis { axis, reason: "the file has times along it" })
    }

    pub(in crate::dataset) fn choose(
        &self,
        header: &Header,
        variable: &Variable,
    ) -> Option<StepAxis> {
        match self {
            Self::None => None,
            Self::Named(name) => {
                let mut dimensions = variable.dimensions.iter();
                let axis = dimensions.position(|dimension| dimension.name == *name)?;
                Some(StepAxis { axis, reason: "it was asked for" })
            }
            Self::Auto => choose_automatically(header, variable),
        }
    }
}

fn choose_automatically(header: &Header, variable: &Variable) -> Option<StepAxis> {
    let dimensions = &variable.dimensions;
    let by_coordinate = |is_time: fn(&Variable) -> bool| {
        dimensions.iter().position(|dimension| {
            let coordinate = header.coordinate(variable, dimension);
            coordinate.is_some_and(|index| is_time(&header.variables[index]))
        })
    };
    if let Some(axis) = by_coordinate(is_marked_as_time).or_else(|| by_coordinate(has_time_units)) {
        return Some(StepAxis { axis, reason: "its coordinate is a time" });
    }
    if let Some(axis) = dimensions.iter().position(is_named_like_time) {
        return Some(StepAxis { axis, reason: "it is named like a time" });
    }
    dimensions.first()?.unlimited.then_some(StepAxis { axis: 0, reason: "it is unlimited" })
}

pub(crate) fn is_named_like_date(dimension: &Dimension) -> bool {
    DATE_DIMENSION_NAMES.iter().any(|name| dimension.name.eq_ignore_ascii_case(name))
}

fn is_named_like_time(dimension: &Dimension) -> bool {
    TIME_DIMENSION_NAMES.iter().any(|name| dimension.name.eq_ignore_ascii_case(name))
}
