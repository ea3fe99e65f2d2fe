//! Features of the samples.

use fearless_simd::prelude::*;

use super::{divide_or_zero, sum_over};
use crate::simd::{find_extremes, narrow_into, normalize_into};

pub const NAMES: [&str; 13] = [
    "mean",
    "rms",
    "peak",
    "peak_to_peak",
    "mean_absolute",
    "skewness",
    "kurtosis",
    "crest_factor",
    "shape_factor",
    "impulse_factor",
    "clearance_factor",
    "zero_crossing_rate",
    "hjorth_mobility",
];

/// Returns the RMS and the features of `NAMES`. Writes the signal with zero mean and unit RMS to
/// `standardized`; `centered` is scratch space.
#[inline(always)]
pub fn measure_samples<S: Simd>(
    simd: S,
    samples: &[f64],
    fs: f64,
    centered: &mut [f64],
    standardized: &mut [f32],
) -> (f64, [f64; NAMES.len()]) {
    let len = samples.len();
    let count = len as f64;
    let scale = normalize_into(simd, samples, true, centered);
    let variance = sum_over!(simd, x in centered => x * x) / count;
    let deviation = variance.sqrt();
    narrow_into(standardized, centered, 0.0, if deviation > 0.0 { deviation } else { 1.0 });

    let (minimum, maximum) = find_extremes(simd, centered);
    let peak = maximum.max(minimum.abs());
    let mean_absolute = sum_over!(simd, x in centered => x.abs()) / count;
    let third_moment = sum_over!(simd, x in centered => x * x * x) / count;
    let fourth_moment = sum_over!(simd, x in centered => (x * x) * (x * x)) / count;
    let mean_root = sum_over!(simd, x in standardized => x.abs().sqrt()) / count;
    let step_energy = sum_over!(simd, a in centered[1..], b in centered => (a - b) * (a - b));
    let mut crossing_count = 0u64;
    for (a, b) in centered[1..].iter().zip(&*centered) {
        crossing_count += u64::from((*a < 0.0) != (*b < 0.0));
    }
    let features = [
        samples[0] - centered[0] * scale,
        deviation * scale,
        peak * scale,
        (maximum - minimum) * scale,
        mean_absolute * scale,
        divide_or_zero(third_moment, variance * deviation),
        divide_or_zero(fourth_moment, variance * variance),
        divide_or_zero(peak, deviation),
        divide_or_zero(deviation, mean_absolute),
        divide_or_zero(peak, mean_absolute),
        divide_or_zero(peak, mean_root * mean_root * deviation),
        crossing_count as f64 * fs / (count - 1.0),
        divide_or_zero(step_energy / (count - 1.0), variance).sqrt(),
    ];
    (deviation * scale, features)
}
