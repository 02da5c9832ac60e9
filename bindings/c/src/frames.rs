//! `ncfeed_frames`.

use std::ffi::c_int;
use std::ops::Bound::{Included, Unbounded};
use std::task::Poll;
use std::time::{Duration, Instant};

use ncfeed::{Cache, Error, FramesBuilder, Span, Time, Window};
use parking_lot::{Mutex, MutexGuard};

use crate::args::{
    ArrayPtr, OutBuffer, OutPtr, StrPtr, StructPtr, apply_options, free, non_zero, require_handle,
    versioned_struct,
};
use crate::device::device_ordinal;
use crate::lease::Lease;
use crate::load::{self, LoadOptions};
use crate::series::Series;
use crate::status::{EarlyReturn, Result, Status, guard, invalid_argument};

/// A wait releases the lock this often, so that other threads' calls can run.
const MAX_LOCK_TIME: Duration = Duration::from_millis(50);
/// How often a wait looks whether another thread has released a lease.
const RELEASE_POLL_INTERVAL: Duration = Duration::from_millis(1);

pub struct Frames {
    frames: Mutex<ncfeed::Frames>,
    /// The number of frames in a window.
    window_len: usize,
    /// A switch keeps the cache while its size and device are unchanged. Locked after `frames`.
    cache: Mutex<Option<Cache>>,
}

impl Frames {
    /// Only a wait with a timeout may give the window of an earlier seek.
    fn next(&self, timeout: Option<Duration>) -> Result<Window> {
        wait(&self.frames, timeout, |frames, interval| match timeout {
            Some(_) => frames.poll_for(interval),
            None => frames.next_for(interval),
        })
    }
}

/// Calls `poll` with the time for which it may wait, until it is ready or `timeout` has passed.
pub fn wait<I, T>(
    iterator: &Mutex<I>,
    timeout: Option<Duration>,
    poll: impl Fn(&mut I, Duration) -> Poll<Option<ncfeed::Result<T>>>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        let remaining = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
        let last_interval = remaining.filter(|remaining| *remaining <= MAX_LOCK_TIME);
        let mut frames = iterator.lock();
        let outcome = poll(&mut frames, last_interval.unwrap_or(MAX_LOCK_TIME));
        MutexGuard::unlock_fair(frames);
        match outcome {
            // Another thread may still release its leases. Batches report this without waiting.
            Poll::Ready(Some(Err(Error::AllHeld { .. })))
                if timeout.is_some_and(|timeout| start.elapsed() < timeout) =>
            {
                std::thread::sleep(RELEASE_POLL_INTERVAL);
            }
            Poll::Ready(item) => return Ok(item.ok_or(EarlyReturn::End)??),
            Poll::Pending if last_interval.is_some() => return Err(EarlyReturn::NotReady),
            Poll::Pending => {}
        }
    }
}

fn with_frames(
    frames: Option<&Frames>,
    work: impl FnOnce(&mut ncfeed::Frames) -> Result,
) -> Status {
    guard(|| work(&mut require_handle(frames)?.frames.lock()))
}

versioned_struct! {
    pub struct Options {
        step_start: usize,
        step_end: usize,
        step_stride: usize,
        step_list: ArrayPtr<usize>,
        step_count: usize,
        from: StrPtr,
        to: StrPtr,
        window: usize,
        spacing: usize,
        hop: usize,
        shuffle: StrPtr,
        seed: u64,
        rank: usize,
        world_size: usize,
        on_bad_file: StrPtr,
        cache: usize,
        skip_gaps: c_int,
        reverse: c_int,
        looping: c_int,
        unequal_shards: c_int,
        skip_absent: c_int,
        follow: c_int,
    }
}

