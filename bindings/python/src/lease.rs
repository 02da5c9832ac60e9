//! One lease, shared by a frame, its fields and every tensor that was made of them.

use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyCapsule};

use crate::errors::Result;
use crate::process::{self, Local};
use crate::series::{Attribute, Dimension, attributes};
use crate::{device, dlpack, wait};

/// Those that ended while one of their streams was being captured into a graph.
static POSTPONED: Mutex<Vec<Local<Held>>> = Mutex::new(Vec::new());

struct Held {
    lease: ncfeed::Lease,
    /// The objects that would destroy its streams. Dropped after it, and under the GIL by PyO3.
    stream_owners: Mutex<Vec<Py<PyAny>>>,
}

/// May be dropped on any thread, with or without the GIL.
pub struct Shared(Option<Local<Held>>);

impl Shared {
    fn held(&self) -> PyResult<&Held> {
        self.0.as_ref().expect("it is held until it is dropped").get()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let Some(held) = self.0.take() else { return };
        if process::is_exiting() {
            // Its streams, or all of CUDA, may be gone already.
            std::mem::forget(held);
        } else if is_captured(&held) {
            POSTPONED.lock().push(held);
        }
    }
}

fn is_captured(held: &Local<Held>) -> bool {
    held.own().is_some_and(|held| held.lease.is_captured())
}

pub fn end_postponed() {
    let ended: Vec<_> = POSTPONED.lock().extract_if(.., |held| !is_captured(held)).collect();
    drop(ended);
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Lease(Option<Arc<Shared>>);

impl Lease {
    pub fn new(lease: impl Into<ncfeed::Lease>) -> Self {
        let held = Held { lease: lease.into(), stream_owners: Mutex::default() };
        Self(Some(Arc::new(Shared(Some(Local::new(held))))))
    }

    fn shared(&self) -> &Arc<Shared> {
        self.0.as_ref().expect("it is shared until it is dropped")
    }

    fn lease(&self) -> PyResult<&ncfeed::Lease> {
        Ok(&self.shared().held()?.lease)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.lease().is_ok_and(ncfeed::Lease::has_unknown_stream) && !process::is_exiting() {
            let shared = self.0.take();
            Python::try_attach(|py| py.detach(|| drop(shared)));
        }
    }
}

#[pymethods]
impl Lease {
    /// The number of its GPU, if it is on one.
    fn ordinal(&self) -> Result<Option<u32>> {
        Ok(self.lease()?.device().ordinal())
    }

    /// The type and shape of an array, and whether it is static.
    fn describe(&self, index: usize) -> Result<(String, Vec<usize>, bool)> {
        let array = self.lease()?.array(index)?;
        Ok((array.dtype().to_string(), array.shape().into(), array.is_static()))
    }

    fn address(&self, index: usize) -> Result<usize> {
        Ok(self.lease()?.array(index)?.ptr().addr())
    }

    fn dimensions(&self, py: Python<'_>, index: usize) -> Result<Vec<Dimension>> {
        let dimensions = self.lease()?.array(index)?.dimensions();
        wait::call(py, || Ok(Dimension::all(&dimensions)?))
    }

    /// Those of each file that the array's steps lie in, unless they are the last one's.
    fn attributes(&self, index: usize) -> Result<Vec<Vec<(String, Attribute)>>> {
        let mut all = self.lease()?.attributes(index)?;
        all.dedup();
        Ok(all.iter().map(attributes).collect())
    }

    fn read<'py>(&self, py: Python<'py>, index: usize) -> Result<Bound<'py, PyByteArray>> {
        let array = self.lease()?.array(index)?;
        let read = |out: &mut [u8]| Ok(wait::call(py, || Ok(array.read(out)?))?);
        Ok(PyByteArray::new_with(py, array.bytes(), read)?)
    }

    fn copy(&self, py: Python<'_>, index: usize, device: &str) -> Result<Self> {
        let array = self.lease()?.array(index)?;
        wait::call(py, || Ok(Self::new(array.to_device(&device::open(device)?)?)))
    }

    #[pyo3(signature = (handle, owner))]
    fn record_stream(&self, handle: usize, owner: Option<Py<PyAny>>) -> Result<()> {
        let held = self.shared().held()?;
        // SAFETY: the stream lives as long as its owner, which is kept. For a bare handle the
        // caller vouches, as with every library that takes one.
        unsafe { held.lease.record_raw_stream(handle as *mut c_void) }?;
        let mut owners = held.stream_owners.lock();
        let owner = owner.filter(|owner| !owners.iter().any(|known| known.is(owner)));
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
        let tensor = dlpack::Export::new(&lease.array(index)?, lease.device(), self.shared());
        Ok(if is_versioned { tensor.versioned(py, is_copy) } else { tensor.unversioned(py) }?)
    }
}
