//! What the measurements must reach.

use crate::Result;

#[derive(Default)]
pub struct Targets {
    rows: Vec<String>,
    missed: usize,
}

impl Targets {
    pub fn at_least(&mut self, what: &str, target: f64, measured: f64) {
        self.add(what, format!("at least {target}"), measured, measured >= target);
    }

    pub fn under(&mut self, what: &str, target: f64, measured: f64) {
        self.add(what, format!("under {target}"), measured, measured < target);
    }

    pub fn exactly(&mut self, what: &str, target: u64, measured: u64) {
        self.add(what, target.to_string(), measured as f64, measured == target);
    }

    fn add(&mut self, what: &str, needs: String, measured: f64, is_met: bool) {
        let verdict = if is_met { "met" } else { "MISSED" };
        self.rows.push(format!("| {what} | {needs} | {measured:.2} | {verdict} |"));
        self.missed += usize::from(!is_met);
    }

    /// Prints the table, and fails if a target was missed.
    pub fn report(self) -> Result<()> {
        println!("\n| target | needs | measured | |\n|---|--:|--:|---|\n{}", self.rows.join("\n"));
        if self.missed == 0 { Ok(()) } else { Err(format!("{} missed", self.missed).into()) }
    }
}
