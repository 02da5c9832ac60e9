//! The methods of [`Series`] that check a variable, or give out its steps after checking them.

use super::consistency;
use super::lost_steps::check_no_steps_lost;
use super::same_steps::check_same_steps;
use crate::dataset::catalog::{FileVariable, Series, Steps};
use crate::{Error, Result};

impl Series {
    /// The steps of a variable through all of its files, with their times.
    pub fn steps(&self, variable: &str) -> Result<Steps> {
        let variable = self.find(variable)?;
        check_no_steps_lost(&variable)?;
        Ok(variable.unchecked_steps())
    }

    /// The steps that the data variables share, or an error if their steps differ. Variables that do
    /// not change with time are ignored, unless there are no others.
    pub fn common_steps(&self) -> Result<Steps> {
        let mut variables = Vec::new();
        for variable in self.variables().iter().filter(|variable| variable.is_data()) {
            variables.push((variable.name().to_owned(), self.steps(variable.name())?));
        }
        let is_stepped = |steps: &Steps| !steps.files.iter().all(FileVariable::looks_static);
        let is_not_single_step = |steps: &Steps| steps.len() != 1;
        for is_preferred in [is_stepped, is_not_single_step] {
            if variables.iter().any(|(_, steps)| is_preferred(steps)) {
                variables.retain(|(_, steps)| is_preferred(steps));
            }
        }

        let ambiguous = |cause: &str| {
            let detail = format!("{cause}, so name the variable to step through");
            Error::mismatch(self.first_path(), detail)
        };
        let (first_name, first_steps) =
            variables.first().ok_or_else(|| ambiguous("there is no data variable"))?;
        for (name, steps) in &variables {
            if check_same_steps(name, steps, first_name, first_steps).is_err() {
                return Err(ambiguous(&format!("{first_name} and {name} differ in their steps")));
            }
        }
        Ok(first_steps.clone())
    }

    /// Checks that a variable can be loaded, as building a buffer does: that its files agree in
    /// their grid, units and calendar, and do not overlap in time.
    pub fn check(&self, variable: &str) -> Result<()> {
        let variable = self.find(variable)?;
        check_no_steps_lost(&variable)?;
        consistency::check(&variable.files, &variable.scan.options)
    }
}
