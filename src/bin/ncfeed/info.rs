//! `ncfeed info`: what one wants to know of a series before writing code for it.

use std::io::{self, Write};

use ncfeed::{Series, VariableInfo};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::options::Options;
use crate::syntax::show_size;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// A variable, with what follows from the whole series.
struct Entry {
    variable: VariableInfo,
    frame_shape: Vec<usize>,
    /// The number of steps and the first and last times, unless some file lacks the variable.
    steps: Result<(usize, [Option<String>; 2]), ncfeed::Error>,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), Failure> {
    let series = args.options.series()?;
    let variables = match &args.options.var {
        Some(name) => vec![series.variable(name)?],
        None => series.variables(),
    };
    let entries: Vec<Entry> = variables
        .into_iter()
        .map(|variable| Entry::new(&series, &args.options, variable))
        .collect();
    if args.json {
        let files: Vec<_> = series.paths().map(|path| path.to_string_lossy()).collect();
        let variables: Vec<Value> = entries.iter().map(Entry::to_json).collect();
        return Ok(writeln!(
            out,
            "{}",
            json!({"files": files, "format": series.format(), "variables": variables})
        )?);
    }

    let paths: Vec<_> = series.paths().map(|path| path.display()).collect();
    match &paths[..] {
        [first, .., last] => {
            writeln!(out, "{} files, {}: {first} to {last}", paths.len(), series.format())?
        }
        _ => writeln!(out, "1 file, {}: {}", series.format(), paths[0])?,
    }
    let (detailed, others): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| entry.variable.is_data() || args.options.var.is_some());
    for entry in detailed {
        writeln!(out, "\n{}", entry.signature())?;
        entry.write_details(out)?;
    }
    if !others.is_empty() {
        writeln!(out, "\ncoordinates and others")?;
    }
    Ok(others.iter().try_for_each(|entry| writeln!(out, "  {}", entry.signature()))?)
}

impl Entry {
    fn new(series: &Series, options: &Options, variable: VariableInfo) -> Self {
        let steps = series.steps(variable.name()).map(|steps| {
            let ends = [0, steps.len().saturating_sub(1)];
            (steps.len(), ends.map(|step| steps.time(step).map(|time| time.to_string())))
        });
        Self { frame_shape: options.frame_shape(&variable), variable, steps }
    }

    fn frame_bytes(&self) -> u64 {
        self.frame_shape
            .iter()
            .fold(size_of::<f32>() as u64, |bytes, &len| bytes.saturating_mul(len as u64))
    }

    fn step_dimension(&self) -> Option<&str> {
        self.variable.step_axis().map(|axis| self.variable.dimensions()[axis])
    }

    fn signature(&self) -> String {
        let variable = &self.variable;
        let dimensions = variable.dimensions().into_iter().zip(variable.shape());
        let dimensions: Vec<String> =
            dimensions.map(|(name, len)| format!("{name} {len}")).collect();
        let dtype = variable.dtype().map_or("not numeric".into(), |dtype| dtype.to_string());
        let mut words = vec![format!("{}({})", variable.name(), dimensions.join(", ")), dtype];
        words.extend(variable.is_packed().then(|| "packed".into()));
        words.extend(variable.text_attribute("units").map(|units| format!("[{units}]")));
        words.extend(variable.text_attribute("long_name").map(String::from));
        // What a file says must not steer the terminal.
        words.join("  ").replace(char::is_control, " ")
    }

    fn write_details(&self, out: &mut impl Write) -> io::Result<()> {
        let along = match self.step_dimension().zip(self.variable.step_reason()) {
            Some((dimension, reason)) => format!("along {} ({reason})", dimension.escape_debug()),
            None => "(one for each file)".into(),
        };
        match &self.steps {
            Ok((steps, [Some(first), Some(last)])) => {
                writeln!(out, "  steps    {steps} {along}, {first} to {last}")?
            }
            Ok((steps, _)) => writeln!(out, "  steps    {steps} {along}")?,
            Err(error) => writeln!(out, "  steps    {error}")?,
        }
        writeln!(
            out,
            "  frame    {:?}, {} as f32",
            self.frame_shape,
            show_size(self.frame_bytes())
        )?;
        let layout = self
            .variable
            .chunks()
            .map_or("not chunked".into(), |chunks| format!("chunks of {chunks:?}"));
        writeln!(
            out,
            "  storage  {}",
            [vec![layout], self.variable.filters()].concat().join(", ")
        )?;
        match self.variable.library_reason() {
            Some(reason) => writeln!(out, "  reader   library (slow), because {reason}"),
            None => writeln!(out, "  reader   direct"),
        }
    }

    fn to_json(&self) -> Value {
        let (variable, steps) = (&self.variable, self.steps.as_ref().ok());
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
            "step_dim_reason": variable.step_reason(),
            "steps": steps.map(|(steps, _)| steps),
            "first_time": steps.map(|(_, [first, _])| first),
            "last_time": steps.map(|(_, [_, last])| last),
            "frame_shape": self.frame_shape,
            "frame_bytes": self.frame_bytes(),
            "reader": if variable.library_reason().is_some() { "library" } else { "direct" },
            "reader_reason": variable.library_reason(),
        })
    }
}
