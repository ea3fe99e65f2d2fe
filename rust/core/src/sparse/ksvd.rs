//! K-SVD: encode the signals, then refit each atom to the signals that use it.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{Array2, ArrayView2, s};

use super::batch::{Codes, StopCriteria, encode};
use super::dictionary::Dictionary;
use super::norm::write_unit_norm;
use super::pursuit::NO_ATOM;
use crate::error::Result;
use crate::matrix::{as_flat_slice, as_flat_slice_mut};
use crate::runner::Runner;
use crate::simd::{AlignedVec, Real, add_scaled, aligned_vec_from_value, dot, vectorized};
use crate::validation::{check_min, check_min_len};

const POWER_ITERATIONS: usize = 2;
/// Two atoms are duplicates if their absolute cosine similarity exceeds this value.
const MAX_ATOM_COSINE: f64 = 0.995;
/// Target number of signals per mini-batch that use each atom.
const SIGNALS_PER_ATOM: usize = 20;
const MIN_BATCH_SIZE: usize = 2048;

/// Returns the unit-norm atoms, and the RMS reconstruction error after each pass over `signals`.
///
/// Large sets are split into mini-batches of consecutive rows, so shuffle them first. `before_pass`
/// receives the pass index, and can return an error to stop.
pub fn learn_dictionary<T: Real>(
    signals: ArrayView2<T>,
    initial_atoms: ArrayView2<T>,
    n_nonzero: usize,
    passes: usize,
    before_pass: impl Fn(usize) -> Result<()>,
    runner: Runner,
) -> Result<(Array2<T>, Vec<f64>)> {
    check_min("n_nonzero", n_nonzero, 1)?;
    check_min_len("signals", signals.len(), 1)?;
    let mut dictionary = Dictionary::new(initial_atoms)?;
    let mut atoms = Array2::default(initial_atoms.dim());
    let (count, len) = signals.dim();
    let n_atoms = initial_atoms.nrows();
    let mut fit = BatchResiduals::new(&dictionary);
    let n_batches = (count / MIN_BATCH_SIZE.max(SIGNALS_PER_ATOM * n_atoms / n_nonzero)).max(1);
    let simultaneous =
        count >= MIN_BATCH_SIZE && count * n_nonzero >= 2 * SIGNALS_PER_ATOM * n_atoms;
    let batch =
        |i: usize| signals.slice(s![count * i / n_batches..count * (i + 1) / n_batches, ..]);
    let mut errors = Vec::with_capacity(passes + 1);
    // Each atom's coefficient energy in earlier batches, which damps its update.
    let mut past_energy = vec![0.0; n_atoms];
    for pass in 0..passes {
        before_pass(pass)?;
        let mut atom_energy = vec![0.0; n_atoms];
        let mut squared_error = 0.0;
        // Early batches become stale quickly, so the averaging window grows gradually to one pass.
        let forgetting_factor = 1.0 - 1.0 / (n_batches as f64).min(2.0 + pass as f64 / 2.0);
        for index in 0..n_batches {
            dictionary.build_gram(runner)?;
            let encoded = EncodedBatch::new(&dictionary, batch(index), n_nonzero, runner)?;
            squared_error += encoded.squared_error;
            let samples = as_flat_slice(batch(index))?;
            fit.reset(&dictionary, samples, &encoded, runner)?;
            let refitted = as_flat_slice_mut(atoms.view_mut())?;
            let energies =
                fit.refit_all(&dictionary, refitted, &past_energy, simultaneous, runner)?;
            for (atom, energy) in energies.into_iter().enumerate() {
                atom_energy[atom] += energy;
                past_energy[atom] = forgetting_factor * (past_energy[atom] + energy);
            }
            if index + 1 == n_batches {
                // Replacing a used atom increases the error until the next pass, so the last pass
                // replaces only unused atoms.
                let is_last = pass + 1 == passes;
                let duplicates =
                    if is_last { Vec::new() } else { find_duplicate_atoms(&dictionary) };
                for (atom, earlier) in duplicates {
                    let row = |atom: usize| &refitted[atom * len..][..len];
                    if vectorized!(dot(row(atom), row(earlier))).abs() > MAX_ATOM_COSINE {
                        atom_energy[atom] = 0.0;
                    }
                }
                let energy_ratio = if is_last { 0.0 } else { 1.0 };
                for (atom, row) in select_replacements(&fit, &atom_energy, energy_ratio) {
                    refitted[atom * len..][..len].copy_from_slice(&samples[row * len..][..len]);
                    past_energy[atom] = 0.0;
                }
            }
            dictionary.replace_atoms(refitted);
        }
        errors.push(squared_error);
    }
    dictionary.build_gram(runner)?;
    errors.push(EncodedBatch::new(&dictionary, signals, n_nonzero, runner)?.squared_error);
    let atoms = Array2::from_shape_fn(initial_atoms.dim(), |(atom, n)| dictionary.atom(atom)[n]);
    Ok((atoms, errors[1..].iter().map(|total| (total / signals.len() as f64).sqrt()).collect()))
}

