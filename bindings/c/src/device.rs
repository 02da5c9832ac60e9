//! Devices by name, and the caller's streams on them.

use std::ffi::{c_int, c_void};
use std::ptr;

use ncfeed::{Device, Stream};

use crate::args::{OutPtr, StrPtr};
use crate::status::{EarlyReturn, Result, Status, guard};

/// The value of `cudaStreamPerThread`. Handles up to this value all stand for a default stream.
const PER_THREAD_STREAM: usize = 2;

/// Opens a device by its name. NULL is `auto`.
pub fn open(name: &StrPtr) -> Result<Device> {
    Ok(name.optional()?.unwrap_or("auto").parse()?)
}

/// The GPU's ordinal, or -1 for the host.
pub fn device_ordinal(device: &Device) -> c_int {
    device.ordinal().map_or(-1, |ordinal| ordinal as c_int)
}

/// An `ncfeed_stream` argument.
#[repr(transparent)]
pub struct StreamPtr(*mut c_void);

impl StreamPtr {
    fn is_default(&self) -> bool {
        self.0.addr() <= PER_THREAD_STREAM
    }

    /// The stream, for use until the call returns. On the host, the default stream is one of the
    /// device's pool, which C cannot wait for: see [`finish_on_host`].
    pub fn on(&self, device: &Device) -> Result<Stream> {
        if device.is_host() && self.is_default() {
            return Ok(device.stream()?);
        }
        // SAFETY: the stream outlives the call.
        Ok(unsafe { Stream::from_raw(device, self.0) }?)
    }

    /// As [`Self::on`], for a handle that keeps the stream, where the header requires it to live so long.
    pub fn kept_on(&self, device: &Device) -> Result<Stream> {
        // A later call may come from another thread. The legacy stream is in order with the default
        // stream of every thread.
        Self(if self.is_default() { ptr::null_mut() } else { self.0 }).on(device)
    }
}

/// Waits for a stream of the host, where the caller's next statement is the next work in order.
pub fn finish_on_host(stream: &Stream) -> Result {
    if stream.device().is_host() {
        stream.synchronize()?;
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn ncfeed_device_uuid(device: StrPtr, uuid: OutPtr<[u8; 16]>) -> Status {
    guard(|| {
        uuid.require()?;
        uuid.set(open(&device)?.uuid().ok_or(EarlyReturn::End)?)
    })
}
