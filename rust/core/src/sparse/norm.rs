//! Overflow-safe normalization of atoms and signals.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::simd::{Real, compute_binary_scale, dot};

/// Outside this range, a sum of squares may have overflowed or underflowed.
pub const SAFE_ENERGY_RANGE: Range<f64> = 1e-20..1e20;

pub fn padded_len<T>(len: usize) -> usize {
    len.next_multiple_of(64 / size_of::<T>())
}

/// Writes `source` to `target` at unit norm, and returns the original norm.
#[inline(always)]
pub fn write_unit_norm<S: Simd, T: Real>(simd: S, source: &[T], target: &mut [T]) -> f64 {
    let norm = compute_norm(simd, source);
    write_scaled(source, invert_norm(norm), target);
    norm
}

#[inline(always)]
fn compute_norm<S: Simd, T: Real>(simd: S, values: &[T]) -> f64 {
    let energy = dot(simd, values, values);
    if SAFE_ENERGY_RANGE.contains(&energy) || energy.is_nan() {
        return energy.sqrt();
    }
    let scale = compute_binary_scale(simd, values);
    let mut scaled = values.to_vec();
    write_scaled(values, 1.0 / scale, &mut scaled);
    dot(simd, &scaled, &scaled).sqrt() * scale
}

#[inline(always)]
pub fn invert_norm(norm: f64) -> f64 {
    if norm >= f64::MIN_POSITIVE { 1.0 / norm } else { 0.0 }
}

#[inline(always)]
fn write_scaled<T: Real>(source: &[T], factor: f64, target: &mut [T]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target = T::narrow(source.widen() * factor);
    }
}
