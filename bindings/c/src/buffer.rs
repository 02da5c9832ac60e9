//! `ncfeed_buffer` and `ncfeed_ticket`.

use std::ffi::c_int;

use ncfeed::{DataHandle, GpuBuffer, Span, Ticket};

use crate::args::{Out, Room, Struct, Text, free, given, sizable, stated, with_stated};
use crate::lease::Lease;
use crate::load::{self, Load, device_number};
use crate::series::Series;
use crate::status::{Result, Status, guard};

sizable! {
    pub struct Options {
        slots: usize,
        slot_steps: usize,
    }
}

sizable! {
    pub struct Info {
        files: usize,
        slots: usize,
        slot_steps: usize,
        threads: usize,
        device: c_int,
        reserved: c_int,
    }
}

fn start(ticket: Out<Option<Box<Ticket>>>, load: impl FnOnce() -> Result<Ticket>) -> Status {
    guard(|| if ticket.is_null() { load().map(drop) } else { ticket.give(load) })
}

fn lend(lease: Out<Option<Box<Lease>>>, wait: impl FnOnce() -> Result<DataHandle>) -> Status {
    guard(|| lease.give(|| wait().map(|handle| Lease::new(handle.steps().collect(), 0, handle))))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_new(
    series: Option<&Series>,
    load: Struct<Load>,
    options: Struct<Options>,
    buffer: Out<Option<Box<GpuBuffer>>>,
) -> Status {
    let new = || {
        let (load, options) = (load.read()?, options.read()?);
        let builder = with_stated!(GpuBuffer::builder(&given(series)?.scan);
            slots: stated(options.slots),
            slot_steps: stated(options.slot_steps),
        );
        Ok(load.for_buffer(builder, load.device()?)?.build()?)
    };
    guard(|| buffer.give(new))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_free(buffer: Option<Box<GpuBuffer>>) {
    free(buffer);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_load_file(
    buffer: Option<&GpuBuffer>,
    file: usize,
    slot: usize,
    ticket: Out<Option<Box<Ticket>>>,
) -> Status {
    start(ticket, || Ok(given(buffer)?.load_file(file, slot)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_load_steps(
    buffer: Option<&GpuBuffer>,
    first: usize,
    end: usize,
    stride: usize,
    slot: usize,
    ticket: Out<Option<Box<Ticket>>>,
) -> Status {
    start(ticket, || Ok(given(buffer)?.load_steps(Span::from(first..end).step_by(stride), slot)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_handle(
    buffer: Option<&GpuBuffer>,
    slot: usize,
    timeout: f64,
    lease: Out<Option<Box<Lease>>>,
) -> Status {
    lend(lease, || match load::timeout(timeout)? {
        Some(timeout) => Ok(given(buffer)?.handle_timeout(slot, timeout)?),
        None => Ok(given(buffer)?.handle(slot)?),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_ticket_handle(
    ticket: Option<&Ticket>,
    timeout: f64,
    lease: Out<Option<Box<Lease>>>,
) -> Status {
    lend(lease, || match load::timeout(timeout)? {
        Some(timeout) => Ok(given(ticket)?.handle_timeout(timeout)?),
        None => Ok(given(ticket)?.handle()?),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_ticket_cancel(ticket: Option<&Ticket>) -> Status {
    guard(|| given(ticket).map(Ticket::cancel))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_ticket_free(ticket: Option<Box<Ticket>>) {
    free(ticket);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_size(
    buffer: Option<&GpuBuffer>,
    file: usize,
    steps: Out<usize>,
    bytes: Out<usize>,
) -> Status {
    guard(|| {
        let size = given(buffer)?.size(file)?;
        steps.set_if_wanted(size.steps());
        bytes.set_if_wanted(size.total_bytes());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_axis(
    buffer: Option<&GpuBuffer>,
    file: usize,
    name: Text,
    out: Out<f64>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    guard(|| {
        Room(out, capacity, needed).fill(given(buffer)?.axis(file, name.get("the name")?)?.values())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_describe(buffer: Option<&GpuBuffer>, info: Struct<Info>) -> Status {
    let describe = |buffer: &GpuBuffer| Info {
        struct_size: 0,
        files: buffer.steps().paths().len(),
        slots: buffer.slots(),
        slot_steps: buffer.slot_steps(),
        threads: buffer.threads(),
        device: device_number(buffer.device()),
        reserved: 0,
    };
    guard(|| info.write(|| given(buffer).map(describe)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_metrics(
    buffer: Option<&GpuBuffer>,
    out: Out<u8>,
    capacity: usize,
    needed: Out<usize>,
) -> Status {
    guard(|| Room(out, capacity, needed).text(given(buffer)?.metrics()))
}
