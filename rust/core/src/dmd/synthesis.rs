//! The DFT of a sum of damped exponentials, in near-linear time.
//!
//! The range of bins is bisected recursively. The spectra of poles far from a range are smooth over
//! it, so they are summed at Chebyshev nodes and interpolated. Only near poles are passed to the
//! subranges.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use num_complex::Complex64;

use super::mode::{Mode, Points};
use crate::chebyshev::{ChebyshevTable, NODE_COUNT, with_chebyshev_table};
use crate::error::Result;
use crate::runner::Runner;
use crate::simd::vectorized;

const MAX_DIRECT_BINS: usize = 96;
/// Beyond this many half-widths from the center of a range, a pole's interpolation error is about
/// 1e-12.
const FAR_FIELD_RATIO: f64 = 3.0;

/// Returns DFT bins 0 to `len / 2` of the sum of `modes` and their conjugates.
pub fn compute_spectrum(
    modes: &[Mode],
    amplitudes: &[Complex64],
    len: usize,
    runner: Runner,
) -> Result<Vec<Complex64>> {
    let mut terms = Vec::with_capacity(2 * modes.len());
    for (mode, &amplitude) in modes.iter().zip(amplitudes) {
        terms.push((*mode, amplitude));
        terms.extend(mode.conjugate().map(|conjugate| (conjugate, amplitude.conj())));
    }
    let (mut re, mut im) = (vec![0.0; len / 2 + 1], vec![0.0; len / 2 + 1]);
    with_chebyshev_table(|table| {
        vectorized!(add_terms(table, &terms, len, &mut re, &mut im, runner))
    })?;
    Ok(re.into_iter().zip(im).map(|(re, im)| Complex64::new(re, im)).collect())
}

#[simd]
fn add_terms<S: Simd>(
    simd: S,
    table: &ChebyshevTable,
    terms: &[(Mode, Complex64)],
    len: usize,
    re: &mut [f64],
    im: &mut [f64],
    runner: Runner,
) -> Result<()> {
    let mut pending: Vec<(Range<usize>, Vec<_>)> = vec![(0..re.len(), terms.iter().collect())];
    while let Some((bins, terms)) = pending.pop() {
        runner.check_cancelled()?;
        let (re, im) = (&mut re[bins.clone()], &mut im[bins.clone()]);
        let middle = (bins.start + bins.end - 1) as f64 / 2.0;
        let near_radius = FAR_FIELD_RATIO * bins.len() as f64 / 2.0;
        let (mut near, mut far) = (Vec::new(), Vec::new());
        for term in terms {
            let squared_distance = term.0.offset_from(middle).powi(2) + term.0.damping_bins.powi(2);
            if squared_distance > near_radius * near_radius {
                far.push(term)
            } else {
                near.push(term)
            }
        }
        if !far.is_empty() {
            let nodes = Points::from_bins(&table.compute_nodes(&bins), len);
            let (mut far_re, mut far_im) = ([0.0; NODE_COUNT], [0.0; NODE_COUNT]);
            for (mode, amplitude) in far {
                mode.add_spectrum(*amplitude, &nodes, &mut far_re, &mut far_im);
            }
            table.add_interpolant(simd, &far_re, re);
            table.add_interpolant(simd, &far_im, im);
        }
        if near.is_empty() {
            continue;
        }
        if bins.len() <= MAX_DIRECT_BINS {
            let points = Points::consecutive(bins.start as isize, bins.len(), len);
            for (mode, amplitude) in near {
                mode.add_spectrum(*amplitude, &points, re, im);
            }
        } else {
            let split = bins.start + bins.len() / 2;
            pending.push((bins.start..split, near.clone()));
            pending.push((split..bins.end, near));
        }
    }
    Ok(())
}
