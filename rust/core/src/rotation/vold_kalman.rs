//! The second-order Vold-Kalman filter, solved in a cubic B-spline basis.
//!
//! An order's envelope minimizes its squared residual plus a multiple of its squared curvature. The
//! envelope is smooth enough for a spline with a few knots per inverse bandwidth. That gives a
//! small, well-conditioned banded system, whereas the per-sample system is large and
//! ill-conditioned.

use std::f64::consts::{PI, SQRT_2, TAU};
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use num_complex::Complex64;

use super::shaft::Shaft;
use crate::banded;
use crate::error::Result;
use crate::runner::Runner;
use crate::simd::{load_padded, vectorized};
use crate::validation::{check_len, check_range};

const KNOTS_PER_BANDWIDTH: f64 = 8.0;
/// Step size of `Order::previous` updates. Near 0 Hz and the Nyquist frequency an order overlaps its
/// own image, which doubles the filter's gain, so a step of 1 would oscillate.
const RELAXATION: f64 = 0.8;
const CHUNK_LEN: usize = 2048;
const SAMPLES_PER_TASK: usize = 1 << 14;
/// Monomial coefficients of the four cubic B-splines on one interval, multiplied by 6.
const SPLINES: [[f64; 4]; 4] =
    [[1.0, -3.0, 3.0, -1.0], [4.0, 0.0, -6.0, 3.0], [1.0, 3.0, 3.0, -3.0], [0.0, 0.0, 0.0, 1.0]];

/// An order to extract.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    /// Multiple of the shaft frequency.
    pub multiple: f64,
    /// The -3 dB width, in cycles per sample.
    pub bandwidth: f64,
    /// An earlier estimate's coefficients, whose waveform was subtracted from the signal. The
    /// result is then one descent step on the joint least-squares cost of all orders, which
    /// therefore cannot diverge. Start from an empty slice.
    pub previous: Option<&'a [Complex64]>,
}

/// Extracts one order from `signal - dc_offset`, and writes its waveform to `output` if given.
///
/// Returns the envelope's spline coefficients and the knot spacing in samples.
pub fn extract_order(
    signal: &[f64],
    dc_offset: f64,
    shaft: Shaft,
    Order { multiple, bandwidth, previous }: Order,
    output: Option<&mut [f64]>,
    runner: Runner,
) -> Result<(Vec<Complex64>, usize)> {
    let len = signal.len();
    check_len("signal", len, shaft.len)?;
    if let Some(output) = &output {
        check_len("output", output.len(), len)?;
    }
    check_range("bandwidth", bandwidth, bandwidth > 0.0, "positive")?;
    let spacing = ((1.0 / (KNOTS_PER_BANDWIDTH * bandwidth)) as usize).clamp(1, len);
    let shaft = shaft.scaled(multiple);
    let span = spacing * SAMPLES_PER_TASK.div_ceil(spacing);
    let spans = || (0..len).step_by(span).map(|start| start..(start + span).min(len));

    let moments = runner.map_with(spans(), Vec::new, |angles, samples| {
        Ok(vectorized!(demodulate(signal, dc_offset, shaft, samples, spacing, angles)))
    })?;
    let mut coefficients = vec![Complex64::ZERO; len.div_ceil(spacing) + 3];
    for (interval, moments) in moments.into_iter().flatten().enumerate() {
        for (coefficient, spline) in coefficients[interval..].iter_mut().zip(&SPLINES) {
            *coefficient += (0..4).map(|p| moments[p] * (2.0 * spline[p])).sum::<Complex64>();
        }
    }
    if let Some(previous) = previous.filter(|previous| !previous.is_empty()) {
        check_len("previous", previous.len(), coefficients.len())?;
        banded::add_product(&build_normal_matrix(len, spacing, 0.0), previous, &mut coefficients);
    }
    // The gain 1 / (1 + stiffness * w^4) is -3 dB at half the bandwidth. The stiffness is capped,
    // because any filter much narrower than 1 / `len` fits a straight line.
    let stiffness = (SQRT_2 - 1.0) / (PI * bandwidth * spacing as f64).max(0.02).powi(4);
    banded::solve(build_normal_matrix(len, spacing, stiffness), &mut coefficients);
    if let Some(previous) = previous {
        for (i, coefficient) in coefficients.iter_mut().enumerate() {
            let old = previous.get(i).copied().unwrap_or_default();
            *coefficient = old + (*coefficient - old) * RELAXATION;
        }
    }

    if let Some(output) = output {
        runner.map_with(
            spans().zip(output.chunks_mut(span)),
            Vec::new,
            |angles, (samples, out)| {
                vectorized!(modulate(&coefficients, shaft, samples, spacing, angles, out));
                Ok(())
            },
        )?;
    }
    Ok((coefficients, spacing))
}

