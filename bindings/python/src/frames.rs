//! `Frames`, `Batches` and the pass for statistics. Locks are taken only with the GIL released, and are
//! never held during a check for signals, so a signal handler may ask for the position.

use std::ffi::c_void;
use std::task::Poll;

use ncfeed::{Error, FramesBuilder, Offset, Stream};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::batch::{BatchSamples, StackDescription};
use crate::closable::Closable;
use crate::errors::Result;
use crate::lease::Lease;
use crate::options::{self, ChannelArguments, Keywords, StackArguments};
use crate::series::{Dimension, Series, Skipped, Steps};
use crate::statistics::Statistics;
use crate::{device, metrics, wait};

fn start<T: Send + 'static>(
    series: &Series,
    (channels, device, keywords): EngineArguments<'_>,
    build: impl FnOnce(FramesBuilder) -> ncfeed::Result<T> + Send + 'static,
) -> Result<Closable<Mutex<T>>> {
    let builder = options::frames(&series.0, &channels, &keywords)?;
    let built = wait::on_helper_thread(keywords.py(), move |_| {
        Ok(build(builder.device(device::open(&device)?))?)
    });
    Closable::new(Mutex::new(built?))
}

/// Makes one pass over frames, which Ctrl-C stops.
#[pyfunction]
pub fn compute_statistics(
    series: &Series,
    options: EngineArguments<'_>,
    tendency: Option<&str>,
    weights: Option<String>,
) -> Result<Statistics> {
    let (channels, device, keywords) = options;
    let frames = options::frames(&series.0, &channels, &keywords)?;
    let tendency: Option<Offset> = tendency.map(str::parse).transpose()?;
    wait::on_helper_thread(keywords.py(), move |is_abandoned| {
        let mut builder = frames.device(device::open(&device)?).statistics();
        if let Some(offset) = tendency {
            builder = builder.tendency(offset);
        }
        if let Some(weights) = weights {
            builder = builder.weights(weights.as_str());
        }
        Ok(Statistics(builder.cancel_on(is_abandoned).compute()?))
    })
}

/// The channels, the device and all other keywords.
pub type EngineArguments<'py> = (Vec<ChannelArguments<'py>>, String, Keywords<'py>);

/// How far iteration has got in the current epoch.
#[derive(IntoPyObject)]
struct Progress {
    epoch: u64,
    windows_done: usize,
    windows_left: usize,
}

/// Defines the methods that `Frames` and `Batches` share, plus the class's `$specific` ones.
/// The class wraps an `ncfeed::$engine`, and `$frames` returns the `ncfeed::Frames` inside that.
macro_rules! iterator_methods {
    ($class:ident, $engine:ident, $frames:expr, $($specific:tt)+) => {
        impl $class {
            fn with_frames<T: Send>(
                &self,
                py: Python<'_>,
                query: impl FnOnce(&ncfeed::Frames) -> T + Send,
            ) -> Result<T> {
                let frames: fn(&ncfeed::$engine) -> &ncfeed::Frames = $frames;
                self.0.call(py, |iterator| Ok(query(frames(&iterator.lock()))))
            }
        }

        #[pymethods]
        impl $class {
            $($specific)+

            fn epoch_len(&self, py: Python<'_>) -> Result<usize> {
                self.0.call(py, |iterator| Ok(iterator.lock().epoch_len()))
            }

            fn set_epoch(&self, py: Python<'_>, epoch: u64) -> Result<()> {
                self.0.call(py, |iterator| iterator.lock().set_epoch(epoch))
            }

            fn position(&self, py: Python<'_>) -> Result<String> {
                self.with_frames(py, |frames| frames.current_position().to_string())
            }

            fn progress(&self, py: Python<'_>) -> Result<Progress> {
                self.with_frames(py, |frames| Progress {
                    epoch: frames.epoch(),
                    windows_done: frames.epoch_len().saturating_sub(frames.windows_left()),
                    windows_left: frames.windows_left(),
                })
            }

            fn resume(&self, py: Python<'_>, position: &str) -> Result<()> {
                self.0.call(py, |iterator| iterator.lock().resume(&position.parse()?))
            }

            fn steps(&self, py: Python<'_>) -> Result<Steps> {
                self.with_frames(py, |frames| Steps(frames.steps().clone()))
            }

            fn dimensions(&self, py: Python<'_>, name: &str) -> Result<Vec<Dimension>> {
                let dimensions = self.with_frames(py, |frames| frames.dimensions(name))??;
                wait::without_gil(py, || Ok(Dimension::all(&dimensions)?))
            }

            fn device(&self, py: Python<'_>) -> Result<String> {
                self.with_frames(py, |frames| frames.device().to_string())
            }

            fn threads(&self, py: Python<'_>) -> Result<usize> {
                self.with_frames(py, ncfeed::Frames::threads)
            }

            fn decodes_per_chunk(&self, py: Python<'_>) -> Result<f64> {
                self.with_frames(py, ncfeed::Frames::decodes_per_chunk)
            }

            fn skipped(&self, py: Python<'_>) -> Result<Vec<Skipped>> {
                self.with_frames(py, |frames| frames.skipped().iter().map(Skipped::new).collect())
            }

            fn metrics<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
                Ok(metrics::fields(py, &self.with_frames(py, ncfeed::Frames::metrics)?)?)
            }

            fn is_closed(&self) -> bool {
                self.0.is_closed()
            }

            fn close(&self, py: Python<'_>) -> Result<()> {
                self.0.close(py)
            }
        }
    };
}