struct EncodedBatch<T> {
    indices: Array2<i64>,
    coefficients: Array2<T>,
    squared_error: f64,
}

impl<T: Real> EncodedBatch<T> {
    fn new(
        dictionary: &Dictionary<T>,
        signals: ArrayView2<T>,
        n_nonzero: usize,
        runner: Runner,
    ) -> Result<Self> {
        let shape = (signals.nrows(), n_nonzero);
        let mut indices = Array2::default(shape);
        let mut coefficients = Array2::default(shape);
        let mut norms = vec![T::default(); shape.0];
        let codes = Codes {
            indices: indices.view_mut(),
            coefficients: coefficients.view_mut(),
            residual_norms: &mut norms,
        };
        encode(dictionary, signals, StopCriteria { n_nonzero, max_residual: 0.0 }, codes, runner)?;
        let squared_error = norms.iter().map(|norm| norm.widen().powi(2)).sum();
        Ok(Self { indices, coefficients, squared_error })
    }

    /// Iterates over a row's atom indices and their coefficients on the unit-norm atoms.
    fn iter_terms(
        &self,
        dictionary: &Dictionary<T>,
        row: usize,
    ) -> impl Iterator<Item = (usize, f64)> {
        let pairs = self.indices.row(row).into_iter().zip(self.coefficients.row(row));
        pairs.filter(|(atom, _)| **atom != NO_ATOM).map(|(&atom, coefficient)| {
            (atom as usize, coefficient.widen() / dictionary.inverse_norms[atom as usize])
        })
    }
}

/// The residuals of one mini-batch.
struct BatchResiduals<T> {
    residuals: AlignedVec<T>,
    stride: usize,
    /// For each atom, the rows that use it and their coefficients on the unit-norm atom.
    usages: Vec<Vec<(usize, f64)>>,
}

/// Buffers for one refitted atom and its new coefficients.
struct AtomUpdate<T> {
    direction: AlignedVec<T>,
    atom: AlignedVec<T>,
    weights: Vec<f64>,
}

impl<T: Real> BatchResiduals<T> {
    fn new(dictionary: &Dictionary<T>) -> Self {
        let usages = vec![Vec::new(); dictionary.n_atoms];
        Self {
            residuals: aligned_vec_from_value(T::default(), 0),
            stride: dictionary.stride(),
            usages,
        }
    }

