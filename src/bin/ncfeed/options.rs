//! The options that every subcommand takes, and the series and buffer that they describe.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::ValueEnum;
use ncfeed::{Channel, GpuBuffer, Output, Reader, Result, Series, StepDim, VariableInfo};

use crate::syntax::{Indices, parse_selection, parse_size};

#[derive(Clone, Copy, ValueEnum)]
enum ReaderName {
    Auto,
    Direct,
    Library,
}

#[derive(clap::Args)]
pub struct Options {
    /// Files, folders or quoted globs, taken in time order
    #[arg(required = true)]
    paths: Vec<PathBuf>,

    /// A numeric variable, or group/name; not needed where there is one data variable
    #[arg(long, value_name = "V")]
    pub var: Option<String>,

    /// Only these steps, as a Python slice
    #[arg(long, value_name = "A:B[:S]", allow_hyphen_values = true)]
    steps: Option<Indices>,

    /// Only these indices of a dimension; may be repeated
    #[arg(long, value_name = "DIM=A:B[:S]", value_parser = parse_selection)]
    select: Vec<(String, Indices)>,

    /// The dimension to step along, or `none` for one step per file [default: time]
    #[arg(long, value_name = "NAME|none")]
    step_dim: Option<String>,

    /// Keep values outside valid_range, valid_min and valid_max
    #[arg(long)]
    no_valid_range: bool,

    /// Where frames are delivered
    #[arg(long, value_name = "auto|host|cuda:N", default_value = "auto")]
    device: String,

    /// Which code reads the files
    #[arg(long, value_enum, default_value = "auto")]
    reader: ReaderName,

    /// Reader threads [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Device memory to use, such as 512M [default: 4G, or a quarter of what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<usize>,
}

impl Options {
    pub fn series(&self) -> Result<Series> {
        let reader = match self.reader {
            ReaderName::Auto => Reader::Auto,
            ReaderName::Direct => Reader::Direct,
            ReaderName::Library => Reader::Library,
        };
        let step_dim = match self.step_dim.as_deref() {
            None => StepDim::Auto,
            Some("none") => StepDim::None,
            Some(name) => StepDim::Named(name.into()),
        };
        let mut builder =
            Series::builder().reader(reader).step_dim(step_dim).valid_range(!self.no_valid_range);
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.get());
        }
        builder.open(&self.paths)
    }

    pub fn variable(&self, series: &Series) -> Result<VariableInfo> {
        self.var.as_ref().map_or_else(|| series.only_variable(), |name| series.variable(name))
    }

    pub fn steps(&self) -> Indices {
        self.steps.unwrap_or(Indices::ALL)
    }

    /// The shape of a frame of `variable`, after `--select`.
    pub fn frame_shape(&self, variable: &VariableInfo) -> Vec<usize> {
        let dimensions = variable.dimensions().into_iter().zip(variable.shape()).enumerate();
        let frame = dimensions.filter(|(axis, _)| Some(*axis) != variable.step_axis());
        let selected = |(_, (dimension, len)): (usize, (&str, usize))| {
            let found = self.select.iter().rfind(|(name, _)| name == dimension);
            found.map_or(len, |(_, indices)| indices.bounds(len).step_by(indices.stride).len())
        };
        frame.map(selected).collect()
    }

    pub fn buffer(
        &self,
        series: &Series,
        variable: &VariableInfo,
        output: Output,
    ) -> Result<GpuBuffer> {
        let mut channel = Channel::new(variable.name());
        for (dimension, indices) in &self.select {
            // The library names a dimension that is not there.
            let axis = variable.dimensions().iter().position(|name| name == dimension);
            channel = channel
                .select(dimension, indices.span(axis.map_or(0, |axis| variable.shape()[axis])));
        }
        let mut builder = GpuBuffer::builder(series)
            .variables([channel])
            .output(output)
            .device(self.device.parse()?);
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.get());
        }
        if let Some(bytes) = self.memory {
            builder = builder.memory(bytes);
        }
        builder.build()
    }
}
