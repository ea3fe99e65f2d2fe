//! Spectral coherence from one STFT (Antoni, Xin and Hamzaoui, 2017).
//!
//! The product of a bin and the conjugate sum of the bins up to `max_bin_shift` below it oscillates
//! at every cyclic frequency that couples them. It has almost no negative frequencies, so the frame
//! rate must only exceed the highest cyclic frequency, not twice that frequency.

use std::f32::consts::PI;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::ArrayViewMut2;
use num_complex::Complex32;

use super::stft::{FRAMES_PER_TILE, Scratch, Stft, Tile};
use crate::error::Result;
use crate::fourier::get_complex_plan_f32;
use crate::matrix::as_flat_slice_mut;
use crate::runner::Runner;
use crate::simd::vectorized;
use crate::validation::{
    check_divisible, check_max, check_max_len, check_min, check_min_len, check_shape,
};

const FRAMES_PER_TASK: usize = 16 * FRAMES_PER_TILE;
const EMPTY_TILE: Tile = [[0.0; FRAMES_PER_TILE]; 2];

/// STFT parameters, and the weighting and pooling of its bins.
#[derive(Clone, Copy)]
pub struct StftConfig<'a> {
    /// One gain per bin up to the Nyquist frequency. Their count determines the frame length.
    pub gains: &'a [f32],
    pub hop: usize,
    pub max_bin_shift: usize,
    /// Number of adjacent bins whose products are summed into one output row.
    pub bins_per_band: usize,
}

/// Returns each bin's mean power over the Hann-windowed frames, at 50 % overlap.
pub fn compute_mean_power(signal: &[f32], frame_len: usize, runner: Runner) -> Result<Vec<f32>> {
    check_min("frame_len", frame_len, 2)?;
    check_divisible("frame_len", frame_len, 2)?;
    check_min_len("signal", signal.len(), frame_len)?;
    let hop = frame_len / 2;
    let frame_count = (signal.len() - frame_len) / hop + 1;
    let stft = Stft::new(build_hann_window(frame_len, 0.5), hop);
    let starts = (0..frame_count).step_by(FRAMES_PER_TASK);
    let sums = runner.map_with(starts, Scratch::default, |scratch, start| {
        let count = FRAMES_PER_TASK.min(frame_count - start);
        Ok(vectorized!(sum_powers(&stft, &signal[start * hop..], hop, count, scratch)))
    })?;
    let sum_bin = |bin: usize| sums.iter().map(|task| f64::from(task[bin])).sum::<f64>();
    Ok((0..=hop).map(|bin| (sum_bin(bin) / frame_count as f64) as f32).collect())
}

#[simd]
fn sum_powers<S: Simd>(
    simd: S,
    stft: &Stft,
    signal: &[f32],
    hop: usize,
    frame_count: usize,
    scratch: &mut Scratch,
) -> Vec<f32> {
    let gains = vec![1.0; hop + 1];
    let (mut tiles, mut values) = (vec![EMPTY_TILE; hop + 1], stft.allocate_lanes(simd));
    let mut sums = vec![[0.0; FRAMES_PER_TILE]; hop + 1];
    for first in (0..frame_count).step_by(FRAMES_PER_TILE) {
        stft.transform_tile(simd, &signal[first * hop..], &gains, &mut tiles, &mut values, scratch);
        let mask: [f32; FRAMES_PER_TILE] =
            std::array::from_fn(|i| f32::from(first + i < frame_count));
        for (sums, [re, im]) in sums.iter_mut().zip(&tiles) {
            for i in 0..FRAMES_PER_TILE {
                sums[i] += mask[i] * (re[i] * re[i] + im[i] * im[i]);
            }
        }
    }
    sums.iter().map(|lanes| lanes.iter().sum()).collect()
}

fn build_hann_window(len: usize, offset: f32) -> Vec<f32> {
    (0..len).map(|n| (PI * (n as f32 + offset) / len as f32).sin().powi(2)).collect()
}

/// Writes each band's products, one per frame, to the start of its row of `output`.
pub fn compute_products(
    signal: &[f32],
    config: StftConfig,
    output: ArrayViewMut2<Complex32>,
    runner: Runner,
) -> Result<()> {
    let bins = config.gains.len();
    let width = output.ncols();
    check_min_len("gains", bins, 2)?;
    check_min("hop", config.hop, 1)?;
    check_min("bins_per_band", config.bins_per_band, 1)?;
    let frame_len = 2 * (bins - 1);
    check_min_len("signal", signal.len(), frame_len)?;
    let frame_count = (signal.len() - frame_len) / config.hop + 1;
    check_shape("output", output.dim(), (bins / config.bins_per_band, width.max(frame_count)))?;

    let mut tasks: Vec<Vec<&mut [Complex32]>> = Vec::new();
    tasks.resize_with(frame_count.div_ceil(FRAMES_PER_TASK), Vec::new);
    for row in as_flat_slice_mut(output)?.chunks_exact_mut(width) {
        tasks
            .iter_mut()
            .zip(row[..frame_count].chunks_mut(FRAMES_PER_TASK))
            .for_each(|(t, c)| t.push(c));
    }
    let stft = Stft::new(build_hann_window(frame_len, 0.0), config.hop);
    runner.map_with(
        tasks.into_iter().enumerate(),
        Scratch::default,
        |scratch, (task, mut rows)| {
            let samples = &signal[task * FRAMES_PER_TASK * config.hop..];
            vectorized!(write_products(&stft, samples, config, &mut rows, scratch));
            Ok(())
        },
    )?;
    Ok(())
}

