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

/// The timers of one upload. Each is `None` if that work was not timed.
pub(in crate::load) struct UploadTiming {
    pub bytes: usize,
    pub copy: Option<Timer>,
    pub decode: Option<Timer>,
}

impl UploadTiming {
    /// Returns the copy's throughput in bytes a second, or zero if the copy was not timed.
    pub fn add_to(&self, counters: &Counters) -> Result<u64> {
        if let Some(decode) = &self.decode {
            counters.add_time(Counter::Decoding, decode.wait()?[0]);
            counters.add(Counter::BytesTimedDecoding, self.bytes);
        }
        let Some(copy) = &self.copy else { return Ok(0) };
        let copy = copy.wait()?[0];
        counters.add_time(Counter::Uploading, copy);
        counters.add(Counter::BytesTimed, self.bytes);
        Ok((self.bytes as f64 / copy.as_secs_f64()) as u64)
    }
}
