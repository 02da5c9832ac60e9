//! The byte shuffle.

/// Puts the bytes of each element, which is `width` bytes wide, together again. Bytes beyond the last
/// whole element, such as a checksum's, were not shuffled.
pub(crate) fn unshuffle(width: usize, input: &[u8], out: &mut [u8]) {
    let elements = input.len() / width;
    let (planes, rest) = input.split_at(elements * width);
    if elements > 0 {
        for (byte_index, plane) in planes.chunks_exact(elements).enumerate() {
            for (element, &byte) in out.chunks_exact_mut(width).zip(plane) {
                element[byte_index] = byte;
            }
        }
    }
    out[planes.len()..].copy_from_slice(rest);
}
