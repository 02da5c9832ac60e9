//! `ncfeed info`: describes a series' files, variables, steps and read path.

use std::io::Write;

use ncfeed::{Series, VariableInfo};
use serde_json::{Value, json};

use crate::error::CommandError;
use crate::escape::{escape_controls, is_unsafe_to_print};
use crate::options::Options;
use crate::syntax::format_size;
use crate::timeline::Timeline;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// A variable's metadata, and what the whole series says about it.
struct VariableReport {
    variable: VariableInfo,
    frame_shape: Vec<usize>,
    /// `None` if a file lacks the variable.
    timeline: Option<Timeline>,
    /// Why the variable cannot be loaded with the given options.
    problem: Option<String>,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    let series = args.options.open_series()?;
    let variables = match &args.options.var {
        Some(name) => vec![series.variable(name)?],
        None => series.variables(),
    };
    args.options.check_select(&variables)?;
    let (detailed, others): (Vec<_>, Vec<_>) = variables
        .into_iter()
        .partition(|variable| args.json || variable.is_data() || args.options.var.is_some());
    let describe = |variable| VariableReport::new(&series, &args.options, variable);
    let reports: Vec<VariableReport> =
        detailed.into_iter().map(describe).collect::<Result<_, _>>()?;
    let format = series.formats().join(", ");
    if args.json {
        let files: Vec<_> = series.paths().map(|path| path.to_string_lossy()).collect();
        let variables: Vec<Value> = reports.iter().map(VariableReport::to_json).collect();
        let skipped: Vec<_> = series.skipped().map(|file| file.path().to_string_lossy()).collect();
        let report =
            json!({"files": files, "skipped": skipped, "format": format, "variables": variables});
        return Ok(writeln!(out, "{}", to_escaped_json(&report))?);
    }

    let paths: Vec<_> =
        series.paths().map(|path| escape_controls(&path.to_string_lossy())).collect();
    match &paths[..] {
        [first, .., last] => writeln!(out, "{} files, {format}: {first} to {last}", paths.len())?,
        _ => writeln!(out, "1 file, {format}: {}", paths[0])?,
    }
    for report in reports {
        writeln!(out, "\n{}", signature(&report.variable))?;
        for (label, text) in report.details() {
            writeln!(out, "  {label:<8} {}", escape_controls(&text))?;
        }
    }
    if !others.is_empty() {
        writeln!(out, "\ncoordinates and others")?;
    }
    Ok(others.iter().try_for_each(|variable| writeln!(out, "  {}", signature(variable)))?)
}

/// A variable's name, shape, type, units and long name, on one line.
fn signature(variable: &VariableInfo) -> String {
    let dimensions = variable.dimensions().into_iter().zip(variable.shape());
    let dimensions: Vec<String> = dimensions.map(|(name, len)| format!("{name} {len}")).collect();
    let dtype = variable.dtype().map_or("not numeric".into(), |dtype| dtype.to_string());
    let mut parts = vec![format!("{}({})", variable.name(), dimensions.join(", ")), dtype];
    parts.extend(variable.is_packed().then(|| "packed".into()));
    parts.extend(variable.text_attribute("units").map(|units| format!("[{units}]")));
    parts.extend(variable.text_attribute("long_name").map(String::from));
    escape_controls(&parts.join("  "))
}

/// Serialises JSON with every character escaped that is unsafe on a terminal. JSON itself escapes
/// only the first 32. The others can occur only inside strings, where an escape is valid.
fn to_escaped_json(value: &Value) -> String {
    let mut text = String::new();
    for character in value.to_string().chars() {
        match is_unsafe_to_print(character) {
            true => text.extend(
                character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")),
            ),
            false => text.push(character),
        }
    }
    text
}

impl VariableReport {
    fn new(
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
        Ok(Self {
            frame_shape: options.frame_shape(&variable),
            timeline: timeline.transpose()?,
            problem: series.check(variable.name()).err().map(|error| error.to_string()),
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

    /// The lines to print, each as a label and a text.
    fn details(&self) -> Vec<(&'static str, String)> {
        let variable = &self.variable;
        let stepping = match self.step_dimension().zip(variable.step_reason()) {
            Some((dimension, reason)) => format!("along {dimension}, because {reason}"),
            None => "one for each file, because there is no step dimension".into(),
        };
        let layout = variable
            .chunks()
            .map_or("not chunked".into(), |chunks| format!("chunks of {chunks:?}"));
        let reader =
            variable.library_reason().map(|reason| format!("library (slow), because {reason}"));

        let mut lines =
            self.timeline.as_ref().map(|timeline| timeline.details(&stepping)).unwrap_or_default();
        lines.extend([
            (
                "frame",
                format!("{:?}, {} as f32", self.frame_shape, format_size(self.frame_bytes())),
            ),
            ("storage", [vec![layout], variable.filters()].concat().join(", ")),
            ("reader", reader.unwrap_or("direct".into())),
        ]);
        lines.extend(self.problem.clone().map(|problem| ("problem", problem)));
        lines
    }

    fn to_json(&self) -> Value {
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
        })
    }
}
