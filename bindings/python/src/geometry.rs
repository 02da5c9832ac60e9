//! `Geometry` and `GeometryVariable`.

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::errors::Result;
use crate::series::{Attribute, attributes};
use crate::wait;

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Geometry(pub ncfeed::Geometry);

#[pymethods]
impl Geometry {
    fn coordinates(&self) -> Vec<GeometryVariable> {
        self.0.coordinates().into_iter().map(GeometryVariable).collect()
    }

    fn latitude(&self) -> Option<GeometryVariable> {
        self.0.latitude().map(GeometryVariable)
    }

    fn longitude(&self) -> Option<GeometryVariable> {
        self.0.longitude().map(GeometryVariable)
    }

    fn grid_mappings(&self) -> Result<Vec<(GeometryVariable, Vec<String>)>> {
        let mappings = self.0.grid_mappings()?.into_iter();
        Ok(mappings.map(|(mapping, names)| (GeometryVariable(mapping), names)).collect())
    }

    fn variable(&self, name: &str) -> Result<GeometryVariable> {
        Ok(GeometryVariable(self.0.variable(name)?))
    }
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct GeometryVariable(ncfeed::GeometryVariable);

#[pymethods]
impl GeometryVariable {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn attributes(&self) -> Vec<(String, Attribute)> {
        attributes(&self.0.attributes())
    }

    fn dimensions(&self) -> Vec<&str> {
        self.0.dimensions()
    }

    fn shape(&self) -> Vec<usize> {
        self.0.shape()
    }

    /// The bytes of the values, as `f64`.
    fn values<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyByteArray>> {
        let variable = self.0.clone();
        let values = wait::on_helper_thread(py, move |_| Ok(variable.values()?))?;
        Ok(PyByteArray::new_with(py, size_of_val(&values[..]), |bytes| {
            for (out, value) in bytes.as_chunks_mut().0.iter_mut().zip(&values) {
                *out = value.to_ne_bytes();
            }
            Ok(())
        })?)
    }

    fn has_steps(&self) -> bool {
        self.0.has_steps()
    }

    fn labels(&self, py: Python<'_>) -> Result<Option<Vec<String>>> {
        let variable = self.0.clone();
        wait::on_kept_thread(py, move |_| Ok(variable.labels()?))
    }

    fn bounds(&self) -> Option<Self> {
        self.0.bounds().map(Self)
    }

    fn formula_terms(&self) -> Result<Vec<(String, Self)>> {
        let terms = self.0.formula_terms()?.into_iter();
        Ok(terms.map(|(term, variable)| (term, Self(variable))).collect())
    }
}
