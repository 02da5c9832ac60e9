//! The values of the coordinates that `info` prints.

use std::collections::HashSet;
use std::path::PathBuf;

use ncfeed::{Channel, Dimension, Direction, GeometryVariable, Series, VariableInfo};
use serde_json::{Value, json};

use crate::coordinates::{Units, extremes};

/// Levels are listed up to this number, and other values and labels up to the next.
const MAX_LISTED_LEVELS: usize = 200;
const MAX_LISTED_VALUES: usize = 12;
/// JSON lists the values or labels of a dimension up to this number.
const MAX_JSON_VALUES: usize = 1 << 14;
/// A larger coordinate takes too long to read for a description.
const MAX_READ_VALUES: usize = 1 << 24;
/// Points are evenly spaced if each distance is within this share of the mean distance.
const MAX_UNEVENNESS: f64 = 1e-3;

/// A coordinate of the frames of some variables, before any selection.
#[derive(PartialEq)]
pub struct CoordinateReport {
    pub name: String,
    /// The values in words.
    pub summary: String,
    pub json: Value,
}

/// The coordinates of `variables`, each as the first file of a variable has it. One that cannot be read
/// says so, and fails nothing.
pub fn collect<'a>(
    series: &Series,
    variables: impl Iterator<Item = (&'a VariableInfo, Option<PathBuf>)>,
) -> Vec<CoordinateReport> {
    let mut reports = Vec::new();
    // Variables that agree in these have the same coordinates.
    let mut seen_grids = HashSet::new();
    // Each by its file and its name, so that none is read twice.
    let mut seen_coordinates = HashSet::new();
    for (variable, path) in variables {
        let (group, _) = variable.name().rsplit_once('/').unwrap_or_default();
        let linked = variable.text_attribute("coordinates");
        if !seen_grids.insert((path.clone(), group, variable.dimensions(), linked)) {
            continue;
        }
        let mut is_new = |name: &str| seen_coordinates.insert((path.clone(), name.to_owned()));
        let channel = Channel::new(variable.name());
        let mut found = Vec::new();
        for dimension in series.dimensions(&channel).unwrap_or_default() {
            found.extend(of_dimension(&dimension, &mut is_new));
        }
        if let Ok(geometry) = series.geometry(&channel, 0) {
            let position = [geometry.latitude(), geometry.longitude()];
            for coordinate in
                geometry.coordinates().into_iter().chain(position.into_iter().flatten())
            {
                if is_of_frame(series, &coordinate, variable) && is_new(coordinate.name()) {
                    found.push(of_auxiliary(series, &coordinate));
                }
            }
        }
        for report in found {
            if !reports.contains(&report) {
                reports.push(report);
            }
        }
    }
    reports
}

/// Whether a coordinate is numeric, and is more than a value for each step.
fn is_of_frame(series: &Series, coordinate: &GeometryVariable, variable: &VariableInfo) -> bool {
    let Ok(stored) = series.variable(coordinate.name()) else { return false };
    let follows_steps = variable.step_axis().is_some() && !stored.shape().is_empty();
    stored.dtype().is_some() && !(coordinate.shape().is_empty() && follows_steps)
}

/// The numeric coordinate of a dimension, and its labels.
fn of_dimension(
    dimension: &Dimension,
    is_new: &mut impl FnMut(&str) -> bool,
) -> Vec<CoordinateReport> {
    let name = dimension.name();
    let report =
        |name: &str| ReportBuilder::new(name, vec![dimension.name()], vec![dimension.len()]);
    if dimension.len() > MAX_READ_VALUES {
        return Vec::new();
    }
    let numbers = match dimension.coordinate() {
        Ok(coordinate) => coordinate.filter(|own| is_new(own.name())).map(|coordinate| {
            let is_vertical = dimension.direction() == Some(Direction::Z);
            let max_listed = if is_vertical { MAX_LISTED_LEVELS } else { MAX_LISTED_VALUES };
            let units = coordinate.text_attribute("units");
            report(coordinate.name()).numbers(
                coordinate.values(),
                units,
                &Units::of(&coordinate),
                max_listed,
            )
        }),
        Err(error) => Some(report(name).problem(error.to_string())),
    };
    let labels = match is_new(&format!("labels of {name}")).then(|| dimension.labels()) {
        Some(Ok(labels)) => labels.map(|labels| report(name).labels(&labels)),
        Some(Err(error)) => Some(report(name).problem(error.to_string())),
        None => None,
    };
    numbers.into_iter().chain(labels).collect()
}

