//! `ncfeed_lease`.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use crate::args::{Out, Room, Struct, Text, given, sizable};
use crate::series::dtype_number;
use crate::status::{Result, Status, guard, invalid};

pub struct Lease {
    lease: ncfeed::Lease,
    steps: Vec<usize>,
    epoch: u64,
    /// Of each array, for views to point at.
    shapes: OnceLock<Vec<Vec<usize>>>,
}

impl Lease {
    pub fn new(steps: Vec<usize>, epoch: u64, lease: impl Into<ncfeed::Lease>) -> Self {
        Self { lease: lease.into(), steps, epoch, shapes: OnceLock::new() }
    }

    fn index(&self, channel: &Text) -> Result<usize> {
        Ok(channel.optional()?.map_or(Ok(0), |name| self.lease.find(name))?)
    }
}

sizable! {
    pub struct View {
        data: *const c_void,
        bytes: usize,
        rank: usize,
        shape: *const usize,
        dtype: c_int,
        is_static: c_int,
    }
}

sizable! {
    pub struct Info {
        steps: *const usize,
        step_count: usize,
        epoch: u64,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_view(
    lease: Option<&Lease>,
    channel: Text,
    stream: *mut c_void,
    view: Struct<View>,
) -> Status {
    let lend = || {
        let own = given(lease)?;
        let index = own.index(&channel)?;
        // SAFETY: the header asks that the stream live until the lease is released.
        unsafe { own.lease.record_raw_stream(stream) }?;
        let all = || own.lease.arrays().map(|array| array.shape().to_vec()).collect();
        let (array, shape) = (own.lease.array(index)?, &own.shapes.get_or_init(all)[index]);
        Ok(View {
            struct_size: 0,
            data: array.ptr(),
            bytes: array.bytes(),
            rank: shape.len(),
            shape: shape.as_ptr(),
            dtype: dtype_number(Some(array.dtype())),
            is_static: array.is_static().into(),
        })
    };
    guard(|| view.write(lend))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_read(
    lease: Option<&Lease>,
    channel: Text,
    out: Out<u8>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    guard(|| {
        let own = given(lease)?;
        let array = own.lease.array(own.index(&channel)?)?;
        Room(out, capacity, needed).fill_with(array.bytes(), |out| Ok(array.read(out)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_attribute(
    lease: Option<&Lease>,
    channel: Text,
    frame: usize,
    name: Text,
    out: Out<f64>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    guard(|| {
        let own = given(lease)?;
        let all = own.lease.attributes(own.index(&channel)?)?;
        let absent =
            || invalid(format!("there is no frame {frame}: the channel has {}", all.len()));
        let numbers = all.get(frame).ok_or_else(absent)?.numbers(name.get("the name")?);
        Room(out, capacity, needed).fill(&numbers.unwrap_or_default())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_describe(lease: Option<&Lease>, info: Struct<Info>) -> Status {
    let describe = |Lease { steps, epoch, .. }: &Lease| Info {
        struct_size: 0,
        steps: steps.as_ptr(),
        step_count: steps.len(),
        epoch: *epoch,
    };
    guard(|| info.write(|| given(lease).map(describe)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_lease_release(lease: Option<Box<Lease>>) -> Status {
    let lease = ManuallyDrop::new(lease);
    guard(|| {
        if lease.as_ref().is_some_and(|own| own.lease.is_captured()) {
            return Err(invalid("a stream of the lease is under capture; release it after that"));
        }
        drop(ManuallyDrop::into_inner(lease));
        Ok(())
    })
}
