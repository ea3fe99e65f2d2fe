//! Statistics of candidate decompositions of one signal, for a parameter search.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::settings::Settings;
use super::spectrum::{Spectrum, write_joint_power};
use super::sweeps;
use crate::dct::DctPlan;
use crate::error::Result;
use crate::kurtosis;
use crate::runner::Runner;
use crate::simd::{add_scaled, dot, normalize, vectorized};
use crate::validation::{check_len, check_min_len};

/// Each vector has one entry per mode, in ascending order of frequency. A statistic is the maximum
/// over the channels.
#[derive(Default)]
pub struct Scores {
    pub centers: Vec<f64>,
    pub correlated_kurtosis: Vec<f64>,
    pub kurtosis: Vec<f64>,
    /// Pearson's correlation between the mode and the signal.
    pub correlation: Vec<f64>,
    /// Ratio of residual energy to signal energy, averaged over the channels.
    pub energy_loss: f64,
}

/// Decomposes the channels in `signals` with each of `candidates`, and scores the modes.
///
/// If `period` (in samples) is `None`, a mode's correlated kurtosis uses the period of its center
/// frequency. If `with_modes` is false, only `centers` is computed, which needs no inverse DCT.
pub fn score_candidates(
    signals: &[&[f64]],
    candidates: &[Settings],
    period: Option<f64>,
    with_modes: bool,
    runner: Runner,
) -> Result<Vec<Scores>> {
    let len = signals.first().map_or(0, |signal| signal.len());
    check_min_len("signals", len, 2)?;
    signals.iter().try_for_each(|signal| check_len("signals", signal.len(), len))?;
    candidates.iter().try_for_each(Settings::validate)?;
    let plan = DctPlan::for_length(len);
    let mut storage = vec![0.0; signals.len() * len];
    let spectra = Spectrum::from_signals(signals, true, &plan, &mut storage);
    let mut power = vec![0.0; len];
    write_joint_power(&spectra, &mut power);
    if !with_modes {
        return runner.map(candidates, |settings| {
            let centers = sweeps::solve(&power, settings, runner)?.summary().centers;
            Ok(Scores { centers, ..Scores::default() })
        });
    }
    let centered: Vec<_> = signals.iter().map(|s| vectorized!(normalize(s, true)).0).collect();
    let energies: Vec<f64> =
        centered.iter().map(|c| vectorized!(dot(c, c)).max(f64::MIN_POSITIVE)).collect();
    let new_scratch = || (plan.create_scratch(len), centered[0].clone(), centered[0].clone());
    runner.map_with(candidates, new_scratch, |(scratch, mode, residual), settings| {
        let solution = sweeps::solve(&power, settings, runner)?;
        let mut merged: Option<Scores> = None;
        for ((spectrum, signal), &energy) in spectra.iter().zip(&centered).zip(&energies) {
            let mut scores = Scores::default();
            residual.copy_from_slice(signal);
            for index in solution.ascending_order() {
                runner.check_cancelled()?;
                spectrum.write_mode(&solution, index, 1.0, mode, scratch);
                add_scaled(residual, -1.0, mode);
                let center = solution.centers[index];
                vectorized!(append_mode_scores(&mut scores, mode, center, period, signal, energy));
            }
            scores.energy_loss = vectorized!(dot(residual, residual)) / energy;
            scores.energy_loss /= signals.len() as f64;
            merged = Some(merged.into_iter().fold(scores, Scores::merge));
        }
        Ok(merged.unwrap_or_default())
    })
}

impl Scores {
    fn merge(mut self, other: Self) -> Self {
        for (values, other_values) in [
            (&mut self.correlated_kurtosis, other.correlated_kurtosis),
            (&mut self.kurtosis, other.kurtosis),
            (&mut self.correlation, other.correlation),
        ] {
            values
                .iter_mut()
                .zip(other_values)
                .for_each(|(values, other)| *values = values.max(other));
        }
        self.energy_loss += other.energy_loss;
        self
    }
}

/// Appends one mode's statistics to `scores`. Overwrites `mode`.
#[simd]
fn append_mode_scores<S: Simd>(
    simd: S,
    scores: &mut Scores,
    mode: &mut [f64],
    center: f64,
    period: Option<f64>,
    signal: &[f64],
    signal_energy: f64,
) {
    let period = period.unwrap_or((1.0 / center).ceil());
    let energy = dot(simd, mode, mode).max(1e-100);
    scores.centers.push(center);
    scores.correlated_kurtosis.push(kurtosis::compute_signal_kurtosis(simd, mode, period, 1));
    scores.correlation.push(dot(simd, mode, signal) / energy.sqrt() / signal_energy.sqrt());
    mode.iter_mut().for_each(|value| *value *= *value);
    scores.kurtosis.push(mode.len() as f64 * dot(simd, mode, mode) / (energy * energy));
}
