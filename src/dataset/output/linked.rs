//! Copies the variables that a channel's attributes link to it: coordinates, bounds, grid mappings, cell
//! measures and the terms of formulas.
//!
//! A variable is left out if it lies along a dimension that was averaged over or coalesced, or if it changes from
//! step to step and cannot be written for each. An attribute that names such a variable is left out with it.

use std::collections::{HashMap, HashSet};

use super::attributes::{AttributeList, descriptive, text};
use super::builder::FileBuilder;
use super::channel::OutputChannel;
use super::names;
use super::probes::ProbeSteps;
use super::step_axis::StepAxis;
use crate::dataset::cf::{packing, references};
use crate::dataset::select::{Dimension, Geometry, GeometryVariable, ResolvedChannel};
use crate::format::{PlannedValues, PlannedVariable};
use crate::layout::Variable;
use crate::util::escape::escape_controls;
use crate::{DType, Result};

pub(super) struct LinkedVariables<'a> {
    /// All channels of the output.
    pub channels: &'a [OutputChannel<'a>],
    pub channel: &'a ResolvedChannel,
    /// The dimensions of its frames that the output has, each with its name there.
    pub dimensions: &'a [(String, Dimension)],
    /// The name of the first dimension and what that runs along, if the channel has it.
    pub steps: Option<(&'a str, &'a StepAxis)>,
    pub probes: ProbeSteps,
}

impl LinkedVariables<'_> {
    /// Returns the channel's attributes that name the copies. `coordinates` are named too.
    pub fn add_to(
        &self,
        builder: &mut FileBuilder,
        coordinates: &[String],
    ) -> Result<AttributeList> {
        let Some(first) = self.channel.geometry(self.probes.first()) else { return Ok(Vec::new()) };
        let mut copier = Copier {
            linked: self,
            builder,
            first: first.clone(),
            copies: HashMap::new(),
            constant_bounds: HashSet::new(),
        };
        let mut coordinates = coordinates.to_vec();
        let geographic = [first.latitude(), first.longitude()].into_iter().flatten();
        for coordinate in first.coordinates().into_iter().chain(geographic) {
            coordinates.extend(copier.copy(&coordinate)?);
        }
        for (name, dimension) in self.dimensions {
            coordinates.extend(add_labels(copier.builder, name, dimension)?);
        }
        let mut attributes = copier.copy_references(self.variable())?;

        let mut auxiliary = Vec::new();
        for name in coordinates {
            let is_dimension =
                builder.file.dimensions.iter().any(|dimension| dimension.name == name);
            auxiliary.extend((!is_dimension && !auxiliary.contains(&name)).then_some(name));
        }
        attributes
            .extend((!auxiliary.is_empty()).then(|| text("coordinates", auxiliary.join(" "))));
        Ok(attributes)
    }

    fn variable(&self) -> &Variable {
        self.channel.steps.file_or_first(self.probes.first()).variable()
    }
}

/// Adds the names of a dimension's points, if they have any. They are its coordinate, unless it has one.
fn add_labels(
    builder: &mut FileBuilder,
    name: &str,
    dimension: &Dimension,
) -> Result<Option<String>> {
    let has_coordinate = dimension
        .coordinate()?
        .is_some_and(|own| names::made_valid(own.name()) == dimension.name());
    // Labels that cannot be read take nothing from the values.
    let labels = dimension.labels().unwrap_or_else(|error| {
        log::warn!("the output has no labels for {}, because of {error}", escape_controls(name));
        None
    });
    Ok(labels.map(|labels| {
        builder.add_variable(PlannedVariable {
            name: if has_coordinate { format!("{name}_name") } else { name.into() },
            dimensions: vec![name.into()],
            attributes: Vec::new(),
            values: PlannedValues::Texts(labels),
        })
    }))
}

