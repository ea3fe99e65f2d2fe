//! The DCT of each channel, and the synthesis of its modes from their gains.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::sweeps::Solution;
use crate::chebyshev::{ChebyshevTable, with_chebyshev_table};
use crate::dct::{DctPlan, Scratch};
use crate::simd::{normalize_into, vectorized};

/// Writes the summed power spectrum. The channels share each mode's gains, so the sweeps depend
/// only on this sum.
pub fn write_joint_power(spectra: &[Spectrum], power: &mut [f64]) {
    // A constant channel's `scale` reflects only its offset, so exclude it.
    let nonzero_spectra =
        || spectra.iter().filter(|spectrum| spectrum.coefficients.iter().any(|c| *c != 0.0));
    let max_scale = nonzero_spectra().map(|spectrum| spectrum.scale).fold(0.0, f64::max);
    power.fill(0.0);
    for spectrum in nonzero_spectra() {
        let weight = (spectrum.scale / max_scale).powi(2);
        power.iter_mut().zip(spectrum.coefficients).for_each(|(p, c)| *p += weight * c * c);
    }
}

/// The DCT-II of a signal that has been divided by `scale`.
pub struct Spectrum<'a> {
    coefficients: &'a [f64],
    pub scale: f64,
    plan: &'a DctPlan,
}

impl<'a> Spectrum<'a> {
    pub fn from_signals(
        signals: &[&[f64]],
        remove_mean: bool,
        plan: &'a DctPlan,
        storage: &'a mut [f64],
    ) -> Vec<Self> {
        let len = signals[0].len();
        let mut scratch = plan.create_scratch(len);
        let transform = |(signal, values): (&&[f64], &'a mut [f64])| {
            let scale =
                vectorized!(transform_signal(signal, remove_mean, plan, values, &mut scratch));
            Self { coefficients: values, scale, plan }
        };
        signals.iter().zip(storage.chunks_exact_mut(len)).map(transform).collect()
    }

    pub fn write_mode(
        &self,
        solution: &Solution,
        index: usize,
        scale: f64,
        mode: &mut [f64],
        scratch: &mut Scratch,
    ) {
        with_chebyshev_table(|table| {
            vectorized!(synthesize_mode(self, solution, table, index, scale, mode, scratch));
        });
    }
}

#[simd]
fn transform_signal<S: Simd>(
    simd: S,
    signal: &[f64],
    remove_mean: bool,
    plan: &DctPlan,
    values: &mut [f64],
    scratch: &mut Scratch,
) -> f64 {
    let scale = normalize_into(simd, signal, remove_mean, values);
    plan.forward(simd, values, scratch);
    scale
}

#[simd]
#[allow(clippy::too_many_arguments, reason = "the body of Spectrum::write_mode")]
fn synthesize_mode<S: Simd>(
    simd: S,
    spectrum: &Spectrum,
    solution: &Solution,
    table: &ChebyshevTable,
    index: usize,
    scale: f64,
    mode: &mut [f64],
    scratch: &mut Scratch,
) {
    solution.grid.interpolate_gain(simd, table, solution.gain(index), mode);
    let factor = scale / mode.len() as f64;
    for (gain, coefficient) in mode.iter_mut().zip(spectrum.coefficients) {
        *gain *= coefficient * factor;
    }
    spectrum.plan.inverse(simd, mode, scratch);
}
