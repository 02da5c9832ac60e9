//! The cache key of a run of frames: the files, steps, region and decoding, and whether it is verified.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::region::Region;
use crate::dataset::catalog::FileVariable;
use crate::decode::Decoding;
use crate::layout::Slice;

/// Equal keys give equal frames. Files are equal only within one scan, so a series that is opened
/// again never gets what an earlier series read.
#[derive(PartialEq)]
pub(crate) struct ContentKey {
    pub(super) sources: Vec<FrameSource>,
    /// Keeps frames whose checksums were waived from a reader that verifies them.
    pub(super) is_verified: bool,
    /// Keeps frames that have no stored chunk from a reader that leaves those out.
    pub(super) skips_absent: bool,
}

/// Consecutive frames that come from one file.
#[derive(PartialEq)]
pub(super) struct FrameSource {
    pub file: FileVariable,
    /// Along the file's step dimension.
    pub indices: Slice,
    pub region: Arc<Region>,
    pub decoding: Arc<Decoding>,
}

/// Leaves out the regions and the decodings, because few keys differ in those alone.
impl Hash for ContentKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for FrameSource { file, indices, .. } in &self.sources {
            (Arc::as_ptr(&file.scanned), file.index, indices.start, indices.count).hash(state);
        }
    }
}
