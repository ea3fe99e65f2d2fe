//! Band-wise least-squares fit of modes to a signal's spectrum, in linear time.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, Side};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use num_complex::Complex64;

use super::mode::{Mode, Points, with_conjugates};
use super::{amplitudes, synthesis};
use crate::error::{Error, Result};
use crate::fourier::{RealFftPlan, get_periodic_bin};
use crate::runner::Runner;
use crate::simd::vectorized;

/// Up to this number of modes, one dense fit is both faster and more accurate.
const MAX_DENSE_MODES: usize = 64;
/// Ridge penalty, relative to each mode's energy.
const RIDGE: f64 = 1e-4;
/// A band fits its own poles and those within `POLE_MARGIN` bins, on its bins extended by
/// `BIN_MARGIN`.
const BAND_BINS: usize = 64;
const POLE_MARGIN: f64 = 16.0;
const BIN_MARGIN: usize = 24;
const FITTED_BINS: usize = BAND_BINS + 2 * BIN_MARGIN;
const SWEEP_COUNT: usize = 2;
/// Prior standard deviation of an undamped pole's refinement step, in bins.
const POLE_UNCERTAINTY: f64 = 0.1;

pub struct Fit {
    pub modes: Vec<Mode>,
    pub amplitudes: Vec<Complex64>,
    /// Bins 0 to N/2 of the residual's DFT.
    residual: Vec<Complex64>,
}

/// Fits the amplitudes, then refines the poles by one damped Gauss-Newton step.
///
/// Adjacent bands are truncated differently, so their poles are slightly inconsistent. Without
/// refinement, the error can be 1.5 times that of the exact solver.
pub fn fit_modes(signal: &[f64], modes: Vec<Mode>, runner: Runner) -> Result<Fit> {
    let spectrum = RealFftPlan::for_length(signal.len()).dft(signal.to_vec());
    let first = Fit::new(signal, &spectrum, modes, runner)?;
    let second = Fit::new(signal, &spectrum, first.refine_poles(signal.len(), runner)?, runner)?;
    Ok(if compute_energy(&second.residual) < compute_energy(&first.residual) {
        second
    } else {
        first
    })
}

fn compute_energy(spectrum: &[Complex64]) -> f64 {
    spectrum.iter().map(Complex64::norm_sqr).sum()
}

impl Fit {
    fn new(
        signal: &[f64],
        spectrum: &[Complex64],
        modes: Vec<Mode>,
        runner: Runner,
    ) -> Result<Self> {
        let len = signal.len();
        let amplitudes = vec![Complex64::default(); modes.len()];
        let mut fit = Self { modes, amplitudes, residual: spectrum.to_vec() };
        if fit.modes.len() <= MAX_DENSE_MODES {
            fit.apply_step(&amplitudes::solve_dense(signal, &fit.modes, runner)?, len, runner)?;
            return Ok(fit);
        }
        let all_modes = with_conjugates(&fit.modes);
        let bands = Band::from_modes(&fit.modes, len);
        let solvers = runner.map(&bands, |band| {
            let members: Vec<Mode> = band.members.iter().map(|&index| all_modes[index]).collect();
            let design = vectorized!(build_design_matrix(&members, band.first_bin, len));
            build_ridge_solver(&design, |j| ridge(&members[j], len), 0..band.owned_count)
        })?;
        for _ in 0..SWEEP_COUNT {
            let mut step = vec![Complex64::default(); fit.modes.len()];
            for (band, solver) in bands.iter().zip(&solvers) {
                let fitted = solver.adjoint() * band.extract_bins(&fit.residual, len);
                for (&index, &amplitude) in band.members.iter().zip(fitted.iter()) {
                    step[index] = all_modes[index].constrain(amplitude);
                }
            }
            fit.apply_step(&step, len, runner)?;
        }
        Ok(fit)
    }

    /// Adds the multiple of `step` that minimizes the residual (an exact line search), so the
    /// residual never increases.
    fn apply_step(&mut self, step: &[Complex64], len: usize, runner: Runner) -> Result<()> {
        let change = synthesis::compute_spectrum(&self.modes, step, len, runner)?;
        let projection: f64 =
            change.iter().zip(&self.residual).map(|(c, r)| (c.conj() * r).re).sum();
        let step_size = projection / compute_energy(&change).max(f64::MIN_POSITIVE);
        self.residual
            .iter_mut()
            .zip(&change)
            .for_each(|(residual, change)| *residual -= step_size * change);
        self.amplitudes.iter_mut().zip(step).for_each(|(total, step)| *total += step_size * step);
        Ok(())
    }

