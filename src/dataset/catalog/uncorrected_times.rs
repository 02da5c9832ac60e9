//! The times of steps before their rounding was corrected, which saved positions may be tied to.

use super::steps::Steps;
use crate::dataset::cf::Time;

impl Steps {
    /// As [`Self::time`], but a time that is stored as a float is given as that float stands.
    pub(crate) fn uncorrected_time(&self, step: usize) -> Option<Time> {
        let (file, index) = self.locate(step)?;
        *self.files[file].times()?.uncorrected_values().get(index)?
    }
}
