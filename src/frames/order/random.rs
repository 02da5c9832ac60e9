//! SplitMix64, for shuffles, crops and fingerprints.
//!
//! Saved positions depend on every bit of the results, and no crate promises that its shuffle stays
//! the same from one version to the next.

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

pub(super) struct SplitMix64 {
    state: u64,
}

/// A hash of a sequence of numbers. It is not cryptographic.
pub(super) fn fingerprint(numbers: impl IntoIterator<Item = u64>) -> u64 {
    SplitMix64::seeded(numbers).next_u64()
}

/// A random number below `bound`, which depends on `numbers` alone.
pub(crate) fn draw_below(bound: usize, numbers: impl IntoIterator<Item = u64>) -> usize {
    ((u128::from(fingerprint(numbers)) * bound as u128) >> 64) as usize
}

/// The [`fingerprint`] of the first number, of the first two, and so on.
pub(super) fn prefix_fingerprints(numbers: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    numbers.scan(fingerprint([]), |hash, number| {
        *hash = SplitMix64 { state: *hash ^ number }.next_u64();
        Some(*hash)
    })
}

impl SplitMix64 {
    pub fn seeded(seeds: impl IntoIterator<Item = u64>) -> Self {
        let mut generator = Self { state: 0 };
        for seed in seeds {
            generator.state = generator.next_u64() ^ seed;
        }
        generator
    }

    fn next_u64(&mut self) -> u64 {
        self.state = self.state.wrapping_add(GOLDEN_RATIO);
        let bits = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    }

    /// A Fisher-Yates shuffle. Scaling a random number to an index has a bias below 2^-32 for up to
    /// 2^32 items.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            let other = (u128::from(self.next_u64()) * (last as u128 + 1)) >> 64;
            items.swap(last, other as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_match_the_reference_splitmix64() {
        let mut generator = SplitMix64::seeded([]);
        assert_eq!(
            [generator.next_u64(), generator.next_u64()],
            [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]
        );
    }

    #[test]
    fn every_order_is_equally_likely() {
        let mut counts = std::collections::HashMap::new();
        for seed in 0..6000 {
            let mut items = [0, 1, 2];
            SplitMix64::seeded([seed]).shuffle(&mut items);
            *counts.entry(items).or_insert(0) += 1;
        }
        assert!(
            counts.len() == 6 && counts.values().all(|count| (900..1100).contains(count)),
            "{counts:?}"
        );
    }
}
