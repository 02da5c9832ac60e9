//! `Statistics`. They are plain numbers, so only the methods that use a file release the GIL.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::errors::Result;
use crate::wait;

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Statistics(pub ncfeed::Statistics);

#[pymethods]
impl Statistics {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Result<Self> {
        wait::on_helper_thread(py, |_| Ok(Self(ncfeed::Statistics::load(path)?)))
    }

    /// This takes no shared lock, so it is safe after any fork.
    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(ncfeed::Statistics::from_bytes(bytes)?))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        wait::without_gil(py, || Ok(self.0.save(path)?))
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn merge(&self, other: &Self) -> Result<Self> {
        Ok(Self(self.0.merge(&other.0)?))
    }

    fn mean(&self) -> Vec<f64> {
        self.0.mean()
    }

    fn std(&self) -> Vec<f64> {
        self.0.std()
    }

    fn min(&self) -> Vec<f64> {
        self.0.min()
    }

    fn max(&self) -> Vec<f64> {
        self.0.max()
    }

    fn missing(&self) -> Vec<u64> {
        self.0.missing()
    }

    fn tendency_std(&self) -> Option<Vec<f64>> {
        self.0.tendency_std()
    }

    /// Each channel's name, and the start and end of its planes.
    fn channels(&self) -> Vec<(&str, usize, usize)> {
        self.0.channels().map(|(name, planes)| (name, planes.start, planes.end)).collect()
    }

    fn labels(&self) -> Vec<String> {
        self.0.labels()
    }

    fn step_count(&self) -> u64 {
        self.0.step_count()
    }

    fn weights(&self) -> Option<String> {
        self.0.weights().map(ToString::to_string)
    }

    fn tendency(&self) -> Option<String> {
        self.0.tendency().map(|offset| offset.to_string())
    }
}
