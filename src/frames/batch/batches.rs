//! [`Batches`]: samples that have a single stack.

use std::fmt;
use std::task::Poll;
use std::time::Duration;

use super::array::{Batch, Sample};
use super::samples::Samples;
use crate::Result;
use crate::frames::iterator::Frames;
use crate::frames::order::position::Position;

/// The windows of [`Frames`], stacked into one array for each batch. No batch crosses epochs.
///
/// ```
/// use ncfeed::{Frames, Series, Shuffle};
///
/// let series = Series::open("data/storm")?;
/// let frames = Frames::builder(&series).variables(["U", "V"]).window(3);
/// for batch in frames.shuffle(Shuffle::Blocks, 7).drop_last(true).batches(4)? {
///     assert_eq!(batch?.shape(), [4, 3, 12, 37, 48]);
/// }
/// # Ok::<(), ncfeed::Error>(())
/// ```
///
/// An error takes the place of a whole batch, just as it takes the place of a window in [`Frames`].
pub struct Batches {
    pub(crate) samples: Samples,
}

impl Batches {
    /// The underlying frames, which have the device, the metrics and the list of skipped steps.
    pub fn frames(&self) -> &Frames {
        self.samples.frames()
    }

    /// The number of batches in one epoch, unless skipped steps make the epoch shorter.
    pub fn epoch_len(&self) -> usize {
        self.samples.epoch_len()
    }

    /// As [`Frames::set_epoch`].
    pub fn set_epoch(&mut self, epoch: u64) -> Result<()> {
        self.samples.set_epoch(epoch)
    }

    /// The position after the batch that was given last.
    pub fn current_position(&self) -> Position {
        self.samples.current_position()
    }

    /// As [`Frames::resume`].
    pub fn resume(&mut self, position: &Position) -> Result<()> {
        self.samples.resume(position)
    }

    /// The next batch if it is complete within `timeout`, as [`Frames::poll_for`] gives a window. A
    /// partly assembled batch is kept for the next call. The timeout does not cut short the wait for
    /// kernels that still read the batch before last.
    pub fn poll_for(&mut self, timeout: Duration) -> Poll<Option<Result<Batch>>> {
        self.samples.poll_for(timeout).map_ok(Sample::into_only_batch)
    }

    /// As [`Self::poll_for`], but gives `Ready(None)` at the end of `epoch`. A loop can thus stop
    /// between epochs while the next epoch is prefetched.
    pub fn poll_in(&mut self, epoch: u64, timeout: Duration) -> Poll<Option<Result<Batch>>> {
        self.samples.poll_in(epoch, timeout).map_ok(Sample::into_only_batch)
    }
}

/// The one stack has no name. [`Samples::poll_into`] writes its batches into the caller's memory.
impl From<Batches> for Samples {
    fn from(batches: Batches) -> Self {
        batches.samples
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    /// Waits until the next batch is complete.
    fn next(&mut self) -> Option<Result<Batch>> {
        Some(self.samples.next()?.map(Sample::into_only_batch))
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batches(of {} from {:?})", self.samples.size(), self.frames())
    }
}
