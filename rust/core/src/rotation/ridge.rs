//! Ridge tracking: the most likely shaft speed trajectory in a spectrogram.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::error::Result;
use crate::matrix::{as_flat_slice, as_flat_slice_mut, iter_rows};
use crate::runner::Runner;
use crate::simd::vectorized;
use crate::validation::{check_len, check_min_len, check_range, check_shape};

/// Adds to `scores`, for each frame and candidate speed, the weighted sum of `evidence` at that
/// speed's orders.
///
/// `bins` has one row per order, with the order's fractional bin index at each candidate speed.
pub fn score_harmonics(
    evidence: ArrayView2<f32>,
    bins: ArrayView2<f32>,
    weights: &[f32],
    scores: ArrayViewMut2<f32>,
    runner: Runner,
) -> Result<()> {
    let speed_count = bins.ncols();
    let last = evidence.ncols() as f32 - 1.0;
    check_shape("scores", scores.dim(), (evidence.nrows(), speed_count))?;
    check_len("weights", weights.len(), bins.nrows())?;
    for &bin in as_flat_slice(bins)? {
        check_range("bins", bin.into(), (0.0..last).contains(&bin), "within the spectrum")?;
    }
    let positions: Vec<(u32, f32)> =
        as_flat_slice(bins)?.iter().map(|&bin| (bin as u32, bin.fract())).collect();
    runner.map(
        iter_rows(evidence)?.zip(as_flat_slice_mut(scores)?.chunks_exact_mut(speed_count)),
        |(row, scores)| {
            for (positions, weight) in positions.chunks_exact(speed_count).zip(weights) {
                for (score, &(bin, fraction)) in scores.iter_mut().zip(positions) {
                    let pair = &row[bin as usize..][..2];
                    *score += weight * (pair[0] + fraction * (pair[1] - pair[0]));
                }
            }
            Ok(())
        },
    )?;
    Ok(())
}

/// Returns the Viterbi path, which maximizes the total score minus `costs[d]` for each step of `d`
/// states.
pub fn find_best_path(
    scores: ArrayView2<f32>,
    costs: &[f32],
    runner: Runner,
) -> Result<Vec<usize>> {
    check_min_len("costs", costs.len(), 1)?;
    let state_count = scores.ncols();
    let max_step = costs.len() - 1;
    let width = state_count.next_multiple_of(MAX_STATE_BATCH) + 2 * max_step;
    // Row t holds the best totals up to frame t, padded with negative infinity on both sides.
    let mut totals = vec![f32::NEG_INFINITY; width * scores.nrows()];
    let mut incoming = vec![0.0; state_count.next_multiple_of(MAX_STATE_BATCH)];
    for (scores, totals) in iter_rows(scores)?.zip(totals.chunks_exact_mut(width)) {
        runner.check_cancelled()?;
        vectorized!(advance_frame(scores, costs, totals, &mut incoming));
    }
    let mut path: Vec<usize> = Vec::with_capacity(scores.nrows());
    for totals in totals.chunks_exact(width).rev() {
        let next = path.last().copied();
        let candidates = next.map_or(0..state_count, |s| {
            s.saturating_sub(max_step)..(s + max_step + 1).min(state_count)
        });
        let path_score =
            |s: usize| totals[max_step + s] - next.map_or(0.0, |next| costs[next.abs_diff(s)]);
        path.push(
            candidates
                .max_by(|&a, &b| path_score(a).total_cmp(&path_score(b)))
                .expect("`scores` has at least one column"),
        );
    }
    path.reverse();
    Ok(path)
}

const MAX_STATE_BATCH: usize = 64;

/// Computes this frame's `totals` from `incoming`, then updates `incoming` for the next frame.
#[simd]
fn advance_frame<S: Simd>(
    simd: S,
    scores: &[f32],
    costs: &[f32],
    totals: &mut [f32],
    incoming: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    let max_step = costs.len() - 1;
    // Subtract the maximum to preserve precision; only differences affect the path.
    let best = incoming.iter().fold(f32::NEG_INFINITY, |best, &total| best.max(total));
    for ((total, score), previous) in totals[max_step..].iter_mut().zip(scores).zip(incoming.iter())
    {
        *total = score + (previous - best);
    }
    for (index, incoming) in incoming.chunks_exact_mut(4 * lanes).enumerate() {
        let mut best = [S::f32s::splat(simd, f32::NEG_INFINITY); 4];
        let candidates = &totals[index * 4 * lanes..][..2 * max_step + 4 * lanes];
        for (distance, &cost) in costs.iter().enumerate() {
            let [below, above] = [max_step - distance, max_step + distance]
                .map(|start| &candidates[start..][..4 * lanes]);
            for (i, best) in best.iter_mut().enumerate() {
                let below = S::f32s::from_slice(simd, &below[i * lanes..][..lanes]);
                let above = S::f32s::from_slice(simd, &above[i * lanes..][..lanes]);
                *best = best.max(below.max(above) - cost);
            }
        }
        for (best, incoming) in best.into_iter().zip(incoming.chunks_exact_mut(lanes)) {
            best.store_slice(incoming);
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;

    #[test]
    fn best_path_follows_ridge_despite_outlier() {
        for state_count in 12..80 {
            let mut scores = Array2::from_shape_fn((10, state_count), |(t, s)| f32::from(t == s));
            scores[[2, 11]] = 3.0;
            let path = find_best_path(scores.view(), &[0.0, 0.1, 0.9], Runner::inline());
            assert_eq!(path, Ok((0..10).collect()));
        }
    }
}