#[simd]
fn write_products<S: Simd>(
    simd: S,
    stft: &Stft,
    signal: &[f32],
    config: StftConfig,
    rows: &mut [&mut [Complex32]],
    scratch: &mut Scratch,
) {
    let (mut tiles, mut values) = (vec![EMPTY_TILE; config.gains.len()], stft.allocate_lanes(simd));
    for first in (0..rows[0].len()).step_by(FRAMES_PER_TILE) {
        let samples = &signal[first * config.hop..];
        stft.transform_tile(simd, samples, config.gains, &mut tiles, &mut values, scratch);
        accumulate_products(simd, config, &tiles, rows, first);
    }
}

#[inline(always)]
fn accumulate_products<S: Simd>(
    simd: S,
    config: StftConfig,
    tiles: &[Tile],
    rows: &mut [&mut [Complex32]],
    first: usize,
) {
    let lanes = S::f32s::LEN;
    let zero = S::f32s::splat(simd, 0.0);
    for offset in (0..FRAMES_PER_TILE.min(rows[0].len() - first)).step_by(lanes) {
        let (mut sum_re, mut sum_im) = (zero, zero);
        for (band, row) in rows.iter_mut().enumerate() {
            let (mut total_re, mut total_im) = (zero, zero);
            for bin in band * config.bins_per_band..(band + 1) * config.bins_per_band {
                let (incoming, outgoing) = (&tiles[bin], bin.checked_sub(config.max_bin_shift + 1));
                let outgoing = outgoing.map_or(&EMPTY_TILE, |bin| &tiles[bin]);
                let re = S::f32s::from_slice(simd, &incoming[0][offset..][..lanes]);
                let im = S::f32s::from_slice(simd, &incoming[1][offset..][..lanes]);
                sum_re += re - S::f32s::from_slice(simd, &outgoing[0][offset..][..lanes]);
                sum_im += im - S::f32s::from_slice(simd, &outgoing[1][offset..][..lanes]);
                total_re += re.mul_add(sum_re, im * sum_im);
                total_im += im.mul_sub(sum_re, re * sum_im);
            }
            let output: &mut [f32] = bytemuck::cast_slice_mut(&mut row[first + offset..]);
            let (low, high) = total_re.interleave(total_im);
            if output.len() >= 2 * lanes {
                low.store_slice(&mut output[..lanes]);
                high.store_slice(&mut output[lanes..2 * lanes]);
            } else {
                let values = low.as_slice().iter().chain(high.as_slice());
                output.iter_mut().zip(values).for_each(|(output, value)| *output = *value);
            }
        }
    }
}

/// Subtracts the mean from the first `frame_count` values of each row, and transforms the row.
///
/// The first `gains.len()` elements are overwritten with the `f64` bit patterns of the magnitudes
/// times `gains`, clipped to 1.
pub fn compute_magnitudes(
    products: ArrayViewMut2<Complex32>,
    frame_count: usize,
    gains: &[f32],
    runner: Runner,
) -> Result<()> {
    let width = products.ncols();
    check_min("frame_count", frame_count, 1)?;
    check_max("frame_count", frame_count, width)?;
    check_max_len("gains", gains.len(), width)?;
    let fft = get_complex_plan_f32(width);
    let new_scratch =
        || [width, fft.get_outofplace_scratch_len()].map(|n| vec![Complex32::ZERO; n]);
    runner.map_with(
        as_flat_slice_mut(products)?.chunks_exact_mut(width),
        new_scratch,
        |[spectrum, fft_scratch], row| {
            vectorized!(remove_mean(&mut row[..frame_count]));
            fft.process_outofplace_with_scratch(row, spectrum, fft_scratch);
            vectorized!(write_magnitudes(spectrum, gains, row));
            Ok(())
        },
    )?;
    Ok(())
}

#[simd]
fn remove_mean<S: Simd>(_simd: S, row: &mut [Complex32]) {
    let mean = compute_mean(row);
    row.iter_mut().for_each(|value| *value -= mean);
}

#[inline(always)]
pub(super) fn compute_mean(row: &[Complex32]) -> Complex32 {
    let mut sums = [Complex32::ZERO; FRAMES_PER_TILE];
    for values in row.chunks(FRAMES_PER_TILE) {
        sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
    }
    sums.iter().sum::<Complex32>() / row.len() as f32
}

#[simd]
fn write_magnitudes<S: Simd>(
    _simd: S,
    spectrum: &[Complex32],
    gains: &[f32],
    row: &mut [Complex32],
) {
    for ((slot, bin), gain) in row.iter_mut().zip(spectrum).zip(gains) {
        *slot = bytemuck::cast(f64::from((gain * bin.norm_sqr().sqrt()).min(1.0)));
    }
}
