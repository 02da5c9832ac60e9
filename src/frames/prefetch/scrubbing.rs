//! Lets a polled seek finish while newer seeks keep coming, as they do from a slider.
//!
//! If each seek cancelled the load of the one before it, no load would ever end. But a caller who only
//! changes their mind must get the window that they sought last. So the first seek that supersedes a polled
//! one cancels it. From then on, a seek that supersedes a polled one moves only the schedule. The rings follow
//! when the polled window has arrived, or when the caller waits for the newest.

use std::task::Poll;
use std::time::Instant;

use super::prefetcher::{NotReady, PolledSeek, Prefetcher};
use super::ring::PrefetchRing;
use super::schedule::ScheduledWindow;
use crate::Result;
use crate::frames::frame::Window;

impl Prefetcher {
    /// As [`Self::reschedule_unless_scrubbing`]. Scrubbing begins once a seek has cancelled a polled one.
    pub fn reschedule_after_seek(&mut self) -> Result<()> {
        let supersedes_polled_seek = self.polled_seek.is_some();
        let outcome = self.reschedule_unless_scrubbing();
        self.is_scrubbing |= supersedes_polled_seek;
        outcome
    }

    /// As [`Self::reschedule`], unless scrubbing lets a polled seek finish first.
    pub fn reschedule_unless_scrubbing(&mut self) -> Result<()> {
        let polled = self.polled_seek.as_mut().filter(|_| self.is_scrubbing);
        let Some(polled) = polled else { return self.reschedule() };
        polled.is_overtaken = true;
        Ok(())
    }

    /// Notes that a poll has found the next window loading.
    pub fn note_polled(&mut self) {
        let sought = self.schedule.peek(0).filter(|_| self.schedule.is_at_seek_target());
        let sought = sought.filter(|&sought| {
            let has_slots = |ring: &PrefetchRing| {
                ring.keys_of(sought).into_iter().all(|key| ring.slot_of(key).is_some())
            };
            self.rings.iter().all(has_slots)
        });
        self.polled_seek = sought.map(|scheduled| PolledSeek { scheduled, is_overtaken: false });
    }

    /// Waits for the window of an overtaken seek. `None` if there is none, if it cannot be read, or if
    /// the newest seek's window is resident.
    pub fn finish_overtaken_seek(&mut self, deadline: Option<Instant>) -> Poll<Option<Window>> {
        let Some(PolledSeek { scheduled, is_overtaken: true }) = self.polled_seek else {
            return Poll::Ready(None);
        };
        let newest = self.schedule.peek(0);
        if newest.is_none_or(|newest| self.rings.iter().all(|ring| ring.is_resident(newest))) {
            return Poll::Ready(None);
        }
        for frame in 0..self.schedule.sources.lead().shape.len {
            match self.wait_for_frame(scheduled, frame, deadline) {
                Ok(()) => {}
                Err(NotReady::Loading) => return Poll::Pending,
                // The caller has left this step, and gets the error on coming back to it.
                Err(_) => return Poll::Ready(None),
            }
        }
        Poll::Ready(self.loaded_window(scheduled))
    }

    fn loaded_window(&self, scheduled: ScheduledWindow) -> Option<Window> {
        let mut places = Vec::new();
        for ring in &self.rings {
            for used_index in ring.group.windows.used_indices(scheduled.window) {
                places.push(ring.ready_frame(scheduled, used_index)?);
            }
        }
        Some(self.window_at(scheduled, &places))
    }
}
