//! The columns that every row of `stats` starts with: the step, its time, and the variable.

use std::io::{self, Write};

use ncfeed::{Time, VariableInfo};
use serde_json::{Value, json};

use crate::escape::escape_controls;
use crate::json::to_escaped_json;

const VARIABLE_HEADING: &str = "variable";

pub struct Table {
    pub is_json: bool,
    /// `None` if there is one variable, which the rows then do not name.
    variable_width: Option<usize>,
    has_header: bool,
}

/// What a row is about.
#[derive(Clone, Copy)]
pub struct RowKey<'a> {
    pub step: usize,
    pub time: Option<Time>,
    pub variable: &'a str,
}

impl Table {
    pub fn new(is_json: bool, variables: &[VariableInfo]) -> Self {
        let widths = variables.iter().map(|variable| variable.name().chars().count());
        let variable_width =
            (variables.len() > 1).then(|| widths.fold(VARIABLE_HEADING.len(), usize::max));
        Self { is_json, variable_width, has_header: false }
    }

    /// Writes the header of a text table, unless that has been done.
    pub fn write_header(&mut self, out: &mut impl Write, other_headings: &str) -> io::Result<()> {
        if self.is_json || std::mem::replace(&mut self.has_header, true) {
            return Ok(());
        }
        self.write_columns(out, ["step", "time", VARIABLE_HEADING], other_headings)?;
        out.flush()
    }

    pub fn write_text(
        &self,
        out: &mut impl Write,
        key: RowKey<'_>,
        others: &str,
    ) -> io::Result<()> {
        let time = key.time.map_or("-".into(), |time| time.to_string());
        self.write_columns(out, [&key.step.to_string(), &time, key.variable], others)
    }

    /// `others` is an object, whose entries follow those of the key.
    pub fn write_json(
        &self,
        out: &mut impl Write,
        key: RowKey<'_>,
        others: Value,
    ) -> io::Result<()> {
        let mut row = json!({"step": key.step, "time": key.time.map(|time| time.to_string())});
        if self.variable_width.is_some() {
            row[VARIABLE_HEADING] = key.variable.into();
        }
        if let (Value::Object(row), Value::Object(others)) = (&mut row, others) {
            row.extend(others);
        }
        writeln!(out, "{}", to_escaped_json(&row))
    }

    fn write_columns(
        &self,
        out: &mut impl Write,
        [step, time, variable]: [&str; 3],
        others: &str,
    ) -> io::Result<()> {
        write!(out, "{step:>6}  {time:<19} ")?;
        if let Some(width) = self.variable_width {
            write!(out, " {:<width$} ", escape_controls(variable))?;
        }
        writeln!(out, "{others}")
    }
}
