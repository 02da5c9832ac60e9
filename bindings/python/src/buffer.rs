//! `GpuBuffer` and its tickets.

use std::time::Duration;

use ncfeed::{DataHandle, Error};
use pyo3::exceptions::PyTimeoutError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::closable::Closable;
use crate::errors::Result;
use crate::frames::Options;
use crate::lease::Lease;
use crate::process::Local;
use crate::series::{Series, Steps};
use crate::{device, metrics, options, wait};

/// The lease, the slot, and the steps that it holds.
type Handle = (Lease, usize, Vec<usize>);

fn lend(handle: DataHandle) -> Handle {
    let (slot, steps) = (handle.slot(), handle.steps().collect());
    (Lease::new(handle), slot, steps)
}

/// Without a timeout it waits for the load alone, and with one for leases too.
fn wait_for_handle(
    py: Python<'_>,
    timeout: Option<f64>,
    for_load: impl Fn(Duration) -> Result<Option<DataHandle>> + Sync,
    for_leases: impl Fn(Duration) -> Result<Option<DataHandle>> + Sync,
) -> Result<Handle> {
    let Some(seconds) = timeout else { return wait::until(py, &for_load).map(lend) };
    let handle = wait::poll(py, Some(wait::duration(seconds)?), |slice, _| for_leases(slice))?;
    let late = || PyTimeoutError::new_err(format!("the slot was not ready after {seconds} s"));
    Ok(lend(handle.ok_or_else(late)?))
}

fn unless_late(outcome: ncfeed::Result<DataHandle>) -> ncfeed::Result<Option<DataHandle>> {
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
    fn new(py: Python<'_>, series: &Series, options: Options<'_>) -> Result<Self> {
        let (channels, device, keywords) = options;
        let builder = options::buffer(&series.0, &channels, &keywords)?;
        let built = wait::aside(py, move |_| Ok(builder.device(device::open(&device)?).build()?));
        Closable::new(built?).map(Self)
    }

    fn load_file(&self, py: Python<'_>, file: usize, slot: usize) -> Result<Ticket> {
        self.0.call(py, |buffer| buffer.load_file(file, slot)).map(Local::new).map(Ticket)
    }

    fn load_steps(&self, py: Python<'_>, steps: Bound<'_, PyAny>, slot: usize) -> Result<Ticket> {
        let steps = options::span(&steps)?;
        self.0.call(py, |buffer| buffer.load_steps(steps, slot)).map(Local::new).map(Ticket)
    }

    #[pyo3(signature = (slot, timeout))]
    fn handle(&self, py: Python<'_>, slot: usize, timeout: Option<f64>) -> Result<Handle> {
        let opener = self.0.opener()?;
        wait_for_handle(
            py,
            timeout,
            |slice| opener.with(|buffer| buffer.try_handle_for(slot, slice)),
            |slice| opener.with(|buffer| unless_late(buffer.handle_timeout(slot, slice))),
        )
    }

    fn try_handle(&self, py: Python<'_>, slot: usize) -> Result<Option<Handle>> {
        Ok(self.0.call(py, |buffer| buffer.try_handle(slot))?.map(lend))
    }

    /// The steps of a file, and the bytes that they take of a slot.
    fn size(&self, py: Python<'_>, file: usize) -> Result<(usize, usize)> {
        self.0.call(py, |buffer| buffer.size(file).map(|size| (size.steps(), size.total_bytes())))
    }

    fn axis(&self, py: Python<'_>, file: usize, name: String) -> Result<Vec<f64>> {
        let opener = self.0.opener()?;
        wait::aside(py, move |_| opener.with(|own| Ok(own.axis(file, &name)?.values().to_vec())))
    }

    /// Their number, and the steps in each.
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
pub struct Ticket(Local<ncfeed::Ticket>);

#[pymethods]
impl Ticket {
    #[pyo3(signature = (timeout))]
    fn handle(&self, py: Python<'_>, timeout: Option<f64>) -> Result<Handle> {
        let ticket = self.0.get()?;
        wait_for_handle(
            py,
            timeout,
            |slice| Ok(ticket.try_handle_for(slice)?),
            |slice| Ok(unless_late(ticket.handle_timeout(slice))?),
        )
    }

    fn try_handle(&self, py: Python<'_>) -> Result<Option<Handle>> {
        let ticket = self.0.get()?;
        Ok(wait::call(py, || Ok(ticket.try_handle()?))?.map(lend))
    }

    fn cancel(&self) -> Result<()> {
        Ok(self.0.get().map(ncfeed::Ticket::cancel)?)
    }
}
