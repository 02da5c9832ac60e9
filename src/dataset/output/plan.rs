//! Lays channels out in one flat file.

use super::attributes;
use super::builder::FileBuilder;
use super::channel::OutputChannel;
use super::linked::LinkedVariables;
use super::probes::ProbeSteps;
use super::step_axis::StepAxis;
use crate::Result;
use crate::dataset::select::ResolvedChannel;
use crate::format::PlannedFile;

pub(crate) struct OutputPlan {
    pub file: PlannedFile,
    /// The name of each channel's variable.
    pub channel_names: Vec<String>,
}

impl OutputPlan {
    /// `action` goes into the file's history.
    pub fn new(
        lead: &ResolvedChannel,
        axis: &StepAxis,
        probes: ProbeSteps,
        channels: &[OutputChannel<'_>],
        action: &str,
    ) -> Result<Self> {
        let mut builder = FileBuilder::default();
        let [first, last] =
            [probes.first(), probes.last()].map(|step| lead.steps.file_or_first(step));
        builder.file.attributes = attributes::global(first, last, action)?;

        let mut frame_dimensions = Vec::new();
        for output in channels {
            let dimensions =
                output.channel.dimensions(probes.first()).into_iter().take(output.ndim);
            let named = dimensions
                .map(|dimension| Ok((builder.add_frame_dimension(&dimension)?, dimension)));
            frame_dimensions.push(named.collect::<Result<Vec<_>>>()?);
        }
        let mut step_dimension = None;
        let mut step_coordinates = Vec::new();
        if channels.iter().any(|output| output.has_steps) {
            let name = builder.add_step_dimension(axis.name(lead), axis.len());
            step_coordinates = axis.add_to(&mut builder, lead, &name)?;
            step_dimension = Some(name);
        }
        channels.iter().for_each(|output| builder.reserve_channel_name(&output.channel.name));
        for (number, (output, dimensions)) in channels.iter().zip(frame_dimensions).enumerate() {
            let step_dimension = step_dimension.as_deref().filter(|_| output.has_steps);
            let names =
                step_dimension.into_iter().chain(dimensions.iter().map(|(name, _)| &**name));
            let mut variable = output.variable(&builder.channel_names[number], names);
            let linked = LinkedVariables {
                channels,
                channel: output.channel,
                dimensions: &dimensions,
                steps: step_dimension.map(|name| (name, axis)),
                probes,
            };
            let coordinates = step_dimension.map_or(&[][..], |_| &step_coordinates);
            variable.attributes.extend(linked.add_to(&mut builder, coordinates)?);
            builder.file.variables.push(variable);
        }
        Ok(Self { file: builder.file, channel_names: builder.channel_names })
    }
}
