//! `Frames` and `Batches`. Their locks are taken only without the GIL, and never across a look for
//! signals, so a signal handler may ask for the position.

use std::task::Poll;

use ncfeed::{Error, FramesBuilder};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::closable::Closable;
use crate::errors::Result;
use crate::lease::Lease;
use crate::options::{self, ChannelSpec, Keywords};
use crate::series::{Dimension, Series, Skipped, Steps, skipped};
use crate::{device, metrics, wait};

fn start<T: Send + 'static>(
    series: &Series,
    (channels, device, keywords): Options<'_>,
    build: impl FnOnce(FramesBuilder) -> ncfeed::Result<T> + Send + 'static,
) -> Result<Closable<Mutex<T>>> {
    let builder = options::frames(&series.0, &channels, &keywords)?;
    let built =
        wait::aside(keywords.py(), move |_| Ok(build(builder.device(device::open(&device)?))?));
    Closable::new(Mutex::new(built?))
}

/// The channels, the device and all other keywords.
pub type Options<'py> = (Vec<ChannelSpec<'py>>, String, Keywords<'py>);

/// The methods that both have, and then those of their own. `$frames` gets at the `ncfeed::Frames`.
macro_rules! methods {
    ($class:ident, $frames:expr, $($own:tt)+) => {
        impl $class {
            fn ask<T: Send>(
                &self,
                py: Python<'_>,
                question: impl FnOnce(&ncfeed::Frames) -> T + Send,
            ) -> Result<T> {
                let frames: fn(&ncfeed::$class) -> &ncfeed::Frames = $frames;
                self.0.call(py, |own| Ok(question(frames(&own.lock()))))
            }
        }

        #[pymethods]
        impl $class {
            $($own)+

            fn epoch_len(&self, py: Python<'_>) -> Result<usize> {
                self.0.call(py, |own| Ok(own.lock().epoch_len()))
            }

            fn set_epoch(&self, py: Python<'_>, epoch: u64) -> Result<()> {
                self.0.call(py, |own| own.lock().set_epoch(epoch))
            }

            fn position(&self, py: Python<'_>) -> Result<String> {
                self.ask(py, |frames| frames.current_position().to_string())
            }

            /// The epoch, and how many of its windows are passed and left.
            fn progress(&self, py: Python<'_>) -> Result<(u64, usize, usize)> {
                let (position, len) = self.ask(py, |own| (own.current_position(), own.epoch_len()))?;
                Ok((position.epoch(), position.passed(), len - position.passed()))
            }

            fn resume(&self, py: Python<'_>, position: &str) -> Result<()> {
                self.0.call(py, |own| own.lock().resume(&position.parse()?))
            }

            fn steps(&self, py: Python<'_>) -> Result<Steps> {
                self.ask(py, |frames| Steps(frames.steps().clone()))
            }

            fn dimensions(&self, py: Python<'_>, name: &str) -> Result<Vec<Dimension>> {
                let dimensions = self.ask(py, |frames| frames.dimensions(name))??;
                wait::call(py, || Ok(Dimension::all(&dimensions)?))
            }

            fn device(&self, py: Python<'_>) -> Result<String> {
                self.ask(py, |frames| frames.device().to_string())
            }

            fn threads(&self, py: Python<'_>) -> Result<usize> {
                self.ask(py, ncfeed::Frames::threads)
            }

            fn decodes_per_chunk(&self, py: Python<'_>) -> Result<f64> {
                self.ask(py, ncfeed::Frames::decodes_per_chunk)
            }

            fn skipped(&self, py: Python<'_>) -> Result<Vec<Skipped>> {
                self.ask(py, |frames| frames.skipped().iter().map(skipped).collect())
            }

            fn metrics<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
                Ok(metrics::fields(py, &self.ask(py, ncfeed::Frames::metrics)?)?)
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

/// `None` while it is pending, and `Some(None)` at the end.
fn if_ready<T>(outcome: Poll<Option<ncfeed::Result<T>>>) -> ncfeed::Result<Option<Option<T>>> {
    match outcome {
        Poll::Ready(item) => item.transpose().map(Some),
        Poll::Pending => Ok(None),
    }
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Frames(Closable<Mutex<ncfeed::Frames>>);

methods! {
    Frames, |frames| frames,

    #[new]
    fn new(series: &Series, options: Options<'_>) -> Result<Self> {
        start(series, options, FramesBuilder::build).map(Self)
    }

    /// The lease, step and epoch of each frame: none at the end, and `None` after the timeout.
    #[pyo3(signature = (timeout))]
    fn next(&self, py: Python<'_>, timeout: Option<f64>) -> Result<Option<Vec<(Lease, usize, u64)>>> {
        let (opener, timeout) = (self.0.opener()?, timeout.map(wait::duration).transpose()?);
        let window = wait::poll(py, timeout, |slice, is_last| {
            opener.with(|frames| match if_ready(frames.lock().poll_for(slice)) {
                // Another thread may yet drop them.
                Err(Error::AllHeld { .. }) if timeout.is_some() && !is_last => Ok(None),
                outcome => outcome,
            })
        })?;
        let lend = |window: ncfeed::Window| {
            let lend = |own: &ncfeed::Frame| (Lease::new(own.clone()), own.step(), window.epoch());
            window.iter().map(lend).collect()
        };
        Ok(window.map(|window| window.map(lend).unwrap_or_default()))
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
        self.ask(py, ncfeed::Frames::is_reversed)
    }
}

#[pyclass(frozen, module = "ncfeed._core")]
pub struct Batches(Closable<Mutex<ncfeed::Batches>>);

/// The lease, the steps of each sample, the epoch, and the planes of each channel.
type Batch = (Lease, Vec<Vec<usize>>, u64, Vec<(usize, usize)>);

methods! {
    Batches, ncfeed::Batches::frames,

    #[new]
    fn new(series: &Series, options: Options<'_>, size: usize) -> Result<Self> {
        start(series, options, move |builder| builder.batches(size)).map(Self)
    }

    /// `None` at the end, which is that of `epoch` if one is given.
    #[pyo3(signature = (epoch))]
    fn next(&self, py: Python<'_>, epoch: Option<u64>) -> Result<Option<Batch>> {
        let opener = self.0.opener()?;
        let batch = wait::until(py, |slice| {
            opener.with(|batches| {
                if_ready(match epoch {
                    Some(epoch) => batches.lock().poll_in(epoch, slice),
                    None => batches.lock().poll_for(slice),
                })
            })
        })?;
        Ok(batch.map(|batch| {
            let (steps, epoch) = (batch.steps().map(Into::into).collect(), batch.epoch());
            let planes = batch.channels().map(|(_, planes)| (planes.start, planes.end)).collect();
            (Lease::new(batch), steps, epoch, planes)
        }))
    }
}
