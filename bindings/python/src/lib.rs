//! `ncfeed._core`: thin wrappers around the Rust library (the engine). The Python package builds
//! its public API on them.
//!
//! Only threads that were called from Python ever take the GIL. So neither an engine thread nor a
//! tensor's deleter can deadlock with the interpreter, or use it after it has shut down.

mod batch;
mod buffer;
mod closable;
mod device;
mod dlpack;
mod errors;
mod frames;
mod geometry;
mod lease;
mod logs;
mod means;
mod metrics;
mod options;
mod process;
mod read;
mod reducer;
mod series;
mod statistics;
mod storage;
mod stored;
mod values;
mod wait;

#[pyo3::pymodule(name = "_core", gil_used = true)]
mod core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        buffer::{GpuBuffer, Ticket},
        device::Cache,
        frames::{Batches, Frames, compute_statistics},
        geometry::{Geometry, GeometryVariable},
        lease::Lease,
        means::compute_means,
        reducer::Reducer,
        series::{Series, Steps},
        statistics::Statistics,
        values::Values,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const HAS_CUDA: bool = cfg!(feature = "cuda");

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::logs::install();
        crate::process::watch_forks();
        let shut_down = wrap_pyfunction!(crate::closable::shut_down, module)?;
        module.py().import("atexit")?.call_method1("register", (shut_down,)).map(drop)
    }
}
