//! Vectorized argmax of the absolute correlations, with detection of near-ties.

use fearless_simd::{f32x16, prelude::*, u32x16};

/// The two largest magnitudes in each lane, and the atom index of the largest.
pub struct TopTwo<S: Simd> {
    first: f32x16<S>,
    second: f32x16<S>,
    atoms: u32x16<S>,
    next_atoms: u32x16<S>,
}

impl<S: Simd> TopTwo<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = f32x16::splat(simd, 0.0);
        let lanes = u32x16::from_fn(simd, |lane| lane as u32);
        Self { first: zero, second: zero, atoms: lanes, next_atoms: lanes }
    }

    #[inline(always)]
    pub fn update(&mut self, correlations: f32x16<S>) {
        let magnitude = correlations.abs();
        self.atoms = magnitude.simd_gt(self.first).select(self.next_atoms, self.atoms);
        self.second = self.second.max(magnitude.min(self.first));
        self.first = self.first.max(magnitude);
        self.next_atoms += 16;
    }

    #[inline(always)]
    pub fn update_all(&mut self, correlations: &[f32]) {
        for chunk in correlations.as_chunks().0 {
            self.update(f32x16::load_array_ref(self.first.token(), chunk));
        }
    }

    #[inline(always)]
    pub fn argmax(&self) -> (usize, f32) {
        let max = self.first.reduce_max();
        let lane = self.first.simd_eq(max).to_bitmask().trailing_zeros() as usize;
        (self.atoms[lane % 16] as usize, max)
    }

    #[inline(always)]
    pub fn is_ambiguous(&self, threshold: f32) -> bool {
        self.first.simd_ge(threshold).to_bitmask().count_ones() > 1
            || self.second.simd_ge(threshold).any_true()
    }
}
