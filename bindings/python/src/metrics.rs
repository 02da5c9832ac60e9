//! The engine's metrics, as the fields of `ncfeed.Metrics`.

use pyo3::prelude::*;
use pyo3::types::PyDict;

pub fn fields<'py>(py: Python<'py>, metrics: &ncfeed::Metrics) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    macro_rules! copy {
        ($convert:expr; $($name:ident)+) => {
            $(fields.set_item(stringify!($name), $convert(metrics.$name()))?;)+
        };
    }
    copy!(u64::from; loads bytes_delivered bytes_cached bytes_read bytes_inflated bytes_uploaded
        chunks_decoded chunks_on_device library_opens pinned_bytes device_bytes);
    copy!(|time: std::time::Duration| time.as_secs_f64(); planning reading inflating
        inflating_on_device awaiting_staging launching uploading decoding awaiting_kernels stacking
        blocked);
    fields.set_item("limit", metrics.limit().map(|stage| stage.to_string()))?;
    fields.set_item("summary", metrics.to_string())?;
    Ok(fields)
}
