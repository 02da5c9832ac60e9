//! The public description of a variable, from its header alone.

use std::sync::Arc;

use super::file_variable::FileVariable;
use super::scan::Scan;
use crate::DType;
use crate::dataset::cf::{Attributes, Direction, StepAxis, direction, packing};
use crate::layout::{Route, Variable};

/// The description of a variable, taken from the first file that has it.
#[derive(Debug, Clone)]
pub struct VariableInfo {
    name: String,
    variable: Arc<Variable>,
    step_axis: Option<StepAxis>,
    is_data: bool,
    library_reason: Option<String>,
}

impl VariableInfo {
    pub(in crate::dataset) fn new(scan: &Scan, first: &FileVariable, is_data: bool) -> Self {
        let mut variable = Arc::clone(first.variable());
        let mut step_axis = first
            .stepping()
            .step_axis
            .map(|axis| scan.options.step_dim.explain(first.header(), &variable, axis));
        if let Some(coalesced_axis) = first.coalesced_axis() {
            let variable = Arc::make_mut(&mut variable);
            variable.dimensions.remove(coalesced_axis);
            variable.chunks.as_mut().map(|chunk_shape| chunk_shape.remove(coalesced_axis));
            if let Some(chosen) = step_axis.as_mut().filter(|chosen| chosen.axis > coalesced_axis) {
                chosen.axis -= 1;
            }
        }
        Self {
            name: scan.full_name(&variable.name),
            variable,
            step_axis,
            is_data,
            library_reason: library_reason(scan, first),
        }
    }

    /// `name`, or `group/name`. In a joined series, the name given in the join comes first.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The stored type, or `None` for text and user-defined types, which cannot be loaded.
    pub fn dtype(&self) -> Option<DType> {
        self.variable.dtype
    }

    /// Whether it is an array of `char`, whose last dimension is usually the length of a text.
    #[doc(hidden)]
    pub fn is_chars(&self) -> bool {
        self.variable.is_chars
    }

    /// The names of the dimensions, in the file's order. A coalesced dimension is left out.
    pub fn dimensions(&self) -> Vec<&str> {
        self.variable.dimensions.iter().map(|dimension| &*dimension.name).collect()
    }

    /// The lengths of the dimensions.
    pub fn shape(&self) -> Vec<usize> {
        self.variable.shape()
    }

    /// The position of the step dimension, or `None` where each file is one step.
    pub fn step_axis(&self) -> Option<usize> {
        self.step_axis.map(|chosen| chosen.axis)
    }

    /// Why the step dimension was chosen.
    pub fn step_reason(&self) -> Option<&str> {
        self.step_axis.map(|chosen| chosen.reason)
    }

    /// The attributes in the first file. Later files may differ: see
    /// [`Field::attributes`](crate::Field::attributes).
    pub fn attributes(&self) -> Attributes {
        Attributes::of(&self.variable)
    }

    /// A text attribute, such as `units`.
    pub fn text_attribute(&self, name: &str) -> Option<&str> {
        self.variable.text(name)
    }

    /// The direction of a coordinate, judged by its attributes or else by its name.
    pub fn direction(&self) -> Option<Direction> {
        direction::from_attributes(&self.variable)
            .or_else(|| direction::from_name(self.variable.base_name()))
    }

    /// Whether the variable has a `scale_factor` or an `add_offset`.
    pub fn is_packed(&self) -> bool {
        packing::is_packed(&self.variable)
    }

    /// Whether the variable is numeric data, rather than a coordinate, bounds or a grid mapping.
    pub fn is_data(&self) -> bool {
        self.is_data
    }

    /// The chunk shape, if the variable is chunked.
    pub fn chunks(&self) -> Option<&[usize]> {
        self.variable.chunks.as_deref()
    }

    /// The names of the filters, in the order they were applied.
    pub fn filters(&self) -> Vec<String> {
        self.variable.codecs.iter().map(ToString::to_string).collect()
    }

    /// Why the variable takes the slow library path in any of its files, or `None` on the direct path.
    pub fn library_reason(&self) -> Option<&str> {
        self.library_reason.as_deref()
    }
}

/// The reason given by the first file in which the variable needs the library path.
fn library_reason(scan: &Scan, first: &FileVariable) -> Option<String> {
    let files = scan.variable_index().files_with(first.variable_name());
    files.into_iter().find_map(|(file_number, index)| {
        let scanned = &scan.files[file_number];
        match &scanned.header().variables[index].route {
            Route::Library { reason } if Arc::ptr_eq(scanned, &first.scanned) => {
                Some(reason.clone())
            }
            Route::Library { reason } => Some(format!("in {}, {reason}", scanned.path().display())),
            _ => None,
        }
    })
}
