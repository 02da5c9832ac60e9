//! What can be said of a variable without reading it.

use std::sync::Arc;

use super::dimension::{by_attributes, by_name};
use super::home::FileVariable;
use super::series::Branch;
use super::{Attributes, Direction, cf};
use crate::DType;
use crate::layout::{Route, Variable};

/// A variable, as the first file that has it describes it.
#[derive(Debug, Clone)]
pub struct VariableInfo {
    name: String,
    variable: Arc<Variable>,
    step_axis: Option<(usize, &'static str)>,
    is_data: bool,
    library_reason: Option<String>,
}

impl VariableInfo {
    pub(super) fn new(branch: &Branch, first: &FileVariable, is_data: bool) -> Self {
        let variable = Arc::clone(first.variable());
        let library_reason = branch.members.iter().find_map(|member| {
            let header = &member.file.header;
            let Route::Library { reason } = &header.variables[header.find(&variable.name)?].route
            else {
                return None;
            };
            Some(match Arc::ptr_eq(member, &first.member) {
                true => reason.clone(),
                false => format!("in {}, {reason}", member.file.path.display()),
            })
        });
        let step_axis = branch.options.step_dim.axis(&first.member.file.header, &variable);
        let name = [&*branch.prefix, &variable.name].concat();
        Self { name, variable, step_axis, is_data, library_reason }
    }

    /// `name`, or `group/name`. In a joined series, the name of its part comes first.
    pub fn name(&self) -> &str {
        &self.name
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

    /// All of its attributes. Later files may have others: see [`Field::attributes`](crate::Field::attributes).
    pub fn attributes(&self) -> Attributes {
        Attributes(Arc::clone(&self.variable))
    }

    /// A text attribute, such as `units`.
    pub fn text_attribute(&self, name: &str) -> Option<&str> {
        self.variable.text(name)
    }

    /// For a coordinate, which way it measures: by its attributes, and else by its name.
    pub fn direction(&self) -> Option<Direction> {
        by_attributes(&self.variable).or_else(|| by_name(self.variable.own_name()))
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
        self.variable.codecs.iter().map(ToString::to_string).collect()
    }

    /// Why it takes the slow library path in any of its files, or `None` on the direct path.
    pub fn library_reason(&self) -> Option<&str> {
        self.library_reason.as_deref()
    }
}
