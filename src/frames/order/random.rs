//! SplitMix64, for shuffles and fingerprints.
//!
//! Saved positions depend on every bit of this file's results, and no crate promises that its
//! shuffle stays the same from one version to the next.

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

pub(crate) struct Random(u64);

impl Random {
    /// The generator for these numbers. Its first value serves as their fingerprint.
    pub fn of(numbers: impl IntoIterator<Item = u64>) -> Self {
        numbers.into_iter().fold(Self(0), |mut random, number| Self(random.draw() ^ number))
    }

    pub fn draw(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_RATIO);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    }

    /// Fisher and Yates's. The bias of scaling a draw is below 2^-32 for any list that fits.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            let other = (u128::from(self.draw()) * (last as u128 + 1)) >> 64;
            items.swap(last, other as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_are_those_of_splitmix64() {
        let mut random = Random::of([]);
        assert_eq!([random.draw(), random.draw()], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }

    #[test]
    fn every_order_is_as_likely() {
        let mut counts = std::collections::HashMap::new();
        for seed in 0..6000 {
            let mut items = [0, 1, 2];
            Random::of([seed]).shuffle(&mut items);
            *counts.entry(items).or_insert(0) += 1;
        }
        assert!(
            counts.len() == 6 && counts.values().all(|n| (900..1100).contains(n)),
            "{counts:?}"
        );
    }
}
