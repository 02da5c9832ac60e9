//! Finds the indices of a dimension that have given labels.

use super::by_coordinate::{MAX_LISTED_VALUES, indices_at};
use super::dimension::Dimension;
use crate::Result;

/// The index of each of `labels`. The inner error is the rest of a sentence that starts with the
/// dimension's name.
pub(super) fn indices_of_labels(
    dimension: &Dimension,
    labels: &[String],
) -> Result<Result<Vec<usize>, String>> {
    let mut numeric_problem = None;
    match indices_of_numbers(dimension, labels)? {
        Some(Ok(indices)) => return Ok(Ok(indices)),
        Some(Err(problem)) => numeric_problem = Some(problem),
        None => {}
    }
    let mut text_problem = None;
    for known in dimension.all_labels() {
        let known = match known {
            // The labels are numbers, so text that cannot be read is beside the point.
            Err(_) if numeric_problem.is_some() => continue,
            known => known?,
        };
        match labels.iter().map(|label| index_of_label(&known, label)).collect() {
            Ok(indices) => return Ok(Ok(indices)),
            Err(problem) => text_problem = text_problem.or(Some(problem)),
        }
    }
    Ok(Err(match numeric_problem.or(text_problem) {
        Some(problem) => problem,
        None if dimension.coordinate()?.is_some() => {
            format!("has numbers for its coordinate, so {:?} selects nothing", labels.join(","))
        }
        None => "has no coordinate to select by; select its indices".into(),
    }))
}

/// `None` unless all labels spell numbers, and the dimension has a numeric coordinate.
pub(super) fn indices_of_numbers(
    dimension: &Dimension,
    labels: &[String],
) -> Result<Option<Result<Vec<usize>, String>>> {
    let numbers: Option<Vec<f64>> = labels.iter().map(|label| label.trim().parse().ok()).collect();
    let Some(numbers) = numbers else { return Ok(None) };
    Ok(dimension.coordinate()?.map(|coordinate| indices_at(&coordinate, &numbers)))
}

fn index_of_label(known: &[String], label: &str) -> Result<usize, String> {
    let mut matches = (0..known.len()).filter(|&index| known[index] == label.trim());
    match (matches.next(), matches.next()) {
        (Some(index), None) => Ok(index),
        (Some(first), Some(second)) => {
            Err(format!("has the label {label:?} at both index {first} and index {second}"))
        }
        (None, _) => {
            let listed = known[..known.len().min(MAX_LISTED_VALUES)].join(", ");
            let rest = if known.len() > MAX_LISTED_VALUES { ", and more" } else { "" };
            Err(format!("has no label {label:?}; it has: {listed}{rest}"))
        }
    }
}
