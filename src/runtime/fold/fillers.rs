//! The filler threads, which stage or pin a fold's chunks and queue their uploads.

use std::thread::{self, Scope};

use crossbeam_channel::{Receiver, Sender};

use super::chunk::{ChunkPart, PendingChunk};
use super::resources::FoldResources;
use crate::{Error, Result};

/// Starts threads as they are needed. Once the pool is dropped, they finish the queued parts and end.
pub(super) struct FillerPool<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    resources: &'env FoldResources,
    sender: Sender<ChunkPart>,
    receiver: Receiver<ChunkPart>,
    thread_count: usize,
}

impl<'scope, 'env> FillerPool<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, resources: &'env FoldResources) -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self { scope, resources, sender, receiver, thread_count: 0 }
    }

    pub fn submit(&mut self, chunk: PendingChunk) -> Result<()> {
        let resources = self.resources;
        let threads_needed = chunk.part_count.min(resources.threads);
        for part in chunk.into_parts() {
            self.sender.send(part).expect("the pool holds a receiver");
        }
        while self.thread_count < threads_needed {
            let parts = self.receiver.clone();
            let fill = move || {
                resources.cpus.restrict_this_thread();
                parts.iter().for_each(|part| part.run(resources));
            };
            let thread = thread::Builder::new().name("ncfeed-filler".into());
            thread.spawn_scoped(self.scope, fill).map_err(Error::thread_spawn_failed)?;
            self.thread_count += 1;
        }
        Ok(())
    }
}
