//! An STFT whose output holds adjacent frames in adjacent SIMD lanes.
//!
//! Frames are transformed in pairs, as the real and imaginary parts of one complex signal. For a
//! short power-of-two frame, the FFT itself runs with one pair in each lane, which avoids both
//! shuffles and a transposition of the spectra. Other lengths use RustFFT.

use std::f64::consts::TAU;
use std::sync::Arc;

use fearless_simd::prelude::*;
use num_complex::{Complex32, Complex64};
use rustfft::Fft;

use crate::fourier::get_complex_plan_f32;

const PAIRS_PER_TILE: usize = 16;
pub(super) const FRAMES_PER_TILE: usize = 2 * PAIRS_PER_TILE;
const MAX_LANE_FFT_LEN: usize = 512;

/// The real and imaginary parts of one bin in consecutive frames.
pub(super) type Tile = [[f32; FRAMES_PER_TILE]; 2];
/// The real and imaginary parts of one complex value in each lane.
type ComplexLanes<S> = [<S as Simd>::f32s; 2];

enum Algorithm {
    Lanes { twiddles: Vec<Complex32> },
    RustFft(Arc<dyn Fft<f32>>),
}

pub(super) struct Stft {
    window: Vec<f32>,
    hop: usize,
    algorithm: Algorithm,
    /// For each sample of a frame, its index in the polyphase layout of the first frame.
    phase_indices: Vec<usize>,
    /// For each bin, its index in the FFT's output.
    bin_indices: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Scratch {
    phases: Vec<f32>,
    pairs: Vec<Complex32>,
    fft: Vec<Complex32>,
}

impl Stft {
    /// The length of `window` must be even and positive.
    pub(super) fn new(window: Vec<f32>, hop: usize) -> Self {
        let len = window.len();
        let column_count = FRAMES_PER_TILE + len / hop;
        let phase_indices = (0..len).map(|n| n % hop * column_count + n / hop).collect();
        let (algorithm, bin_indices) = if len.is_power_of_two() && len <= MAX_LANE_FFT_LEN {
            let phasors = (0..len).map(|k| Complex64::cis(-TAU * k as f64 / len as f64));
            let twiddles = phasors.map(|z| Complex32::new(z.re as f32, z.im as f32)).collect();
            let reversed = (0..len).map(|k| k.reverse_bits() >> (usize::BITS - len.ilog2()));
            (Algorithm::Lanes { twiddles }, reversed.collect())
        } else {
            (Algorithm::RustFft(get_complex_plan_f32(len)), (0..len).collect())
        };
        Self { window, hop, algorithm, phase_indices, bin_indices }
    }

    #[inline(always)]
    pub(super) fn allocate_lanes<S: Simd>(&self, simd: S) -> Vec<ComplexLanes<S>> {
        vec![[S::f32s::splat(simd, 0.0); 2]; self.window.len()]
    }

    /// Writes each bin of the first frames of the zero-padded `signal`, times its gain, to `tiles`.
    /// Phases refer to the center of the frame.
    #[inline(always)]
    pub(super) fn transform_tile<S: Simd>(
        &self,
        simd: S,
        signal: &[f32],
        gains: &[f32],
        tiles: &mut [Tile],
        values: &mut [ComplexLanes<S>],
        scratch: &mut Scratch,
    ) {
        let lanes = S::f32s::LEN;
        if let Algorithm::Lanes { .. } = self.algorithm {
            self.split_phases(signal, &mut scratch.phases);
        }
        for first in (0..PAIRS_PER_TILE).step_by(lanes) {
            match &self.algorithm {
                Algorithm::Lanes { twiddles } => {
                    let samples = self.phase_indices.iter().zip(&self.window);
                    for (value, (index, &weight)) in values.iter_mut().zip(samples) {
                        let row = &scratch.phases[index + first..][..PAIRS_PER_TILE + lanes];
                        value[0] = S::f32s::from_slice(simd, &row[..lanes]) * weight;
                        value[1] = S::f32s::from_slice(simd, &row[PAIRS_PER_TILE..]) * weight;
                    }
                    transform_lanes::<S>(values, twiddles);
                }
                Algorithm::RustFft(fft) => {
                    self.transform_pairs(fft.as_ref(), signal, first..first + lanes, scratch);
                    for (lane, spectrum) in scratch.pairs.chunks_exact(values.len()).enumerate() {
                        for ([re, im], bin) in values.iter_mut().zip(spectrum) {
                            (re.as_mut_slice()[lane], im.as_mut_slice()[lane]) = (bin.re, bin.im);
                        }
                    }
                }
            }
            for (bin, ([re, im], gain)) in tiles.iter_mut().zip(gains).enumerate() {
                let mirror = if bin == 0 { 0 } else { values.len() - bin };
                let (a, b) = (values[self.bin_indices[bin]], values[self.bin_indices[mirror]]);
                let gain = if bin % 2 == 0 { 0.5 * gain } else { -0.5 * gain };
                ((a[0] + b[0]) * gain).store_slice(&mut re[first..][..lanes]);
                ((a[1] - b[1]) * gain).store_slice(&mut im[first..][..lanes]);
                ((a[1] + b[1]) * gain).store_slice(&mut re[PAIRS_PER_TILE + first..][..lanes]);
                ((b[0] - a[0]) * gain).store_slice(&mut im[PAIRS_PER_TILE + first..][..lanes]);
            }
        }
    }

