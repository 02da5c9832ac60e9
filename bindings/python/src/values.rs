//! `Values`: an array in host memory that NumPy takes with no copy.

use ncfeed::DType;
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// NumPy takes it as writable bytes, and keeps it alive.
#[pyclass(frozen, module = "ncfeed._core")]
pub struct Values {
    /// Holds the elements on the heap. Only NumPy touches them, through `address`.
    _owner: Box<dyn Send + Sync>,
    address: usize,
    dtype: DType,
    shape: Vec<usize>,
}

impl From<ncfeed::Values> for Values {
    fn from(mut values: ncfeed::Values) -> Self {
        let address = values.as_bytes_mut().as_mut_ptr() as usize;
        Self {
            address,
            dtype: values.dtype(),
            shape: values.shape().into(),
            _owner: Box::new(values),
        }
    }
}

impl From<Vec<f64>> for Values {
    fn from(mut values: Vec<f64>) -> Self {
        let address = values.as_mut_ptr() as usize;
        Self { address, dtype: DType::F64, shape: vec![values.len()], _owner: Box::new(values) }
    }
}

#[pymethods]
impl Values {
    fn dtype(&self) -> String {
        self.dtype.to_string()
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (self.shape.iter().product::<usize>() * self.dtype.size(),))?;
        let is_read_only = false;
        interface.set_item("data", (self.address, is_read_only))?;
        Ok(interface)
    }
}
