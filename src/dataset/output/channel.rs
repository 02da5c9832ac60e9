//! A channel as an output holds it.

use super::attributes::{OF_QUANTITY, descriptive, text};
use crate::DType;
use crate::dataset::select::ResolvedChannel;
use crate::decode::Number;
use crate::format::{PlannedValues, PlannedVariable};
use crate::layout::Attribute;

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

impl OutputChannel<'_> {
    /// The channel's variable, without the attributes that name other variables.
    pub(super) fn variable<'a>(
        &self,
        name: &str,
        dimensions: impl Iterator<Item = &'a str>,
    ) -> PlannedVariable {
        let channel = self.channel;
        let fill = Attribute::Numbers(self.dtype, vec![Number::Float(self.fill)]);
        let mut attributes = vec![("_FillValue".into(), fill)];
        attributes.extend(descriptive(channel.steps.files[0].variable()));
        if channel.is_rescaled() {
            attributes.retain(|(name, _)| !OF_QUANTITY.contains(&&**name));
        }
        if let Some(methods) = &self.cell_methods {
            attributes.retain(|(name, _)| name != "cell_methods");
            attributes.push(text("cell_methods", methods));
        }
        let dimensions = dimensions.map(Into::into).collect();
        PlannedVariable {
            name: name.into(),
            dimensions,
            attributes,
            values: PlannedValues::Later(self.dtype),
        }
    }
}
