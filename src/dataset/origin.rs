//! All that decides the bytes of some frames, so that a cache can tell when it has them.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::home::FileVariable;
use crate::decode::Decoding;
use crate::layout::{Indices, Slice};

/// Equal origins give equal frames. A file counts as the same only within one scan of it, so no
/// series gets what an earlier one read.
#[derive(PartialEq)]
pub(crate) struct ContentKey {
    /// What a frame holds of each dimension.
    pub(super) frame: Vec<Indices>,
    /// The steps that come from each file in turn, and how its values are decoded.
    pub(super) runs: Vec<(FileVariable, Slice, Arc<Decoding>)>,
}

/// Leaves out the region and the decodings: few origins differ in those alone.
impl Hash for ContentKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for (home, steps, _) in &self.runs {
            (Arc::as_ptr(&home.member), home.index, steps.start, steps.count).hash(state);
        }
    }
}
