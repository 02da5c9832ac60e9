//! `ncfeed_reducer`.

use std::collections::VecDeque;
use std::ffi::c_int;

use ncfeed::{Field, ops};
use parking_lot::Mutex;

use crate::args::{OutBuffer, OutPtr, StrPtr, StructPtr, free, require_handle, versioned_struct};
use crate::lease::Lease;
use crate::status::{EarlyReturn, Result, Status, guard};

#[derive(Default)]
pub struct Reducer(Mutex<State>);

#[derive(Default)]
struct State {
    /// `None` until the first field, whose device gives the stream.
    reducer: Option<ops::Reducer>,
    summaries: Results<ops::Summary>,
    histograms: Results<ops::Histogram>,
}

/// C takes one result at a time.
struct Results<T> {
    arrived: VecDeque<T>,
    /// The frames that were started, and whose results have not arrived.
    awaited: usize,
}

impl<T> Default for Results<T> {
    fn default() -> Self {
        Self { arrived: VecDeque::new(), awaited: 0 }
    }
}

impl<T> Results<T> {
    /// Gives the oldest result to `take`, and keeps it if that fails.
    fn next<R>(
        &mut self,
        reducer: Option<&mut ops::Reducer>,
        fetch: fn(&mut ops::Reducer) -> ncfeed::Result<Vec<T>>,
        take: impl FnOnce(&T) -> Result<R>,
    ) -> Result<R> {
        if let Some(reducer) = reducer.filter(|_| self.arrived.is_empty()) {
            self.arrived = fetch(reducer)?.into();
            self.awaited = self.awaited.saturating_sub(self.arrived.len());
        }
        let none = if self.awaited > 0 { EarlyReturn::NotReady } else { EarlyReturn::End };
        let taken = take(self.arrived.front().ok_or(none)?)?;
        self.arrived.pop_front();
        Ok(taken)
    }
}

impl State {
    fn reducer_for(&mut self, field: &Field<'_>) -> Result<&mut ops::Reducer> {
        Ok(match &mut self.reducer {
            Some(reducer) => reducer,
            none => none.insert(ops::Reducer::new(field.device().stream()?)),
        })
    }
}

fn frame_count(field: &Field<'_>) -> usize {
    let has_step_dimension = field.shape().len() > field.dimensions().len();
    if has_step_dimension { field.shape()[0] } else { 1 }
}

versioned_struct! {
    pub struct Summary {
        min: f64,
        max: f64,
        mean: f64,
        sum: f64,
        missing: u64,
    }
}

versioned_struct! {
    pub struct Histogram {
        low: f64,
        high: f64,
        bins: usize,
        below: u64,
        above: u64,
        missing: u64,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_reducer_new(reducer: OutPtr<Option<Box<Reducer>>>) -> Status {
    guard(|| reducer.set_new_handle(|| Ok(Reducer::default())))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_reducer_free(reducer: Option<Box<Reducer>>) {
    free(reducer);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_reducer_start(
    reducer: Option<&Reducer>,
    lease: Option<&Lease>,
    channel: StrPtr,
) -> Status {
    guard(|| {
        let mut state = require_handle(reducer)?.0.lock();
        require_handle(lease)?.with_field(&channel, |field| {
            state.reducer_for(field)?.start(field)?;
            state.summaries.awaited += frame_count(field);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_reducer_start_histogram(
    reducer: Option<&Reducer>,
    lease: Option<&Lease>,
    channel: StrPtr,
    low: f64,
    high: f64,
    bins: usize,
) -> Status {
    guard(|| {
        let mut state = require_handle(reducer)?.0.lock();
        require_handle(lease)?.with_field(&channel, |field| {
            state.reducer_for(field)?.start_histogram(field, low..=high, bins)?;
            state.histograms.awaited += frame_count(field);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_reducer_next_summary(
    reducer: Option<&Reducer>,
    waits: c_int,
    summary: StructPtr<Summary>,
) -> Status {
    let fetch = if waits != 0 { ops::Reducer::finish } else { ops::Reducer::poll };
    let next = || {
        let State { reducer, summaries, .. } = &mut *require_handle(reducer)?.0.lock();
        summaries.next(reducer.as_mut(), fetch, |summary| {
            Ok(Summary {
                struct_size: 0,
                min: summary.min().unwrap_or(f64::NAN),
                max: summary.max().unwrap_or(f64::NAN),
                mean: summary.mean().unwrap_or(f64::NAN),
                sum: summary.sum(),
                missing: summary.missing(),
            })
        })
    };
    guard(|| summary.write(next))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_reducer_next_histogram(
    reducer: Option<&Reducer>,
    waits: c_int,
    histogram: StructPtr<Histogram>,
    counts: OutPtr<u64>,
    capacity: usize,
) -> Status {
    let fetch =
        if waits != 0 { ops::Reducer::finish_histograms } else { ops::Reducer::poll_histograms };
    let next = || {
        // Refuses NULL, which an `OutBuffer` would take for a question about the length.
        counts.require()?;
        let State { reducer, histograms, .. } = &mut *require_handle(reducer)?.0.lock();
        histograms.next(reducer.as_mut(), fetch, |histogram| {
            OutBuffer { out: counts, capacity, needed: OutPtr::NULL }.fill(histogram.counts())?;
            let (low, high) = histogram.range().into_inner();
            Ok(Histogram {
                struct_size: 0,
                low,
                high,
                bins: histogram.counts().len(),
                below: histogram.below(),
                above: histogram.above(),
                missing: histogram.missing(),
            })
        })
    };
    guard(|| histogram.write(next))
}
