//! Devices by name, and the cache.

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::Result;
use crate::process::Local;
use crate::wait;

/// Each GPU is opened once, so that all frames share its streams and give way to its caches.
static GPUS: Mutex<Vec<Local<ncfeed::Device>>> = Mutex::new(Vec::new());

pub fn open(name: &str) -> ncfeed::Result<ncfeed::Device> {
    let mut gpus = GPUS.lock();
    let full_name = if matches!(name, "auto" | "cuda") { "cuda:0" } else { name };
    if let Some(gpu) = gpus.iter().filter_map(Local::own).find(|gpu| gpu.to_string() == full_name) {
        return Ok(gpu.clone());
    }
    let device: ncfeed::Device = name.parse()?;
    gpus.extend((!device.is_host()).then(|| Local::new(device.clone())));
    Ok(device)
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Cache(pub Local<ncfeed::Cache>);

#[pymethods]
impl Cache {
    #[new]
    fn new(py: Python<'_>, device: String, capacity: usize) -> Result<Self> {
        wait::aside(py, move |_| {
            Ok(Self(Local::new(ncfeed::Cache::new(&open(&device)?, capacity))))
        })
    }

    fn device(&self) -> Result<String> {
        Ok(self.0.get()?.device().to_string())
    }

    /// The capacity, the bytes held, the hits and the misses.
    fn counts(&self) -> Result<(usize, usize, u64, u64)> {
        let cache = self.0.get()?;
        Ok((cache.capacity(), cache.resident_bytes(), cache.hits(), cache.misses()))
    }

    fn clear(&self, py: Python<'_>) -> Result<()> {
        wait::call(py, || Ok(self.0.get().map(ncfeed::Cache::clear)?))
    }
}
