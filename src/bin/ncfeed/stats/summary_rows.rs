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
use crate::escape::escape_controls;
use crate::syntax::format_six_digits;

const MAX_PENDING_STEPS: usize = 256;

pub struct Summaries<'a> {
    pub variables: &'a [VariableInfo],
    /// One for each variable.
    pub reducers: Vec<Reducer>,
    pub weights: Option<&'a str>,
}

impl Summaries<'_> {
    pub fn print(
        mut self,
        frames: &mut Frames,
        table: &mut Table,
        progress: &ProgressBar,
        out: &mut impl Write,
    ) -> Result<(), CommandError> {
        let headings = self.format_columns([
            "min".into(),
            self.mean_heading(),
            "max".into(),
            "missing".into(),
        ]);
        progress.suspend(|| table.write_header(out, &headings))?;
        // The step and the time of each frame whose reduction has been started.
        let mut pending = Vec::new();
        loop {
            // Rows are printed whenever there is nothing else to do, and before any error.
            let polled = frames.next_run_for(usize::MAX, Duration::ZERO);
            if pending.len() >= MAX_PENDING_STEPS || !matches!(polled, Poll::Ready(Some(Ok(_)))) {
                let summaries =
                    self.reducers.iter_mut().map(Reducer::finish).collect::<Result<Vec<_>, _>>()?;
                progress.inc(pending.len() as u64);
                progress.suspend(|| {
                    for (position, (step, time)) in pending.drain(..).enumerate() {
                        for (variable, summaries) in self.variables.iter().zip(&summaries) {
                            let key = RowKey { step, time, variable: variable.name() };
                            self.write_row(out, table, key, &summaries[position])?;
                        }
                    }
                    out.flush()
                })?;
            }
            let next = match polled {
                Poll::Ready(next) => next,
                Poll::Pending => frames.runs(usize::MAX).next(),
            };
            let Some(run) = next.transpose()? else { return Ok(()) };
            for (variable, reducer) in self.variables.iter().zip(&mut self.reducers) {
                reducer.start(&run.field(variable.name())?)?;
            }
            pending.extend(run.steps().iter().copied().zip(run.times()));
        }
    }

    fn write_row(
        &self,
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
            let mut columns = json!({"min": min, "mean": mean, "max": max, "missing": missing});
            if let Some(weights) = self.weights {
                columns["weights"] = weights.into();
            }
            return table.write_json(out, key, columns);
        }
        let [min, mean, max] =
            [min, mean, max].map(|value| value.map_or("-".into(), format_six_digits));
        table.write_text(out, key, &self.format_columns([min, mean, max, missing.to_string()]))
    }

    /// It has no space, so that the header has a word for each column.
    fn mean_heading(&self) -> String {
        format!("mean({})", escape_controls(self.weights.unwrap_or("unweighted")))
    }

    fn format_columns(&self, [min, mean, max, missing]: [String; 4]) -> String {
        let mean_width = self.mean_heading().len().max(12);
        format!("{min:>12} {mean:>mean_width$} {max:>12} {missing:>9}")
    }
}
