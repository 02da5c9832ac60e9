//! Seeded numbers.

/// SplitMix64, so that every run and every machine has the same cases.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % limit
    }

    pub fn one_of<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.below(256) as u8).collect()
    }

    /// A random walk, which compresses as a field does.
    pub fn field(&mut self, len: usize) -> Vec<f32> {
        let step = |value: &mut f32, _| {
            *value += (self.below(201) as f32 - 100.0) / 512.0;
            Some(*value)
        };
        (0..len).scan(280.0, step).collect()
    }
}
