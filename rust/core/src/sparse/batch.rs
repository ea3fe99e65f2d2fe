//! Batch OMP: one matrix product per block of signals, then one pursuit per signal.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::dictionary::{Dictionary, GROUP_SIZE, pack_row};
use super::norm::write_unit_norm;
use super::pursuit::{Pursuit, pursue};
use crate::error::Result;
use crate::matrix::{as_flat_slice, as_flat_slice_mut};
use crate::runner::Runner;
use crate::simd::{AlignedVec, Real, aligned_vec_from_value, vectorized};
use crate::validation::{check_len, check_max, check_shape};

const SIGNALS_PER_TASK: usize = 8 * GROUP_SIZE;

/// A pursuit stops at `n_nonzero` atoms, or at a residual norm of at most `max_residual`.
#[derive(Clone, Copy)]
pub struct StopCriteria {
    pub n_nonzero: usize,
    pub max_residual: f64,
}

/// Output buffers: one row per signal, with `StopCriteria::n_nonzero` slots in order of selection.
pub struct Codes<'a, T> {
    pub indices: ArrayViewMut2<'a, i64>,
    pub coefficients: ArrayViewMut2<'a, T>,
    pub residual_norms: &'a mut [T],
}

/// Writes the sparse code of each row of `signals`, found by orthogonal matching pursuit.
///
/// ```
/// use judder_core::Runner;
/// use judder_core::sparse::{Codes, Dictionary, StopCriteria, encode};
/// use ndarray::{Array2, array};
///
/// let dictionary = Dictionary::new(Array2::<f64>::eye(3).view())?;
/// let signals = array![[0.0, 2.0, -5.0]];
/// let mut indices = Array2::zeros((1, 2));
/// let mut coefficients = Array2::zeros((1, 2));
/// let codes = Codes {
///     indices: indices.view_mut(),
///     coefficients: coefficients.view_mut(),
///     residual_norms: &mut [0.0],
/// };
/// let stop = StopCriteria { n_nonzero: 2, max_residual: 0.0 };
/// encode(&dictionary, signals.view(), stop, codes, Runner::inline())?;
/// assert_eq!(indices, array![[2, 1]]);
/// assert!((coefficients[[0, 0]] + 5.0).abs() < 1e-12);
/// # Ok::<(), judder_core::Error>(())
/// ```
pub fn encode<T: Real>(
    dictionary: &Dictionary<T>,
    signals: ArrayView2<T>,
    stop: StopCriteria,
    codes: Codes<T>,
    runner: Runner,
) -> Result<()> {
    let (signal_count, len) = signals.dim();
    let slot_count = stop.n_nonzero;
    check_shape("signals", signals.dim(), (signal_count, dictionary.len))?;
    check_max("n_nonzero", slot_count, len.min(dictionary.n_atoms))?;
    check_shape("indices", codes.indices.dim(), (signal_count, slot_count))?;
    check_shape("coefficients", codes.coefficients.dim(), (signal_count, slot_count))?;
    check_len("residual_norms", codes.residual_norms.len(), signal_count)?;
    let tasks = as_flat_slice(signals)?
        .chunks(SIGNALS_PER_TASK * len)
        .zip(as_flat_slice_mut(codes.indices)?.chunks_mut(SIGNALS_PER_TASK * slot_count))
        .zip(as_flat_slice_mut(codes.coefficients)?.chunks_mut(SIGNALS_PER_TASK * slot_count))
        .zip(codes.residual_norms.chunks_mut(SIGNALS_PER_TASK));
    let capacity = if signal_count == 1 {
        1
    } else {
        signal_count.min(SIGNALS_PER_TASK).next_multiple_of(GROUP_SIZE)
    };
    let new_scratch = || (Block::new(dictionary, capacity), Pursuit::new(dictionary, slot_count));
    runner.map_with(
        tasks,
        new_scratch,
        |scratch, (((signals, indices), coefficients), norms)| {
            let (block, pursuit) = scratch;
            vectorized!(load_block(block, dictionary, signals));
            let outputs =
                indices.chunks_exact_mut(slot_count).zip(coefficients.chunks_exact_mut(slot_count));
            let inputs = block.normalized.chunks_exact(dictionary.stride());
            let inputs = inputs.zip(block.correlations.chunks_exact_mut(dictionary.width()));
            for (row, ((indices, coefficients), (signal, correlations))) in
                outputs.zip(inputs).enumerate()
            {
                let norm = block.norms[row];
                let tolerance = stop.max_residual / norm;
                let residual =
                    vectorized!(pursue(pursuit, signal, correlations, tolerance, runner))?;
                norms[row] = T::narrow(residual * norm);
                pursuit.write_code(norm, indices, coefficients);
            }
            Ok(())
        },
    )?;
    Ok(())
}

