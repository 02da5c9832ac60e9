//! Loads the variables that do not change from step to step, once.

use std::sync::Arc;

use super::ring::Layout;
use crate::layout::Slice;
use crate::load::{LoadRequest, Loader};
use crate::{Error, Result};

/// Fills the layout's static frames, and waits.
///
/// A variable that is in many files only looks static, so its last copy is held against its first.
pub(super) fn load(layout: &Layout, loader: &Loader) -> Result<()> {
    for (at, (channel, memory)) in layout.channels.iter().zip(&layout.statics).enumerate() {
        let Some(memory) = memory else { continue };
        let fill = |step| {
            let offsets =
                (0..layout.channels.len()).map(|other| (other == at).then_some(0)).collect();
            let request = LoadRequest {
                number: 0,
                steps: Slice::new(step, 1, 1).into(),
                target: Arc::clone(memory),
                offsets,
                faults: None,
            };
            let (report, outcome) = oneshot::channel();
            loader.start(request, move |ended| drop(report.send(ended)));
            outcome.recv().map_err(|_| Error::WorkerGone)?
        };
        // SAFETY: `fill` returns when its load, the only writer, has ended.
        let contents =
            |step| fill(step).and_then(|()| unsafe { memory.to_vec::<u8>(0, memory.len()) });
        let Some(last) = channel.last_copy() else {
            fill(0)?;
            continue;
        };
        if contents(last)? != contents(0)? {
            let paths: Vec<_> = channel.steps.paths().collect();
            let fault = format!(
                "{} has no time, but is not the same as in {}; make it a static channel if the \
                 first file's is meant, or say that it is not static if each file's is",
                channel.name,
                paths[0].display()
            );
            return Err(Error::mismatch(paths[last], fault));
        }
    }
    Ok(())
}
