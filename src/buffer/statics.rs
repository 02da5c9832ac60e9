//! Loads the variables that do not change from step to step, once.

use std::sync::Arc;

use super::layout::BufferLayout;
use crate::device::Memory;
use crate::layout::Slice;
use crate::load::{LoadRequest, Loader, Patches, RequestPlanner};
use crate::{Error, Result};

/// Loads the frame of each static channel that is not among `already_loaded`, and waits until all are
/// loaded. Returns their bytes.
///
/// A variable without a time may still differ between files. So if it is in several, the copy in
/// the last file is compared with the copy in the first.
pub(super) fn load(
    layout: &BufferLayout,
    already_loaded: &[Option<Arc<Memory>>],
    loader: &Loader,
    planner: &RequestPlanner,
) -> Result<usize> {
    let mut loaded_bytes = 0;
    for (index, (channel, memory)) in layout.channels.iter().zip(&layout.statics).enumerate() {
        let Some(memory) = memory else { continue };
        if matches!(already_loaded.get(index), Some(Some(_))) {
            continue;
        }
        loaded_bytes += channel.frame_bytes();
        let load_step = |step| {
            let offsets = (0..layout.channels.len())
                .map(|other_index| (other_index == index).then_some(0))
                .collect();
            let request = LoadRequest {
                number: 0,
                steps: Slice::new(step, 1, 1).into(),
                target: Arc::clone(memory),
                offsets,
                patches: Patches::new(),
                bad_frames: None,
            };
            let (sender, receiver) = oneshot::channel();
            loader.start(planner, request, move |result| drop(sender.send(result)));
            receiver.recv().map_err(|_| Error::WorkerGone)?
        };
        let load_and_download = |step| {
            load_step(step)?;
            // SAFETY: the load, which is the only writer, has ended.
            unsafe { memory.to_vec::<u8>(0, memory.len()) }
        };
        let Some(last) = channel.last_static_copy() else {
            load_step(0)?;
            continue;
        };
        if load_and_download(last)? != load_and_download(0)? {
            let paths: Vec<_> = channel.steps.paths().collect();
            let message = format!(
                "{} has no time, but is not the same as in {}; make it a static channel if the \
                 first file's is meant, or say that it is not static if each file's is",
                channel.name,
                paths[0].display()
            );
            return Err(Error::mismatch(paths[last], message));
        }
    }
    Ok(loaded_bytes)
}
