//! Chooses the window that an equal shard gives in place of an unreadable one.

/// Every index below `len` except `bad_index`, in the order in which to try them.
///
/// The stride is near the golden section of `pool_len`, the number of windows that are shuffled
/// together. Neighbouring bad windows thus get different substitutes, and under a block-wise shuffle
/// those lie in blocks that are resident or about to be loaded.
pub(crate) fn substitutes(
    bad_index: usize,
    len: usize,
    pool_len: usize,
) -> impl Iterator<Item = usize> {
    let golden_section = pool_len * 618 / 1000;
    // Only a stride that is coprime to `len` visits every index.
    let stride = (golden_section..len).find(|&stride| gcd(len, stride) == 1).unwrap_or(1);
    (1..len).map(move |attempt| (bad_index + attempt * stride) % len)
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn substitutes_are_all_other_indices() {
        for len in 1..200 {
            let bad_index = len / 3;
            let others = super::substitutes(bad_index, len, len / (1 + len % 4));
            let mut indices: Vec<usize> = others.chain([bad_index]).collect();
            indices.sort_unstable();
            assert!(indices.into_iter().eq(0..len));
        }
    }
}
