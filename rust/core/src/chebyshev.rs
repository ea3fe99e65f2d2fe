//! Chebyshev interpolation of functions that are smooth over a range of frequency bins.
//!
//! A range of `count` bins maps onto [-1, 1], with each bin at the center of its cell.

use std::array::from_fn;
use std::f64::consts::PI;
use std::ops::Range;

use fearless_simd::prelude::*;

use crate::simd::{add_scaled, dot, load_padded};

pub const NODE_COUNT: usize = 16;
pub type NodeValues = [f64; NODE_COUNT];

/// Number of independent vectors per iteration, to hide the latency of the recurrences.
const UNROLL: usize = 8;

pub struct ChebyshevTable {
    roots: NodeValues,
    /// Row `d` maps the values at the nodes to the coefficient of degree `d`.
    analysis: [NodeValues; NODE_COUNT],
    analysis_transposed: [NodeValues; NODE_COUNT],
    /// Row `d` holds the monomial coefficients of the Chebyshev polynomial of degree `d`.
    powers: [NodeValues; NODE_COUNT],
}

impl ChebyshevTable {
    pub fn new() -> Self {
        let angle = |node: usize| PI * (node as f64 + 0.5) / NODE_COUNT as f64;
        let weight = |degree: usize| if degree == 0 { 1.0 } else { 2.0 } / NODE_COUNT as f64;
        let analysis: [NodeValues; NODE_COUNT] =
            from_fn(|d| from_fn(|node| weight(d) * (d as f64 * angle(node)).cos()));
        let mut powers = [[0.0; NODE_COUNT]; NODE_COUNT];
        (powers[0][0], powers[1][1]) = (1.0, 1.0);
        for d in 2..NODE_COUNT {
            let raised = |k: usize| if k > 0 { 2.0 * powers[d - 1][k - 1] } else { 0.0 };
            powers[d] = from_fn(|k| raised(k) - powers[d - 2][k]);
        }
        let analysis_transposed = from_fn(|node| from_fn(|d| analysis[d][node]));
        Self { roots: from_fn(|node| angle(node).cos()), analysis, analysis_transposed, powers }
    }

    /// Returns the positions of the Chebyshev nodes of `bins`, in bins.
    #[inline(always)]
    pub fn compute_nodes(&self, bins: &Range<usize>) -> NodeValues {
        let half = bins.len() as f64 / 2.0;
        self.roots.map(|root| bins.start as f64 - 0.5 + half * (root + 1.0))
    }

    /// Estimates the interpolation error from the magnitudes of the last two coefficients.
    #[inline(always)]
    pub fn estimate_error<S: Simd>(&self, simd: S, values: &NodeValues) -> f64 {
        dot(simd, &self.analysis[NODE_COUNT - 1], values).abs()
            + dot(simd, &self.analysis[NODE_COUNT - 2], values).abs()
    }

    /// Returns weights `w` with `sum(w * f(nodes)) == sum(density * f(bins))` for any polynomial
    /// `f` of degree below `NODE_COUNT`.
    #[inline(always)]
    pub fn compute_quadrature_weights<S: Simd>(&self, simd: S, density: &[f64]) -> NodeValues {
        let lanes = S::f64s::LEN;
        let mut moments = [S::f64s::splat(simd, 0.0); NODE_COUNT];
        for (index, chunk) in density.chunks(lanes).enumerate() {
            let position = compute_positions(simd, index * lanes, density.len());
            let mut term = if chunk.len() == lanes {
                S::f64s::from_slice(simd, chunk)
            } else {
                load_padded(simd, chunk)
            };
            let mut next = term * position;
            for moment in &mut moments {
                *moment += term;
                (term, next) = (next, next.mul_sub(position + position, term));
            }
        }
        let mut totals = [0.0; NODE_COUNT];
        for (total, moment) in totals.iter_mut().zip(moments) {
            *total = moment.reduce_sum();
        }
        combine_rows(&totals, &self.analysis)
    }

