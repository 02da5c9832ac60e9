//! Cells of a table that have no figure, and the reasons, which are printed under the table.

use std::collections::BTreeMap;

use crate::peers;

/// A measurement, or the reason why there is none.
pub type OrAbsent<T> = Result<T, String>;

#[derive(Default)]
pub struct Absences {
    /// The names of the series, by column and reason.
    series: BTreeMap<(String, String), Vec<String>>,
}

impl Absences {
    /// The rate in three figures, or `absent`.
    pub fn cell(&mut self, series: &str, column: &str, rate: OrAbsent<f64>) -> String {
        match rate {
            Ok(rate) => peers::cell(rate),
            Err(reason) => {
                self.series.entry((column.into(), reason)).or_default().push(series.into());
                "absent".into()
            }
        }
    }

    pub fn print(self) {
        if !self.series.is_empty() {
            println!();
        }
        for ((column, reason), names) in self.series {
            println!("- \"{column}\" is absent for {}: {reason}", names.join(", "));
        }
    }
}
