//! The first dimension of an output, with its times, their bounds and its labels.

use super::attributes::text;
use super::builder::FileBuilder;
use super::times::TimeEncoding;
use crate::dataset::catalog::Interval;
use crate::dataset::cf::{Calendar, Grouping, Time};
use crate::dataset::select::ResolvedChannel;
use crate::format::{PlannedValues, PlannedVariable};
use crate::layout::Attribute;
use crate::{DType, Error, Result};

/// What the first dimension runs along.
pub(crate) enum StepAxis {
    /// Some steps of the series.
    Steps(Vec<usize>),
    Groups(GroupAxis),
}

pub(crate) struct GroupAxis {
    pub grouping: Grouping,
    pub keys: Vec<i64>,
    /// If all groups have times: the earliest of each, and the interval that it spans.
    pub times: Option<Vec<(Time, Interval)>>,
}

/// The times along the axis.
struct AxisTimes {
    times: Vec<Option<Time>>,
    /// The attribute that names the bounds, and the bounds.
    bounds: Option<(&'static str, Vec<Interval>)>,
}

impl StepAxis {
    /// `time` where the steps have times, and otherwise the name of the step dimension.
    pub fn name<'a>(&self, lead: &'a ResolvedChannel) -> &'a str {
        let file = &lead.steps.files[0];
        match file.stepping().step_axis {
            _ if lead.steps.calendar().is_some() => "time",
            Some(axis) => &file.variable().dimensions[axis].name,
            None => "step",
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Steps(steps) => steps.len(),
            Self::Groups(groups) => groups.keys.len(),
        }
    }

    /// Adds the variables along `dimension`. Returns the names of those that are auxiliary coordinates.
    pub(super) fn add_to(
        &self,
        builder: &mut FileBuilder,
        lead: &ResolvedChannel,
        dimension: &str,
    ) -> Result<Vec<String>> {
        if let Some(calendar) = lead.steps.first_calendar() {
            let times = match self {
                Self::Steps(steps) => Some(times_of_steps(lead, steps)?),
                Self::Groups(groups) => groups.times(calendar),
            };
            times.into_iter().for_each(|times| times.add_to(builder, calendar, dimension));
        }
        let labels = match self {
            Self::Groups(groups) if groups.grouping != Grouping::All => {
                Some(groups.labels(dimension))
            }
            _ => None,
        };
        Ok(labels.into_iter().map(|labels| builder.add_variable(labels)).collect())
    }
}

fn times_of_steps(lead: &ResolvedChannel, steps: &[usize]) -> Result<AxisTimes> {
    let read_bounds = || {
        let has_bounds = lead.steps.have_time_bounds(steps)?;
        has_bounds.then(|| lead.steps.time_bounds(steps, 1)).transpose()
    };
    let bounds = match read_bounds() {
        Err(error @ Error::Mismatch { .. }) => {
            log::warn!("the output has no time bounds, because of {error}");
            None
        }
        bounds => bounds?,
    };
    let times = steps.iter().map(|&step| lead.steps.time(step)).collect();
    Ok(AxisTimes { times, bounds: bounds.map(|bounds| ("bounds", bounds)) })
}

impl GroupAxis {
    /// Cyclic groups are dated within one cycle, so that their times ascend. Any other is dated by its middle.
    fn times(&self, calendar: Calendar) -> Option<AxisTimes> {
        let (firsts, spans): (Vec<Time>, Vec<Interval>) =
            self.times.as_ref()?.iter().copied().unzip();
        if !self.grouping.is_cyclic() {
            let times =
                spans.iter().map(|&[start, end]| Some(calendar.midpoint(start, end))).collect();
            return Some(AxisTimes { times, bounds: Some(("bounds", spans)) });
        }
        // The year of the last group is long enough for every day of the year.
        let reference = *firsts.last()?;
        let times =
            self.keys.iter().map(|&key| self.grouping.time_in_cycle(key, reference, calendar));
        Some(AxisTimes { times: times.collect(), bounds: Some(("climatology", spans)) })
    }

    fn labels(&self, dimension: &str) -> PlannedVariable {
        let keys = self.keys.iter();
        let values = match self.grouping {
            Grouping::Season => {
                PlannedValues::Texts(keys.map(|&key| self.grouping.label(key)).collect())
            }
            _ => PlannedValues::numbers(DType::I32, keys.map(|&key| key as f64).collect()),
        };
        let name = self.grouping.name().into();
        PlannedVariable { name, dimensions: vec![dimension.into()], attributes: Vec::new(), values }
    }
}

impl AxisTimes {
    fn add_to(self, builder: &mut FileBuilder, calendar: Calendar, dimension: &str) {
        let ends = self.bounds.iter().flat_map(|(_, bounds)| bounds.as_flattened());
        let all: Vec<Time> = self.times.iter().flatten().chain(ends.clone()).copied().collect();
        let encoding = TimeEncoding::new(calendar, &all);
        let mut attributes = vec![text("standard_name", "time"), text("axis", "T")];
        attributes.extend(encoding.attributes());
        if let Some((attribute, _)) = self.bounds {
            let ends_dimension = builder.add_plain_dimension("bnds", 2);
            let name = builder.add_variable(PlannedVariable {
                name: format!("{dimension}_bnds"),
                dimensions: vec![dimension.into(), ends_dimension],
                attributes: encoding.attributes(),
                values: PlannedValues::numbers(
                    DType::F64,
                    ends.map(|&end| encoding.count(end)).collect(),
                ),
            });
            attributes.push((attribute.into(), Attribute::Text(name)));
        }
        let counts =
            self.times.iter().map(|time| time.map_or(f64::NAN, |time| encoding.count(time)));
        builder.add_variable(PlannedVariable {
            name: dimension.into(),
            dimensions: vec![dimension.into()],
            attributes,
            values: PlannedValues::numbers(DType::F64, counts.collect()),
        });
    }
}
