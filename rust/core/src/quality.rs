//! Sample counts that screen a signal for clipping and dropouts.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::ArrayView2;

use crate::error::Result;
use crate::matrix::iter_rows;
use crate::runner::Runner;
use crate::simd::{Real, all_finite, find_extremes, vectorized};

/// Returns whether each signal is not finite, has at least `min_extreme_count` samples at its
/// minimum and maximum together, or repeats the previous sample `min_repeat_count` times in all.
pub fn find_suspect_signals<T: Real>(
    signals: ArrayView2<T>,
    min_extreme_count: usize,
    min_repeat_count: usize,
    runner: Runner,
) -> Result<Vec<bool>> {
    runner.map(iter_rows(signals)?, |signal| {
        let (extreme_count, repeat_count) = vectorized!(count_extremes_and_repeats(signal));
        let has_plateau = extreme_count >= min_extreme_count || repeat_count >= min_repeat_count;
        Ok(has_plateau || !all_finite(signal))
    })
}

#[simd]
fn count_extremes_and_repeats<S: Simd, T: Real>(simd: S, signal: &[T]) -> (usize, usize) {
    let (minimum, maximum) = find_extremes(simd, signal);
    let count_extremes = |value: T| usize::from(value == minimum) + usize::from(value == maximum);
    let (mut extreme_count, mut repeat_count) = (count_extremes(signal[0]), 0);
    for (&value, &previous) in signal[1..].iter().zip(signal) {
        extreme_count += count_extremes(value);
        repeat_count += usize::from(value == previous);
    }
    (extreme_count, repeat_count)
}