impl Options {
    fn apply(&self, builder: FramesBuilder) -> Result<FramesBuilder> {
        let start = self.step_start;
        let range = non_zero(self.step_end).map_or((start..).into(), |end| Span::from(start..end));
        let list = self.step_list.get(self.step_count, "step_list")?;
        if !self.step_list.is_null() && (start, self.step_end, self.step_stride) != (0, 0, 0) {
            return Err(invalid_argument("steps are chosen by a range or by a list, not by both"));
        }
        let from =
            self.from.optional()?.map(Time::period).transpose()?.map(|period| *period.start());
        let to = self.to.optional()?.map(Time::period).transpose()?.map(|period| *period.end());
        let [from, to] = [from, to].map(|end| end.map_or(Unbounded, Included));
        let mut builder = apply_options!(builder.steps(range.step_by(self.step_stride.max(1)));
            step_list: (!self.step_list.is_null()).then(|| list.to_vec()),
            times: Some((from, to)).filter(|ends| *ends != (Unbounded, Unbounded)),
            window: non_zero(self.window),
            spacing: non_zero(self.spacing),
            hop: non_zero(self.hop),
            on_bad_file: self.on_bad_file.parse()?,
        );
        if let Some(shuffle) = self.shuffle.parse()? {
            builder = builder.shuffle(shuffle, self.seed);
        }
        if (self.rank, self.world_size) != (0, 0) {
            builder =
                builder.shard(self.rank, self.world_size).equal_shards(self.unequal_shards == 0);
        }
        Ok(builder
            .skip_gaps(self.skip_gaps != 0)
            .skip_absent(self.skip_absent != 0)
            .reverse(self.reverse != 0)
            .follow(self.follow != 0)
            .looping(self.looping != 0))
    }
}

