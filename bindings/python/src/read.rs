//! `Series.read`, and the `Values` that it gives.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::Result;
use crate::lease::Lease;
use crate::options::{self, ChannelArguments, Keywords};
use crate::{device, wait};

/// An array in host memory. NumPy takes it as writable bytes, and keeps it alive.
#[pyclass(frozen, module = "ncfeed._core")]
pub struct Values {
    values: ncfeed::Values,
    /// Only NumPy touches the elements, through this address.
    address: usize,
    byte_count: usize,
}

#[pymethods]
impl Values {
    fn dtype(&self) -> String {
        self.values.dtype().to_string()
    }

    fn shape(&self) -> &[usize] {
        self.values.shape()
    }

    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (self.byte_count,))?;
        let is_read_only = false;
        interface.set_item("data", (self.address, is_read_only))?;
        Ok(interface)
    }
}

pub fn into_host_memory(
    series: &ncfeed::Series,
    channel: &ChannelArguments<'_>,
    keywords: &Keywords<'_>,
) -> Result<Values> {
    let builder = options::read(series, channel, keywords)?;
    let mut values = wait::on_kept_thread(keywords.py(), |is_abandoned| {
        Ok(builder.cancel_on(is_abandoned).load()?)
    })?;
    let bytes = values.as_bytes_mut();
    Ok(Values { address: bytes.as_mut_ptr() as usize, byte_count: bytes.len(), values })
}

pub fn onto_device(
    series: &ncfeed::Series,
    channel: &ChannelArguments<'_>,
    keywords: &Keywords<'_>,
    device: String,
) -> Result<Lease> {
    let builder = options::read(series, channel, keywords)?;
    let lease = wait::on_kept_thread(keywords.py(), move |is_abandoned| {
        let device = device::open(&device)?;
        let on_host = ncfeed::Lease::from(builder.cancel_on(is_abandoned).load()?);
        Ok(if device.is_host() { on_host } else { on_host.array(0)?.to_device(&device)? })
    })?;
    Ok(Lease::new(lease))
}
