//! `ncfeed_frames`.

use std::ffi::c_int;
use std::ops::Bound::{Included, Unbounded};
use std::task::Poll;
use std::time::{Duration, Instant};

use ncfeed::{Cache, Error, FramesBuilder, Span, Time, Window};
use parking_lot::{Mutex, MutexGuard};

use crate::args::{List, Out, Room, Struct, Text, free, given, sizable, stated, with_stated};
use crate::lease::Lease;
use crate::load::{self, Load, device_number};
use crate::series::Series;
use crate::status::{Result, Status, Stop, guard, invalid};

/// A wait goes on in pieces this long, so that other threads' calls get their turn.
const SLICE: Duration = Duration::from_millis(50);

pub struct Frames {
    frames: Mutex<ncfeed::Frames>,
    window: usize,
}

impl Frames {
    fn next(&self, timeout: Option<Duration>) -> Result<Window> {
        let start = Instant::now();
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            let last = left.filter(|left| *left <= SLICE);
            let mut frames = self.frames.lock();
            let outcome = frames.poll_for(last.unwrap_or(SLICE));
            MutexGuard::unlock_fair(frames);
            match outcome {
                // Another thread may yet release them.
                Poll::Ready(Some(Err(Error::AllHeld { .. })))
                    if timeout.is_some() && last.is_none() => {}
                Poll::Ready(window) => return Ok(window.ok_or(Stop::End)??),
                Poll::Pending if last.is_some() => return Err(Stop::NotReady),
                Poll::Pending => {}
            }
        }
    }
}

fn with(frames: Option<&Frames>, work: impl FnOnce(&mut ncfeed::Frames) -> Result) -> Status {
    guard(|| work(&mut given(frames)?.frames.lock()))
}

sizable! {
    pub struct Options {
        step_start: usize,
        step_end: usize,
        step_stride: usize,
        step_list: List<usize>,
        step_count: usize,
        from: Text,
        to: Text,
        window: usize,
        spacing: usize,
        hop: usize,
        shuffle: Text,
        seed: u64,
        rank: usize,
        world_size: usize,
        on_bad_file: Text,
        cache: usize,
        skip_gaps: c_int,
        reverse: c_int,
        looping: c_int,
        unequal_shards: c_int,
    }
}

impl Options {
    fn apply(&self, builder: FramesBuilder) -> Result<FramesBuilder> {
        let start = self.step_start;
        let range = stated(self.step_end).map_or((start..).into(), |end| Span::from(start..end));
        let list = self.step_list.get(self.step_count, "step_list")?;
        if !self.step_list.is_null() && (start, self.step_end, self.step_stride) != (0, 0, 0) {
            return Err(invalid("steps are chosen by a range or by a list, not by both"));
        }
        let from = self.from.optional()?.map(Time::period).transpose()?.map(|own| *own.start());
        let to = self.to.optional()?.map(Time::period).transpose()?.map(|own| *own.end());
        let [from, to] = [from, to].map(|end| end.map_or(Unbounded, Included));
        let mut builder = with_stated!(builder.steps(range.step_by(self.step_stride.max(1)));
            step_list: (!self.step_list.is_null()).then(|| list.to_vec()),
            times: Some((from, to)).filter(|ends| *ends != (Unbounded, Unbounded)),
            window: stated(self.window),
            spacing: stated(self.spacing),
            hop: stated(self.hop),
            on_bad_file: self.on_bad_file.word()?,
        );
        if let Some(shuffle) = self.shuffle.word()? {
            builder = builder.shuffle(shuffle, self.seed);
        }
        if (self.rank, self.world_size) != (0, 0) {
            builder =
                builder.shard(self.rank, self.world_size).equal_shards(self.unequal_shards == 0);
        }
        Ok(builder
            .skip_gaps(self.skip_gaps != 0)
            .reverse(self.reverse != 0)
            .looping(self.looping != 0))
    }
}

sizable! {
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
    load: Struct<Load>,
    options: Struct<Options>,
    frames: Out<Option<Box<Frames>>>,
) -> Status {
    let new = || {
        let (load, options) = (load.read()?, options.read()?);
        let builder = options.apply(ncfeed::Frames::builder(&given(series)?.scan))?;
        let device = load.device()?;
        let cache = stated(options.cache).map(|bytes| Cache::new(&device, bytes));
        let builder = with_stated!(load.for_frames(builder, device)?; cache: cache.as_ref());
        Ok(Frames { frames: builder.build()?.into(), window: options.window.max(1) })
    };
    guard(|| frames.give(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_free(frames: Option<Box<Frames>>) {
    free(frames);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_next(
    frames: Option<&Frames>,
    timeout: f64,
    mut window: Out<Option<Box<Lease>>>,
    count: usize,
) -> Status {
    guard(|| {
        let places = window.places(count)?;
        for place in places.iter_mut() {
            place.write(None);
        }
        let frames = given(frames)?;
        if count != frames.window {
            return Err(invalid(format!("a window has {} frames, not {count}", frames.window)));
        }
        let window = frames.next(load::timeout(timeout)?)?;
        for (place, frame) in places.iter_mut().zip(window.iter()) {
            let lease = Lease::new(vec![frame.step()], window.epoch(), frame.clone());
            place.write(Some(Box::new(lease)));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_seek(
    frames: Option<&Frames>,
    step: usize,
    found: Out<usize>,
) -> Status {
    with(frames, |frames| Ok(frames.seek(step).map(|step| found.set_if_wanted(step))?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_set_reverse(frames: Option<&Frames>, reverse: c_int) -> Status {
    with(frames, |frames| Ok(frames.set_reverse(reverse != 0)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_set_epoch(frames: Option<&Frames>, epoch: u64) -> Status {
    with(frames, |frames| Ok(frames.set_epoch(epoch)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_position(
    frames: Option<&Frames>,
    out: Out<u8>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    with(frames, |frames| {
        Room(out, capacity, needed).text(ncfeed::Frames::current_position(frames))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_resume(frames: Option<&Frames>, position: Text) -> Status {
    with(frames, |frames| Ok(frames.resume(&position.get("the position")?.parse()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_describe(frames: Option<&Frames>, info: Struct<Info>) -> Status {
    with(frames, |frames| {
        info.write(|| {
            Ok(Info {
                struct_size: 0,
                epoch_len: frames.epoch_len(),
                threads: frames.threads(),
                device: device_number(frames.device()),
                is_reversed: frames.is_reversed().into(),
            })
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_frames_metrics(
    frames: Option<&Frames>,
    out: Out<u8>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    with(frames, |frames| Room(out, capacity, needed).text(frames.metrics()))
}
