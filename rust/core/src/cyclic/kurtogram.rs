//! Kurtosis of the complex envelope in each band, for several uniform partitions of the spectrum.
//!
//! Each block has one forward FFT, and each band one inverse FFT. Blocks overlap by tapered margins
//! that are excluded from the moments, so that block edges do not appear as impulses.

use std::f32::consts::PI;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use num_complex::Complex32;

use crate::error::Result;
use crate::fourier::{get_complex_plan_f32, get_real_plan_f32};
use crate::runner::Runner;
use crate::simd::{compute_binary_scale, narrow_into, sum, vectorized};
use crate::validation::{check_divisible, check_min, check_min_len};

/// The margin is `block_len / MARGIN_DIVISOR`. With a shorter one, a strong tone would leak into
/// adjacent bands.
const MARGIN_DIVISOR: usize = 8;
/// A band with less than this fraction of the total power contains only rounding error.
const MIN_POWER_FRACTION: f64 = 1e-11;

/// Returns each band's excess kurtosis (0 for Gaussian noise), concatenated over the partitions in
/// `band_counts`.
pub fn kurtogram(
    signal: &[f64],
    block_len: usize,
    band_counts: &[usize],
    runner: Runner,
) -> Result<Vec<f64>> {
    check_min_len("band_counts", band_counts.len(), 1)?;
    for &count in band_counts {
        check_min("band_counts", count, 1)?;
        check_divisible("block", block_len, 2 * count)?;
    }
    check_min("block_len", block_len, MARGIN_DIVISOR)?;
    check_min_len("signal", signal.len(), block_len)?;
    let margin = block_len / MARGIN_DIVISOR;
    let half = block_len / 2;
    let (mean, scale) = vectorized!(compute_mean_and_scale(signal));
    let ramp: Vec<f32> =
        (0..margin).map(|n| (PI / 2.0 * (n as f32 + 0.5) / margin as f32).sin().powi(2)).collect();
    let forward = get_real_plan_f32(block_len);
    let inverses: Vec<_> =
        band_counts.iter().map(|count| get_complex_plan_f32(half / count)).collect();
    let fft_scratch = inverses.iter().map(|fft| fft.get_immutable_scratch_len());
    let fft_scratch = fft_scratch.chain([forward.get_scratch_len()]).max().unwrap_or(0);
    let new_scratch =
        || (vec![0.0; block_len], [half + 1, half, fft_scratch].map(|n| vec![Complex32::ZERO; n]));

    let step = block_len - 2 * margin;
    let end = signal.len() - margin;
    let mut totals = vec![[0.0; 3]; band_counts.iter().sum()];
    let block_starts: Vec<usize> = (margin..end).step_by(step).collect();
    // Process 64 blocks at a time, to bound the memory of their sums.
    for block_starts in block_starts.chunks(64) {
        let block_sums = runner.map_with(
            block_starts,
            new_scratch,
            |(frame, [spectrum, bands, fft_scratch]), &first| {
                let start = (first - margin).min(signal.len() - block_len);
                vectorized!(write_tapered(
                    &signal[start..][..block_len],
                    mean,
                    scale,
                    &ramp,
                    frame
                ));
                forward
                    .process_with_scratch(frame, spectrum, fft_scratch)
                    .expect("buffer lengths match the plan");
                let mut sums = Vec::with_capacity(totals.len());
                for (count, fft) in band_counts.iter().zip(&inverses) {
                    // The forward FFT replaces the inverse; the result is only reversed in time.
                    fft.process_immutable_with_scratch(&spectrum[..half], bands, fft_scratch);
                    let band_sample_index =
                        |n: usize| (block_len - (n - start)).div_ceil(2 * count);
                    let valid_range =
                        band_sample_index((first + step).min(end))..band_sample_index(first);
                    vectorized!(append_moments(bands, half / count, valid_range, &mut sums));
                }
                Ok(sums)
            },
        )?;
        for sums in block_sums {
            for (total, sum) in totals.iter_mut().zip(sums) {
                (0..3).for_each(|i| total[i] += sum[i]);
            }
        }
    }
    let total_power: f64 =
        totals[..band_counts[0]].iter().map(|[count, squares, _]| squares / count).sum();
    let excess = |[count, squares, fourths]: [f64; 3]| match squares / count
        > MIN_POWER_FRACTION * total_power + 1e-30
    {
        true => count * fourths / (squares * squares) - 2.0,
        false => 0.0,
    };
    Ok(totals.into_iter().map(excess).collect())
}

#[simd]
fn compute_mean_and_scale<S: Simd>(simd: S, signal: &[f64]) -> (f64, f64) {
    (sum(simd, signal) / signal.len() as f64, compute_binary_scale(simd, signal))
}

#[simd]
fn write_tapered<S: Simd>(
    _simd: S,
    samples: &[f64],
    mean: f64,
    scale: f64,
    ramp: &[f32],
    frame: &mut [f32],
) {
    narrow_into(frame, samples, mean, scale);
    frame.iter_mut().zip(ramp).for_each(|(value, weight)| *value *= weight);
    frame.iter_mut().rev().zip(ramp).for_each(|(value, weight)| *value *= weight);
}

/// Appends each band's sample count, and its sums of squared and fourth-power magnitudes.
#[simd]
fn append_moments<S: Simd>(
    simd: S,
    bands: &[Complex32],
    len: usize,
    valid_range: Range<usize>,
    sums: &mut Vec<[f64; 3]>,
) {
    let lanes = S::f32s::LEN;
    for band in bands.chunks_exact(len) {
        let parts: &[f32] = bytemuck::cast_slice(&band[valid_range.clone()]);
        let mut totals = [S::f32s::splat(simd, 0.0); 2];
        let mut chunks = parts.chunks_exact(2 * lanes);
        for chunk in &mut chunks {
            let (a, b) = chunk.split_at(lanes);
            let (re, im) = S::f32s::from_slice(simd, a).deinterleave(S::f32s::from_slice(simd, b));
            let power = re.mul_add(re, im * im);
            totals = [totals[0] + power, power.mul_add(power, totals[1])];
        }
        let [mut squares, mut fourths] = totals.map(|total| total.reduce_sum());
        for [re, im] in chunks.remainder().as_chunks().0 {
            let power = re * re + im * im;
            (squares, fourths) = (squares + power, fourths + power * power);
        }
        sums.push([valid_range.len() as f64, squares.into(), fourths.into()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::generate_noise;

    #[test]
    fn kurtogram_finds_burst_band_at_any_position() {
        for start in (100..2800).step_by(113) {
            let mut signal = generate_noise(3000, 1);
            (0..30).for_each(|n| signal[start + n] += 9.0 * (2.0 * n as f64).sin());
            let actual = kurtogram(&signal, 768, &[4], Runner::inline()).unwrap();
            assert!(actual[2] > 10.0 && actual[0].abs() < 1.0, "{start}: {actual:?}");
        }
    }
}
