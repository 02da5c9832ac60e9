//! Bytes of an object, in the buffers in which they arrived.

use std::ops::Range;

use bytes::Bytes;

/// Each part is an offset in the object, and the bytes from there on. The parts ascend, and may leave gaps.
#[derive(Clone, Default)]
pub(super) struct Body(Vec<(u64, Bytes)>);

impl Body {
    pub fn push(&mut self, offset: u64, bytes: Bytes) {
        self.0.push((offset, bytes));
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.0.iter().map(|(_, bytes)| &bytes[..]).collect::<Vec<_>>().concat()
    }

    /// Fills `out` from `offset` on. Returns false if the body lacks any of those bytes.
    pub fn copy_to(&self, mut offset: u64, mut out: &mut [u8]) -> bool {
        let first = self.0.partition_point(|(start, bytes)| start + bytes.len() as u64 <= offset);
        for (start, bytes) in &self.0[first..] {
            if out.is_empty() || *start > offset {
                break;
            }
            let available = &bytes[(offset - start) as usize..];
            let (filled, rest) = out.split_at_mut(available.len().min(out.len()));
            filled.copy_from_slice(&available[..filled.len()]);
            offset += filled.len() as u64;
            out = rest;
        }
        out.is_empty()
    }
}

pub(super) fn len_of(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}