    /// Adds to each bin of `target` the polynomial that interpolates `values` at the nodes.
    #[inline(always)]
    pub fn add_interpolant<S: Simd>(&self, simd: S, values: &NodeValues, target: &mut [f64]) {
        // A single matrix would cause catastrophic cancellation. With two, the large monomial
        // coefficients multiply small Chebyshev coefficients.
        let coefficients =
            combine_rows(&combine_rows(values, &self.analysis_transposed), &self.powers);
        let lanes = S::f64s::LEN;
        let count = target.len();
        let mut chunks = target.chunks_exact_mut(UNROLL * lanes);
        let mut first = 0;
        for chunk in &mut chunks {
            let sums = evaluate_horner(simd, &coefficients, first, count);
            for (i, sum) in sums.into_iter().enumerate() {
                let part = &mut chunk[i * lanes..][..lanes];
                (S::f64s::from_slice(simd, part) + sum).store_slice(part);
            }
            first += UNROLL * lanes;
        }
        if first < count {
            let sums = evaluate_horner(simd, &coefficients, first, count);
            for (part, sum) in chunks.into_remainder().chunks_mut(lanes).zip(&sums) {
                add_scaled(part, 1.0, sum.as_slice());
            }
        }
    }
}

#[inline(always)]
fn evaluate_horner<S: Simd>(
    simd: S,
    coefficients: &NodeValues,
    first: usize,
    count: usize,
) -> [S::f64s; UNROLL] {
    let mut sums = [S::f64s::splat(simd, coefficients[NODE_COUNT - 1]); UNROLL];
    let mut x = [compute_positions(simd, first, count); UNROLL];
    for (i, x) in x.iter_mut().enumerate() {
        *x += (2 * i * S::f64s::LEN) as f64 / count as f64;
    }
    for &coefficient in coefficients[..NODE_COUNT - 1].iter().rev() {
        for i in 0..UNROLL {
            sums[i] = sums[i].mul_add(x[i], coefficient);
        }
    }
    sums
}

/// Calls `task` with a thread-local table, which avoids a lock that a fork could leave held.
pub fn with_chebyshev_table<R>(task: impl FnOnce(&ChebyshevTable) -> R) -> R {
    thread_local!(static TABLE: ChebyshevTable = ChebyshevTable::new());
    TABLE.with(task)
}

#[inline(always)]
fn combine_rows(weights: &NodeValues, rows: &[NodeValues; NODE_COUNT]) -> NodeValues {
    let mut total = [0.0; NODE_COUNT];
    for (&weight, row) in weights.iter().zip(rows) {
        add_scaled(&mut total, weight, row);
    }
    total
}

#[inline(always)]
fn compute_positions<S: Simd>(simd: S, first: usize, count: usize) -> S::f64s {
    let bins = S::f64s::from_fn(simd, |lane| lane as f64 + 0.5) + first as f64;
    bins.mul_add(2.0 / count as f64, -1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::vectorized;
    use crate::testing::{generate_noise, max_abs_difference};

    #[test]
    fn quadrature_and_interpolation_match_smooth_function() {
        let table = ChebyshevTable::new();
        for count in 1..80 {
            let smooth = |bin: f64| (bin / count as f64).exp();
            let node_values = table.compute_nodes(&(7..7 + count)).map(|bin| smooth(bin - 7.0));
            let bin_values: Vec<f64> = (0..count).map(|bin| smooth(bin as f64)).collect();
            let (density, mut actual) = (generate_noise(count, 5), vec![0.0; count]);
            let weights = fearless_simd::dispatch!(crate::simd::level(), simd => {
                table.add_interpolant(simd, &node_values, &mut actual);
                table.compute_quadrature_weights(simd, &density)
            });
            assert!(max_abs_difference(&actual, &bin_values) < 1e-12);
            let expected = vectorized!(dot(&density, &bin_values));
            assert!((vectorized!(dot(&weights, &node_values)) - expected).abs() < 1e-11);
        }
    }
}
