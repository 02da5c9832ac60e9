//! `ncfeed_coarsener`.

use std::ffi::c_void;
use std::ptr::NonNull;

use ncfeed::ops::{self, CoarseField};
use ncfeed::{Bf16, DType, Element, F16, Field, Stream};
use parking_lot::Mutex;

use crate::args::{ArrayPtr, OutBuffer, OutPtr, StrPtr, StructPtr, free, require_handle};
use crate::copy_target::Target;
use crate::device::{self, StreamPtr, finish_on_host};
use crate::lease::{Lease, View};
use crate::status::{Result, Status, guard, invalid_argument};

pub struct Coarsener(Mutex<State>);

/// A coarsener together with the result that borrows it, which C uses in later calls.
struct State {
    /// A leaked box, which is used only while `means` is `None`.
    coarsener: NonNull<ops::Coarsener>,
    means: Option<CoarseField<'static>>,
    stream: Stream,
}

// SAFETY: the state owns the coarsener, as a box would, and the bounds hold for what it owns.
unsafe impl Send for State
where
    ops::Coarsener: Send,
    CoarseField<'static>: Send,
{
}

/// Calls a generic function with the element type of `means`.
macro_rules! for_element_type {
    ($function:ident($means:ident $(, $argument:expr)*)) => {
        match $means.dtype() {
            DType::F64 => $function::<f64>($means $(, $argument)*),
            DType::F32 => $function::<f32>($means $(, $argument)*),
            DType::F16 => $function::<F16>($means $(, $argument)*),
            DType::Bf16 => $function::<Bf16>($means $(, $argument)*),
            DType::U16 => $function::<u16>($means $(, $argument)*),
            _ => $function::<u8>($means $(, $argument)*),
        }
    };
}

/// The address of the means. They are not reused or freed until the work now on `stream` has run.
fn lend<T: Element>(means: &CoarseField<'_>, stream: &Stream) -> Result<*const c_void> {
    Ok(means.on::<T, _>(stream, |view| view.ptr().cast())?)
}

fn read<T: Element>(means: &CoarseField<'_>, out: &mut [u8]) -> Result {
    out.copy_from_slice(bytemuck::cast_slice(&means.to_vec::<T>()?));
    Ok(())
}

fn byte_len(means: &CoarseField<'_>) -> usize {
    means.shape().iter().product::<usize>() * means.dtype().size()
}

impl State {
    fn new(stream: Stream, factors: &[usize]) -> Result<Self> {
        let coarsener = Box::new(ops::Coarsener::new(stream.clone(), factors)?);
        Ok(Self { coarsener: Box::leak(coarsener).into(), means: None, stream })
    }

    fn means(&self) -> Result<&CoarseField<'_>> {
        self.means.as_ref().ok_or_else(|| {
            invalid_argument("there are no means until ncfeed_coarsener_coarsen has succeeded")
        })
    }

    /// Gives up the means, whose memory then waits for the kernels that C has queued on the stream.
    fn release_means(&mut self) -> Result {
        match self.means.as_ref() {
            Some(means) => for_element_type!(lend(means, &self.stream)).map(|_| self.means = None),
            None => Ok(()),
        }
    }

    fn coarsen(&mut self, field: &Field<'_>) -> Result<View> {
        self.release_means()?;
        // SAFETY: no result borrows the coarsener now, and the new one is dropped before its next use.
        let coarsener = unsafe { self.coarsener.as_mut() };
        let means = &*self.means.insert(coarsener.coarsen(field)?);
        let data = for_element_type!(lend(means, &self.stream))?;
        finish_on_host(&self.stream)?;
        Ok(View::new(data, means.dtype(), means.shape(), field.is_static()))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // The wait leaves nothing for a background thread to free while the program exits.
        if self.release_means().is_err() || self.stream.synchronize().is_err() {
            log::warn!(
                "a coarsener's stream is captured or has failed, so its memory is not freed"
            );
            return;
        }
        // SAFETY: the pointer is from a box, and no result borrows the coarsener now.
        drop(unsafe { Box::from_raw(self.coarsener.as_ptr()) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_coarsener_new(
    device: StrPtr,
    stream: StreamPtr,
    factors: ArrayPtr<usize>,
    count: usize,
    coarsener: OutPtr<Option<Box<Coarsener>>>,
) -> Status {
    let new = || {
        let factors = factors.get(count, "factors")?;
        let stream = stream.kept_on(&device::open(&device)?)?;
        Ok(Coarsener(State::new(stream, factors)?.into()))
    };
    guard(|| coarsener.set_new_handle(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_coarsener_free(coarsener: Option<Box<Coarsener>>) {
    free(coarsener);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_coarsener_coarsen(
    coarsener: Option<&Coarsener>,
    lease: Option<&Lease>,
    channel: StrPtr,
    view: StructPtr<View>,
) -> Status {
    guard(|| {
        let mut state = require_handle(coarsener)?.0.lock();
        // Whatever fails below, the means of an earlier frame must not pass for those of this one.
        state.release_means()?;
        let mut coarsen =
            || require_handle(lease)?.with_field(&channel, |field| state.coarsen(field));
        if view.is_null() { coarsen().map(drop) } else { view.write(coarsen) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_coarsener_copy_into(
    coarsener: Option<&Coarsener>,
    target: Option<&Target>,
    stream: StreamPtr,
) -> Status {
    guard(|| {
        let state = require_handle(coarsener)?.0.lock();
        let means = state.means()?;
        require_handle(target)?
            .fill(state.stream.device(), &stream, |target, stream| means.copy_into(target, stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_coarsener_read(
    coarsener: Option<&Coarsener>,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        let state = require_handle(coarsener)?.0.lock();
        let means = state.means()?;
        OutBuffer { out, capacity, needed }
            .fill_with(byte_len(means), |out| for_element_type!(read(means, out)))
    })
}