    fn refine_poles(&self, len: usize, runner: Runner) -> Result<Vec<Mode>> {
        let all_modes = with_conjugates(&self.modes);
        let paired =
            self.modes.iter().zip(&self.amplitudes).filter(|(m, _)| m.conjugate().is_some());
        let amplitudes: Vec<_> =
            self.amplitudes.iter().copied().chain(paired.map(|(_, a)| a.conj())).collect();
        let step_scale = |mode: &Mode| POLE_UNCERTAINTY * (1.0 + mode.damping_bins.min(4.0));
        let bands = Band::from_modes(&self.modes, len);
        let steps = runner.map(&bands, |band| {
            let n = band.members.len();
            let mut members: Vec<Mode> =
                band.members.iter().map(|&index| all_modes[index]).collect();
            // Perturbing away from the unit circle preserves each mode's reference sample.
            let perturbation = |mode: &Mode| if mode.grows { 1e-4 } else { -1e-4 };
            for j in 0..n {
                members.push(members[j].shifted(perturbation(&members[j]).into()));
            }
            let mut design = vectorized!(build_design_matrix(&members, band.first_bin, len));
            for (j, &index) in band.members.iter().enumerate() {
                let scale = amplitudes[index] * step_scale(&members[j]) / perturbation(&members[j]);
                for i in 0..FITTED_BINS {
                    design[(i, n + j)] = (design[(i, n + j)] - design[(i, j)]) * scale;
                }
            }
            let residual = band.extract_bins(&self.residual, len);
            let noise_power = residual.squared_norm_l2() / FITTED_BINS as f64 + f64::MIN_POSITIVE;
            let damping = |j: usize| if j < n { ridge(&members[j], len) } else { noise_power };
            Ok(build_ridge_solver(&design, damping, n..n + band.owned_count)?.adjoint() * residual)
        })?;
        let mut modes = self.modes.clone();
        for (band, steps) in bands.iter().zip(steps) {
            for (&index, &step) in band.members.iter().zip(steps.iter()) {
                let mode = &mut modes[index];
                let shifted = mode.shifted(
                    mode.constrain(step / (step.norm() / 3.0).max(1.0)) * step_scale(mode),
                );
                if shifted.pole.im > 0.0 || mode.pole.im == 0.0 {
                    *mode = shifted;
                }
            }
        }
        Ok(modes)
    }
}

struct Band {
    first_bin: isize,
    /// Indices into the modes and their conjugates: `owned_count` modes inside the band, then those
    /// in its margins.
    members: Vec<usize>,
    owned_count: usize,
}

impl Band {
    /// Returns the bands that contain at least one mode.
    fn from_modes(modes: &[Mode], len: usize) -> Vec<Self> {
        let last = len / 2 / BAND_BINS;
        let first_bin = |band: usize| (band * BAND_BINS) as isize - BIN_MARGIN as isize;
        let empty = |band| Self { first_bin: first_bin(band), members: Vec::new(), owned_count: 0 };
        let mut bands: Vec<Self> = (0..=last).map(empty).collect();
        for (index, mode) in with_conjugates(modes).iter().enumerate() {
            // A conjugate is a member only across zero or the Nyquist frequency.
            let owner_index = (mode.bin.abs() as usize / BAND_BINS).min(last);
            for (band_index, band) in
                bands.iter_mut().enumerate().skip(owner_index.saturating_sub(1)).take(3)
            {
                let half = BAND_BINS as f64 / 2.0;
                if band_index == owner_index && index < modes.len() {
                    band.members.insert(band.owned_count, index);
                    band.owned_count += 1;
                } else if mode.offset_from((band_index * BAND_BINS) as f64 + half).abs()
                    <= half + POLE_MARGIN
                {
                    band.members.push(index);
                }
            }
        }
        bands.retain(|band| band.owned_count > 0);
        bands
    }

    fn extract_bins(&self, spectrum: &[Complex64], len: usize) -> Col<Complex64> {
        Col::from_fn(FITTED_BINS, |i| get_periodic_bin(spectrum, len, self.first_bin + i as isize))
    }
}

fn ridge(mode: &Mode, len: usize) -> f64 {
    RIDGE * len as f64 * mode.inner_product(mode).re
}

/// Returns the matrix whose adjoint maps observations to the `requested` ridge regression
/// coefficients.
fn build_ridge_solver(
    design: &Mat<Complex64>,
    ridge: impl Fn(usize) -> f64,
    requested: std::ops::Range<usize>,
) -> Result<Mat<Complex64>> {
    let n = design.ncols();
    let mut gram = design.adjoint() * design;
    (0..n).for_each(|j| gram[(j, j)] = (gram[(j, j)].re * (1.0 + 1e-10) + ridge(j)).into());
    let factor = gram
        .llt(Side::Lower)
        .map_err(|_| Error::NoConvergence { solver: "band-wise amplitude fit" })?;
    let selector = Mat::from_fn(n, requested.len(), |i, j| {
        Complex64::from(f64::from(i == requested.start + j))
    });
    Ok(design * factor.solve(selector))
}

#[simd]
fn build_design_matrix<S: Simd>(
    _: S,
    modes: &[Mode],
    first_bin: isize,
    len: usize,
) -> Mat<Complex64> {
    let points = Points::consecutive(first_bin, FITTED_BINS, len);
    let mut design = Mat::zeros(FITTED_BINS, modes.len());
    for (j, mode) in modes.iter().enumerate() {
        let (mut re, mut im) = ([0.0; FITTED_BINS], [0.0; FITTED_BINS]);
        mode.add_spectrum(1.0.into(), &points, &mut re, &mut im);
        for (i, entry) in design.col_as_slice_mut(j).iter_mut().enumerate() {
            *entry = Complex64::new(re[i], im[i]);
        }
    }
    design
}
