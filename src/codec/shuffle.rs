//! The byte shuffle, and the bit planes that turn it into Blosc's bit shuffle.

/// Puts the bytes of each element, which is `width` bytes wide, together again. Bytes beyond the last
/// whole element, such as a checksum's, were not shuffled.
pub(crate) fn unshuffle(width: usize, input: &[u8], out: &mut [u8]) {
    let elements = input.len() / width;
    let (planes, rest) = input.split_at(elements * width);
    match width {
        _ if elements == 0 => {}
        2 => interleave::<2>(planes, out),
        4 => interleave::<4>(planes, out),
        8 => interleave::<8>(planes, out),
        _ => {
            for (byte_index, plane) in planes.chunks_exact(elements).enumerate() {
                for (element, &byte) in out.chunks_exact_mut(width).zip(plane) {
                    element[byte_index] = byte;
                }
            }
        }
    }
    out[planes.len()..].copy_from_slice(rest);
}

/// With a constant width, the compiler uses vector instructions.
fn interleave<const WIDTH: usize>(planes: &[u8], out: &mut [u8]) {
    let elements = planes.len() / WIDTH;
    let planes: [&[u8]; WIDTH] = std::array::from_fn(|byte| &planes[byte * elements..][..elements]);
    let out = &mut out.as_chunks_mut::<WIDTH>().0[..elements];
    for (index, element) in out.iter_mut().enumerate() {
        *element = std::array::from_fn(|byte| planes[byte][index]);
    }
}

/// Turns the eight bit planes of each of `width` byte planes into that byte plane. The number of
/// elements is a multiple of 8, and bytes beyond the last element stay as they are.
pub(super) fn join_bit_planes(width: usize, input: &[u8], out: &mut [u8]) {
    let groups = input.len() / width / 8;
    let (planes, rest) = input.split_at(8 * groups * width);
    if groups > 0 {
        for (bits, bytes) in planes.chunks_exact(8 * groups).zip(out.chunks_exact_mut(8 * groups)) {
            let rows: [&[u8]; 8] = std::array::from_fn(|bit| &bits[bit * groups..][..groups]);
            for (group, bytes) in bytes.as_chunks_mut::<8>().0[..groups].iter_mut().enumerate() {
                let matrix = u64::from_le_bytes(std::array::from_fn(|bit| rows[bit][group]));
                *bytes = transpose_bits(matrix).to_le_bytes();
            }
        }
    }
    out[planes.len()..].copy_from_slice(rest);
}

/// Transposes 8 by 8 bits, a byte for each row. Each round swaps the corners of squares twice as large.
fn transpose_bits(mut matrix: u64) -> u64 {
    for (shift, corners) in
        [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)]
    {
        let difference = (matrix ^ matrix >> shift) & corners;
        matrix ^= difference | difference << shift;
    }
    matrix
}
