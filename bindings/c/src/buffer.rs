//! `ncfeed_buffer` and `ncfeed_ticket`.

use std::ffi::c_int;

use ncfeed::{DataHandle, GpuBuffer, Span, Ticket};

use crate::args::{
    OutBuffer, OutPtr, StrPtr, StructPtr, apply_options, free, non_zero, require_handle,
    versioned_struct,
};
use crate::device::device_ordinal;
use crate::lease::Lease;
use crate::load::{self, LoadOptions};
use crate::series::Series;
use crate::status::{Result, Status, guard};

versioned_struct! {
    pub struct Options {
        slots: usize,
        slot_steps: usize,
    }
}

versioned_struct! {
    pub struct Info {
        files: usize,
        slots: usize,
        slot_steps: usize,
        threads: usize,
        device: c_int,
        reserved: c_int,
    }
}

/// Runs `load`, and stores its ticket unless `ticket` is NULL.
fn start_load(
    ticket: OutPtr<Option<Box<Ticket>>>,
    load: impl FnOnce() -> Result<Ticket>,
) -> Status {
    guard(|| if ticket.is_null() { load().map(drop) } else { ticket.set_new_handle(load) })
}

fn wait_for_lease(
    lease: OutPtr<Option<Box<Lease>>>,
    wait: impl FnOnce() -> Result<DataHandle>,
) -> Status {
    let create = || {
        let handle = wait()?;
        Ok(Lease::new(handle.steps().collect(), handle.times().collect(), 0, handle))
    };
    guard(|| lease.set_new_handle(create))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_new(
    series: Option<&Series>,
    load: StructPtr<LoadOptions>,
    options: StructPtr<Options>,
    buffer: OutPtr<Option<Box<GpuBuffer>>>,
) -> Status {
    let create = || {
        let load = load.read()?;
        let options = options.read()?;
        let builder = apply_options!(GpuBuffer::builder(&require_handle(series)?.inner);
            slots: non_zero(options.slots),
            slot_steps: non_zero(options.slot_steps),
        );
        Ok(load.apply_to_buffer(builder, load.device()?)?.build()?)
    };
    guard(|| buffer.set_new_handle(create))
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
    ticket: OutPtr<Option<Box<Ticket>>>,
) -> Status {
    start_load(ticket, || Ok(require_handle(buffer)?.load_file(file, slot)?))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_load_steps(
    buffer: Option<&GpuBuffer>,
    first: usize,
    end: usize,
    stride: usize,
    slot: usize,
    ticket: OutPtr<Option<Box<Ticket>>>,
) -> Status {
    start_load(ticket, || {
        Ok(require_handle(buffer)?.load_steps(Span::from(first..end).step_by(stride), slot)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_handle(
    buffer: Option<&GpuBuffer>,
    slot: usize,
    timeout: f64,
    lease: OutPtr<Option<Box<Lease>>>,
) -> Status {
    wait_for_lease(lease, || match load::timeout(timeout)? {
        Some(timeout) => Ok(require_handle(buffer)?.handle_timeout(slot, timeout)?),
        None => Ok(require_handle(buffer)?.handle(slot)?),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_ticket_handle(
    ticket: Option<&Ticket>,
    timeout: f64,
    lease: OutPtr<Option<Box<Lease>>>,
) -> Status {
    wait_for_lease(lease, || match load::timeout(timeout)? {
        Some(timeout) => Ok(require_handle(ticket)?.handle_timeout(timeout)?),
        None => Ok(require_handle(ticket)?.handle()?),
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_ticket_cancel(ticket: Option<&Ticket>) -> Status {
    guard(|| require_handle(ticket).map(Ticket::cancel))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_ticket_free(ticket: Option<Box<Ticket>>) {
    free(ticket);
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_size(
    buffer: Option<&GpuBuffer>,
    file: usize,
    steps: OutPtr<usize>,
    bytes: OutPtr<usize>,
) -> Status {
    guard(|| {
        let size = require_handle(buffer)?.size(file)?;
        steps.set_if_not_null(size.steps());
        bytes.set_if_not_null(size.total_bytes());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_axis(
    buffer: Option<&GpuBuffer>,
    file: usize,
    name: StrPtr,
    out: OutPtr<f64>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| {
        let axis = require_handle(buffer)?.axis(file, name.get("the name")?)?;
        OutBuffer { out, capacity, needed }.fill(axis.values())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_describe(buffer: Option<&GpuBuffer>, info: StructPtr<Info>) -> Status {
    let describe = |buffer: &GpuBuffer| Info {
        struct_size: 0,
        files: buffer.steps().paths().len(),
        slots: buffer.slots(),
        slot_steps: buffer.slot_steps(),
        threads: buffer.threads(),
        device: device_ordinal(buffer.device()),
        reserved: 0,
    };
    guard(|| info.write(|| require_handle(buffer).map(describe)))
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_buffer_metrics(
    buffer: Option<&GpuBuffer>,
    out: OutPtr<u8>,
    capacity: usize,
    needed: OutPtr<usize>,
) -> Status {
    guard(|| OutBuffer { out, capacity, needed }.fill_text(require_handle(buffer)?.metrics()))
}
