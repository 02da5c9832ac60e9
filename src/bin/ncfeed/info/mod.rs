//! `ncfeed info`: describes a series' files, variables, coordinates, steps and read path.

mod attributes;
mod coordinate_report;
mod timeline;
mod variable_report;

use std::io::{self, Write};

use ncfeed::{Attributes, Series, VariableInfo};
use serde_json::{Value, json};

use self::coordinate_report::CoordinateReport;
use self::variable_report::{Line, VariableReport, signature};
use crate::error::CommandError;
use crate::escape::{escape_controls, format_escaped};
use crate::json::to_escaped_json;
use crate::options::Options;

/// With more data variables than this, each gets one line.
const MAX_DETAILED_VARIABLES: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// Print the attributes of the variables, and the global ones of the first file
    #[arg(short = 'A', long, visible_alias = "attrs")]
    attributes: bool,

    /// Describe every data variable in full, however many there are
    #[arg(short, long)]
    long: bool,

    /// Print one JSON object, with all attributes
    #[arg(short, long)]
    json: bool,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<(), CommandError> {
    let series = args.options.open_series()?;
    let named = args.options.named_variables(&series)?;
    let are_named = !named.is_empty();
    let variables = if are_named { named } else { series.variables() };
    args.options.region.check(&series, &variables)?;
    let is_subject = |variable: &VariableInfo| variable.is_data() || are_named;
    let (detailed, others): (Vec<_>, Vec<_>) =
        variables.into_iter().partition(|variable| args.json || is_subject(variable));
    let describe = |variable| VariableReport::new(&series, &args.options, variable);
    let reports: Vec<VariableReport> =
        detailed.into_iter().map(describe).collect::<Result<_, _>>()?;
    let subjects = reports.iter().filter(|report| is_subject(&report.variable)).map(|report| {
        (&report.variable, report.timeline.as_ref().and_then(|own| own.first_path.clone()))
    });
    let coordinates = coordinate_report::collect(&series, subjects);
    if args.json {
        return Ok(writeln!(
            out,
            "{}",
            to_escaped_json(&to_json(&series, &reports, &coordinates))
        )?);
    }

    let mut page = Page { out, shows_attributes: args.attributes };
    page.write_files(&series)?;
    match args.long || are_named || reports.len() <= MAX_DETAILED_VARIABLES {
        true => page.write_in_full(&reports)?,
        false => page.write_briefly(&reports)?,
    }
    page.write_coordinates(&coordinates)?;
    page.write_others(&others)?;
    if args.attributes {
        writeln!(page.out, "\nglobal attributes")?;
        page.write_attributes("  ", &series.global_attributes(0)?)?;
    }
    Ok(())
}

fn to_json(series: &Series, reports: &[VariableReport], coordinates: &[CoordinateReport]) -> Value {
    let files: Vec<_> = series.paths().map(|path| path.to_string_lossy()).collect();
    let skipped: Vec<_> = series.skipped().map(|file| file.path().to_string_lossy()).collect();
    json!({
        "files": files,
        "skipped": skipped,
        "format": series.formats().join(", "),
        "variables": reports.iter().map(VariableReport::to_json).collect::<Vec<_>>(),
        "coordinates": coordinates.iter().map(|report| &report.json).collect::<Vec<_>>(),
        // The rest of the report needs no file, so one that cannot be read gives null.
        "attributes": series.global_attributes(0).ok().as_ref().map(attributes::to_json),
    })
}

/// The report for people.
struct Page<'a, W> {
    out: &'a mut W,
    shows_attributes: bool,
}

impl<W: Write> Page<'_, W> {
    fn write_files(&mut self, series: &Series) -> io::Result<()> {
        let format = series.formats().join(", ");
        let paths: Vec<_> =
            series.paths().map(|path| escape_controls(&path.to_string_lossy())).collect();
        match &paths[..] {
            [first, .., last] => {
                writeln!(self.out, "{} files, {format}: {first} to {last}", paths.len())
            }
            _ => writeln!(self.out, "1 file, {format}: {}", paths[0]),
        }
    }

    fn write_in_full(&mut self, reports: &[VariableReport]) -> io::Result<()> {
        for report in reports {
            writeln!(self.out, "\n{}", signature(&report.variable))?;
            let lines = [report.shared_lines(), report.storage_lines(), report.warning_lines()];
            self.write_lines("  ", &lines.concat())?;
            self.write_attributes("    ", &report.variable.attributes())?;
        }
        Ok(())
    }

    /// A line for each variable, below the steps that it shares with others.
    fn write_briefly(&mut self, reports: &[VariableReport]) -> io::Result<()> {
        let mut groups: Vec<(Vec<Line>, Vec<&VariableReport>)> = Vec::new();
        for report in reports {
            let lines = report.shared_lines();
            match groups.iter_mut().find(|(shared, _)| *shared == lines) {
                Some((_, members)) => members.push(report),
                None => groups.push((lines, vec![report])),
            }
        }
        for (shared, members) in groups {
            let noun = if members.len() == 1 { "variable" } else { "variables" };
            writeln!(self.out, "\n{} {noun}", members.len())?;
            self.write_lines("  ", &shared)?;
            for report in members {
                writeln!(self.out, "  {}", signature(&report.variable))?;
                self.write_lines("    ", &report.warning_lines())?;
                self.write_attributes("    ", &report.variable.attributes())?;
            }
        }
        Ok(())
    }

    fn write_coordinates(&mut self, coordinates: &[CoordinateReport]) -> io::Result<()> {
        let widths = coordinates.iter().map(|coordinate| coordinate.name.chars().count());
        let Some(width) = widths.max().map(|width| width.max(8)) else { return Ok(()) };
        writeln!(self.out, "\ncoordinate values")?;
        for CoordinateReport { name, summary, .. } in coordinates {
            writeln!(self.out, "  {}", format_escaped!("{name:<width$} {summary}"))?;
        }
        Ok(())
    }

    fn write_others(&mut self, variables: &[VariableInfo]) -> io::Result<()> {
        if !variables.is_empty() {
            writeln!(self.out, "\ncoordinates and others")?;
        }
        for variable in variables {
            writeln!(self.out, "  {}", signature(variable))?;
            self.write_attributes("    ", &variable.attributes())?;
        }
        Ok(())
    }

    fn write_lines(&mut self, indent: &str, lines: &[Line]) -> io::Result<()> {
        for (label, text) in lines {
            writeln!(self.out, "{indent}{label:<8} {}", escape_controls(text))?;
        }
        Ok(())
    }

    /// Writes nothing unless attributes were asked for.
    fn write_attributes(&mut self, indent: &str, attributes: &Attributes) -> io::Result<()> {
        if self.shows_attributes {
            for line in attributes::to_lines(attributes) {
                writeln!(self.out, "{indent}{}", escape_controls(&line))?;
            }
        }
        Ok(())
    }
}
