//! The choices that a case makes with its seed.

use fastrand::Rng;

pub trait Choices {
    fn one_in(&mut self, chances: usize) -> bool;
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T;
}

impl Choices for Rng {
    fn one_in(&mut self, chances: usize) -> bool {
        self.usize(..chances) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.choice(choices).unwrap().clone()
    }
}
