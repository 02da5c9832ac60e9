//! Divides the stepped channels by the steps that each window takes of them.

use std::sync::Arc;

use super::random::fingerprint;
use super::windows::Windows;
use crate::dataset::ResolvedChannel;

/// Channels of which every window takes the same steps.
#[derive(Clone)]
pub(crate) struct Source {
    /// Indices into the list of all channels. Never empty.
    pub channels: Vec<usize>,
    pub windows: Arc<Windows>,
}

/// At least one source, each with the same number of windows. Only the stacks of a sample make several.
#[derive(Clone)]
pub(crate) struct Sources(Arc<[Source]>);

impl Sources {
    pub fn new(sources: Vec<Source>) -> Self {
        Self(sources.into())
    }

    /// The one source of all stepped channels.
    pub fn single(channels: &[Arc<ResolvedChannel>], windows: Windows) -> Self {
        let stepped = (0..channels.len()).filter(|&index| !channels[index].is_static);
        Self::new(vec![Source { channels: stepped.collect(), windows: windows.into() }])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Source> {
        self.0.iter()
    }

    /// The windows of the first source.
    pub fn lead(&self) -> &Arc<Windows> {
        &self.0[0].windows
    }

    /// The number of a channel's source, or `None` for a static channel.
    pub fn source_of(&self, channel: usize) -> Option<usize> {
        self.iter().position(|source| source.channels.contains(&channel))
    }

    pub fn are_ascending(&self) -> bool {
        self.iter().all(|source| source.windows.is_ascending)
    }

    /// The same channels with only the first `count` windows.
    pub fn truncated(&self, count: usize) -> Self {
        let truncate = |source: &Source| Source {
            channels: source.channels.clone(),
            windows: source.windows.truncated(count).into(),
        };
        Self(self.iter().map(truncate).collect())
    }

    /// A hash of the steps of all windows.
    pub fn fingerprint(&self) -> u64 {
        match &*self.0 {
            [only] => only.windows.fingerprint(),
            several => fingerprint(several.iter().map(|source| source.windows.fingerprint())),
        }
    }
}
