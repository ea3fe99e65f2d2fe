//! Angular resampling with a low-pass kernel that is given as one polynomial per tap.
//!
//! When downsampling, the kernel spans `TAP_COUNT` outputs: each input adds its moments to the
//! output cell that contains it, and one FIR filter per power converts the moments to outputs (the
//! transposed Farrow structure). When upsampling, the kernel spans `TAP_COUNT` inputs. At equal
//! rates the two filters are identical, so the transition is continuous.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::shaft::Shaft;
use crate::error::Result;
use crate::matrix::{as_flat_slice_mut, iter_rows};
use crate::runner::Runner;
use crate::simd::vectorized;
use crate::validation::{check_len, check_shape};

pub const TAP_COUNT: usize = 40;
pub const POWER_COUNT: usize = 6;
/// Tap `k` weights grid point `floor(position) + k - CENTER_TAP`.
const CENTER_TAP: usize = TAP_COUNT / 2 - 1;
const OUTPUTS_PER_TASK: usize = 1536;
const CHUNK_LEN: usize = 1024;
/// The angle increments per sample at which a cell holds enough samples to fill several vectors.
const DENSE_STEPS: Range<f64> = 1e-9..0.2;
/// Maximum number of outputs filtered per iteration.
const MAX_OUTPUT_BATCH: usize = 32;
const CELL_COUNT: usize = OUTPUTS_PER_TASK + TAP_COUNT + MAX_OUTPUT_BATCH + 2;

/// Polynomial coefficients, indexed by the power of (fractional position - 1/2), then by tap.
pub type Kernel = [[f64; TAP_COUNT]; POWER_COUNT];

#[derive(Default)]
struct Scratch {
    angles: Vec<f64>,
    values: Vec<f64>,
    moments: Vec<[f64; CELL_COUNT]>,
}

/// Resamples each signal at the integer angles `first`, `first + 1`, ..., with mirrored boundaries.
///
/// `dc_offsets` are subtracted before filtering and added back afterward, so that they cannot leak
/// through the stopband.
pub fn resample_by_angle(
    signals: ArrayView2<f64>,
    dc_offsets: &[f64],
    shaft: Shaft,
    kernel: &Kernel,
    first: usize,
    outputs: ArrayViewMut2<f64>,
    runner: Runner,
) -> Result<()> {
    check_shape("signals", signals.dim(), (outputs.nrows(), shaft.len))?;
    check_len("dc_offsets", dc_offsets.len(), signals.nrows())?;
    let output_len = outputs.ncols();
    let channels = iter_rows(signals)?
        .zip(dc_offsets)
        .zip(as_flat_slice_mut(outputs)?.chunks_exact_mut(output_len));
    let tasks = channels.flat_map(|((signal, &dc_offset), output)| {
        let starts = (first..).step_by(OUTPUTS_PER_TASK);
        let task = move |first| Task { signal, dc_offset, shaft, kernel, first };
        output.chunks_mut(OUTPUTS_PER_TASK).zip(starts.map(task))
    });
    runner.map_with(tasks, Scratch::default, |scratch, (output, task)| {
        vectorized!(run_task(&task, output, scratch));
        Ok(())
    })?;
    Ok(())
}

struct Task<'a> {
    signal: &'a [f64],
    dc_offset: f64,
    shaft: Shaft<'a>,
    kernel: &'a Kernel,
    first: usize,
}

#[simd]
fn run_task<S: Simd>(simd: S, task: &Task, output: &mut [f64], scratch: &mut Scratch) {
    // The first and last cells absorb the samples outside the kernel's support.
    let origin = task.first as f64 - (TAP_COUNT / 2 + 1) as f64;
    let samples =
        task.shaft.find_covering_samples(origin..origin + (output.len() + TAP_COUNT + 1) as f64);
    let [min_step, max_step] = task.shaft.compute_step_range(samples.clone());
    if min_step <= 1.0 {
        scratch.moments.clear();
        scratch.moments.resize(POWER_COUNT, [0.0; CELL_COUNT]);
        if DENSE_STEPS.contains(&min_step) && DENSE_STEPS.contains(&max_step) {
            accumulate_dense_moments(simd, task, samples.clone(), origin, scratch);
        } else {
            accumulate_moments(task, samples.clone(), origin, scratch);
        }
        accumulate_mirrored_moments(task, samples.clone(), origin, scratch);
        filter_moments(simd, task, &scratch.moments, output);
    }
    if max_step > 1.0 {
        interpolate(simd, task, samples, output, &mut scratch.angles);
    }
}

#[inline(always)]
fn split_chunks(samples: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    samples.clone().step_by(CHUNK_LEN).map(move |start| start..(start + CHUNK_LEN).min(samples.end))
}

