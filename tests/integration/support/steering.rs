//! Lets a test choose when reads and kernels happen, so that none has to sleep and hope.

use std::collections::HashSet;
use std::sync::{Arc, mpsc};

use ncfeed::{FramesBuilder, GpuBufferBuilder, Stream, testing};
use parking_lot::{Condvar, Mutex};

use super::PATIENCE;

/// Watches a buffer's reads, and holds up those of chosen files.
#[derive(Clone, Default)]
pub struct Reads(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    held: HashSet<usize>,
    /// The file of each read that has begun.
    begun: Vec<usize>,
}

impl Reads {
    pub fn attach(&self, builder: GpuBufferBuilder) -> GpuBufferBuilder {
        testing::steer_reads(builder, self.hook())
    }

    pub fn watch(&self, builder: FramesBuilder) -> FramesBuilder {
        testing::steer_frames(builder, self.hook())
    }

    fn hook(&self) -> impl Fn(&testing::Read<'_>) -> std::io::Result<()> + use<> {
        let reads = self.clone();
        move |read| {
            reads.change(|state| state.begun.push(read.file()));
            reads.wait_for(|state| !state.held.contains(&read.file()));
            Ok(())
        }
    }

    pub fn hold(&self, file: usize) {
        self.change(|state| state.held.insert(file));
    }

    pub fn release(&self, file: usize) {
        self.change(|state| state.held.remove(&file));
    }

    pub fn have_begun(&self, file: usize) -> bool {
        self.count(file) > 0
    }

    pub fn count(&self, file: usize) -> usize {
        self.0.0.lock().begun.iter().filter(|&&own| own == file).count()
    }

    /// The file of each read so far.
    pub fn order(&self) -> Vec<usize> {
        self.0.0.lock().begun.clone()
    }

    pub fn wait_until_begun(&self, file: usize) {
        self.wait_for_more_than(0, file);
    }

    pub fn wait_for_more_than(&self, count: usize, file: usize) {
        self.wait_for(|state| state.begun.iter().filter(|&&own| own == file).count() > count);
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) {
        change(&mut self.0.0.lock());
        self.0.1.notify_all();
    }

    fn wait_for(&self, condition: impl Fn(&State) -> bool) {
        let waited =
            self.0.1.wait_while_for(&mut self.0.0.lock(), |state| !condition(state), PATIENCE);
        assert!(!waited.timed_out(), "the test never got this far");
    }
}

/// Holds up a stream, as a slow kernel would, until it is dropped.
pub struct Gate(#[expect(dead_code, reason = "dropping it opens the gate")] mpsc::Sender<()>);

impl Gate {
    pub fn close(stream: &Stream) -> Self {
        let (key, opened) = mpsc::channel();
        stream.call(move || opened.recv_timeout(PATIENCE).unwrap_or(())).unwrap();
        Self(key)
    }
}
