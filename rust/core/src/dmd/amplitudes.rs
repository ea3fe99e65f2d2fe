//! Joint fit of all amplitudes, by ridge regression on the whole signal.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, Side};
use num_complex::Complex64;

use super::mode::{Mode, with_conjugates};
use crate::error::{Error, Result};
use crate::runner::Runner;

/// Ridge penalty, relative to each mode's energy.
const RIDGE: f64 = 1e-6;

pub fn solve_dense(signal: &[f64], modes: &[Mode], runner: Runner) -> Result<Vec<Complex64>> {
    let mut projections =
        runner.map(modes.chunks(8), |modes| Ok(project_signal(signal, modes)))?.concat();
    for (index, mode) in modes.iter().enumerate() {
        projections.extend(mode.conjugate().map(|_| projections[index].conj()));
    }
    let all_modes = with_conjugates(modes);
    let mut gram = Mat::zeros(all_modes.len(), all_modes.len());
    for (column, mode) in all_modes.iter().enumerate() {
        runner.check_cancelled()?;
        (column..all_modes.len())
            .for_each(|row| gram[(row, column)] = all_modes[row].inner_product(mode));
    }
    let ridge = Col::from_fn(all_modes.len(), |j| RIDGE * gram[(j, j)].re);
    (0..all_modes.len()).for_each(|j| gram[(j, j)] = (gram[(j, j)].re + ridge[j]).into());
    let factor =
        gram.llt(Side::Lower).map_err(|_| Error::NoConvergence { solver: "amplitude fit" })?;
    let first = factor.solve(Col::from_fn(all_modes.len(), |j| projections[j]));
    // A second solve, regularized toward the first, removes the ridge bias of well-conditioned
    // modes.
    let second =
        factor.solve(Col::from_fn(all_modes.len(), |j| projections[j] + ridge[j] * first[j]));
    Ok(modes.iter().zip(second.iter()).map(|(mode, &a)| mode.constrain(a)).collect())
}

/// Returns each mode's inner product with `signal`, by Horner's rule from the end where the mode is
/// smallest.
fn project_signal(signal: &[f64], modes: &[Mode]) -> Vec<Complex64> {
    let mut sums = vec![Complex64::default(); modes.len()];
    for (early, late) in signal.iter().zip(signal.iter().rev()) {
        for (sum, mode) in sums.iter_mut().zip(modes) {
            *sum = *sum * mode.ratio.conj() + if mode.grows { early } else { late };
        }
    }
    sums
}