    /// Writes sample `column * hop + row` to each row and column, so that the same sample of
    /// consecutive frames is contiguous.
    #[inline(always)]
    fn split_phases(&self, signal: &[f32], phases: &mut Vec<f32>) {
        let column_count = FRAMES_PER_TILE + self.window.len() / self.hop;
        phases.resize(self.hop * column_count, 0.0);
        if signal.len() < phases.len() {
            phases.fill(0.0);
        }
        for (column, samples) in signal.chunks(self.hop).take(column_count).enumerate() {
            for (row, &sample) in phases.chunks_exact_mut(column_count).zip(samples) {
                row[column] = sample;
            }
        }
    }

    #[inline(always)]
    fn transform_pairs(
        &self,
        fft: &dyn Fft<f32>,
        signal: &[f32],
        frames: std::ops::Range<usize>,
        scratch: &mut Scratch,
    ) {
        let len = self.window.len();
        let get_frame = |index: usize| &signal[(index * self.hop).min(signal.len() - len)..][..len];
        scratch.pairs.resize(frames.len() * len, Complex32::ZERO);
        scratch.fft.resize(fft.get_inplace_scratch_len(), Complex32::ZERO);
        for (index, pair) in frames.zip(scratch.pairs.chunks_exact_mut(len)) {
            let samples = get_frame(index).iter().zip(get_frame(index + PAIRS_PER_TILE));
            for ((packed, weight), (re, im)) in pair.iter_mut().zip(&self.window).zip(samples) {
                *packed = Complex32::new(weight * re, weight * im);
            }
        }
        fft.process_with_scratch(&mut scratch.pairs, &mut scratch.fft);
    }
}

/// A radix-4 decimation-in-frequency FFT of each lane, with the output in bit-reversed order.
#[inline(always)]
fn transform_lanes<S: Simd>(values: &mut [ComplexLanes<S>], twiddles: &[Complex32]) {
    let mut block_len = values.len();
    while block_len >= 4 {
        let (quarter, stride) = (block_len / 4, values.len() / block_len);
        for block in values.chunks_exact_mut(block_len) {
            let (low, high) = block.split_at_mut(2 * quarter);
            let ((a, b), (c, d)) = (low.split_at_mut(quarter), high.split_at_mut(quarter));
            for (j, (((a, b), c), d)) in a.iter_mut().zip(b).zip(c).zip(d).enumerate() {
                let (even_sum, even_difference) = add_and_subtract::<S>(*a, *c);
                let (odd_sum, [re, im]) = add_and_subtract::<S>(*b, *d);
                let (first, second) = add_and_subtract::<S>(even_sum, odd_sum);
                let (third, fourth) = add_and_subtract::<S>(even_difference, [im, -re]);
                *a = first;
                if j == 0 {
                    (*b, *c, *d) = (second, third, fourth);
                } else {
                    *b = multiply::<S>(second, twiddles[2 * j * stride]);
                    *c = multiply::<S>(third, twiddles[j * stride]);
                    *d = multiply::<S>(fourth, twiddles[3 * j * stride]);
                }
            }
        }
        block_len = quarter;
    }
    if block_len == 2 {
        for [a, b] in values.as_chunks_mut().0 {
            (*a, *b) = add_and_subtract::<S>(*a, *b);
        }
    }
}

#[inline(always)]
fn add_and_subtract<S: Simd>(
    a: ComplexLanes<S>,
    b: ComplexLanes<S>,
) -> (ComplexLanes<S>, ComplexLanes<S>) {
    ([a[0] + b[0], a[1] + b[1]], [a[0] - b[0], a[1] - b[1]])
}

#[inline(always)]
fn multiply<S: Simd>([re, im]: ComplexLanes<S>, factor: Complex32) -> ComplexLanes<S> {
    [re.mul_sub(factor.re, im * factor.im), re.mul_add(factor.im, im * factor.re)]
}
