//! The lease that a frame, its fields and every tensor exported from them share.

use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyCapsule};

use crate::errors::Result;
use crate::geometry::Geometry;
use crate::process::{self, ProcessLocal};
use crate::series::{Attribute, Dimension, attributes};
use crate::{device, dlpack, wait};

/// Leases that were released while one of their streams was being captured into a graph. They are
/// dropped by a later call, once the capture has ended.
static DEFERRED_LEASES: Mutex<Vec<ProcessLocal<LeaseState>>> = Mutex::new(Vec::new());

struct LeaseState {
    lease: ncfeed::Lease,
    /// The Python objects that own the recorded streams, kept so that the streams outlive the
    /// lease. PyO3 drops them under the GIL.
    stream_owners: Mutex<Vec<Py<PyAny>>>,
}

/// The fields of the Python class `Quantisation`, in order.
type Quantisation = (f64, f64, u16, f64, f64, f64);

/// Shared by a [`Lease`] and its DLPack tensors. May be dropped on any thread, with or without the
/// GIL.
pub struct SharedLease(Option<ProcessLocal<LeaseState>>);

impl SharedLease {
    fn state(&self) -> PyResult<&LeaseState> {
        self.0.as_ref().expect("the state is taken only in drop").get()
    }
}

impl Drop for SharedLease {
    fn drop(&mut self) {
        let Some(state) = self.0.take() else { return };
        if process::is_exiting() {
            // The recorded streams, or CUDA itself, may have been destroyed already.
            std::mem::forget(state);
        } else if is_captured(&state) {
            DEFERRED_LEASES.lock().push(state);
        }
    }
}

fn is_captured(state: &ProcessLocal<LeaseState>) -> bool {
    state.try_get().is_some_and(|state| state.lease.is_captured())
}

pub fn drop_deferred_leases() {
    let droppable: Vec<_> =
        DEFERRED_LEASES.lock().extract_if(.., |state| !is_captured(state)).collect();
    drop(droppable);
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Lease(Option<Arc<SharedLease>>);

impl Lease {
    pub fn new(lease: impl Into<ncfeed::Lease>) -> Self {
        let state = LeaseState { lease: lease.into(), stream_owners: Mutex::default() };
        Self(Some(Arc::new(SharedLease(Some(ProcessLocal::new(state))))))
    }

    fn shared(&self) -> &Arc<SharedLease> {
        self.0.as_ref().expect("the lease is taken only in drop")
    }

    fn lease(&self) -> PyResult<&ncfeed::Lease> {
        Ok(&self.shared().state()?.lease)
    }

    pub fn with_field<T>(
        &self,
        index: usize,
        work: impl FnOnce(&ncfeed::Field<'_>) -> ncfeed::Result<T>,
    ) -> Result<T> {
        let array = self.lease()?.array(index)?;
        let no_field = || ncfeed::Error::InvalidArgument("a batch or a copy is no field".into());
        Ok(work(array.field().ok_or_else(no_field)?)?)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.lease().is_ok_and(ncfeed::Lease::has_unknown_stream) && !process::is_exiting() {
            // The drop may wait until the device is idle, so release the GIL.
            let shared = self.0.take();
            Python::try_attach(|py| py.detach(|| drop(shared)));
        }
    }
}

#[pymethods]
impl Lease {
    /// The GPU's ordinal, or `None` on the host.
    fn ordinal(&self) -> Result<Option<u32>> {
        Ok(self.lease()?.device().ordinal())
    }

    fn dtype(&self, index: usize) -> Result<String> {
        Ok(self.lease()?.array(index)?.dtype().to_string())
    }

    fn shape(&self, index: usize) -> Result<Vec<usize>> {
        Ok(self.lease()?.array(index)?.shape().into())
    }

    fn is_static(&self, index: usize) -> Result<bool> {
        Ok(self.lease()?.array(index)?.is_static())
    }

    fn quantisation(&self, index: usize) -> Result<Option<Quantisation>> {
        Ok(self.with_field(index, |field| Ok(field.quantisation()))?.map(|codes| {
            let [scale, offset] = [codes.sampler_scale(), codes.sampler_offset()];
            (codes.low(), codes.high(), codes.max_code(), codes.spacing(), scale, offset)
        }))
    }

    fn geometry(&self, index: usize) -> Result<Option<Geometry>> {
        self.with_field(index, |field| Ok(field.geometry().map(Geometry)))
    }

    fn geometries(&self, index: usize) -> Result<Vec<Geometry>> {
        Ok(self.lease()?.geometries(index)?.into_iter().map(Geometry).collect())
    }

    fn address(&self, index: usize) -> Result<usize> {
        Ok(self.lease()?.array(index)?.ptr().addr())
    }

    fn dimensions(&self, py: Python<'_>, index: usize) -> Result<Vec<Dimension>> {
        let dimensions = self.lease()?.array(index)?.dimensions();
        wait::without_gil(py, || Ok(Dimension::all(&dimensions)?))
    }

    /// The variable's attributes in each file that holds one of the array's steps. Consecutive
    /// equal sets are listed once.
    fn attributes(&self, index: usize) -> Result<Vec<Vec<(String, Attribute)>>> {
        let mut per_file = self.lease()?.attributes(index)?;
        per_file.dedup();
        Ok(per_file.iter().map(attributes).collect())
    }

    fn read<'py>(&self, py: Python<'py>, index: usize) -> Result<Bound<'py, PyByteArray>> {
        let array = self.lease()?.array(index)?;
        let read = |out: &mut [u8]| Ok(wait::without_gil(py, || Ok(array.read(out)?))?);
        Ok(PyByteArray::new_with(py, array.bytes(), read)?)
    }

    fn copy(&self, py: Python<'_>, index: usize, device: &str) -> Result<Self> {
        let array = self.lease()?.array(index)?;
        wait::without_gil(py, || Ok(Self::new(array.to_device(&device::open(device)?)?)))
    }

    #[pyo3(signature = (handle, owner))]
    fn record_stream(&self, handle: usize, owner: Option<Py<PyAny>>) -> Result<()> {
        let state = self.shared().state()?;
        // SAFETY: the stream lives as long as its owner, which is kept below. A bare handle must be
        // kept valid by the caller, as with every library that takes one.
        unsafe { state.lease.record_raw_stream(handle as *mut c_void) }?;
        let mut owners = state.stream_owners.lock();
        let owner = owner.filter(|owner| !owners.iter().any(|kept| kept.is(owner)));
        owners.extend(owner);
        Ok(())
    }

    fn record_unknown_stream(&self) -> Result<()> {
        Ok(self.lease().map(ncfeed::Lease::record_unknown_stream)?)
    }

    fn capsule<'py>(
        &self,
        py: Python<'py>,
        index: usize,
        is_versioned: bool,
        is_copy: bool,
    ) -> Result<Bound<'py, PyCapsule>> {
        let lease = self.lease()?;
        let tensor =
            dlpack::ExportedTensor::new(&lease.array(index)?, lease.device(), self.shared());
        Ok(if is_versioned { tensor.versioned(py, is_copy) } else { tensor.unversioned(py) }?)
    }
}
