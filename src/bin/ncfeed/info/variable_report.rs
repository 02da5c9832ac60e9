//! What `info` says about one variable.

use ncfeed::{Dimension, Series, VariableInfo};
use serde_json::{Value, json};

use super::attributes;
use super::timeline::Timeline;
use crate::error::CommandError;
use crate::escape::escape_controls;
use crate::options::Options;
use crate::region_options::frame_dimensions;
use crate::syntax::format_size;

/// A variable's metadata, and what the whole series says about it.
pub struct VariableReport {
    pub variable: VariableInfo,
    frame_shape: Vec<usize>,
    /// The selected region, in words.
    selection: Vec<String>,
    /// `None` if a file lacks the variable.
    pub timeline: Option<Timeline>,
    /// Why the variable cannot be loaded with the given options.
    problem: Option<String>,
}

/// A label, and the text beside it.
pub type Line = (&'static str, String);

impl VariableReport {
    pub fn new(
        series: &Series,
        options: &Options,
        variable: VariableInfo,
    ) -> Result<Self, CommandError> {
        let timeline = series.steps(variable.name()).ok().map(|steps| {
            let selected = match options.select_steps(&variable, &steps) {
                Err(CommandError::NoTimes { .. }) => 0,
                steps => steps?.count(),
            };
            Ok::<_, CommandError>(Timeline::new(&steps, selected))
        });
        let mut problem = series.check(variable.name()).err();
        let mut frame_shape: Vec<usize> = frame_dimensions(&variable).map(|(_, len)| len).collect();
        let mut selection = Vec::new();
        if options.region.applies_to(&variable) {
            match series.dimensions(&options.channel(&variable)) {
                Ok(dimensions) => {
                    frame_shape = dimensions.iter().map(Dimension::len).collect();
                    selection = options.region.describe(&dimensions);
                }
                Err(error) => problem = problem.or(Some(error)),
            }
        }
        Ok(Self {
            frame_shape,
            selection,
            timeline: timeline.transpose()?,
            problem: problem.map(|error| error.to_string()),
            variable,
        })
    }

    fn frame_bytes(&self) -> u64 {
        self.frame_shape
            .iter()
            .fold(size_of::<f32>() as u64, |bytes, &len| bytes.saturating_mul(len as u64))
    }

    fn step_dimension(&self) -> Option<&str> {
        self.variable.step_axis().map(|axis| self.variable.dimensions()[axis])
    }

    /// The lines about the steps and the selection, which many variables share.
    pub fn shared_lines(&self) -> Vec<Line> {
        let stepping = match self.step_dimension().zip(self.variable.step_reason()) {
            Some((dimension, reason)) => format!("along {dimension}, because {reason}"),
            None => "one for each file, because there is no step dimension".into(),
        };
        let mut lines =
            self.timeline.as_ref().map(|timeline| timeline.details(&stepping)).unwrap_or_default();
        let labels = std::iter::once("selected").chain(std::iter::repeat(""));
        lines.extend(labels.zip(self.selection.iter().cloned()));
        lines
    }

    /// The lines about a frame's size and its storage.
    pub fn storage_lines(&self) -> Vec<Line> {
        let variable = &self.variable;
        let frame = format!("{:?}, {} as f32", self.frame_shape, format_size(self.frame_bytes()));
        let layout = variable
            .chunks()
            .map_or("not chunked".into(), |chunks| format!("chunks of {chunks:?}"));
        let storage = [vec![layout], variable.filters()].concat().join(", ");
        let mut lines = vec![("frame", frame), ("storage", storage)];
        lines.extend(variable.library_reason().is_none().then(|| ("reader", "direct".into())));
        lines
    }

    /// The lines that say why the variable would load slowly, or not at all.
    pub fn warning_lines(&self) -> Vec<Line> {
        let slow = |reason| ("reader", format!("library (slow), because {reason}"));
        let reader = self.variable.library_reason().map(slow);
        reader.into_iter().chain(self.problem.clone().map(|text| ("problem", text))).collect()
    }

    pub fn to_json(&self) -> Value {
        let variable = &self.variable;
        let timeline = self.timeline.as_ref();
        json!({
            "name": variable.name(),
            "dtype": variable.dtype().map(|dtype| dtype.to_string()),
            "dimensions": variable.dimensions(),
            "shape": variable.shape(),
            "units": variable.text_attribute("units"),
            "long_name": variable.text_attribute("long_name"),
            "data": variable.is_data(),
            "packed": variable.is_packed(),
            "chunks": variable.chunks(),
            "filters": variable.filters(),
            "step_dim": self.step_dimension(),
            "step_reason": variable.step_reason(),
            "files": timeline.map(|timeline| timeline.files),
            "steps": timeline.map(|timeline| timeline.steps),
            "selected_steps": timeline.map(|timeline| timeline.selected),
            "steps_without_time": timeline.map(|timeline| timeline.without_time),
            "first_time": timeline.and_then(|timeline| Some(&timeline.span.as_ref()?.first)),
            "last_time": timeline.and_then(|timeline| Some(&timeline.span.as_ref()?.last)),
            "calendar": timeline.and_then(|timeline| timeline.calendar),
            "interval_s": timeline.and_then(|timeline| Some(timeline.interval?.as_secs_f64())),
            "gaps": timeline.map(|timeline| &timeline.gaps),
            "repeats": timeline.map(|timeline| &timeline.repeats),
            "frame_shape": self.frame_shape,
            "frame_bytes": self.frame_bytes(),
            "reader": if variable.library_reason().is_some() { "library" } else { "direct" },
            "library_reason": variable.library_reason(),
            "problem": self.problem,
            "attributes": attributes::to_json(&variable.attributes()),
        })
    }
}

/// A variable's name, shape, type, units and long name, on one line.
pub fn signature(variable: &VariableInfo) -> String {
    let dimensions = variable.dimensions().into_iter().zip(variable.shape());
    let dimensions: Vec<String> = dimensions.map(|(name, len)| format!("{name} {len}")).collect();
    let dtype = variable.dtype().map_or("not numeric".into(), |dtype| dtype.to_string());
    let mut parts = vec![format!("{}({})", variable.name(), dimensions.join(", ")), dtype];
    parts.extend(variable.is_packed().then(|| "packed".into()));
    parts.extend(variable.text_attribute("units").map(|units| format!("[{units}]")));
    parts.extend(variable.text_attribute("long_name").map(String::from));
    escape_controls(&parts.join("  "))
}