/// One task's signals, normalized to unit norm, and their correlations with the atoms.
struct Block<T> {
    normalized: AlignedVec<T>,
    norms: Vec<f64>,
    groups: Vec<f32>,
    correlations: AlignedVec<f32>,
}

impl<T: Real> Block<T> {
    fn new(dictionary: &Dictionary<T>, capacity: usize) -> Self {
        Self {
            normalized: aligned_vec_from_value(T::default(), capacity * dictionary.stride()),
            norms: vec![0.0; capacity],
            groups: vec![0.0; capacity * dictionary.len],
            correlations: aligned_vec_from_value(0.0, capacity * dictionary.width()),
        }
    }
}

#[simd]
fn load_block<S: Simd, T: Real>(
    simd: S,
    block: &mut Block<T>,
    dictionary: &Dictionary<T>,
    signals: &[T],
) {
    let len = dictionary.len;
    let normalized_rows = block.normalized.chunks_exact_mut(dictionary.stride());
    for (row, (signal, normalized)) in signals.chunks_exact(len).zip(normalized_rows).enumerate() {
        block.norms[row] = write_unit_norm(simd, signal, normalized);
    }
    let normalized_rows =
        block.normalized.chunks_exact(dictionary.stride()).take(signals.len() / len);
    if signals.len() == len || !dictionary.is_packed() {
        for (normalized, products) in
            normalized_rows.zip(block.correlations.chunks_exact_mut(dictionary.width()))
        {
            dictionary.correlate_one(normalized, products);
        }
        return;
    }
    normalized_rows
        .enumerate()
        .for_each(|(row, normalized)| pack_row(&mut block.groups, row, &normalized[..len]));
    let used_groups = &block.groups[..signals.len().next_multiple_of(GROUP_SIZE * len)];
    dictionary.correlate(used_groups, &mut block.correlations);
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis};

    use super::*;
    use crate::sparse::pursuit::NO_ATOM;
    use crate::testing::generate_noise;

    #[test]
    fn encode_gives_same_codes_for_every_layout() {
        for (n_atoms, len) in [(5, 3), (33, 16), (70, 61), (130, 40)] {
            let atoms =
                Array2::from_shape_vec((n_atoms, len), generate_noise(n_atoms * len, 4)).unwrap();
            let signals = Array2::from_shape_vec((14, len), generate_noise(14 * len, 5)).unwrap();
            let encode_with = |dictionary: &Dictionary<f64>| {
                let mut indices = Array2::zeros((14, 3));
                let mut coefficients = Array2::zeros((14, 3));
                let codes = Codes {
                    indices: indices.view_mut(),
                    coefficients: coefficients.view_mut(),
                    residual_norms: &mut [0.0; 14],
                };
                let stop = StopCriteria { n_nonzero: 3, max_residual: 0.0 };
                encode(dictionary, signals.view(), stop, codes, Runner::inline()).unwrap();
                (indices, coefficients)
            };
            let mut packed = Dictionary::new(atoms.view()).unwrap();
            let expected = encode_with(&packed);
            assert_eq!(encode_with(&Dictionary::new_quantized(atoms.view()).unwrap()), expected);
            packed.build_gram(Runner::inline()).unwrap();
            assert_eq!(encode_with(&packed), expected);
        }
    }

    #[test]
    fn encode_recovers_atoms_with_tiny_coefficients() {
        let atoms = Array2::from_shape_vec((70, 61), generate_noise(70 * 61, 4)).unwrap();
        let signal = (&atoms.row(69) * 2.0 - &atoms.row(3) * 1e-9).insert_axis(Axis(0));
        let mut indices = Array2::zeros((1, 3));
        let mut coefficients = Array2::zeros((1, 3));
        let codes = Codes {
            indices: indices.view_mut(),
            coefficients: coefficients.view_mut(),
            residual_norms: &mut [0.0],
        };
        let stop = StopCriteria { n_nonzero: 3, max_residual: 0.0 };
        let dictionary = Dictionary::new(atoms.view()).unwrap();
        encode(&dictionary, signal.view(), stop, codes, Runner::inline()).unwrap();
        assert_eq!(indices.as_slice().unwrap(), [69, 3, NO_ATOM]);
        assert!((coefficients[[0, 1]] + 1e-9f64).abs() < 1e-14);
    }
}
