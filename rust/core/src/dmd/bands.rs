//! The poles of TLS-DMD, solved in overlapping frequency bands.
//!
//! A Hankel matrix is nearly diagonal in the Fourier basis, where its entries have a closed form.
//! The regression between the two snapshot matrices therefore decouples into one small problem per
//! band.

use std::f64::consts::{PI, TAU};

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};
use num_complex::Complex64;

use crate::error::{Error, Result};
use crate::fourier::{RealFftPlan, get_periodic_bin};
use crate::runner::Runner;

pub const MIN_SIGNAL_LENGTH: usize = 256;
const BAND_BINS: f64 = 32.0;
const GUARD_BINS: f64 = 8.0;
/// Maximum distance from the shared edge at which two bands are joined.
const OVERLAP_BINS: f64 = 5.0;
/// Poles of adjacent bands that are closer than this, near the shared edge, are merged.
const POLE_MATCH_BINS: f64 = 0.5;
/// Squared singular values below this fraction of the largest are rounding error.
const NUMERICAL_ZERO: f64 = 1e-13;

const MAX_LEAKED_VECTORS: usize = 4;
const MIN_GAP_RATIO: f64 = 20.0;

const EIGENSOLVER_ERROR: Error = Error::NoConvergence { solver: "eigenvalue solver" };

#[derive(Clone, Copy)]
pub enum Truncation {
    /// Keep this fraction of the sum of squared singular values.
    Energy(f64),
    /// Keep this many eigenvalues, or one more to complete a pair.
    Rank(usize),
}

/// The two spectra that determine every entry of a snapshot matrix in the Fourier basis.
struct Projection {
    difference: Vec<Complex64>,
    diagonal: Vec<Complex64>,
}

impl Projection {
    fn new(samples: &[f64], plan: &RealFftPlan) -> Self {
        let (early, late) = samples.split_at(samples.len() / 2);
        let size = early.len();
        let weighted = |s: usize| early[s] * (s + 1) as f64 + late[s] * (size - 1 - s) as f64;
        Self {
            difference: plan.dft(early.iter().zip(late).map(|(a, b)| a - b).collect()),
            diagonal: plan.dft((0..size).map(weighted).collect()),
        }
    }
}

struct Pencil {
    /// The order of the snapshot matrices, which is also the DFT length.
    size: usize,
    snapshots: [Projection; 2],
    /// Distance between band centers, in bins. Centers range from zero to the Nyquist frequency.
    spacing: f64,
    n_bands: usize,
}

/// One band's singular vectors, in descending order of singular value.
struct Band {
    vectors: Mat<Complex64>,
    squared_values: Vec<f64>,
    /// Number of eigenvalues that each vector represents: its in-band energy, including the
    /// conjugate band.
    weights: Vec<f64>,
}

impl Band {
    /// Extends `rank` over poles that leak from adjacent bands into the guard bins, if that reaches
    /// a gap in the singular values. Truncating among such strong vectors would bias the band's
    /// poles.
    fn extend_rank_to_gap(&self, rank: usize, multiplicity: f64) -> usize {
        let values = &self.squared_values;
        let is_leak = |&j: &usize| {
            values[j] > NUMERICAL_ZERO * values[0] && self.weights[j] < 0.75 * multiplicity
        };
        let leaks = (rank..values.len() / 2).take(MAX_LEAKED_VECTORS).take_while(is_leak);
        leaks.filter(|&j| values[j] > MIN_GAP_RATIO * values[j + 1]).last().map_or(rank, |j| j + 1)
    }
}

impl Pencil {
    fn new(signal: &[f64]) -> Self {
        let size = (signal.len() - 1) / 2;
        let plan = RealFftPlan::for_length(size);
        let interval_count = (size as f64 / 2.0 / BAND_BINS).round();
        Self {
            size,
            snapshots: [0, 1].map(|shift| Projection::new(&signal[shift..][..2 * size], &plan)),
            spacing: size as f64 / 2.0 / interval_count,
            n_bands: interval_count as usize + 1,
        }
    }

    /// The bands at zero and at the Nyquist frequency are their own complex conjugates.
    fn is_self_conjugate(&self, band: usize) -> bool {
        band == 0 || band == self.n_bands - 1
    }