/// Returns the index of the cell that contains `position`, and the moments of sample `n`.
#[inline(always)]
fn compute_sample_moments(task: &Task, position: f64, n: usize) -> (usize, [f64; POWER_COUNT]) {
    let position = if position > 0.0 { position } else { 0.0 };
    let position =
        if position < (CELL_COUNT - 1) as f64 { position } else { (CELL_COUNT - 1) as f64 };
    let cell = position.floor();
    let value = (task.signal[n] - task.dc_offset) * task.shaft.step(n);
    let u = position - cell - 0.5;
    let square = u * u;
    let odd = value * u;
    let (second, third) = (value * square, odd * square);
    // Adding 2^52 puts the integer in the low mantissa bits, and avoids a saturating cast.
    let index = (cell + 4_503_599_627_370_496.0).to_bits() as u32 as usize;
    (index.min(CELL_COUNT - 1), [value, odd, second, third, second * square, third * square])
}

#[inline(always)]
fn accumulate_moments(task: &Task, samples: Range<usize>, origin: f64, scratch: &mut Scratch) {
    let Scratch { angles, moments, .. } = scratch;
    let moments: &mut [[f64; CELL_COUNT]; POWER_COUNT] =
        moments.as_mut_slice().try_into().expect("`moments` has POWER_COUNT rows");
    let (mut totals, mut current) = ([0.0; POWER_COUNT], 0);
    for chunk in split_chunks(samples) {
        task.shaft.write_angles(chunk.clone(), angles);
        for (&angle, n) in angles.iter().zip(chunk) {
            // An unconditional store is cheaper than a branch, which varying speed would make
            // unpredictable.
            let (cell, terms) = compute_sample_moments(task, angle - origin, n);
            let keep_mask = u64::from(cell == current).wrapping_neg();
            for p in 0..POWER_COUNT {
                totals[p] = f64::from_bits(f64::to_bits(totals[p]) & keep_mask) + terms[p];
                moments[p][cell] = totals[p];
            }
            current = cell;
        }
    }
}

/// Like `accumulate_moments`, with the samples of each cell summed as vectors.
#[inline(always)]
fn accumulate_dense_moments<S: Simd>(
    simd: S,
    task: &Task,
    samples: Range<usize>,
    origin: f64,
    scratch: &mut Scratch,
) {
    let Scratch { angles, values, moments } = scratch;
    let lanes = S::f64s::LEN;
    let zero = S::f64s::splat(simd, 0.0);
    for chunk in split_chunks(samples) {
        let len = chunk.len();
        task.shaft.write_angles(chunk.clone(), angles);
        values.clear();
        values.extend(task.signal[chunk.clone()].iter().map(|sample| sample - task.dc_offset));
        task.shaft.multiply_by_steps(chunk, values);
        // The padding is beyond the last cell, so it ends every run of samples.
        angles.resize(len + lanes, origin + 2.0 * CELL_COUNT as f64);
        values.resize(len + lanes, 0.0);
        let mut index = 0;
        while index < len && angles[index] - origin < CELL_COUNT as f64 {
            let cell = (angles[index] - origin).floor().max(0.0);
            let mut totals = [zero; POWER_COUNT];
            loop {
                let position = S::f64s::from_slice(simd, &angles[index..][..lanes]) - origin;
                let is_in_cell = position.simd_lt(cell + 1.0);
                let value = S::f64s::from_slice(simd, &values[index..][..lanes]);
                let (mut term, u) = (is_in_cell.select(value, zero), position - (cell + 0.5));
                for total in &mut totals {
                    *total += term;
                    term *= u;
                }
                if !is_in_cell.all_true() {
                    index += is_in_cell.to_bitmask().count_ones() as usize;
                    break;
                }
                index += lanes;
            }
            for (moments, total) in moments.iter_mut().zip(totals) {
                moments[cell as usize] += total.reduce_sum();
            }
        }
    }
}

#[inline(always)]
fn accumulate_mirrored_moments(
    task: &Task,
    samples: Range<usize>,
    origin: f64,
    scratch: &mut Scratch,
) {
    let Scratch { angles, moments, .. } = scratch;
    let ends = [0, task.shaft.len - 1];
    for end in ends.into_iter().filter(|end| samples.contains(end)) {
        task.shaft.write_angles(end..end + 1, angles);
        let mirror = angles[0];
        for chunk in split_chunks(task.shaft.find_covering_samples(mirror - 21.0..mirror + 21.0)) {
            task.shaft.write_angles(chunk.clone(), angles);
            for (&angle, n) in angles.iter().zip(chunk).filter(|&(_, n)| n != end) {
                let (cell, terms) = compute_sample_moments(task, 2.0 * mirror - angle - origin, n);
                (0..POWER_COUNT).for_each(|p| moments[p][cell] += terms[p]);
            }
        }
    }
}

