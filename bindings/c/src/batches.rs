//! `ncfeed_batches`.

use std::ffi::{CString, c_char, c_int};
use std::ops::Range;

use ncfeed::Samples;
use parking_lot::Mutex;

use crate::args::{
    OutBuffer, OutPtr, StrPtr, StructPtr, c_string, free, require_handle, unknown_option,
    versioned_struct,
};
use crate::device::device_ordinal;
use crate::dtype::dtype_code;
use crate::frames;
use crate::lease::Lease;
use crate::load::{self, LoadOptions};
use crate::series::Series;
use crate::status::{EarlyReturn, Result, Status, guard};

pub struct Batches {
    /// Of one stack.
    samples: Mutex<Samples>,
    /// The name and the planes of each channel.
    channels: Vec<(CString, Range<usize>)>,
    /// Of a whole batch.
    shape: Vec<usize>,
    dtype: c_int,
}

fn with_samples(batches: Option<&Batches>, work: impl FnOnce(&mut Samples) -> Result) -> Status {
    guard(|| work(&mut require_handle(batches)?.samples.lock()))
}

versioned_struct! {
    pub struct Options {
        size: usize,
        drop_last: c_int,
        reserved: c_int,
    }
}

versioned_struct! {
    pub struct Info {
        epoch_len: usize,
        rank: usize,
        shape: *const usize,
        dtype: c_int,
        device: c_int,
    }
}

versioned_struct! {
    pub struct ChannelInfo {
        name: *const c_char,
        first_plane: usize,
        plane_count: usize,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_batches_new(
    series: Option<&Series>,
    load: StructPtr<LoadOptions>,
    windows: StructPtr<frames::Options>,
    options: StructPtr<Options>,
    batches: OutPtr<Option<Box<Batches>>>,
) -> Status {
    let new = || {
        let options = options.read()?;
        if options.reserved != 0 {
            return Err(unknown_option());
        }
        let (builder, _) = frames::builder(series, &load.read()?, &windows.read()?, None)?;
        let samples =
            Samples::from(builder.drop_last(options.drop_last != 0).batches(options.size.max(1))?);
        let stack = &samples.layouts()[0];
        Ok(Batches {
            channels: stack.channels().map(|(name, planes)| (c_string(name), planes)).collect(),
            shape: [&[samples.capacity()], &stack.shape()[1..]].concat(),
            dtype: dtype_code(Some(stack.dtype())),
            samples: samples.into(),
        })
    };
    guard(|| batches.set_new_handle(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_batches_free(batches: Option<Box<Batches>>) {
    free(batches);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_batches_next(
    batches: Option<&Batches>,
    timeout: f64,
    lease: OutPtr<Option<Box<Lease>>>,
) -> Status {
    let next = || {
        let samples = &require_handle(batches)?.samples;
        let sample = frames::wait(samples, load::timeout(timeout)?, |samples, interval| {
            samples.poll_for(interval)
        })?;
        let batch = sample.into_batches().swap_remove(0);
        let steps = batch.steps().flatten().copied().collect();
        let times = batch.times().flatten().copied().collect();
        Ok(Lease::new(steps, times, batch.epoch(), batch))
    };
    guard(|| lease.set_new_handle(next))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_batches_set_epoch(batches: Option<&Batches>, epoch: u64) -> Status {
    with_samples(batches, |samples| Ok(samples.set_epoch(epoch)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_batches_position(
    batches: Option<&Batches>,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    with_samples(batches, |samples| {
        OutBuffer { out, capacity, needed }.fill_text(samples.current_position())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_batches_resume(batches: Option<&Batches>, position: StrPtr) -> Status {
    with_samples(batches, |samples| Ok(samples.resume(&position.get("the position")?.parse()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_batches_describe(batches: Option<&Batches>, info: StructPtr<Info>) -> Status {
    let describe = |batches: &Batches| {
        let samples = batches.samples.lock();
        Info {
            struct_size: 0,
            epoch_len: samples.epoch_len(),
            rank: batches.shape.len(),
            shape: batches.shape.as_ptr(),
            dtype: batches.dtype,
            device: device_ordinal(samples.frames().device()),
        }
    };
    guard(|| info.write(|| require_handle(batches).map(describe)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_batches_channel(
    batches: Option<&Batches>,
    index: usize,
    info: StructPtr<ChannelInfo>,
) -> Status {
    let describe = || {
        let (name, planes) =
            require_handle(batches)?.channels.get(index).ok_or(EarlyReturn::End)?;
        Ok(ChannelInfo {
            struct_size: 0,
            name: name.as_ptr(),
            first_plane: planes.start,
            plane_count: planes.len(),
        })
    };
    guard(|| info.write(describe))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_batches_metrics(
    batches: Option<&Batches>,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    with_samples(batches, |samples| {
        OutBuffer { out, capacity, needed }.fill_text(samples.frames().metrics())
    })
}
