//! Variational mode decomposition (VMD), computed on real gains.
//!
//! The spectrum of the mirrored signal equals its DCT-II up to a phase, and every ADMM step scales
//! a bin by a real number. Each mode is therefore a smooth real gain times the DCT, and the sweeps
//! evaluate the gains at only a few hundred nodes (`grid`), for any signal length.

mod grid;
mod initialization;
mod scores;
mod settings;
mod spectrum;
mod sweeps;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::dct::DctPlan;
use crate::error::Result;
use crate::matrix::{as_flat_slice_mut, iter_rows};
use crate::runner::Runner;
use crate::simd::{add_scaled, vectorized};
use crate::validation::{check_divisible, check_min, check_min_len, check_shape};
pub use scores::{Scores, score_candidates};
pub use settings::{Initialization, Settings};
use spectrum::{Spectrum, write_joint_power};
pub use sweeps::Summary;

/// Maximum signal length at which modes are synthesized in parallel. Each thread needs a scratch
/// buffer as large as the signal.
const MAX_PARALLEL_MODE_LENGTH: usize = 1 << 22;

/// Decomposes each group of `channel_count` consecutive rows of `signals`.
///
/// The channels of a group share center frequencies (multivariate VMD). The rows of `modes` are
/// ordered by group, mode and channel.
///
/// ```
/// use std::f64::consts::TAU;
///
/// use judder_core::Runner;
/// use judder_core::vmd::{Initialization, Settings, decompose};
/// use ndarray::Array2;
///
/// let signals = Array2::from_shape_fn((1, 1000), |(_, n)| (TAU * 0.1 * n as f64).sin());
/// let settings = Settings {
///     n_modes: 1,
///     alpha: 2000.0,
///     tau: 0.0,
///     init: Initialization::Peaks,
///     dc: false,
///     tolerance: 1e-7,
///     max_sweeps: 500,
/// };
/// let mut modes = Array2::zeros((1, 1000));
/// let mut residuals = Array2::zeros((1, 1000));
/// let runner = Runner::inline();
/// let summaries =
///     decompose(signals.view(), 1, &settings, modes.view_mut(), residuals.view_mut(), runner)?;
/// assert!((summaries[0].centers[0] - 0.1).abs() < 1e-3);
/// # Ok::<(), judder_core::Error>(())
/// ```
pub fn decompose(
    signals: ArrayView2<f64>,
    channel_count: usize,
    settings: &Settings,
    modes: ArrayViewMut2<f64>,
    residuals: ArrayViewMut2<f64>,
    runner: Runner,
) -> Result<Vec<Summary>> {
    settings.validate()?;
    let (row_count, len) = signals.dim();
    check_min("channel_count", channel_count, 1)?;
    check_divisible("signals", row_count, channel_count)?;
    check_min_len("signals", len, 2)?;
    check_shape("modes", modes.dim(), (row_count * settings.n_modes, len))?;
    check_shape("residuals", residuals.dim(), (row_count, len))?;
    let outputs = as_flat_slice_mut(modes)?
        .chunks_exact_mut(settings.n_modes * channel_count * len)
        .zip(as_flat_slice_mut(residuals)?.chunks_exact_mut(channel_count * len));
    let plan = DctPlan::for_length(len);
    let inner_runner = runner.for_batch(row_count / channel_count);
    let signals: Vec<&[f64]> = iter_rows(signals)?.collect();
    runner.map(signals.chunks_exact(channel_count).zip(outputs), |(signals, (modes, residuals))| {
        // The `residuals` buffer stores the spectra until the modes are synthesized.
        let spectra = Spectrum::from_signals(signals, !settings.dc, &plan, residuals);
        // The first mode's buffer stores the joint power spectrum.
        let power = &mut modes[..len];
        write_joint_power(&spectra, power);
        let solution = sweeps::solve(power, settings, inner_runner)?;
        let order = solution.ascending_order();
        inner_runner.parallel_if(len <= MAX_PARALLEL_MODE_LENGTH).map_with(
            modes.chunks_exact_mut(len).enumerate(),
            || plan.create_scratch(len),
            |scratch, (row, mode)| {
                let index = order[row / channel_count];
                let spectrum = &spectra[row % channel_count];
                spectrum.write_mode(&solution, index, spectrum.scale, mode, scratch);
                Ok(())
            },
        )?;
        for (channel, residual) in residuals.chunks_exact_mut(len).enumerate() {
            let channel_modes = modes.chunks_exact(len).skip(channel).step_by(channel_count);
            vectorized!(subtract_modes(signals[channel], channel_modes, residual));
        }
        Ok(solution.summary())
    })
}

/// Subtracts in cache-sized chunks, so that `residual` is written to main memory once.
#[simd]
fn subtract_modes<'a, S: Simd>(
    _: S,
    signal: &[f64],
    modes: impl Iterator<Item = &'a [f64]> + Clone,
    residual: &mut [f64],
) {
    const CHUNK_LEN: usize = 1024;
    for (start, residual) in (0..).step_by(CHUNK_LEN).zip(residual.chunks_mut(CHUNK_LEN)) {
        residual.copy_from_slice(&signal[start..][..residual.len()]);
        for mode in modes.clone() {
            add_scaled(residual, -1.0, &mode[start..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use ndarray::Array2;

    use super::*;

    #[test]
    fn decompose_separates_two_tones() {
        let tone = |frequency: f64, n: usize| (TAU * frequency * n as f64).sin();
        let signal = Array2::from_shape_fn((1, 3001), |(_, n)| tone(0.3, n) + tone(0.1, n));
        let settings = Settings {
            n_modes: 2,
            alpha: 2000.0,
            tau: 0.0,
            init: Initialization::Peaks,
            dc: false,
            tolerance: 1e-7,
            max_sweeps: 500,
        };
        let mut modes = Array2::zeros((2, 3001));
        let mut residual = Array2::zeros((1, 3001));
        let modes_out = modes.view_mut();
        let residual_out = residual.view_mut();
        let summaries =
            decompose(signal.view(), 1, &settings, modes_out, residual_out, Runner::inline())
                .unwrap();
        assert!(summaries[0].converged);
        for (k, frequency) in [0.1, 0.3].into_iter().enumerate() {
            assert!((summaries[0].centers[k] - frequency).abs() < 1e-4);
            assert!((500..2500).all(|n| (modes[[k, n]] - tone(frequency, n)).abs() < 1e-3));
        }
    }
}