#[inline(always)]
fn filter_moments<S: Simd>(
    simd: S,
    task: &Task,
    moments: &[[f64; CELL_COUNT]],
    output: &mut [f64],
) {
    let lanes = S::f64s::LEN;
    let mut batch = [0.0; MAX_OUTPUT_BATCH];
    for (index, output) in output.chunks_mut(4 * lanes).enumerate() {
        let mut totals = [[S::f64s::splat(simd, task.dc_offset / 2.0); 4]; 2];
        for (moments, weights) in moments.iter().zip(task.kernel) {
            let cells = &moments[1 + index * 4 * lanes..][..TAP_COUNT + 4 * lanes];
            for pair in 0..TAP_COUNT / 2 {
                for (half, totals) in totals.iter_mut().enumerate() {
                    let tap = 2 * pair + half;
                    let weight = S::f64s::splat(simd, weights[TAP_COUNT - 1 - tap]);
                    for (i, total) in totals.iter_mut().enumerate() {
                        let values = S::f64s::from_slice(simd, &cells[tap + i * lanes..][..lanes]);
                        *total = values.mul_add(weight, *total);
                    }
                }
            }
        }
        for i in 0..4 {
            (totals[0][i] + totals[1][i]).store_slice(&mut batch[i * lanes..][..lanes]);
        }
        output.copy_from_slice(&batch[..output.len()]);
    }
}

#[inline(always)]
fn interpolate<S: Simd>(
    simd: S,
    task: &Task,
    samples: Range<usize>,
    output: &mut [f64],
    angles: &mut Vec<f64>,
) {
    let len = task.shaft.len;
    let lanes = S::f64s::LEN;
    let first = task.first as f64;
    let mut mirrored = [0.0; TAP_COUNT];
    for chunk in split_chunks(samples) {
        task.shaft.write_angles(chunk.start..(chunk.end + 1).min(len), angles);
        if chunk.end == len {
            angles.push(angles[angles.len() - 1] + task.shaft.step(len - 1));
        }
        for (pair, n) in angles.windows(2).zip(chunk) {
            let start = (pair[0] - first).ceil() as u32 as usize;
            let end = ((pair[1] - first).ceil() as u32 as usize).min(output.len());
            if start >= end || task.shaft.step(n) <= 1.0 {
                continue;
            }
            let window =
                match task.signal.get(n.wrapping_sub(CENTER_TAP)..n + TAP_COUNT - CENTER_TAP) {
                    Some(window) => window,
                    None => {
                        for (k, value) in mirrored.iter_mut().enumerate() {
                            let index = (n + k).abs_diff(CENTER_TAP) % (2 * len - 2);
                            *value = task.signal[index.min(2 * len - 2 - index)];
                        }
                        &mirrored
                    }
                };
            let window: &[f64; TAP_COUNT] =
                window.try_into().expect("the window has TAP_COUNT samples");
            let mut sums = [S::f64s::splat(simd, 0.0); POWER_COUNT];
            for vector in 0..TAP_COUNT / lanes {
                let taps = vector * lanes..(vector + 1) * lanes;
                let values = S::f64s::from_slice(simd, &window[taps.clone()]) - task.dc_offset;
                for (sum, weights) in sums.iter_mut().zip(task.kernel) {
                    *sum = values.mul_add(S::f64s::from_slice(simd, &weights[taps.clone()]), *sum);
                }
            }
            let per_output = 1.0 / (pair[1] - pair[0]);
            let mut u = (first + f64::from(start as u32) - pair[0]) * per_output - 0.5;
            for value in &mut output[start..end] {
                let square = u * u;
                let pairs = [sums[1].mul_add(u, sums[0]), sums[3].mul_add(u, sums[2])];
                let upper = sums[5].mul_add(u, sums[4]).mul_add(square, pairs[1]);
                *value = upper.mul_add(square, pairs[0]).reduce_sum() + task.dc_offset;
                u += per_output;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::shaft::compute_checkpoints;
    use super::*;

    #[test]
    fn triangle_kernel_resamples_low_frequency_up_and_down() {
        let mut triangle = [[0.0; TAP_COUNT]; POWER_COUNT];
        triangle[0][CENTER_TAP..][..2].copy_from_slice(&[0.5, 0.5]);
        triangle[1][CENTER_TAP..][..2].copy_from_slice(&[-1.0, 1.0]);
        for step in [0.125, 0.5, 1.0, 1.7, 5.0] {
            let speeds = vec![step; 3000];
            let signal: Vec<f64> = (0..3000).map(|n| (1e-3 * step * f64::from(n)).cos()).collect();
            let checkpoints = compute_checkpoints(&speeds);
            let shaft = Shaft::new(&speeds, &checkpoints, 1.0, 3000).unwrap();
            let mut actual = ndarray::Array2::zeros((1, (2999.0 * step) as usize + 1));
            let signals = ArrayView2::from_shape((1, 3000), &signal).unwrap();
            resample_by_angle(
                signals,
                &[0.3],
                shaft,
                &triangle,
                0,
                actual.view_mut(),
                Runner::inline(),
            )
            .unwrap();
            let error = |(m, value): (usize, &f64)| (value - (1e-3 * m as f64).cos()).abs();
            assert!(actual.iter().enumerate().map(error).all(|error| error < 1e-3), "{step}");
        }
    }
}
