//! What can be said of a variable without reading it.

use super::{Series, cf};
use crate::DType;
use crate::format::{Attribute, Header, Route, Variable};

/// A variable, as the first file of its series describes it.
#[derive(Debug, Clone)]
pub struct VariableInfo {
    variable: Variable,
    step_axis: Option<(usize, &'static str)>,
    is_data: bool,
}

impl VariableInfo {
    pub(super) fn new(series: &Series, index: usize) -> Self {
        let header = &series.members[0].file.header;
        let variable = header.variables[index].clone();
        let step_axis = series.options.step_dim.axis(header, &variable);
        Self { step_axis, is_data: is_data(header, index), variable }
    }

    /// `name`, or `group/name`.
    pub fn name(&self) -> &str {
        &self.variable.name
    }

    /// The stored type, or `None` for text and user-defined types, which cannot be loaded.
    pub fn dtype(&self) -> Option<DType> {
        self.variable.dtype
    }

    /// The names of the dimensions, in the file's order.
    pub fn dimensions(&self) -> Vec<&str> {
        self.variable.dimensions.iter().map(|dimension| &*dimension.name).collect()
    }

    /// The lengths of the dimensions.
    pub fn shape(&self) -> Vec<usize> {
        self.variable.shape()
    }

    /// The position of the step dimension, or `None` where each file is one step.
    pub fn step_axis(&self) -> Option<usize> {
        self.step_axis.map(|(axis, _)| axis)
    }

    /// Why the step dimension is the one it is.
    pub fn step_reason(&self) -> Option<&str> {
        self.step_axis.map(|(_, reason)| reason)
    }

    /// A text attribute, such as `units`.
    pub fn text_attribute(&self, name: &str) -> Option<&str> {
        self.variable.text(name)
    }

    /// Whether it has a `scale_factor` or an `add_offset`.
    pub fn is_packed(&self) -> bool {
        cf::is_packed(&self.variable)
    }

    /// Whether it is numeric data, rather than a coordinate, bounds or a grid mapping.
    pub fn is_data(&self) -> bool {
        self.is_data
    }

    /// The shape of its chunks, if it has any.
    pub fn chunks(&self) -> Option<&[usize]> {
        self.variable.chunks.as_deref()
    }

    /// The names of its filters, in the order they were applied.
    pub fn filters(&self) -> Vec<String> {
        self.variable.filters.iter().map(ToString::to_string).collect()
    }

    /// Why it takes the slow library path, or `None` on the direct path.
    pub fn library_reason(&self) -> Option<&str> {
        match &self.variable.route {
            Route::Library { reason } => Some(reason),
            _ => None,
        }
    }
}

fn is_data(header: &Header, index: usize) -> bool {
    const REFERRING: [&str; 4] = ["coordinates", "bounds", "climatology", "grid_mapping"];
    let variable = &header.variables[index];
    let own_name = variable.name.rsplit('/').next();
    let refers_to_it = |(key, value): &(String, Attribute)| {
        REFERRING.contains(&key.as_str())
            && matches!(value, Attribute::Text(names) if names.split_whitespace().any(|name| Some(name) == own_name))
    };
    let is_coordinate =
        matches!(&variable.dimensions[..], [along] if Some(&*along.name) == own_name);
    let mut others = header.variables.iter().filter(|other| other.name != variable.name);
    variable.dtype.is_some()
        && !is_coordinate
        && !others.any(|other| other.attributes.iter().any(refers_to_it))
}
