//! What has been dropped, but is still in use by running work.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::backend::Event;

/// A thread for each, so that one slow stream keeps nothing else from being freed.
#[derive(Default)]
pub(super) struct Retired(Mutex<Vec<JoinHandle<()>>>);

impl Retired {
    /// Drops `value` once `events` have fired, and returns at once.
    pub fn drop_after(&self, events: Vec<Arc<dyn Event>>, value: impl Send + 'static) {
        let waiting = Waiting { events, _value: value };
        // If no thread can be had, the closure is dropped, and waits, on this one.
        let thread = thread::Builder::new().name("ncfeed-free".into()).spawn(move || drop(waiting));
        let mut threads = self.0.lock();
        threads.retain(|thread| !thread.is_finished());
        threads.extend(thread.ok());
    }

    /// Sleeps until the oldest has been dropped. False if there is none.
    pub fn wait_for_one(&self) -> bool {
        let mut threads = self.0.lock();
        let oldest = (!threads.is_empty()).then(|| threads.remove(0));
        drop(threads);
        oldest.map(JoinHandle::join).is_some()
    }
}

struct Waiting<T> {
    events: Vec<Arc<dyn Event>>,
    _value: T,
}

impl<T> Drop for Waiting<T> {
    fn drop(&mut self) {
        wait_for_all(&mut self.events);
    }
}

pub(super) fn wait_for_all(events: &mut Vec<Arc<dyn Event>>) {
    for event in events.drain(..) {
        // Work that failed has ended too, and its owner hears of it from the stream.
        if let Err(error) = event.wait() {
            log::debug!("a stream that used device memory failed: {error}");
        }
    }
}
