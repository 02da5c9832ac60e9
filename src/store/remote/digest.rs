//! Digests that are the same in every process and release.

use ring::digest::{Context, SHA256};

/// 128 bits of the SHA-256 of `parts`, each with its length.
pub(super) fn digest(parts: &[&[u8]]) -> [u64; 2] {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_le_bytes());
        context.update(part);
    }
    bytemuck::pod_read_unaligned::<[u64; 2]>(&context.finish().as_ref()[..16]).map(u64::from_le)
}