fn build_normal_matrix(len: usize, spacing: usize, stiffness: f64) -> Vec<[f64; 4]> {
    let block = |count: usize| {
        let mut sums = [0.0; 7];
        for n in 0..count {
            let mut power = 1.0;
            for sum in &mut sums {
                (*sum, power) = (*sum + power, power * n as f64 / spacing as f64);
            }
        }
        std::array::from_fn::<_, 16, _>(|entry| {
            let (a, b) = (SPLINES[entry / 4], SPLINES[entry % 4]);
            let data_term: f64 = (0..16).map(|i| a[i / 4] * b[i % 4] * sums[i / 4 + i % 4]).sum();
            let curvature =
                4.0 * a[2] * b[2] + 6.0 * (a[2] * b[3] + a[3] * b[2]) + 12.0 * a[3] * b[3];
            data_term + stiffness * spacing as f64 * curvature
        })
    };
    let intervals = len.div_ceil(spacing);
    let full = block(spacing);
    let last = block(len - (intervals - 1) * spacing);
    let mut band = vec![[0.0; 4]; intervals + 3];
    for interval in 0..intervals {
        let entries = if interval + 1 < intervals { &full } else { &last };
        banded::add_block(&mut band, interval, |i, j| entries[4 * i + j]);
    }
    band
}

/// Calls `visit` with the first index and the angles of each segment of `samples` that lies within
/// one knot interval.
#[inline(always)]
fn for_each_segment(
    shaft: Shaft,
    samples: Range<usize>,
    spacing: usize,
    angles: &mut Vec<f64>,
    mut visit: impl FnMut(usize, &[f64]),
) {
    for start in samples.clone().step_by(CHUNK_LEN) {
        let end = (start + CHUNK_LEN).min(samples.end);
        shaft.write_angles(start..end, angles);
        let mut first = start;
        while first < end {
            let last = end.min((first / spacing + 1) * spacing);
            visit(first, &angles[first - start..last - start]);
            first = last;
        }
    }
}

#[simd]
fn demodulate<S: Simd>(
    simd: S,
    signal: &[f64],
    dc_offset: f64,
    shaft: Shaft,
    samples: Range<usize>,
    spacing: usize,
    angles: &mut Vec<f64>,
) -> Vec<[Complex64; 4]> {
    let lanes = S::f64s::LEN;
    let origin = samples.start;
    let mut moments = vec![[Complex64::ZERO; 4]; samples.len().div_ceil(spacing)];
    for_each_segment(
        shaft,
        samples,
        spacing,
        angles,
        #[inline(always)]
        |first, angles| {
            let mut sums = [[S::f64s::splat(simd, 0.0); 2]; 4];
            let mut position = S::f64s::from_fn(simd, |lane| (first % spacing + lane) as f64);
            for (angles, values) in angles.chunks(lanes).zip(signal[first..].chunks(lanes)) {
                let values = if angles.len() == lanes {
                    S::f64s::from_slice(simd, values) - dc_offset
                } else {
                    let value =
                        |lane| if lane < angles.len() { values[lane] - dc_offset } else { 0.0 };
                    S::f64s::from_fn(simd, value)
                };
                let [cos, sin] = cos_sin::<S>(load_partial(simd, angles));
                let mut weighted = values;
                let u = position * (1.0 / spacing as f64);
                for [real, imaginary] in &mut sums {
                    *real = weighted.mul_add(cos, *real);
                    *imaginary = weighted.mul_add(sin, *imaginary);
                    weighted *= u;
                }
                position += lanes as f64;
            }
            for (moment, [re, im]) in moments[(first - origin) / spacing].iter_mut().zip(sums) {
                *moment += Complex64::new(re.reduce_sum(), -im.reduce_sum());
            }
        },
    );
    moments
}

