//! Keeps dropped values alive until the running work that uses them has ended.

use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::backend::Event;

/// A device's list of values that wait to be dropped. While the list is not empty, one thread waits
/// for the oldest entry's events, and then drops every entry whose events have fired.
#[derive(Clone, Default)]
pub(crate) struct DeferredDrops(Arc<DeferredDropsInner>);

#[derive(Default)]
struct DeferredDropsInner {
    list: Mutex<DropList>,
    /// Held from when entries leave the list until they have been dropped.
    sweep_lock: Mutex<()>,
}

#[derive(Default)]
struct DropList {
    /// The oldest comes first.
    entries: Vec<DeferredDrop>,
    is_thread_running: bool,
}

/// What dropping a value frees. A failed allocation waits only for device memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResourceKind {
    DeviceMemory,
    Other,
}

struct DeferredDrop {
    events: Vec<Arc<dyn Event>>,
    kind: ResourceKind,
    _value: Box<dyn Send>,
}

impl DeferredDrops {
    /// Drops `value` once `events` have fired. Does not block.
    pub fn drop_after(
        &self,
        events: Vec<Arc<dyn Event>>,
        kind: ResourceKind,
        value: impl Send + 'static,
    ) {
        let mut list = self.0.list.lock();
        list.entries.push(DeferredDrop { events, kind, _value: Box::new(value) });
        if !list.is_thread_running {
            let drops = self.clone();
            let thread = thread::Builder::new().name("ncfeed-free".into());
            // If the thread cannot be started, the next call tries again.
            list.is_thread_running = thread.spawn(move || drops.drop_until_empty()).is_ok();
        }
    }

    fn drop_until_empty(&self) {
        loop {
            let mut list = self.0.list.lock();
            let oldest_events = list.entries.first().map(|oldest| oldest.events.clone());
            list.is_thread_running = oldest_events.is_some();
            drop(list);
            let Some(events) = oldest_events else { return };
            self.wait_for(&events);
            self.sweep();
        }
    }

    /// Sleeps until `events` have fired. The next sweep does not query them, since that may fail.
    pub fn wait_for(&self, events: &[Arc<dyn Event>]) {
        wait_for_all(events);
        for entry in &mut self.0.list.lock().entries {
            remove_events(&mut entry.events, events);
        }
    }

    /// Drops every entry whose events have fired, and waits for any other thread that is doing so.
    pub fn sweep(&self) {
        let _sweep_guard = self.0.sweep_lock.lock();
        let has_ended =
            |entry: &mut DeferredDrop| entry.events.iter().all(|event| event.has_fired());
        let ended: Vec<_> = self.0.list.lock().entries.extract_if(.., has_ended).collect();
        drop(ended);
    }

    /// The events that the oldest entry of device memory waits for.
    pub fn oldest_device_memory_events(&self) -> Option<Vec<Arc<dyn Event>>> {
        let list = self.0.list.lock();
        let oldest = list.entries.iter().find(|entry| entry.kind == ResourceKind::DeviceMemory);
        oldest.map(|oldest| oldest.events.clone())
    }
}

impl Drop for DeferredDrop {
    fn drop(&mut self) {
        wait_for_all(&self.events);
    }
}

/// Sleeps until the work before each event has ended, with or without an error.
pub(super) fn wait_for_all(events: &[Arc<dyn Event>]) {
    for event in events {
        // The code that queued the work gets the error from its stream.
        if let Err(error) = event.wait() {
            log::debug!("a stream that used device memory failed: {error}");
        }
    }
}

pub(super) fn remove_events(events: &mut Vec<Arc<dyn Event>>, ended: &[Arc<dyn Event>]) {
    events.retain(|event| !ended.iter().any(|ended| Arc::ptr_eq(event, ended)));
}