/// Converts a poll result: `None` while pending, and `Some(None)` at the end.
fn poll_to_option<T>(
    outcome: Poll<Option<ncfeed::Result<T>>>,
) -> ncfeed::Result<Option<Option<T>>> {
    match outcome {
        Poll::Ready(item) => item.transpose().map(Some),
        Poll::Pending => Ok(None),
    }
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Frames(Closable<Mutex<ncfeed::Frames>>);

/// The arguments of the Python class `Frame`.
#[derive(IntoPyObject)]
struct Frame {
    lease: Lease,
    step: usize,
    epoch: u64,
}

impl Frame {
    fn from_window(window: ncfeed::Window) -> Vec<Self> {
        let new = |frame: &ncfeed::Frame| Self {
            lease: Lease::new(frame.clone()),
            step: frame.step(),
            epoch: window.epoch(),
        };
        window.iter().map(new).collect()
    }
}

/// The arguments of the Python class `Run`.
#[derive(IntoPyObject)]
struct Run {
    lease: Lease,
    steps: Vec<usize>,
    epoch: u64,
}

impl Run {
    fn new(run: ncfeed::Run) -> Self {
        Self { steps: run.steps().to_vec(), epoch: run.epoch(), lease: Lease::new(run) }
    }
}

iterator_methods! {
    Frames, Frames, |frames| frames,

    #[new]
    fn new(series: &Series, options: EngineArguments<'_>) -> Result<Self> {
        start(series, options, FramesBuilder::build).map(Self)
    }

    /// The frames of the next window. Empty at the end, and `None` after the timeout.
    #[pyo3(signature = (timeout))]
    fn next(&self, py: Python<'_>, timeout: Option<f64>) -> Result<Option<Vec<Frame>>> {
        let shared_ref = self.0.shared_ref()?;
        let timeout = timeout.map(wait::duration).transpose()?;
        let window = wait::poll(py, timeout, |interval, is_last_attempt| {
            // Only a wait with a timeout may give the window of an earlier seek.
            let poll = if timeout.is_some() { ncfeed::Frames::poll_for } else { ncfeed::Frames::next_for };
            shared_ref.with(|frames| match poll_to_option(poll(&mut frames.lock(), interval)) {
                // Another thread may still drop the frames that it holds.
                Err(Error::AllHeld { .. }) if timeout.is_some() && !is_last_attempt => Ok(None),
                outcome => outcome,
            })
        })?;
        Ok(window.map(|window| window.map(Frame::from_window).unwrap_or_default()))
    }

    /// The next run, or `None` at the end.
    #[pyo3(signature = (max_frames))]
    fn next_run(&self, py: Python<'_>, max_frames: Option<usize>) -> Result<Option<Run>> {
        let shared_ref = self.0.shared_ref()?;
        let max_frames = max_frames.unwrap_or(usize::MAX);
        let run = wait::poll_until_ready(py, |interval| {
            shared_ref.with(|frames| poll_to_option(frames.lock().next_run_for(max_frames, interval)))
        })?;
        Ok(run.map(Run::new))
    }

    fn switch(&self, py: Python<'_>, series: &Series, options: EngineArguments<'_>) -> Result<()> {
        let (channels, device, keywords) = options;
        let builder = options::frames(&series.0, &channels, &keywords)?;
        self.0.call(py, |frames| frames.lock().switch(builder.device(device::open(&device)?)))
    }

    fn seek(&self, py: Python<'_>, step: usize) -> Result<usize> {
        self.0.call(py, |frames| frames.lock().seek(step))
    }

    fn seek_time(&self, py: Python<'_>, time: &str) -> Result<usize> {
        self.0.call(py, |frames| frames.lock().seek_time(time.parse()?))
    }

    fn set_reverse(&self, py: Python<'_>, reverse: bool) -> Result<()> {
        self.0.call(py, |frames| frames.lock().set_reverse(reverse))
    }

    fn is_reversed(&self, py: Python<'_>) -> Result<bool> {
        self.with_frames(py, ncfeed::Frames::is_reversed)
    }
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Batches(Closable<Mutex<ncfeed::Samples>>);

iterator_methods! {
    Batches, Samples, ncfeed::Samples::frames,

    /// With no stacks, the channels of `options` are one stack, which has no name.
    #[new]
    fn new(
        series: &Series,
        options: EngineArguments<'_>,
        size: usize,
        stacks: Vec<(String, StackArguments<'_>)>,
    ) -> Result<Self> {
        let stacks = options::stacks(&stacks)?;
        let build = move |builder: FramesBuilder| match stacks.is_empty() {
            true => builder.batches(size).map(Into::into),
            false => builder.samples(stacks, size),
        };
        start(series, options, build).map(Self)
    }

    fn stacks(&self, py: Python<'_>) -> Result<Vec<StackDescription>> {
        self.0.call(py, |samples| {
            let samples = samples.lock();
            samples.layouts().iter().map(|info| StackDescription::new(info, samples.capacity())).collect()
        })
    }

    /// The next batch of each stack, or `None` at the end.
    fn next(&self, py: Python<'_>) -> Result<Option<Vec<(Lease, BatchSamples)>>> {
        let shared_ref = self.0.shared_ref()?;
        let sample = wait::poll_until_ready(py, |interval| {
            shared_ref.with(|samples| poll_to_option(samples.lock().poll_for(interval)))
        })?;
        let lease = |batch: ncfeed::Batch| {
            let samples = BatchSamples::new(batch.info());
            (Lease::new(batch), samples)
        };
        Ok(sample.map(|sample| sample.into_batches().into_iter().map(lease).collect()))
    }

    /// Writes the next batch of `epoch` to the addresses of one full batch for each stack, which the
    /// caller vouches for. On a GPU the kernels are queued on `stream`. `None` is the end of the epoch.
    #[pyo3(signature = (addresses, stream, epoch))]
    fn next_into(
        &self,
        py: Python<'_>,
        addresses: Vec<usize>,
        stream: Option<usize>,
        epoch: u64,
    ) -> Result<Option<Vec<BatchSamples>>> {
        let shared_ref = self.0.shared_ref()?;
        let mut is_first_attempt = true;
        let infos = wait::poll_until_ready(py, |interval| {
            shared_ref.with(|samples| {
                let mut samples = samples.lock();
                // An interrupted call may have left half a batch in memory that has been reused since.
                if std::mem::take(&mut is_first_attempt) {
                    samples.abandon_batch();
                }
                let targets: Vec<_> = addresses.iter().map(|&address| address as *mut c_void).collect();
                let device = samples.frames().device();
                // SAFETY: the caller keeps its stream alive during this call.
                let stream = stream.map(|handle| unsafe { Stream::from_raw(device, handle as *mut c_void) });
                let stream = stream.transpose()?;
                // SAFETY: the caller vouches for the addresses.
                poll_to_option(unsafe { samples.poll_into(&targets, stream.as_ref(), epoch, interval) })
            })
        })?;
        Ok(infos.map(|infos| infos.iter().map(BatchSamples::new).collect()))
    }
}