#[simd]
fn modulate<S: Simd>(
    simd: S,
    coefficients: &[Complex64],
    shaft: Shaft,
    samples: Range<usize>,
    spacing: usize,
    angles: &mut Vec<f64>,
    output: &mut [f64],
) {
    let lanes = S::f64s::LEN;
    let origin = samples.start;
    for_each_segment(
        shaft,
        samples,
        spacing,
        angles,
        #[inline(always)]
        |first, angles| {
            let active = &coefficients[first / spacing..][..4];
            let term = |p: usize| (0..4).map(|i| active[i] * SPLINES[i][p]).sum::<Complex64>();
            let [a, b, c, d] = [0, 1, 2, 3].map(term);
            let mut position = S::f64s::from_fn(simd, |lane| (first % spacing + lane) as f64);
            let output = &mut output[first - origin..][..angles.len()];
            for (angles, output) in angles.chunks(lanes).zip(output.chunks_mut(lanes)) {
                let [cos, sin] = cos_sin::<S>(load_partial(simd, angles));
                let u = position * (1.0 / spacing as f64);
                let real = (u * d.re + c.re).mul_add(u, b.re).mul_add(u, a.re);
                let imaginary = (u * d.im + c.im).mul_add(u, b.im).mul_add(u, a.im);
                let values = real * cos - imaginary * sin;
                if output.len() == lanes {
                    values.store_slice(output);
                } else {
                    output.copy_from_slice(&values.as_slice()[..angles.len()]);
                }
                position += lanes as f64;
            }
        },
    );
}

#[inline(always)]
fn load_partial<S: Simd>(simd: S, values: &[f64]) -> S::f64s {
    let is_full = values.len() == S::f64s::LEN;
    if is_full { S::f64s::from_slice(simd, values) } else { load_padded(simd, values) }
}

/// Cosine and sine of an angle in revolutions, within 1e-8: Taylor series of a quarter of the
/// angle, then two double-angle steps.
#[inline(always)]
fn cos_sin<S: Simd>(revolutions: S::f64s) -> [S::f64s; 2] {
    let angle = (revolutions - revolutions.round_ties_even()) * (TAU / 4.0);
    let square = angle * angle;
    let mut sin = (square * (1.0 / 362_880.0) - 1.0 / 5040.0).mul_add(square, 1.0 / 120.0);
    sin = sin.mul_add(square, -1.0 / 6.0).mul_add(square, 1.0) * angle;
    let mut cos = (square * (-1.0 / 3_628_800.0) + 1.0 / 40_320.0).mul_add(square, -1.0 / 720.0);
    cos = cos.mul_add(square, 1.0 / 24.0).mul_add(square, -0.5).mul_add(square, 1.0);
    for _ in 0..2 {
        (cos, sin) = (cos * cos - sin * sin, (sin + sin) * cos);
    }
    [cos, sin]
}

#[cfg(test)]
mod tests {
    use super::super::shaft::compute_checkpoints;
    use super::*;
    use crate::testing::max_abs_difference;

    #[test]
    fn extract_order_recovers_run_up_order_at_any_bandwidth() {
        let speeds: Vec<f64> = (0..20_001).map(|n| 0.02 + 1e-6 * f64::from(n)).collect();
        let revolutions = |n: f64| (0.02 + 0.5e-6 * n) * n;
        let sample =
            |n| (1.0 + 1e-4 * f64::from(n)) * (3.0 * TAU * revolutions(f64::from(n)) + 1.0).cos();
        let (signal, checkpoints): (Vec<f64>, _) =
            ((0..20_001).map(sample).collect(), compute_checkpoints(&speeds));
        let shaft = Shaft::new(&speeds, &checkpoints, 1.0, signal.len()).unwrap();
        for bandwidth in [1e-12, 1e-5, 1e-3, 0.02] {
            let mut actual = vec![0.0; signal.len()];
            let order = Order { multiple: 3.0, bandwidth, previous: None };
            extract_order(&signal, 0.0, shaft, order, Some(&mut actual), Runner::inline()).unwrap();
            assert!(max_abs_difference(&actual[500..19_500], &signal[500..19_500]) < 5e-3);
        }
    }
}
