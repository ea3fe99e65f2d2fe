//! Band-wise total-least-squares DMD, and fitting and synthesis of its damped exponentials.
//!
//! A list of poles contains each real pole, and the member of each conjugate pair in the upper
//! half-plane. A mode is `amplitude * pole^n`, with `n` counted from the last sample if the mode
//! grows.

mod amplitudes;
mod band_fit;
mod bands;
mod mode;
mod synthesis;

use ndarray::{ArrayView2, ArrayViewMut2};
use num_complex::Complex64;

use crate::error::Result;
use crate::fourier::RealFftPlan;
use crate::matrix::{as_flat_slice_mut, iter_rows};
use crate::runner::Runner;
use crate::validation::{check_len, check_min_len};
pub use bands::{MIN_SIGNAL_LENGTH, Truncation};
use mode::Mode;

/// Returns the poles and amplitudes of each row. Rows should have zero mean and a scale near 1.
///
/// ```
/// use judder_core::Runner;
/// use judder_core::dmd::{Truncation, decompose_banded};
/// use ndarray::Array2;
///
/// let sample = |n: f64| (-0.002 * n).exp() * (0.7 * n).cos();
/// let signals = Array2::from_shape_fn((1, 2000), |(_, n)| sample(n as f64));
/// let fits = decompose_banded(signals.view(), Truncation::Energy(0.99), Runner::inline())?;
/// let (poles, _amplitudes) = &fits[0];
/// assert!((poles[0].arg() - 0.7).abs() < 1e-6);
/// # Ok::<(), judder_core::Error>(())
/// ```
pub fn decompose_banded(
    signals: ArrayView2<f64>,
    truncation: Truncation,
    runner: Runner,
) -> Result<Vec<(Vec<Complex64>, Vec<Complex64>)>> {
    check_min_len("signals", signals.ncols(), MIN_SIGNAL_LENGTH)?;
    let inner_runner = runner.for_batch(signals.nrows());
    runner.map(iter_rows(signals)?, |signal| {
        let modes =
            Mode::from_poles(&bands::find_poles(signal, truncation, inner_runner)?, signal.len())?;
        let fit = band_fit::fit_modes(signal, modes, inner_runner)?;
        Ok((fit.modes.iter().map(|mode| mode.pole).collect(), fit.amplitudes))
    })
}

/// Returns the least-squares amplitudes of `poles` in `signal`.
pub fn fit_amplitudes(
    signal: &[f64],
    poles: &[Complex64],
    runner: Runner,
) -> Result<Vec<Complex64>> {
    amplitudes::solve_dense(signal, &Mode::from_poles(poles, signal.len())?, runner)
}

/// Writes to each row of `signals` the sum of the modes in one `(poles, amplitudes)` expansion.
pub fn synthesize(
    expansions: &[(&[Complex64], &[Complex64])],
    signals: ArrayViewMut2<f64>,
    runner: Runner,
) -> Result<()> {
    let (count, len) = signals.dim();
    check_len("expansions", expansions.len(), count)?;
    check_min_len("signals", len, 2)?;
    for (poles, amplitudes) in expansions {
        check_len("amplitudes", amplitudes.len(), poles.len())?;
    }
    let plan = RealFftPlan::for_length(len);
    runner.map(
        as_flat_slice_mut(signals)?.chunks_exact_mut(len).zip(expansions),
        |(signal, expansion)| {
            let amplitudes: Vec<_> =
                expansion.1.iter().map(|amplitude| amplitude / len as f64).collect();
            let mut spectrum = synthesis::compute_spectrum(
                &Mode::from_poles(expansion.0, len)?,
                &amplitudes,
                len,
                runner,
            )?;
            plan.inverse_dft(&mut spectrum, signal);
            Ok(())
        },
    )?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use ndarray::Array2;

    use super::*;
    use crate::testing::{generate_noise, max_abs_difference};

    #[test]
    fn synthesize_matches_direct_sum() {
        let len = 1501;
        let angles = generate_noise(90, 1);
        let growth_rates = generate_noise(90, 2);
        let magnitudes = generate_noise(90, 3);
        let pole =
            |j: usize| Complex64::new(0.1 * growth_rates[j].powi(5), 3.1 * angles[j].abs()).exp();
        let mut poles: Vec<_> = (0..90).map(pole).collect();
        poles[0] = Complex64::cis(TAU * 100.0 / len as f64);
        poles[1] = Complex64::from(-0.9);
        let amplitudes: Vec<_> =
            magnitudes.iter().map(|&magnitude| Complex64::from(magnitude)).collect();
        let term = |pole: &Complex64, magnitude: f64, n: i32| {
            let start = if pole.norm() > 1.0 { len - 1 } else { 0 };
            magnitude * pole.powi(n - start).re * if pole.im > 0.0 { 2.0 } else { 1.0 }
        };
        let sample = |n| {
            poles.iter().zip(&magnitudes).map(|(pole, &magnitude)| term(pole, magnitude, n)).sum()
        };
        let expected: Vec<f64> = (0..len).map(sample).collect();
        let mut actual = Array2::zeros((1, len as usize));
        synthesize(&[(&poles, &amplitudes)], actual.view_mut(), Runner::inline()).unwrap();
        assert!(max_abs_difference(actual.as_slice().unwrap(), &expected) < 1e-9);
    }

    #[test]
    fn decompose_banded_recovers_damped_sinusoid() {
        let pole = Complex64::new(-0.002, 0.7).exp();
        let signal = Array2::from_shape_fn((1, 2000), |(_, n)| 2.0 * pole.powi(n as i32).re);
        let actual =
            decompose_banded(signal.view(), Truncation::Energy(0.99), Runner::inline()).unwrap();
        let (poles, amplitudes) = &actual[0];
        assert_eq!(poles.len(), 1);
        assert!((poles[0] - pole).norm() < 1e-6 && (amplitudes[0] - 1.0).norm() < 1e-3);
    }
}
