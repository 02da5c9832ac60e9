//! `Reducer`.

use ncfeed::{Field, ops};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::Result;
use crate::lease::Lease;
use crate::process::{self, ProcessLocal};
use crate::wait;

/// Empty until the first field, whose device gives the stream.
#[pyclass(frozen, module = "ncfeed._core")]
pub struct Reducer(ProcessLocal<Mutex<Option<ops::Reducer>>>);

impl Reducer {
    fn launch(
        &self,
        py: Python<'_>,
        (lease, index): (&Lease, usize),
        start: impl FnOnce(&mut ops::Reducer, &Field<'_>) -> ncfeed::Result<()> + Send,
    ) -> Result<()> {
        let reducer = self.0.get()?;
        wait::without_gil(py, || {
            lease.with_field(index, |field| {
                let mut reducer = reducer.lock();
                let reducer = match &mut *reducer {
                    Some(reducer) => reducer,
                    none => none.insert(ops::Reducer::new(field.device().stream()?)),
                };
                start(reducer, field)
            })
        })
    }

    fn results<T: Send>(
        &self,
        py: Python<'_>,
        take: fn(&mut ops::Reducer) -> ncfeed::Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let reducer = self.0.get()?;
        wait::without_gil(py, || Ok(reducer.lock().as_mut().map_or(Ok(Vec::new()), take)?))
    }
}

impl Drop for Reducer {
    fn drop(&mut self) {
        if let Some(reducer) = self.0.try_get().filter(|_| process::is_exiting()) {
            // CUDA may have been shut down already.
            std::mem::forget(reducer.lock().take());
        }
    }
}

#[pymethods]
impl Reducer {
    #[new]
    fn new() -> Self {
        Self(ProcessLocal::new(Mutex::default()))
    }

    fn start(&self, py: Python<'_>, lease: &Lease, index: usize) -> Result<()> {
        self.launch(py, (lease, index), ops::Reducer::start)
    }

    fn start_histogram(
        &self,
        py: Python<'_>,
        lease: &Lease,
        index: usize,
        low: f64,
        high: f64,
        bins: usize,
    ) -> Result<()> {
        self.launch(py, (lease, index), |reducer, field| {
            reducer.start_histogram(field, low..=high, bins)
        })
    }

    fn summaries(&self, py: Python<'_>, waits: bool) -> Result<Vec<Summary>> {
        let take = if waits { ops::Reducer::finish } else { ops::Reducer::poll };
        let convert = |summary: ops::Summary| Summary {
            min: summary.min(),
            max: summary.max(),
            mean: summary.mean(),
            sum: summary.sum(),
            missing: summary.missing(),
        };
        Ok(self.results(py, take)?.into_iter().map(convert).collect())
    }

    fn histograms(&self, py: Python<'_>, waits: bool) -> Result<Vec<Histogram>> {
        let take =
            if waits { ops::Reducer::finish_histograms } else { ops::Reducer::poll_histograms };
        let convert = |histogram: ops::Histogram| Histogram {
            range: histogram.range().into_inner(),
            counts: histogram.counts().into(),
            below: histogram.below(),
            above: histogram.above(),
            missing: histogram.missing(),
        };
        Ok(self.results(py, take)?.into_iter().map(convert).collect())
    }
}

/// The fields of the Python class `Summary`.
#[derive(IntoPyObject)]
struct Summary {
    min: Option<f64>,
    max: Option<f64>,
    mean: Option<f64>,
    sum: f64,
    missing: u64,
}

/// The fields of the Python class `Histogram`.
#[derive(IntoPyObject)]
struct Histogram {
    range: (f64, f64),
    counts: Vec<u64>,
    below: u64,
    above: u64,
    missing: u64,
}
