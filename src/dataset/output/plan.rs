//! Lays channels out in one flat file, in which they share the dimensions and variables that are alike.

use super::attributes::{self, OF_QUANTITY, text};
use super::linked::LinkedVariables;
use super::names::first_fitting;
use super::step_axis::StepAxis;
use crate::dataset::select::{Dimension, ResolvedChannel};
use crate::dataset::statistics::LevelDimension;
use crate::decode::Number;
use crate::format::{PlannedFile, PlannedValues, PlannedVariable};
use crate::layout::{self, Attribute};
use crate::{DType, Result};

pub(crate) struct OutputChannel<'a> {
    pub channel: &'a ResolvedChannel,
    /// How many of the frame's first dimensions the output has.
    pub ndim: usize,
    pub dtype: DType,
    /// What stands for a missing value.
    pub fill: f64,
    pub has_steps: bool,
    /// In place of the variable's own.
    pub cell_methods: Option<String>,
}

#[derive(Default)]
pub(crate) struct OutputPlan {
    pub file: PlannedFile,
    /// The name of each channel's variable.
    pub channel_names: Vec<String>,
    /// The points of each of the file's dimensions that comes from a frame, by its name there.
    frame_dimensions: Vec<(String, LevelDimension)>,
}

impl OutputPlan {
    /// `action` goes into the file's history.
    pub fn new(
        lead: &ResolvedChannel,
        axis: &StepAxis,
        channels: &[OutputChannel<'_>],
        action: &str,
    ) -> Result<Self> {
        let mut plan = Self::default();
        let (first_step, last_step) = match axis {
            StepAxis::Steps(steps) => steps.first().copied().zip(steps.last().copied()),
            StepAxis::Groups(_) => None,
        }
        .unwrap_or((0, lead.steps.len().saturating_sub(1)));
        let [first, last] = [first_step, last_step].map(|step| lead.steps.file_or_first(step));
        plan.file.attributes = attributes::global(first, last, action)?;

        let mut frame_dimensions = Vec::new();
        for output in channels {
            let dimensions = output.channel.dimensions(first_step).into_iter().take(output.ndim);
            let named =
                dimensions.map(|dimension| Ok((plan.add_frame_dimension(&dimension)?, dimension)));
            frame_dimensions.push(named.collect::<Result<Vec<_>>>()?);
        }
        let mut step_dimension = None;
        let mut step_coordinates = Vec::new();
        if channels.iter().any(|output| output.has_steps) {
            let name = first_fitting(axis.name(lead), |name| plan.is_free(name));
            let dimension =
                layout::Dimension { name: name.clone(), len: axis.len(), unlimited: true };
            plan.file.dimensions.insert(0, dimension);
            step_coordinates = axis.add_to(&mut plan, lead, &name)?;
            step_dimension = Some(name);
        }
        for output in channels {
            let name = first_fitting(&output.channel.name, |name| plan.is_free(name));
            plan.channel_names.push(name);
        }
        for (number, (output, dimensions)) in channels.iter().zip(frame_dimensions).enumerate() {
            let step_dimension = step_dimension.as_deref().filter(|_| output.has_steps);
            let names =
                step_dimension.into_iter().chain(dimensions.iter().map(|(name, _)| &**name));
            let mut variable = describe(output, &plan.channel_names[number], names);
            let linked = LinkedVariables {
                channels,
                channel: output.channel,
                dimensions: &dimensions,
                steps: step_dimension.map(|name| (name, axis)),
                ends: [first_step, last_step],
            };
            let coordinates = step_dimension.map_or(&[][..], |_| &step_coordinates);
            variable.attributes.extend(linked.add_to(&mut plan, coordinates)?);
            plan.file.variables.push(variable);
        }
        Ok(plan)
    }

    /// Returns the variable's name in the file. A variable that is there already is not added again.
    pub(super) fn add_variable(&mut self, mut variable: PlannedVariable) -> String {
        let is_coordinate = |name: &str| variable.dimensions == [name];
        let name = first_fitting(&variable.name, |name| match self.variable(name) {
            Some(known) => {
                known.dimensions == variable.dimensions && known.values == variable.values
            }
            None => is_coordinate(name) || self.is_free(name),
        });
        if self.variable(&name).is_none() {
            variable.name.clone_from(&name);
            self.file.variables.push(variable);
        }
        name
    }

    /// Sets an attribute of a variable of the file.
    pub(super) fn set_attribute(&mut self, variable: &str, attribute: (String, Attribute)) {
        for known in self.file.variables.iter_mut().filter(|known| known.name == variable) {
            known.attributes.retain(|(name, _)| *name != attribute.0);
            known.attributes.push(attribute.clone());
        }
    }

    /// A dimension without points of its own, such as the vertices of bounds. Returns its name in the file.
    pub(super) fn add_plain_dimension(&mut self, name: &str, len: usize) -> String {
        let is_same = |name: &str| {
            let is_of_frame = self.frame_dimensions.iter().any(|(known, _)| known == name);
            !is_of_frame
                && self.dimension(name).is_some_and(|known| known.len == len && !known.unlimited)
        };
        let name = first_fitting(name, |name| is_same(name) || self.is_free(name));
        self.add_dimension_once(&name, len);
        name
    }

    fn add_frame_dimension(&mut self, dimension: &Dimension) -> Result<String> {
        let points = dimension.as_levels()?;
        let is_same = |name: &str| {
            self.frame_dimensions
                .iter()
                .any(|(known, known_points)| known == name && *known_points == points)
        };
        let name = first_fitting(dimension.name(), |name| is_same(name) || self.is_free(name));
        self.add_dimension_once(&name, dimension.len());
        self.frame_dimensions.push((name.clone(), points));
        Ok(name)
    }

    fn add_dimension_once(&mut self, name: &str, len: usize) {
        if self.dimension(name).is_none() {
            self.file.dimensions.push(layout::Dimension {
                name: name.into(),
                len,
                unlimited: false,
            });
        }
    }

    fn dimension(&self, name: &str) -> Option<&layout::Dimension> {
        self.file.dimensions.iter().find(|known| known.name == name)
    }

    fn variable(&self, name: &str) -> Option<&PlannedVariable> {
        self.file.variables.iter().find(|known| known.name == name)
    }

    /// Dimensions and variables share their names, since only a coordinate may be named like a dimension.
    fn is_free(&self, name: &str) -> bool {
        self.dimension(name).is_none()
            && self.variable(name).is_none()
            && self.channel_names.iter().all(|known| known != name)
    }
}

/// A channel's variable, without the attributes that name other variables.
fn describe<'a>(
    output: &OutputChannel<'_>,
    name: &str,
    dimensions: impl Iterator<Item = &'a str>,
) -> PlannedVariable {
    let channel = output.channel;
    let fill = Attribute::Numbers(output.dtype, vec![Number::Float(output.fill)]);
    let mut attributes = vec![("_FillValue".into(), fill)];
    attributes.extend(attributes::descriptive(channel.steps.files[0].variable()));
    if channel.is_rescaled() {
        attributes.retain(|(name, _)| !OF_QUANTITY.contains(&&**name));
    }
    if let Some(methods) = &output.cell_methods {
        attributes.retain(|(name, _)| name != "cell_methods");
        attributes.push(text("cell_methods", methods));
    }
    let dimensions = dimensions.map(Into::into).collect();
    PlannedVariable {
        name: name.into(),
        dimensions,
        attributes,
        values: PlannedValues::Later(output.dtype),
    }
}
