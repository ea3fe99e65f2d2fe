//! Correlated kurtosis, a measure of periodic impulsiveness.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::ArrayView2;

use crate::error::Result;
use crate::matrix::iter_rows;
use crate::runner::Runner;
use crate::simd::{Real, dot, normalize, vectorized};
use crate::validation::{check_min, check_range};

/// Returns `sum((x[n] x[n - T] ... x[n - shifts T])^2) / sum(x^2)^(shifts + 1)` for each row.
///
/// `T` is `period`, in samples; each multiple of it is rounded to an integer. A row with a
/// non-finite value gives NaN.
///
/// ```
/// use judder_core::Runner;
/// use judder_core::kurtosis::correlated_kurtosis;
/// use ndarray::Array2;
///
/// let impulses = Array2::from_shape_fn((1, 200), |(_, n)| f64::from(n % 20 == 0));
/// assert_eq!(correlated_kurtosis(impulses.view(), 20.0, 1, Runner::inline())?, [0.09]);
/// assert_eq!(correlated_kurtosis(impulses.view(), 21.0, 1, Runner::inline())?, [0.0]);
/// # Ok::<(), judder_core::Error>(())
/// ```
pub fn correlated_kurtosis<T: Real>(
    signals: ArrayView2<T>,
    period: f64,
    shifts: usize,
    runner: Runner,
) -> Result<Vec<f64>> {
    check_range("period", period, period >= 1.0, "at least 1")?;
    check_min("shifts", shifts, 1)?;
    runner.map(iter_rows(signals)?, |signal| {
        Ok(vectorized!(compute_signal_kurtosis(signal, period, shifts)))
    })
}

#[simd]
pub(crate) fn compute_signal_kurtosis<S: Simd, T: Real>(
    simd: S,
    signal: &[T],
    period: f64,
    shifts: usize,
) -> f64 {
    let (products, energy) = compute_sums(simd, signal, period, shifts);
    let denominator = energy.powi(shifts as i32 + 1);
    if (1e-200..1e200).contains(&denominator) {
        return products / denominator;
    }
    // Avoid overflow and underflow: at unit energy the denominator is 1 for any `shifts`.
    let widened: Vec<f64> = signal.iter().map(|value| value.widen()).collect();
    let (mut normalized, _) = normalize(simd, &widened, false);
    let norm = dot(simd, &normalized, &normalized).sqrt();
    if norm == 0.0 {
        return 0.0;
    }
    normalized.iter_mut().for_each(|value| *value /= norm);
    if norm.is_finite() { compute_sums(simd, &normalized, period, shifts).0 } else { f64::NAN }
}

/// Returns the sum of squared products and the energy, computed in one pass in double precision.
#[simd]
fn compute_sums<S: Simd, T: Real>(simd: S, signal: &[T], period: f64, shifts: usize) -> (f64, f64) {
    const UNROLL: usize = 4;
    let lanes = S::f64s::LEN;
    let lags: Vec<usize> = (1..=shifts).map(|m| (m as f64 * period).round() as usize).collect();
    let first = lags[shifts - 1].min(signal.len());
    let zero = S::f64s::splat(simd, 0.0);
    let (mut products, mut energies) = ([zero; UNROLL], [zero; UNROLL]);
    let mut start = first;
    while start + UNROLL * lanes <= signal.len() {
        let mut terms = load_widened::<S, T, UNROLL>(simd, &signal[start..]);
        for i in 0..UNROLL {
            energies[i] = terms[i].mul_add(terms[i], energies[i]);
        }
        for lag in &lags {
            let earlier = load_widened::<S, T, UNROLL>(simd, &signal[start - lag..]);
            for i in 0..UNROLL {
                terms[i] *= earlier[i];
            }
        }
        for i in 0..UNROLL {
            products[i] = terms[i].mul_add(terms[i], products[i]);
        }
        start += UNROLL * lanes;
    }
    let mut head = signal[..first].chunks_exact(lanes);
    for chunk in &mut head {
        let [value] = load_widened(simd, chunk);
        energies[0] = value.mul_add(value, energies[0]);
    }
    let remainder = head.remainder().iter().chain(&signal[start..]);
    let mut energy: f64 = remainder.map(|value| value.widen().powi(2)).sum();
    let mut total = 0.0;
    for i in 0..UNROLL {
        energy += energies[i].reduce_sum();
        total += products[i].reduce_sum();
    }
    for n in start..signal.len() {
        let product = |product, lag: &usize| product * signal[n - lag].widen();
        total += lags.iter().fold(signal[n].widen(), product).powi(2);
    }
    (total, energy)
}

#[inline(always)]
fn load_widened<S: Simd, T: Real, const COUNT: usize>(simd: S, values: &[T]) -> [S::f64s; COUNT] {
    let values = &values[..COUNT * S::f64s::LEN];
    let mut vectors = [S::f64s::splat(simd, 0.0); COUNT];
    for (vector, chunk) in vectors.iter_mut().zip(values.chunks_exact(S::f64s::LEN)) {
        *vector = S::f64s::from_fn(simd, |lane| chunk[lane].widen());
    }
    vectors
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn impulse_train_scores_only_at_its_period_at_any_scale() {
        for amplitude in [1e-170, 1.0, 1e170] {
            let train: Vec<f64> = (0..200).map(|n| f64::from(n % 20 == 0) * amplitude).collect();
            assert!(
                (vectorized!(compute_signal_kurtosis(&train, 20.0, 1)) - 9.0 / 100.0).abs() < 1e-15
            );
            assert_eq!(vectorized!(compute_signal_kurtosis(&train, 21.0, 1)), 0.0);
        }
    }
}