    fn multiplicity(&self, band: usize) -> f64 {
        if self.is_self_conjugate(band) { 1.0 } else { 2.0 }
    }

    fn bins(&self, band: usize) -> Vec<isize> {
        let center = band as f64 * self.spacing;
        let half_width = self.spacing / 2.0 + GUARD_BINS;
        // The 1e-6 margin keeps a self-conjugate band symmetric despite rounding.
        ((center - half_width + 1e-6).ceil() as isize
            ..=(center + half_width - 1e-6).floor() as isize)
            .collect()
    }

    /// Returns both snapshot matrices restricted to `bins`, with the earlier stacked above the
    /// later.
    fn stack_snapshots(&self, bins: &[isize]) -> Mat<Complex64> {
        let n = bins.len();
        let roots: Vec<_> =
            bins.iter().map(|&k| Complex64::cis(-TAU * k as f64 / self.size as f64)).collect();
        let mut stacked = Mat::zeros(2 * n, n);
        for (half, snapshot) in self.snapshots.iter().enumerate() {
            let get_bin =
                |spectrum: &[Complex64], i: usize| get_periodic_bin(spectrum, self.size, bins[i]);
            let h: Vec<_> = (0..n).map(|i| roots[i] * get_bin(&snapshot.difference, i)).collect();
            for k in 0..n {
                stacked[(half * n + k, k)] = get_bin(&snapshot.diagonal, k);
                for l in 0..k {
                    let entry = (h[k] - h[l]) / (roots[k] - roots[l]);
                    stacked[(half * n + k, l)] = entry;
                    stacked[(half * n + l, k)] = entry;
                }
            }
        }
        stacked
    }

    fn decompose_band(&self, band: usize) -> Result<Band> {
        let bins = self.bins(band);
        let stacked = self.stack_snapshots(&bins);
        let eigen = (stacked.adjoint() * &stacked)
            .self_adjoint_eigen(Side::Lower)
            .map_err(|_| EIGENSOLVER_ERROR)?;
        let vectors = eigen.U().reverse_cols().to_owned();
        let in_band_weight = |bin: isize| {
            let distance = (bin as f64 - band as f64 * self.spacing).abs();
            self.multiplicity(band) * (self.spacing / 2.0 + 0.5 - distance).clamp(0.0, 1.0)
        };
        let weight = |j: usize| {
            vectors
                .col_as_slice(j)
                .iter()
                .zip(&bins)
                .map(|(v, &k)| v.norm_sqr() * in_band_weight(k))
                .sum()
        };
        Ok(Band {
            squared_values: eigen.S().column_vector().iter().rev().map(|value| value.re).collect(),
            weights: (0..bins.len()).map(weight).collect(),
            vectors,
        })
    }

    /// Returns a band's eigenvalues at `rank`, including the unreliable ones in its guard bins.
    fn solve(&self, index: usize, band: &Band, rank: usize) -> Result<Vec<Complex64>> {
        if rank == 0 {
            return Ok(Vec::new());
        }
        let rank = band.extend_rank_to_gap(rank, self.multiplicity(index));
        let bins = self.bins(index);
        let n = bins.len();
        let norms: Vec<f64> =
            band.squared_values[..rank].iter().map(|value| value.sqrt()).collect();
        let left = self.stack_snapshots(&bins)
            * Mat::from_fn(n, rank, |i, j| band.vectors[(i, j)] / norms[j]);
        let (earlier, later) = left.split_at_row(n);
        let mut normal = earlier.adjoint() * earlier;
        (0..rank).for_each(|j| normal[(j, j)] = (normal[(j, j)].re + 1e-13).into());
        let operator = normal
            .llt(Side::Lower)
            .map_err(|_| EIGENSOLVER_ERROR)?
            .solve(earlier.adjoint() * later);
        let mut poles = operator.eigenvalues().map_err(|_| EIGENSOLVER_ERROR)?;
        if self.is_self_conjugate(index) {
            let is_real = |pole: &Complex64| pole.im.abs() * (self.size as f64) < 1e-5;
            poles.iter_mut().filter(|pole| is_real(pole)).for_each(|pole| pole.im = 0.0);
        }
        poles.retain(|pole| pole.im >= 0.0 && (1e-12..1e12).contains(&pole.norm_sqr()));
        Ok(poles)
    }

