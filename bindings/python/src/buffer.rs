//! `GpuBuffer` and its tickets.

use std::time::Duration;

use ncfeed::{DataHandle, Error};
use pyo3::exceptions::PyTimeoutError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::closable::Closable;
use crate::errors::Result;
use crate::frames::EngineArguments;
use crate::lease::Lease;
use crate::process::ProcessLocal;
use crate::series::{Series, Steps};
use crate::{device, metrics, options, wait};

/// The arguments of the Python class `DataHandle`.
#[derive(IntoPyObject)]
struct Handle {
    lease: Lease,
    slot: usize,
    steps: Vec<usize>,
}

impl Handle {
    fn new(handle: DataHandle) -> Self {
        Self { slot: handle.slot(), steps: handle.steps().collect(), lease: Lease::new(handle) }
    }
}

/// Without a timeout, waits only for the load, since the caller may hold the lease that blocks it.
/// With a timeout, also waits for leases to end.
fn wait_for_handle(
    py: Python<'_>,
    timeout: Option<f64>,
    wait_for_load: impl Fn(Duration) -> Result<Option<DataHandle>> + Sync,
    wait_for_load_and_leases: impl Fn(Duration) -> Result<Option<DataHandle>> + Sync,
) -> Result<Handle> {
    let Some(seconds) = timeout else {
        return wait::poll_until_ready(py, &wait_for_load).map(Handle::new);
    };
    let handle = wait::poll(py, Some(wait::duration(seconds)?), |interval, _| {
        wait_for_load_and_leases(interval)
    })?;
    let timed_out = || PyTimeoutError::new_err(format!("the slot was not ready after {seconds} s"));
    Ok(Handle::new(handle.ok_or_else(timed_out)?))
}

fn timeout_to_none(outcome: ncfeed::Result<DataHandle>) -> ncfeed::Result<Option<DataHandle>> {
    match outcome {
        Err(Error::Timeout { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct GpuBuffer(Closable<ncfeed::GpuBuffer>);

#[pymethods]
impl GpuBuffer {
    #[new]
    fn new(py: Python<'_>, series: &Series, options: EngineArguments<'_>) -> Result<Self> {
        let (channels, device, keywords) = options;
        let builder = options::buffer(&series.0, &channels, &keywords)?;
        let built = wait::on_helper_thread(py, move |_| {
            Ok(builder.device(device::open(&device)?).build()?)
        });
        Closable::new(built?).map(Self)
    }

    fn load_file(&self, py: Python<'_>, file: usize, slot: usize) -> Result<Ticket> {
        self.0.call(py, |buffer| buffer.load_file(file, slot)).map(ProcessLocal::new).map(Ticket)
    }

    fn load_steps(&self, py: Python<'_>, steps: Bound<'_, PyAny>, slot: usize) -> Result<Ticket> {
        let steps = options::span(&steps)?;
        self.0.call(py, |buffer| buffer.load_steps(steps, slot)).map(ProcessLocal::new).map(Ticket)
    }

    #[pyo3(signature = (slot, timeout))]
    fn handle(&self, py: Python<'_>, slot: usize, timeout: Option<f64>) -> Result<Handle> {
        let shared_ref = self.0.shared_ref()?;
        wait_for_handle(
            py,
            timeout,
            |interval| shared_ref.with(|buffer| buffer.try_handle_for(slot, interval)),
            |interval| {
                shared_ref.with(|buffer| timeout_to_none(buffer.handle_timeout(slot, interval)))
            },
        )
    }

    fn try_handle(&self, py: Python<'_>, slot: usize) -> Result<Option<Handle>> {
        Ok(self.0.call(py, |buffer| buffer.try_handle(slot))?.map(Handle::new))
    }

    /// The number of steps in a file, and the bytes that they take in a slot.
    fn size(&self, py: Python<'_>, file: usize) -> Result<(usize, usize)> {
        self.0.call(py, |buffer| buffer.size(file).map(|size| (size.steps(), size.total_bytes())))
    }

    fn axis(&self, py: Python<'_>, file: usize, name: String) -> Result<Vec<f64>> {
        let shared_ref = self.0.shared_ref()?;
        wait::on_helper_thread(py, move |_| {
            shared_ref.with(|buffer| Ok(buffer.axis(file, &name)?.values().to_vec()))
        })
    }

    /// The number of slots, and the capacity of each in steps.
    fn slots(&self, py: Python<'_>) -> Result<(usize, usize)> {
        self.0.call(py, |buffer| Ok((buffer.slots(), buffer.slot_steps())))
    }

    fn device(&self, py: Python<'_>) -> Result<String> {
        self.0.call(py, |buffer| Ok(buffer.device().to_string()))
    }

    fn threads(&self, py: Python<'_>) -> Result<usize> {
        self.0.call(py, |buffer| Ok(buffer.threads()))
    }

    fn steps(&self, py: Python<'_>) -> Result<Steps> {
        self.0.call(py, |buffer| Ok(Steps(buffer.steps().clone())))
    }

    fn metrics<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
        Ok(metrics::fields(py, &self.0.call(py, |buffer| Ok(buffer.metrics()))?)?)
    }

    fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        self.0.close(py)
    }
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Ticket(ProcessLocal<ncfeed::Ticket>);

#[pymethods]
impl Ticket {
    #[pyo3(signature = (timeout))]
    fn handle(&self, py: Python<'_>, timeout: Option<f64>) -> Result<Handle> {
        let ticket = self.0.get()?;
        wait_for_handle(
            py,
            timeout,
            |interval| Ok(ticket.try_handle_for(interval)?),
            |interval| Ok(timeout_to_none(ticket.handle_timeout(interval))?),
        )
    }

    fn try_handle(&self, py: Python<'_>) -> Result<Option<Handle>> {
        let ticket = self.0.get()?;
        Ok(wait::without_gil(py, || Ok(ticket.try_handle()?))?.map(Handle::new))
    }

    fn cancel(&self) -> Result<()> {
        Ok(self.0.get().map(ncfeed::Ticket::cancel)?)
    }
}
