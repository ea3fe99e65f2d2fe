//! Pairwise mean absolute differences between the rows of two matrices.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::error::Result;
use crate::matrix::{as_flat_slice, as_flat_slice_mut, iter_rows};
use crate::runner::Runner;
use crate::simd::{fold_lanes, vectorized};
use crate::validation::check_shape;

/// Writes the mean absolute difference of `points[i]` and `others[j]` to `distances[[i, j]]`.
pub fn compute_mean_distances(
    points: ArrayView2<f64>,
    others: ArrayView2<f64>,
    distances: ArrayViewMut2<f64>,
    runner: Runner,
) -> Result<()> {
    check_shape("others", others.dim(), (others.nrows(), points.ncols()))?;
    check_shape("distances", distances.dim(), (points.nrows(), others.nrows()))?;
    let pairs =
        iter_rows(points)?.zip(as_flat_slice_mut(distances)?.chunks_exact_mut(others.nrows()));
    let others = as_flat_slice(others)?;
    runner.map(pairs, |(point, distances)| {
        vectorized!(compute_row_distances(point, others, distances));
        Ok(())
    })?;
    Ok(())
}

#[simd]
fn compute_row_distances<S: Simd>(simd: S, point: &[f64], others: &[f64], distances: &mut [f64]) {
    for (other, distance) in others.chunks_exact(point.len()).zip(distances) {
        let [p, q, r, s] = fold_lanes(
            simd,
            point,
            other,
            #[inline(always)]
            |total, a, b| total + (a - b).abs(),
        );
        *distance = ((p + q) + (r + s)).reduce_sum() / point.len() as f64;
    }
}