    fn bin_position(&self, pole: &Complex64) -> f64 {
        pole.arg() / PI * self.size as f64 / 2.0
    }

    /// Joins adjacent bands at their closest pair of poles near the shared edge. A fixed boundary
    /// would drop or duplicate a pole that the two bands estimate on opposite sides of it.
    fn merge_poles(&self, band_poles: &[Vec<Complex64>]) -> Vec<Complex64> {
        let mut poles = Vec::new();
        let mut start = f64::NEG_INFINITY;
        for (index, band) in band_poles.iter().enumerate() {
            let edge = (index as f64 + 0.5) * self.spacing;
            let near_edge =
                |pole: &&Complex64| (self.bin_position(pole) - edge).abs() < OVERLAP_BINS;
            let next: Vec<_> =
                band_poles.get(index + 1).into_iter().flatten().filter(near_edge).collect();
            let pairs =
                band.iter().filter(near_edge).flat_map(|a| next.iter().map(move |&b| (a, b)));
            let best_match = pairs
                .map(|(a, b)| ((a - b).norm() * self.size as f64 / TAU, a, b))
                .filter(|(distance, ..)| *distance < POLE_MATCH_BINS)
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let (end, next_start) = best_match
                .map_or((edge, edge), |(_, a, b)| (self.bin_position(a), self.bin_position(b)));
            poles.extend(band.iter().filter(|pole| {
                let position = self.bin_position(pole);
                start < position && position <= end
            }));
            start = next_start;
        }
        poles
    }
}

pub fn find_poles(
    signal: &[f64],
    truncation: Truncation,
    runner: Runner,
) -> Result<Vec<Complex64>> {
    let pencil = Pencil::new(signal);
    let bands = runner.map(0..pencil.n_bands, |band| pencil.decompose_band(band))?;
    let mut pooled: Vec<(f64, f64, usize)> = Vec::new();
    for (index, band) in bands.iter().enumerate() {
        pooled.extend(band.squared_values.iter().zip(&band.weights).map(|(&v, &s)| (v, s, index)));
    }
    pooled.sort_by(|a, b| b.0.total_cmp(&a.0));
    let floor = NUMERICAL_ZERO * pooled[0].0;
    pooled.retain(|&(value, ..)| value > floor);

    let (mut deficit, power) = match truncation {
        Truncation::Energy(fraction) => {
            (fraction * pooled.iter().map(|(v, s, _)| v * s).sum::<f64>(), 1)
        }
        // The weights only estimate the eigenvalue count, so start below `rank` and add the rest
        // incrementally.
        Truncation::Rank(rank) => (0.95 * rank as f64 - 4.0, 0),
    };
    let mut ranks = vec![0; bands.len()];
    let mut remaining = pooled.into_iter();
    while deficit > 0.0
        && let Some((value, fraction, band)) = remaining.next()
    {
        ranks[band] += 1;
        deficit -= value.powi(power) * fraction;
    }
    let mut band_poles = runner.map(0..bands.len(), |i| pencil.solve(i, &bands[i], ranks[i]))?;
    let mut poles = pencil.merge_poles(&band_poles);
    if let Truncation::Rank(rank) = truncation {
        loop {
            let count: usize = poles.iter().map(|pole| if pole.im > 0.0 { 2 } else { 1 }).sum();
            // Each singular vector adds at most one conjugate pair.
            let missing_pairs = rank.saturating_sub(count).div_ceil(2);
            let mut updated_bands: Vec<usize> =
                remaining.by_ref().take(missing_pairs).map(|(.., band)| band).collect();
            if updated_bands.is_empty() {
                break;
            }
            updated_bands.iter().for_each(|&band| ranks[band] += 1);
            updated_bands.sort_unstable();
            updated_bands.dedup();
            let solved = runner.map(&updated_bands, |&i| pencil.solve(i, &bands[i], ranks[i]))?;
            updated_bands
                .into_iter()
                .zip(solved)
                .for_each(|(band, poles)| band_poles[band] = poles);
            poles = pencil.merge_poles(&band_poles);
        }
    }
    Ok(poles)
}
