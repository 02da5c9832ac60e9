//! [`Ticket`]: identifies one load, to wait for it or cancel it.

use std::fmt;
use std::time::Duration;

use super::DataHandle;
use super::client::Client;
use super::job::{Job, LoadSelector};
use super::slot::{Event, LoadId, WaitMode};
use crate::Result;

/// Identifies one load. Yields that load's data, or [`Superseded`](crate::Error::Superseded) if a
/// newer load of the slot has replaced it.
///
/// Threads that share slots use tickets to tell their loads apart. A ticket holds no lease, and
/// dropping it does not cancel the load.
///
/// ```
/// let series = ncfeed::Series::open("data/packed")?;
/// let buffer = ncfeed::GpuBuffer::builder(&series).build()?;
/// let (older, newer) = (buffer.load_steps(0..2, 0)?, buffer.load_steps(5..8, 0)?);
/// assert!(matches!(older.handle(), Err(ncfeed::Error::Superseded { .. })));
/// assert_eq!(newer.handle()?.fields().next().unwrap().shape()[0], 3);
/// # Ok::<(), ncfeed::Error>(())
/// ```
#[derive(Clone)]
pub struct Ticket {
    pub(super) client: Client,
    slot: usize,
    pub(super) load: LoadId,
}

impl Ticket {
    pub(super) fn new(client: Client, slot: usize, load: LoadId) -> Self {
        Self { client, slot, load }
    }

    /// Waits as [`GpuBuffer::handle`](crate::GpuBuffer::handle) does.
    pub fn handle(&self) -> Result<DataHandle> {
        self.client.wait(self.selector())
    }

    /// Polls as [`GpuBuffer::try_handle`](crate::GpuBuffer::try_handle) does.
    pub fn try_handle(&self) -> Result<Option<DataHandle>> {
        self.client.poll(self.selector())
    }

    /// Waits as [`GpuBuffer::try_handle_for`](crate::GpuBuffer::try_handle_for) does.
    pub fn try_handle_for(&self, timeout: Duration) -> Result<Option<DataHandle>> {
        self.client.poll_for(self.selector(), WaitMode::ForLoad, timeout)
    }

    /// Waits as [`GpuBuffer::handle_timeout`](crate::GpuBuffer::handle_timeout) does.
    pub fn handle_timeout(&self, timeout: Duration) -> Result<DataHandle> {
        self.client.wait_timeout(self.selector(), timeout)
    }

    /// Stops the load, unless it has finished or been superseded. Requests for the slot then fail
    /// with [`Cancelled`](crate::Error::Cancelled) until the slot is loaded again.
    pub fn cancel(&self) {
        // The send fails only if the IO worker has exited, which stops the load too.
        drop(self.client.send(Job::Slot(self.slot, Event::Cancel(self.load))));
    }

    pub(super) fn selector(&self) -> LoadSelector {
        LoadSelector { slot: self.slot, load: Some(self.load) }
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ticket(load {} of slot {})", self.load.0, self.slot)
    }
}
