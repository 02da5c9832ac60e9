//! The rows of `stats` for a grid: the minimum, mean, maximum and missing count of each step.

use std::io::{self, Write};
use std::task::Poll;
use std::time::Duration;

use indicatif::ProgressBar;
use ncfeed::ops::{Reducer, Summary};
use ncfeed::{Frames, VariableInfo};
use serde_json::json;

use super::table::{RowKey, Table};
use crate::error::CommandError;
use crate::syntax::format_six_digits;

const MAX_PENDING_ROWS: usize = 256;

pub fn print(
    frames: &mut Frames,
    variables: &[VariableInfo],
    table: &mut Table,
    progress: &ProgressBar,
    out: &mut impl Write,
) -> Result<(), CommandError> {
    let mut reducer = Reducer::new(frames.device().stream()?);
    let headings = format_columns(["min", "mean", "max", "missing"].map(String::from));
    progress.suspend(|| table.write_header(out, &headings))?;
    // One for each frame whose reduction has been started.
    let mut pending_rows: Vec<RowKey<'_>> = Vec::new();
    loop {
        // Rows are printed whenever there is nothing else to do, and before any error.
        let polled = frames.poll_run(usize::MAX, Duration::ZERO);
        if pending_rows.len() >= MAX_PENDING_ROWS || !matches!(polled, Poll::Ready(Some(Ok(_)))) {
            let mut rows: Vec<_> = pending_rows.drain(..).zip(reducer.finish()?).collect();
            rows.sort_by_key(|(key, _)| key.step);
            progress.inc((rows.len() / variables.len()) as u64);
            progress.suspend(|| {
                rows.iter().try_for_each(|(key, summary)| write_row(out, table, *key, summary))?;
                out.flush()
            })?;
        }
        let next = match polled {
            Poll::Ready(next) => next,
            Poll::Pending => frames.runs(usize::MAX).next(),
        };
        let Some(run) = next.transpose()? else { return Ok(()) };
        for variable in variables.iter().map(VariableInfo::name) {
            reducer.start(&run.field(variable)?)?;
            let steps = run.steps().iter().zip(run.times());
            pending_rows.extend(steps.map(|(&step, time)| RowKey { step, time, variable }));
        }
    }
}

fn write_row(
    out: &mut impl Write,
    table: &Table,
    key: RowKey<'_>,
    summary: &Summary,
) -> io::Result<()> {
    let min = summary.min();
    let mean = summary.mean();
    let max = summary.max();
    let missing = summary.missing();
    if table.is_json {
        let columns = json!({"min": min, "mean": mean, "max": max, "missing": missing});
        return table.write_json(out, key, columns);
    }
    let [min, mean, max] =
        [min, mean, max].map(|value| value.map_or("-".into(), format_six_digits));
    table.write_text(out, key, &format_columns([min, mean, max, missing.to_string()]))
}

fn format_columns([min, mean, max, missing]: [String; 4]) -> String {
    format!("{min:>12} {mean:>12} {max:>12} {missing:>9}")
}
