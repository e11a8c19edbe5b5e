//! A fixed sequence of numbers that look random, so that the same input gives the same plan. A crate's sequence
//! may change with its version, and plans would change with it.

#[derive(Default)]
pub(super) struct Random(u64);

impl Random {
    /// A number below `bound`, from a linear congruential generator's high bits.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (((self.0 >> 32) * bound as u64) >> 32) as usize
    }

    pub fn shuffle<T>(&mut self, list: &mut [T]) {
        (1..list.len()).rev().for_each(|last| list.swap(last, self.below(last + 1)));
    }

    /// From -1 to 1.
    pub fn signed(&mut self) -> f64 {
        self.below(2001) as f64 / 1000.0 - 1.0
    }
}