struct Copier<'a> {
    linked: &'a LinkedVariables<'a>,
    builder: &'a mut FileBuilder,
    /// Of the first step.
    first: Geometry,
    /// By the name in the source, the name in the output, or `None` for a variable that is left out.
    copies: HashMap<String, Option<String>>,
    /// The bounds of constant coordinates. They are not compared, since a reversed file has its vertices reversed.
    constant_bounds: HashSet<String>,
}

impl Copier<'_> {
    /// Returns the name in the output, unless the variable is left out.
    fn copy(&mut self, source: &GeometryVariable) -> Result<Option<String>> {
        if let Some(known) = self.copies.get(source.name()) {
            return Ok(known.clone());
        }
        if let Some(name) = self.name_as_channel(source) {
            return Ok(Some(name));
        }
        let planned = self.planned(source)?;
        let is_constant = (planned.as_ref())
            .is_some_and(|planned| planned.dimensions.len() == source.dimensions().len());
        let name = planned.map(|variable| self.builder.add_variable(variable));
        // A coordinate may be a term of its own formula.
        self.copies.insert(source.name().into(), name.clone());
        let Some(name) = name else { return Ok(None) };
        let mut attributes = self.copy_references(source.variable())?;
        if let Some(bounds) = source.bounds() {
            self.constant_bounds.extend(is_constant.then(|| bounds.name().into()));
            attributes.extend(self.copy(&bounds)?.map(|bounds| text("bounds", bounds)));
        }
        attributes.into_iter().for_each(|attribute| self.builder.set_attribute(&name, attribute));
        Ok(Some(name))
    }

    /// The name of the channel that holds this variable, such as the surface pressure of a formula.
    fn name_as_channel(&self, source: &GeometryVariable) -> Option<String> {
        let holds_it = |output: &OutputChannel<'_>| {
            output.channel.steps.files[0].variable_name() == source.name()
                && output.channel.frame_shape()[..output.ndim] == source.shape()
                && !source.variable().is_coordinate()
        };
        self.linked
            .channels
            .iter()
            .position(holds_it)
            .map(|number| self.builder.channel_names[number].clone())
    }

    /// Copies what the attributes of `user` name, and returns those attributes with the new names.
    fn copy_references(&mut self, user: &Variable) -> Result<AttributeList> {
        let mut attributes = Vec::new();
        for attribute in ["grid_mapping", "cell_measures", "formula_terms"] {
            let mut words = Vec::new();
            for (key, names) in references::lists(user.text(attribute).unwrap_or_default()) {
                let new_key = if attribute == "grid_mapping" {
                    self.copy_named(key)?
                } else {
                    Some(key.into())
                };
                words.push(new_key.map(|key| if names.is_empty() { key } else { key + ":" }));
                for name in names {
                    words.push(self.copy_named(name)?);
                }
            }
            let words =
                words.into_iter().collect::<Option<Vec<_>>>().filter(|words| !words.is_empty());
            attributes.extend(words.map(|words| text(attribute, words.join(" "))));
        }
        Ok(attributes)
    }

    fn copy_named(&mut self, name: &str) -> Result<Option<String>> {
        self.first.variable(name).map_or(Ok(None), |source| self.copy(&source))
    }

    fn planned(&mut self, source: &GeometryVariable) -> Result<Option<PlannedVariable>> {
        let stored = source.variable();
        let LinkedVariables { channel, dimensions, probes, .. } = *self.linked;
        let file = channel.steps.file_or_first(probes.first());
        let averaged = channel.dimensions(probes.first()).split_off(dimensions.len());
        let coalesced = file.coalesced_axis().map(|axis| &*file.variable().dimensions[axis].name);
        let is_dropped = |name: &&str| {
            coalesced == Some(name) || averaged.iter().any(|dimension| dimension.name() == *name)
        };
        let is_time = self.linked.steps.is_some()
            && file.times().is_some()
            && file.time_variable().is_some_and(|time| time.name == stored.name);
        if is_time || source.dimensions().iter().any(is_dropped) || source.shape().contains(&0) {
            return Ok(None);
        }
        let mut planned = PlannedVariable {
            name: stored.name.clone(),
            dimensions: Vec::new(),
            attributes: descriptive(stored),
            values: PlannedValues::numbers(DType::I32, vec![0.0]),
        };
        let Some(dtype) = stored.dtype else {
            // Only the attributes of a grid mapping matter. Other texts are labels.
            return Ok(stored.text("grid_mapping_name").map(|_| planned));
        };
        let Some(values) = self.values(source, &mut planned.dimensions)? else {
            if !source.dimensions().is_empty() {
                let name = escape_controls(source.name());
                let how = match source.has_steps() {
                    true => "with time; to keep it, name it as a variable too",
                    false => "from file to file",
                };
                log::warn!("the output lacks {name}, which changes {how}");
            }
            return Ok(None);
        };
        for (name, len) in source.dimensions().into_iter().zip(source.shape()) {
            let of_frame = dimensions.iter().find(|(_, dimension)| dimension.name() == name);
            let output_name = of_frame.map_or_else(
                || self.builder.add_plain_dimension(name, len),
                |(name, _)| name.clone(),
            );
            if name == stored.base_name() && stored.is_coordinate() {
                planned.name.clone_from(&output_name);
            }
            planned.dimensions.push(output_name);
        }
        let keeps_type = !packing::is_packed(stored)
            && stored.attribute("_Unsigned").is_none()
            && (dtype.is_float() || values.iter().all(|value| value.abs() < (1u64 << 53) as f64));
        planned.values =
            PlannedValues::numbers(if keeps_type { dtype } else { DType::F64 }, values);
        Ok(Some(planned))
    }

    /// The values, unless they change in a way that the output cannot hold. If there is one for each step,
    /// the step dimension is added to `dimensions`.
    fn values(
        &self,
        source: &GeometryVariable,
        dimensions: &mut Vec<String>,
    ) -> Result<Option<Vec<f64>>> {
        let is_single = source.dimensions().is_empty();
        if let Some((dimension, StepAxis::Steps(steps))) = self.linked.steps.filter(|_| is_single) {
            let Some(values) = self.value_at_each(source, steps)? else { return Ok(None) };
            if !source.has_steps()
                && values.iter().all(|value| value.to_bits() == values[0].to_bits())
            {
                return source.values().map(Some);
            }
            dimensions.push(dimension.into());
            return Ok(Some(values));
        }
        let is_constant = self.constant_bounds.contains(source.name())
            || self.linked.probes.agree_on(self.linked.channel, source)?;
        is_constant.then(|| source.values()).transpose()
    }

    /// The value at each step, of a variable that has one for each step or for each file. `None` unless
    /// every file has the variable in the same form.
    fn value_at_each(
        &self,
        source: &GeometryVariable,
        steps: &[usize],
    ) -> Result<Option<Vec<f64>>> {
        let all_steps = &self.linked.channel.steps;
        let mut values = Vec::new();
        let mut current = None;
        for (number, index) in steps.iter().filter_map(|&step| all_steps.locate(step)) {
            let file = &all_steps.files[number];
            if current.as_ref().is_none_or(|(known, _)| *known != number) {
                let has_same_form = |&position: &usize| {
                    let variable = &file.header().variables[position];
                    variable.text("units") == source.variable().text("units")
                        && variable.elements()
                            == if source.has_steps() { file.step_count() } else { 1 }
                };
                let Some(position) = file.header().find(source.name()).filter(has_same_form) else {
                    return Ok(None);
                };
                current = Some((number, file.scanned.coordinate(position)?));
            }
            let index = if source.has_steps() { index } else { 0 };
            values.extend(current.as_ref().map(|(_, of_file)| of_file[index]));
        }
        Ok(Some(values))
    }
}