/// A scalar coordinate, or one such as the latitude of a curved grid.
fn of_auxiliary(series: &Series, coordinate: &GeometryVariable) -> CoordinateReport {
    let report = ReportBuilder::new(coordinate.name(), coordinate.dimensions(), coordinate.shape());
    if coordinate.shape().into_iter().fold(1, usize::saturating_mul) > MAX_READ_VALUES {
        return report.problem("it has too many values to summarise".into());
    }
    let attributes = coordinate.attributes();
    let units = attributes.text("units");
    let direction = series.variable(coordinate.name()).ok().and_then(|stored| stored.direction());
    // Plain `degrees` may be those of a rotated grid.
    let points_to = |letter| {
        let after_degrees =
            units.and_then(|units| units.strip_prefix("degree")).unwrap_or_default();
        after_degrees.trim_start_matches(['s', '_', ' ']).to_lowercase().starts_with(letter)
    };
    let notation = match direction {
        Some(Direction::Y) if points_to('n') => Units::DegreesNorth,
        Some(Direction::X) if points_to('e') => Units::DegreesEast,
        _ => Units::from_attribute(units),
    };
    match coordinate.values() {
        Ok(values) => report.numbers(&values, units, &notation, MAX_LISTED_VALUES),
        Err(error) => report.problem(error.to_string()),
    }
}

struct ReportBuilder<'a> {
    name: String,
    dimensions: Vec<&'a str>,
    shape: Vec<usize>,
}

impl<'a> ReportBuilder<'a> {
    fn new(name: &str, dimensions: Vec<&'a str>, shape: Vec<usize>) -> Self {
        Self { name: name.into(), dimensions, shape }
    }

    fn numbers(
        self,
        values: &[f64],
        units: Option<&str>,
        notation: &Units,
        max_listed: usize,
    ) -> CoordinateReport {
        let is_axis = self.shape.len() <= 1;
        let ends = extremes(values);
        let spacing = even_spacing(values, notation).filter(|_| is_axis);
        let mut summary = match ends {
            None => "no values".into(),
            Some(_) if is_axis && values.len() <= max_listed => notation.join(values, ", "),
            Some(_) if is_axis => notation.format_range(values),
            Some(ends) => notation.join(&ends, " to "),
        };
        if !is_axis || values.len() > max_listed {
            if let Some(spacing) = spacing {
                summary += &format!(", every {}", notation.format_distance(spacing.abs()));
            }
            let lens: Vec<String> = self.shape.iter().map(usize::to_string).collect();
            summary += &format!(" ({} points)", lens.join(" x "));
        }
        let details = json!({
            "units": units,
            "min": ends.map(|[min, _]| min),
            "max": ends.map(|[_, max]| max),
            "spacing": spacing,
            "values": (is_axis && values.len() <= MAX_JSON_VALUES).then_some(values),
        });
        self.finish(summary, details)
    }

    fn labels(self, labels: &[String]) -> CoordinateReport {
        let mut summary = labels[..labels.len().min(MAX_LISTED_VALUES)].join(", ");
        if labels.len() > MAX_LISTED_VALUES {
            summary += &format!(", ... ({} labels)", labels.len());
        }
        self.finish(summary, json!({"labels": (labels.len() <= MAX_JSON_VALUES).then_some(labels)}))
    }

    fn problem(self, problem: String) -> CoordinateReport {
        self.finish(format!("not read: {problem}"), json!({"problem": problem}))
    }

    /// The keys that `details` lacks are null.
    fn finish(self, summary: String, mut details: Value) -> CoordinateReport {
        let mut json =
            json!({"name": self.name, "dimensions": self.dimensions, "shape": self.shape});
        for key in ["units", "min", "max", "spacing", "values", "labels", "problem"] {
            json[key] = details[key].take();
        }
        CoordinateReport { name: self.name, summary, json }
    }
}

/// The change from each value to the next, if that is always the same.
fn even_spacing(values: &[f64], notation: &Units) -> Option<f64> {
    let changes = notation.changes(values);
    let mean = changes.clone().sum::<f64>() / values.len().checked_sub(1)? as f64;
    let [min, max] = extremes(values)?;
    let rounding_error = 2.0 * f64::from(f32::EPSILON) * min.abs().max(max.abs());
    let tolerance = rounding_error.min(0.1 * mean.abs()).max(MAX_UNEVENNESS * mean.abs());
    let is_even = mean != 0.0 && changes.clone().all(|change| (change - mean).abs() <= tolerance);
    // The sixth digit is the last that the rounding of the values leaves right.
    format!("{mean:.5e}").parse().ok().filter(|_| is_even && mean.is_finite())
}
