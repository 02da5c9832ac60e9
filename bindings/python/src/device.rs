//! Opens devices by name, and wraps `Cache`.

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::Result;
use crate::process::ProcessLocal;
use crate::wait;

/// Each GPU is opened once, so that all frames share its streams and can evict from its caches.
static GPUS: Mutex<Vec<ProcessLocal<ncfeed::Device>>> = Mutex::new(Vec::new());

pub fn open(name: &str) -> ncfeed::Result<ncfeed::Device> {
    let mut gpus = GPUS.lock();
    let full_name = if matches!(name, "auto" | "cuda") { "cuda:0" } else { name };
    if let Some(gpu) =
        gpus.iter().filter_map(ProcessLocal::try_get).find(|gpu| gpu.to_string() == full_name)
    {
        return Ok(gpu.clone());
    }
    let device: ncfeed::Device = name.parse()?;
    if !device.is_host() {
        gpus.push(ProcessLocal::new(device.clone()));
    }
    Ok(device)
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Cache(pub ProcessLocal<ncfeed::Cache>);

#[pymethods]
impl Cache {
    #[new]
    fn new(py: Python<'_>, device: String, capacity: usize) -> Result<Self> {
        wait::on_helper_thread(py, move |_| {
            Ok(Self(ProcessLocal::new(ncfeed::Cache::new(&open(&device)?, capacity))))
        })
    }

    fn device(&self) -> Result<String> {
        Ok(self.0.get()?.device().to_string())
    }

    fn capacity(&self) -> Result<usize> {
        Ok(self.0.get()?.capacity())
    }

    fn resident_bytes(&self) -> Result<usize> {
        Ok(self.0.get()?.resident_bytes())
    }

    fn hits(&self) -> Result<u64> {
        Ok(self.0.get()?.hits())
    }

    fn misses(&self) -> Result<u64> {
        Ok(self.0.get()?.misses())
    }

    fn clear(&self, py: Python<'_>) -> Result<()> {
        wait::without_gil(py, || Ok(self.0.get().map(ncfeed::Cache::clear)?))
    }
}
