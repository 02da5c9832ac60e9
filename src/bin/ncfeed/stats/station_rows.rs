//! The rows of `stats` for stations: one value at each step, station and level.

use std::io::{self, Write};

use indicatif::ProgressBar;
use ncfeed::{DType, Dimension, Field, Frames, StationCell, VariableInfo};
use serde_json::{Map, Value, json};

use super::table::{RowKey, Table};
use crate::coordinates::format_number;
use crate::error::CommandError;
use crate::escape::escape_controls;
use crate::syntax::format_six_digits;

const STATION_HEADING: &str = "station";
/// Frames are copied from the device in runs of up to this many.
const MAX_RUN_FRAMES: usize = 1024;

pub fn print(
    frames: &mut Frames,
    variables: &[VariableInfo],
    table: &mut Table,
    progress: &ProgressBar,
    out: &mut impl Write,
) -> Result<(), CommandError> {
    let layout_of = |variable: &VariableInfo| FrameLayout::new(frames.dimensions(variable.name())?);
    let layouts: Vec<FrameLayout> = variables.iter().map(layout_of).collect::<Result<_, _>>()?;
    let headings = layouts[0].format_columns(STATION_HEADING, "value", "");
    progress.suspend(|| table.write_header(out, &headings))?;
    for run in frames.runs(MAX_RUN_FRAMES) {
        let run = run?;
        let values_of = |variable: &VariableInfo| download(&run.field(variable.name())?);
        let values: Vec<Vec<f64>> = variables.iter().map(values_of).collect::<Result<_, _>>()?;
        progress.inc(run.steps().len() as u64);
        progress.suspend(|| {
            for (position, (&step, time)) in run.steps().iter().zip(run.times()).enumerate() {
                for ((variable, layout), values) in variables.iter().zip(&layouts).zip(&values) {
                    let frame_len = values.len() / run.steps().len();
                    let key = RowKey { step, time, variable: variable.name() };
                    layout.write_rows(
                        out,
                        table,
                        key,
                        &values[position * frame_len..][..frame_len],
                    )?;
                }
            }
            out.flush()
        })?;
    }
    Ok(())
}

fn download(field: &Field<'_>) -> ncfeed::Result<Vec<f64>> {
    match field.dtype() {
        DType::F32 => Ok(field.to_vec::<f32>()?.into_iter().map(f64::from).collect()),
        _ => field.to_vec(),
    }
}

/// What each value of a frame stands for.
struct FrameLayout {
    /// The dimensions before the stations.
    levels: Vec<LevelAxis>,
    cells: Vec<StationCell>,
    name_width: usize,
}

struct LevelAxis {
    name: String,
    /// For each point, its label, or else its coordinate, or else its index.
    points: Vec<Value>,
}

impl FrameLayout {
    fn new(mut dimensions: Vec<Dimension>) -> ncfeed::Result<Self> {
        let stations = dimensions.pop();
        let cells = stations.as_ref().and_then(Dimension::stations).unwrap_or_default().to_vec();
        let widths = cells.iter().map(|cell| cell.station().name().chars().count());
        Ok(Self {
            levels: dimensions.iter().map(LevelAxis::new).collect::<Result<_, _>>()?,
            name_width: widths.fold(STATION_HEADING.len(), usize::max),
            cells,
        })
    }

    fn write_rows(
        &self,
        out: &mut impl Write,
        table: &Table,
        key: RowKey<'_>,
        frame: &[f64],
    ) -> io::Result<()> {
        for (level_number, values) in frame.chunks(self.cells.len()).enumerate() {
            let level = self.level(level_number);
            let level_text = format_level(&level);
            for (cell, &value) in self.cells.iter().zip(values) {
                let name = cell.station().name();
                if table.is_json {
                    let columns = json!({
                        "station": name,
                        "lat": cell.latitude(),
                        "lon": cell.longitude(),
                        "at": level,
                        "value": value,
                    });
                    table.write_json(out, key, columns)?;
                } else {
                    let value = if value.is_nan() { "-".into() } else { format_six_digits(value) };
                    table.write_text(out, key, &self.format_columns(name, &value, &level_text))?;
                }
            }
        }
        Ok(())
    }

    /// The point along each of the other dimensions, for a level that is numbered in C order.
    fn level(&self, mut number: usize) -> Map<String, Value> {
        let mut points = Vec::new();
        for LevelAxis { name, points: all } in self.levels.iter().rev() {
            points.push((name.clone(), all[number % all.len()].clone()));
            number /= all.len();
        }
        points.into_iter().rev().collect()
    }

    fn format_columns(&self, station: &str, value: &str, level: &str) -> String {
        let width = self.name_width;
        escape_controls(format!(" {station:<width$} {value:>12}  {level}").trim_end())
    }
}

impl LevelAxis {
    fn new(dimension: &Dimension) -> ncfeed::Result<Self> {
        // Labels that cannot be read take nothing from the values.
        let points = match (dimension.labels().ok().flatten(), dimension.coordinate()?) {
            (Some(labels), _) => labels.into_iter().map(Value::from).collect(),
            (None, Some(coordinate)) => coordinate.values().iter().map(|&at| at.into()).collect(),
            (None, None) => dimension.indices().map(Value::from).collect(),
        };
        Ok(Self { name: dimension.name().into(), points })
    }
}

/// Such as `member=3 lev=500`.
fn format_level(level: &Map<String, Value>) -> String {
    let format = |(name, point): (&String, &Value)| match point {
        Value::String(label) => format!("{name}={label}"),
        _ => format!("{name}={}", point.as_f64().map_or("-".into(), format_number)),
    };
    level.iter().map(format).collect::<Vec<_>>().join(" ")
}
