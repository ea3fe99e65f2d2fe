//! Solver for symmetric positive definite band matrices with three superdiagonals.

use std::ops::{AddAssign, Div, Mul, SubAssign};

pub const DIAGONAL_COUNT: usize = 4;

/// Solves the system in place: `values` is the right-hand side on entry and the solution on return.
/// `band[i][j]` is the entry at row `i` and column `i + j`.
pub fn solve<T>(mut band: Vec<[f64; DIAGONAL_COUNT]>, values: &mut [T])
where
    T: Copy + SubAssign + Mul<f64, Output = T> + Div<f64, Output = T>,
{
    let n = values.len();
    for i in 0..n {
        let pivot = band[i];
        let value = values[i];
        for j in 1..DIAGONAL_COUNT.min(n - i) {
            let factor = pivot[j] / pivot[0];
            values[i + j] -= value * factor;
            (j..DIAGONAL_COUNT).for_each(|k| band[i + j][k - j] -= factor * pivot[k]);
        }
    }
    for i in (0..n).rev() {
        let mut value = values[i];
        (1..DIAGONAL_COUNT.min(n - i)).for_each(|j| value -= values[i + j] * band[i][j]);
        values[i] = value / band[i][0];
    }
}

/// Adds the product of the matrix and `values` to `output`.
pub fn add_product<T>(band: &[[f64; DIAGONAL_COUNT]], values: &[T], output: &mut [T])
where
    T: Copy + AddAssign + Mul<f64, Output = T>,
{
    for (i, row) in band.iter().enumerate() {
        output[i] += values[i] * row[0];
        for j in 1..DIAGONAL_COUNT.min(band.len() - i) {
            output[i] += values[i + j] * row[j];
            output[i + j] += values[i] * row[j];
        }
    }
}

/// Adds a symmetric block whose top-left entry is at row and column `first`.
pub fn add_block(
    band: &mut [[f64; DIAGONAL_COUNT]],
    first: usize,
    entry: impl Fn(usize, usize) -> f64,
) {
    for i in 0..DIAGONAL_COUNT {
        (i..DIAGONAL_COUNT).for_each(|j| band[first + i][j - i] += entry(i, j));
    }
}
