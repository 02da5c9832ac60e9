//! Plans a NetCDF file that holds channels, with the coordinates and attributes that describe them.

mod attributes;
mod builder;
mod channel;
mod linked;
mod names;
mod plan;
mod probes;
mod step_axis;
mod times;

pub(crate) use channel::OutputChannel;
pub(crate) use plan::OutputPlan;
pub(crate) use probes::ProbeSteps;
pub(crate) use step_axis::{GroupAxis, StepAxis};
