use judder_core::emd::{self, Ensemble, Settings};
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use numpy::{PyReadonlyArray2, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::arrays::allocate_zeros;
use crate::pool::{SEQUENTIAL_COST_NS, run_kernel};

type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// Returns the modes, residuals, center frequencies and mode counts, padded with zeros to
/// `max_modes`. `ensemble` holds CEEMDAN's noise, trial count and noise ratio.
#[pyfunction]
pub fn decompose_empirically<'py>(
    py: Python<'py>,
    signals: PyReadonlyArray2<f64>,
    max_modes: usize,
    sifting_count: usize,
    mut ensemble: Option<(PyReadwriteArray2<f32>, usize, f64)>,
) -> PyResult<(Matrix<'py>, Matrix<'py>, Matrix<'py>, Bound<'py, PyArray1<i64>>)> {
    let signals = signals.as_array();
    let (count, len) = signals.dim();
    let modes = allocate_zeros(py, (count * max_modes, len))?;
    let residuals = allocate_zeros(py, (count, len))?;
    let (mut modes_guard, mut residuals_guard) = (modes.readwrite(), residuals.readwrite());
    let (modes_out, residuals_out) = (modes_guard.as_array_mut(), residuals_guard.as_array_mut());
    let ensemble = ensemble.as_mut().map(|(noise, trial_count, noise_ratio)| Ensemble {
        noise: noise.as_array_mut(),
        trial_count: *trial_count,
        noise_ratio: *noise_ratio,
    });
    let run_count = count * ensemble.as_ref().map_or(1, |ensemble| ensemble.trial_count);
    let cost_ns = 30.0 * run_count as f64 * len as f64 * sifting_count as f64;
    let cost_ns = if run_count == 1 && cost_ns < 1e7 { SEQUENTIAL_COST_NS } else { cost_ns };
    let settings = Settings { max_modes, sifting_count };
    let centers = run_kernel(py, cost_ns, |runner| {
        emd::decompose(signals, &settings, ensemble, modes_out, residuals_out, runner)
    })?;
    let padded = Array2::from_shape_fn((count, max_modes), |(row, mode)| {
        centers[row].get(mode).copied().unwrap_or(0.0)
    });
    let mode_counts = PyArray1::from_iter(py, centers.iter().map(|row| row.len() as i64));
    Ok((modes, residuals, padded.into_pyarray(py), mode_counts))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(decompose_empirically, module)?)
}