    fn reset(
        &mut self,
        dictionary: &Dictionary<T>,
        signals: &[T],
        encoded: &EncodedBatch<T>,
        runner: Runner,
    ) -> Result<()> {
        const ROWS_PER_TASK: usize = 96;
        let count = encoded.indices.nrows();
        self.residuals.resize(count * self.stride, T::default());
        runner.map(
            self.residuals.chunks_mut(ROWS_PER_TASK * self.stride).enumerate(),
            |(block, residuals)| {
                vectorized!(compute_residuals(
                    dictionary,
                    signals,
                    encoded,
                    block * ROWS_PER_TASK,
                    residuals
                ));
                Ok(())
            },
        )?;
        self.usages.iter_mut().for_each(Vec::clear);
        for row in 0..count {
            for (atom, weight) in encoded.iter_terms(dictionary, row) {
                self.usages[atom].push((row, weight));
            }
        }
        Ok(())
    }

    /// Writes the refitted `atoms`, and returns the energy of each atom's new coefficients.
    ///
    /// A sequential update uses the residuals left by the preceding atoms (Gauss-Seidel). If each
    /// atom is used by many signals, an update changes each residual little, so the updates can be
    /// `simultaneous` (Jacobi) and run in parallel.
    fn refit_all(
        &mut self,
        dictionary: &Dictionary<T>,
        atoms: &mut [T],
        past_energy: &[f64],
        simultaneous: bool,
        runner: Runner,
    ) -> Result<Vec<f64>> {
        let stride = self.stride;
        let targets = atoms.chunks_exact_mut(dictionary.len).enumerate();
        let create_buffer = || aligned_vec_from_value(T::default(), stride);
        let scratch = || AtomUpdate {
            direction: create_buffer(),
            atom: create_buffer(),
            weights: Vec::new(),
        };
        let refit_into = |fit: &Self, update: &mut AtomUpdate<T>, atom: usize, target: &mut [T]| {
            let energy = vectorized!(refit_atom(
                fit,
                update,
                atom,
                dictionary.atom(atom),
                past_energy[atom]
            ));
            target.copy_from_slice(&update.atom[..target.len()]);
            energy
        };
        if simultaneous {
            return runner.map_with(targets, scratch, |update, (atom, target)| {
                Ok(refit_into(self, update, atom, target))
            });
        }
        let mut update = scratch();
        let refit_sequentially = |(atom, target)| {
            runner.check_cancelled()?;
            let energy = refit_into(self, &mut update, atom, target);
            vectorized!(update_residuals(self, &update, atom, dictionary.atom(atom)));
            Ok(energy)
        };
        targets.map(refit_sequentially).collect()
    }
}

#[simd]
fn compute_residuals<S: Simd, T: Real>(
    _: S,
    dictionary: &Dictionary<T>,
    signals: &[T],
    encoded: &EncodedBatch<T>,
    first_row: usize,
    residuals: &mut [T],
) {
    let len = dictionary.len;
    for (row, residual) in (first_row..).zip(residuals.chunks_exact_mut(dictionary.stride())) {
        residual[..len].copy_from_slice(&signals[row * len..][..len]);
        for (atom, weight) in encoded.iter_terms(dictionary, row) {
            add_scaled(residual, -weight, dictionary.atom(atom));
        }
    }
}

/// Runs power iteration from `old_atom` toward the leading singular pair of the error matrix of the
/// signals that use it. Returns the energy of the new coefficients.
#[simd]
fn refit_atom<S: Simd, T: Real>(
    simd: S,
    fit: &BatchResiduals<T>,
    update: &mut AtomUpdate<T>,
    atom: usize,
    old_atom: &[T],
    past_energy: f64,
) -> f64 {
    let usages = &fit.usages[atom];
    let residual = |row: usize| &fit.residuals[row * fit.stride..][..fit.stride];
    update.weights.clear();
    update.weights.extend(usages.iter().map(|&(_, weight)| weight));
    let mut cosine = 1.0;
    for _ in 0..POWER_ITERATIONS {
        update.direction.fill(T::default());
        let mut old_projection = past_energy * cosine;
        for (&(row, old_weight), &weight) in usages.iter().zip(&update.weights) {
            add_scaled(&mut update.direction, weight, residual(row));
            old_projection += weight * old_weight;
        }
        add_scaled(&mut update.direction, old_projection, old_atom);
        if write_unit_norm(simd, &update.direction, &mut update.atom) < f64::MIN_POSITIVE {
            update.atom.copy_from_slice(old_atom);
            update.weights.clear();
            return 0.0;
        }
        cosine = dot(simd, old_atom, &update.atom);
        for (&(row, old_weight), weight) in usages.iter().zip(&mut update.weights) {
            *weight = dot(simd, residual(row), &update.atom) + old_weight * cosine;
        }
    }
    dot(simd, &update.weights, &update.weights)
}

