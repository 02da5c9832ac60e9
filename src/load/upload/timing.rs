//! Times a sample of uploads by the device's clock. Timing all would cost a seventh of the throughput.

use crate::load::metrics::{Counter, Counters};
use crate::{Result, Stream, Timer};

/// Runs `enqueue`. If `is_timed`, returns a timer of the work that it queued on `stream`.
pub(in crate::load) fn timed(
    stream: &Stream,
    is_timed: bool,
    enqueue: impl FnOnce() -> Result<()>,
) -> Result<Option<Timer>> {
    let mut timer = is_timed.then(|| Timer::start(stream.device(), stream)).transpose()?;
    enqueue()?;
    if let Some(timer) = &mut timer {
        timer.lap(stream)?;
    }
    Ok(timer)
}

/// The timers of one upload.
pub(in crate::load) struct UploadTiming {
    bytes: usize,
    copy: Timer,
    decode: Timer,
}

impl UploadTiming {
    /// `None` for an upload that was not timed.
    pub fn new(bytes: usize, copy: Option<Timer>, decode: Option<Timer>) -> Option<Self> {
        Some(Self { bytes, copy: copy?, decode: decode? })
    }

    /// Returns the copy's throughput, in bytes a second.
    pub fn add_to(&self, counters: &Counters) -> Result<u64> {
        let copy = self.copy.wait()?[0];
        counters.add_time(Counter::Uploading, copy);
        counters.add_time(Counter::Decoding, self.decode.wait()?[0]);
        counters.add(Counter::BytesTimed, self.bytes);
        Ok((self.bytes as f64 / copy.as_secs_f64()) as u64)
    }
}
