//! The ADMM iteration.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::grid::{Grid, create_initial_panels};
use super::initialization::compute_initial_centers;
use super::settings::Settings;
use crate::chebyshev::{ChebyshevTable, with_chebyshev_table};
use crate::error::Result;
use crate::runner::Runner;
use crate::simd::{AlignedVec, aligned_vec_from_value, vectorized};

/// Maximum number of sweeps between two checks of the grid's interpolation error.
const MAX_GRID_CHECK_INTERVAL: usize = 64;

pub struct Summary {
    /// Center frequencies in ascending order, in cycles per sample.
    pub centers: Vec<f64>,
    pub sweeps: usize,
    pub converged: bool,
}

pub struct Solution {
    pub grid: Grid,
    gains: AlignedVec<f64>,
    pub centers: Vec<f64>,
    sweeps: usize,
    converged: bool,
}

impl Solution {
    pub fn gain(&self, mode: usize) -> &[f64] {
        let nodes = self.grid.weight.len();
        &self.gains[mode * nodes..][..nodes]
    }

    pub fn ascending_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.centers.len()).collect();
        order.sort_by(|&a, &b| self.centers[a].total_cmp(&self.centers[b]));
        order
    }

    pub fn summary(&self) -> Summary {
        let centers = self.ascending_order().iter().map(|&mode| self.centers[mode]).collect();
        Summary { centers, sweeps: self.sweeps, converged: self.converged }
    }
}

pub fn solve(power: &[f64], settings: &Settings, runner: Runner) -> Result<Solution> {
    let initial_centers = compute_initial_centers(power, settings);
    with_chebyshev_table(|table| {
        vectorized!(iterate(table, power, &initial_centers, settings, runner))
    })
}

/// Iterates to convergence, and restarts on a finer grid if the interpolation error is too large.
#[simd]
fn iterate<S: Simd>(
    simd: S,
    table: &ChebyshevTable,
    power: &[f64],
    initial_centers: &[f64],
    settings: &Settings,
    runner: Runner,
) -> Result<Solution> {
    let mut panels = create_initial_panels(power.len(), settings.alpha);
    'restart: loop {
        let grid = Grid::new(simd, table, power, &panels);
        let nodes = grid.weight.len();
        let mut gains = aligned_vec_from_value(0.0, settings.n_modes * nodes);
        // One minus the sum of the gains, plus half the Lagrange multiplier.
        let mut residual_gain = aligned_vec_from_value(1.0, nodes);
        let mut half_multiplier = aligned_vec_from_value(0.0, nodes);
        let mut centers = initial_centers.to_vec();
        let mut energies = vec![0.0f64; settings.n_modes];
        let mut sweeps = 0;
        let mut next_check = 1;
        loop {
            runner.check_cancelled()?;
            sweeps += 1;
            let mut change = 0.0;
            for (mode, gain) in gains.chunks_exact_mut(nodes).enumerate() {
                let sums = update_mode(
                    simd,
                    &grid,
                    settings.alpha,
                    centers[mode],
                    gain,
                    &mut residual_gain,
                );
                if sums.energy > 0.0 && !(settings.dc && mode == 0) {
                    centers[mode] = (sums.moment / sums.energy).clamp(0.0, 0.5);
                }
                change += sums.change.abs() / energies[mode].max(f64::MIN_POSITIVE);
                energies[mode] = sums.energy;
            }
            if settings.tau > 0.0 {
                for (residual_gain, half) in
                    residual_gain.iter_mut().zip(half_multiplier.iter_mut())
                {
                    let step = 0.5 * settings.tau * (*residual_gain - *half);
                    *half += step;
                    *residual_gain += step;
                }
            }
            let converged = sweeps > 1 && change < settings.tolerance;
            let finished = converged || sweeps == settings.max_sweeps;
            if finished || sweeps == next_check {
                next_check = sweeps + (3 * sweeps).min(MAX_GRID_CHECK_INTERVAL);
                if let Some(refined_panels) = grid.refine_panels(simd, table, &gains, &energies) {
                    panels = refined_panels;
                    continue 'restart;
                }
            }
            if finished {
                return Ok(Solution { grid, gains, centers, sweeps, converged });
            }
        }
    }
}

struct ModeSums {
    energy: f64,
    moment: f64,
    change: f64,
}

/// Applies one mode's Wiener filter update, and returns the sums for its next center frequency and
/// the convergence test.
#[inline(always)]
fn update_mode<S: Simd>(
    simd: S,
    grid: &Grid,
    alpha: f64,
    center: f64,
    gain: &mut [f64],
    residual_gain: &mut [f64],
) -> ModeSums {
    let lanes = S::f64s::LEN;
    let zero = S::f64s::splat(simd, 0.0);
    let mut energy = zero;
    let mut moment = zero;
    let mut change = zero;
    let sqrt_alpha = alpha.sqrt();
    let nodes = grid.frequency.chunks_exact(lanes).zip(grid.weight.chunks_exact(lanes));
    let state = gain.chunks_exact_mut(lanes).zip(residual_gain.chunks_exact_mut(lanes));
    for ((frequency, weight), (gain, residual_gain)) in nodes.zip(state) {
        let frequency = S::f64s::from_slice(simd, frequency);
        let weight = S::f64s::from_slice(simd, weight);
        let old = S::f64s::from_slice(simd, gain);
        let available = S::f64s::from_slice(simd, residual_gain) + old;
        let offset = frequency.mul_sub(sqrt_alpha, sqrt_alpha * center);
        let new = available / offset.mul_add(offset, 1.0);
        new.store_slice(gain);
        (available - new).store_slice(residual_gain);
        let power = weight * new * new;
        energy += power;
        moment = power.mul_add(frequency, moment);
        change = ((new - old) * weight).mul_add(new - old, change);
    }
    ModeSums {
        energy: energy.reduce_sum(),
        moment: moment.reduce_sum(),
        change: change.reduce_sum(),
    }
}
