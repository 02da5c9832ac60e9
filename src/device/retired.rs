//! What has been dropped, but is still in use by running work.

use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::backend::Event;

/// While any is left, one thread waits for the oldest, and then drops all whose work has ended.
#[derive(Clone, Default)]
pub(crate) struct Retired(Arc<Shared>);

#[derive(Default)]
struct Shared {
    list: Mutex<List>,
    /// Held from when values leave the list until they are gone.
    sweeping: Mutex<()>,
}

#[derive(Default)]
struct List {
    waiting: Vec<Waiting>,
    has_thread: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Frees {
    DeviceMemory,
    Other,
}

struct Waiting {
    events: Vec<Arc<dyn Event>>,
    frees: Frees,
    _value: Box<dyn Send>,
}

impl Retired {
    /// Drops `value` once `events` have fired, and returns at once.
    pub fn drop_after(
        &self,
        events: Vec<Arc<dyn Event>>,
        frees: Frees,
        value: impl Send + 'static,
    ) {
        let mut list = self.0.list.lock();
        list.waiting.push(Waiting { events, frees, _value: Box::new(value) });
        if !list.has_thread {
            // If no thread can be had, the next call tries again.
            let (retired, thread) =
                (self.clone(), thread::Builder::new().name("ncfeed-free".into()));
            list.has_thread = thread.spawn(move || retired.serve()).is_ok();
        }
    }

    fn serve(&self) {
        loop {
            let mut list = self.0.list.lock();
            let oldest = list.waiting.first().map(|oldest| oldest.events.clone());
            list.has_thread = oldest.is_some();
            drop(list);
            let Some(events) = oldest else { return };
            self.wait_for(&events);
            self.sweep();
        }
    }

    /// Sleeps until `events` have fired. The next sweep does not query them, since that may fail.
    pub fn wait_for(&self, events: &[Arc<dyn Event>]) {
        wait_for_all(events);
        for waiting in &mut self.0.list.lock().waiting {
            remove_events(&mut waiting.events, events);
        }
    }

    /// When this returns, all whose work had ended is gone.
    pub fn sweep(&self) {
        let _sweeping = self.0.sweeping.lock();
        let has_ended = |own: &mut Waiting| own.events.iter().all(|event| event.has_fired());
        let ended: Vec<Waiting> = self.0.list.lock().waiting.extract_if(.., has_ended).collect();
        drop(ended);
    }

    /// What the oldest device memory waits for.
    pub fn next_memory(&self) -> Option<Vec<Arc<dyn Event>>> {
        let list = self.0.list.lock();
        let oldest = list.waiting.iter().find(|own| own.frees == Frees::DeviceMemory);
        oldest.map(|oldest| oldest.events.clone())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        wait_for_all(&self.events);
    }
}

pub(super) fn wait_for_all(events: &[Arc<dyn Event>]) {
    for event in events {
        // Work that failed has ended too, and its owner hears of it from the stream.
        if let Err(error) = event.wait() {
            log::debug!("a stream that used device memory failed: {error}");
        }
    }
}

pub(super) fn remove_events(events: &mut Vec<Arc<dyn Event>>, ended: &[Arc<dyn Event>]) {
    events.retain(|event| !ended.iter().any(|ended| Arc::ptr_eq(event, ended)));
}
