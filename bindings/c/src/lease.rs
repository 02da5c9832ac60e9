//! `ncfeed_lease`.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use ncfeed::{DType, Time};

use crate::args::{OutBuffer, OutPtr, StrPtr, StructPtr, require_handle, versioned_struct};
use crate::dtype::dtype_code;
use crate::status::{EarlyReturn, Result, Status, guard, invalid_argument};

pub struct Lease {
    inner: ncfeed::Lease,
    steps: Vec<usize>,
    /// The time of each step.
    times: Vec<Option<Time>>,
    epoch: u64,
    /// The shape of each array, which `ncfeed_view::shape` points to.
    shapes: OnceLock<Vec<Vec<usize>>>,
}

impl Lease {
    pub fn new(
        steps: Vec<usize>,
        times: Vec<Option<Time>>,
        epoch: u64,
        lease: impl Into<ncfeed::Lease>,
    ) -> Self {
        Self { inner: lease.into(), steps, times, epoch, shapes: OnceLock::new() }
    }

    /// The index of a named channel, or 0 for NULL.
    fn channel_index(&self, channel: &StrPtr) -> Result<usize> {
        Ok(channel.optional()?.map_or(Ok(0), |name| self.inner.find(name))?)
    }

    pub fn with_field<T>(
        &self,
        channel: &StrPtr,
        work: impl FnOnce(&ncfeed::Field<'_>) -> Result<T>,
    ) -> Result<T> {
        let array = self.inner.array(self.channel_index(channel)?)?;
        work(
            array.field().ok_or_else(|| {
                invalid_argument("this needs a frame, a run or a slot, not a batch")
            })?,
        )
    }
}

versioned_struct! {
    pub struct View {
        data: *const c_void,
        bytes: usize,
        rank: usize,
        shape: *const usize,
        dtype: c_int,
        is_static: c_int,
    }
}

impl View {
    /// The view points to `shape`, which must stay where it is for as long as the header promises.
    pub fn new(data: *const c_void, dtype: DType, shape: &[usize], is_static: bool) -> Self {
        Self {
            struct_size: 0,
            data,
            bytes: shape.iter().product::<usize>() * dtype.size(),
            rank: shape.len(),
            shape: shape.as_ptr(),
            dtype: dtype_code(Some(dtype)),
            is_static: is_static.into(),
        }
    }
}

versioned_struct! {
    pub struct Info {
        steps: *const usize,
        step_count: usize,
        epoch: u64,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_view(
    lease: Option<&Lease>,
    channel: StrPtr,
    stream: *mut c_void,
    view: StructPtr<View>,
) -> Status {
    let create_view = || {
        let lease = require_handle(lease)?;
        let channel_index = lease.channel_index(&channel)?;
        // SAFETY: the header requires the stream to live until the lease is released.
        unsafe { lease.inner.record_raw_stream(stream) }?;
        let all_shapes = || lease.inner.arrays().map(|array| array.shape().to_vec()).collect();
        let array = lease.inner.array(channel_index)?;
        let shape = &lease.shapes.get_or_init(all_shapes)[channel_index];
        Ok(View::new(array.ptr(), array.dtype(), shape, array.is_static()))
    };
    guard(|| view.write(create_view))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_read(
    lease: Option<&Lease>,
    channel: StrPtr,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        let lease = require_handle(lease)?;
        let array = lease.inner.array(lease.channel_index(&channel)?)?;
        OutBuffer { out, capacity, needed }.fill_with(array.bytes(), |out| Ok(array.read(out)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_attribute(
    lease: Option<&Lease>,
    channel: StrPtr,
    frame: usize,
    name: StrPtr,
    out: OutPtr<f64>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        let lease = require_handle(lease)?;
        let attributes = lease.inner.attributes(lease.channel_index(&channel)?)?;
        let no_such_frame = || {
            invalid_argument(format!(
                "there is no frame {frame}: the channel has {}",
                attributes.len()
            ))
        };
        let numbers =
            attributes.get(frame).ok_or_else(no_such_frame)?.numbers(name.get("the name")?);
        OutBuffer { out, capacity, needed }.fill(&numbers.unwrap_or_default())
    })
}

versioned_struct! {
    pub struct Quantisation {
        low: f64,
        high: f64,
        spacing: f64,
        sampler_scale: f64,
        sampler_offset: f64,
        max_code: usize,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_quantisation(
    lease: Option<&Lease>,
    channel: StrPtr,
    quantisation: StructPtr<Quantisation>,
) -> Status {
    let describe = |field: &ncfeed::Field<'_>| {
        let codes = field.quantisation().ok_or(EarlyReturn::End)?;
        Ok(Quantisation {
            struct_size: 0,
            low: codes.low(),
            high: codes.high(),
            spacing: codes.spacing(),
            sampler_scale: codes.sampler_scale(),
            sampler_offset: codes.sampler_offset(),
            max_code: codes.max_code().into(),
        })
    };
    guard(|| quantisation.write(|| require_handle(lease)?.with_field(&channel, describe)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_describe(lease: Option<&Lease>, info: StructPtr<Info>) -> Status {
    let describe = |Lease { steps, epoch, .. }: &Lease| Info {
        struct_size: 0,
        steps: steps.as_ptr(),
        step_count: steps.len(),
        epoch: *epoch,
    };
    guard(|| info.write(|| require_handle(lease).map(describe)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_time(
    lease: Option<&Lease>,
    index: usize,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        let times = &require_handle(lease)?.times;
        let time = times.get(index).ok_or_else(|| {
            invalid_argument(format!("there is no step {index}: the lease has {}", times.len()))
        })?;
        OutBuffer { out, capacity, needed }
            .fill_text(time.map(|time| time.to_string()).unwrap_or_default())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_release(lease: Option<Box<Lease>>) -> Status {
    let lease = ManuallyDrop::new(lease);
    guard(|| {
        if lease.as_ref().is_some_and(|lease| lease.inner.is_captured()) {
            return Err(invalid_argument(
                "a stream of the lease is under capture; release it after that",
            ));
        }
        drop(ManuallyDrop::into_inner(lease));
        Ok(())
    })
}