versioned_struct! {
    pub struct Info {
        epoch_len: usize,
        threads: usize,
        device: c_int,
        is_reversed: c_int,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_new(
    series: Option<&Series>,
    load: StructPtr<LoadOptions>,
    options: StructPtr<Options>,
    frames: OutPtr<Option<Box<Frames>>>,
) -> Status {
    let new = || {
        let load = load.read()?;
        let options = options.read()?;
        let (builder, cache) = builder(series, &load, &options, None)?;
        Ok(Frames {
            frames: builder.build()?.into(),
            window_len: options.window.max(1),
            cache: cache.into(),
        })
    };
    guard(|| frames.set_new_handle(new))
}

/// The builder and its cache, which is `earlier_cache` if that has the right size and device.
pub fn builder(
    series: Option<&Series>,
    load: &LoadOptions,
    options: &Options,
    earlier_cache: Option<Cache>,
) -> Result<(FramesBuilder, Option<Cache>)> {
    let builder = options.apply(ncfeed::Frames::builder(&require_handle(series)?.inner))?;
    let device = load.device()?;
    let cache = non_zero(options.cache).map(|bytes| {
        let kept =
            earlier_cache.filter(|cache| cache.capacity() == bytes && *cache.device() == device);
        kept.unwrap_or_else(|| Cache::new(&device, bytes))
    });
    let builder = apply_options!(load.apply_to_frames(builder, device)?; cache: cache.as_ref());
    Ok((builder, cache))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_switch(
    frames: Option<&Frames>,
    series: Option<&Series>,
    load: StructPtr<LoadOptions>,
    options: StructPtr<Options>,
) -> Status {
    guard(|| {
        let frames = require_handle(frames)?;
        let options = options.read()?;
        if options.window.max(1) != frames.window_len {
            let fault = format!("a switch must keep the window of {} frames", frames.window_len);
            return Err(invalid_argument(fault));
        }
        let mut running = frames.frames.lock();
        let mut cache = frames.cache.lock();
        let (builder, new_cache) = builder(series, &load.read()?, &options, cache.clone())?;
        running.switch(builder)?;
        *cache = new_cache;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_free(frames: Option<Box<Frames>>) {
    free(frames);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_next(
    frames: Option<&Frames>,
    timeout: f64,
    mut window: OutPtr<Option<Box<Lease>>>,
    count: usize,
) -> Status {
    guard(|| {
        let outputs = window.as_uninit_slice(count)?;
        for output in outputs.iter_mut() {
            output.write(None);
        }
        let frames = require_handle(frames)?;
        if count != frames.window_len {
            return Err(invalid_argument(format!(
                "a window has {} frames, not {count}",
                frames.window_len
            )));
        }
        let window = frames.next(load::timeout(timeout)?)?;
        for (output, frame) in outputs.iter_mut().zip(window.iter()) {
            let lease =
                Lease::new(vec![frame.step()], vec![frame.time()], window.epoch(), frame.clone());
            output.write(Some(Box::new(lease)));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_next_run(
    frames: Option<&Frames>,
    timeout: f64,
    max_frames: usize,
    lease: OutPtr<Option<Box<Lease>>>,
) -> Status {
    let max_frames = non_zero(max_frames).unwrap_or(usize::MAX);
    let next_run = || {
        let poll =
            |frames: &mut ncfeed::Frames, interval| frames.next_run_for(max_frames, interval);
        let run = wait(&require_handle(frames)?.frames, load::timeout(timeout)?, poll)?;
        Ok(Lease::new(run.steps().to_vec(), run.times().collect(), run.epoch(), run))
    };
    guard(|| lease.set_new_handle(next_run))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_seek(
    frames: Option<&Frames>,
    step: usize,
    found: OutPtr<usize>,
) -> Status {
    with_frames(frames, |frames| Ok(frames.seek(step).map(|step| found.set_if_not_null(step))?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_seek_time(
    frames: Option<&Frames>,
    time: StrPtr,
    found: OutPtr<usize>,
) -> Status {
    with_frames(frames, |frames| {
        found.set_if_not_null(frames.seek_time(time.get("the time")?.parse()?)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_set_reverse(frames: Option<&Frames>, reverse: c_int) -> Status {
    with_frames(frames, |frames| Ok(frames.set_reverse(reverse != 0)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_set_epoch(frames: Option<&Frames>, epoch: u64) -> Status {
    with_frames(frames, |frames| Ok(frames.set_epoch(epoch)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_position(
    frames: Option<&Frames>,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    with_frames(frames, |frames| {
        OutBuffer { out, capacity, needed }.fill_text(ncfeed::Frames::current_position(frames))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_resume(frames: Option<&Frames>, position: StrPtr) -> Status {
    with_frames(frames, |frames| Ok(frames.resume(&position.get("the position")?.parse()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_describe(frames: Option<&Frames>, info: StructPtr<Info>) -> Status {
    with_frames(frames, |frames| {
        info.write(|| {
            Ok(Info {
                struct_size: 0,
                epoch_len: frames.epoch_len(),
                threads: frames.threads(),
                device: device_ordinal(frames.device()),
                is_reversed: frames.is_reversed().into(),
            })
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_metrics(
    frames: Option<&Frames>,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    with_frames(frames, |frames| OutBuffer { out, capacity, needed }.fill_text(frames.metrics()))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use ncfeed::{Device, Samples, testing};

    use super::*;

    fn storm() -> FramesBuilder {
        let storm = concat!(env!("CARGO_MANIFEST_DIR"), "/../../data/storm");
        let series = ncfeed::Series::open(storm).unwrap();
        ncfeed::Frames::builder(&series).variables(["T"]).device(Device::host())
    }

    #[test]
    fn a_wait_for_the_release_of_a_batch_does_not_spin() {
        let samples = Mutex::new(Samples::from(storm().batches(1).unwrap()));
        let _held: Vec<_> =
            std::iter::from_fn(|| wait(&samples, None, Samples::poll_for).ok()).collect();
        let poll_count = Cell::new(0);
        let outcome = wait(&samples, Some(200 * RELEASE_POLL_INTERVAL), |samples, interval| {
            poll_count.set(poll_count.get() + 1);
            samples.poll_for(interval)
        });
        assert!(
            matches!(outcome, Err(EarlyReturn::Failed(_, text)) if text.contains("still holds"))
        );
        assert!(poll_count.get() <= 201, "{} polls", poll_count.get());
    }

    #[test]
    fn a_long_timeout_lets_scrubbing_give_an_earlier_seek() {
        let readable_file = Arc::new(AtomicUsize::new(usize::MAX));
        let shared = Arc::clone(&readable_file);
        let options = testing::steer_frames(storm().threads(2).memory(1 << 20), move |read| {
            while read.file() != shared.load(Ordering::Relaxed) && !read.is_cancelled() {
                std::thread::yield_now();
            }
            Ok(())
        });
        let frames = options.build().unwrap().into();
        let handle = Frames { frames, window_len: 1, cache: Mutex::default() };
        for step in [4, 20] {
            handle.frames.lock().seek(step).unwrap();
            assert!(matches!(handle.next(Some(Duration::ZERO)), Err(EarlyReturn::NotReady)));
        }
        handle.frames.lock().seek(28).unwrap();
        readable_file.store(2, Ordering::Relaxed);
        let window = handle.next(Some(Duration::from_secs(20))).ok();
        assert_eq!(window.map(|window| window[0].step()), Some(20));
    }
}