#[simd]
fn update_residuals<S: Simd, T: Real>(
    _: S,
    fit: &mut BatchResiduals<T>,
    update: &AtomUpdate<T>,
    atom: usize,
    old_atom: &[T],
) {
    for (&(row, old_weight), &weight) in fit.usages[atom].iter().zip(&update.weights) {
        let old_weight = T::narrow(old_weight);
        let weight = T::narrow(weight);
        let residual = &mut fit.residuals[row * fit.stride..][..fit.stride];
        for ((residual, &old), &new) in residual.iter_mut().zip(old_atom).zip(&update.atom[..]) {
            *residual += old_weight * old - weight * new;
        }
    }
}

/// Returns index pairs of an atom and an earlier atom that it duplicates.
fn find_duplicate_atoms<T: Real>(dictionary: &Dictionary<T>) -> Vec<(usize, usize)> {
    let mut scratch = vec![0.0; dictionary.width()];
    let is_duplicate = |cosine: &f32| cosine.abs() > MAX_ATOM_COSINE as f32;
    let find_duplicate = |atom: usize| {
        let earlier = &dictionary.get_gram_row(atom, &mut scratch)[..atom];
        // A scan without early exit vectorizes, and duplicates are rare.
        let any = earlier.iter().fold(false, |any, cosine| any | is_duplicate(cosine));
        Some((atom, any.then(|| earlier.iter().position(is_duplicate))??))
    };
    (0..dictionary.n_atoms).filter_map(find_duplicate).collect()
}

/// Pairs the lowest-energy atoms with the rows of highest residual energy, while the atom's energy
/// is at most `energy_ratio` times the row's.
fn select_replacements<T: Real>(
    fit: &BatchResiduals<T>,
    atom_energy: &[f64],
    energy_ratio: f64,
) -> Vec<(usize, usize)> {
    let residuals = fit.residuals.chunks_exact(fit.stride);
    let mut rows: Vec<(f64, usize)> = residuals.map(|r| vectorized!(dot(r, r))).zip(0..).collect();
    let mut atoms: Vec<(f64, usize)> = atom_energy.iter().copied().zip(0..).collect();
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    atoms.sort_by(|a, b| a.0.total_cmp(&b.0));
    let should_replace =
        |(atom, row): &((f64, _), (f64, _))| row.0 > 0.0 && atom.0 <= energy_ratio * row.0;
    atoms
        .into_iter()
        .zip(rows)
        .take_while(should_replace)
        .map(|(atom, row)| (atom.1, row.1))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::generate_noise;

    #[test]
    fn learn_dictionary_recovers_atoms_from_degenerate_initialization() {
        let atoms = Array2::from_shape_vec((4, 19), generate_noise(4 * 19, 6)).unwrap();
        let amplitudes = generate_noise(200, 7);
        let signals = Array2::from_shape_fn((200, 19), |(i, n)| amplitudes[i] * atoms[[i % 4, n]]);
        let initial_atoms = Array2::ones((4, 19));
        let (_, errors) = learn_dictionary(
            signals.view(),
            initial_atoms.view(),
            1,
            20,
            |_| Ok(()),
            Runner::inline(),
        )
        .unwrap();
        assert!(errors[19] < 1e-9, "{errors:?}");
    }
}
