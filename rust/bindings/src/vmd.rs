use judder_core::vmd::{self, Initialization, Settings};
use numpy::ndarray::{Array2, Array3};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArray3, PyArrayMethods};
use numpy::{PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::allocate_zeros;
use crate::pool::{SEQUENTIAL_COST_NS, run_kernel};

#[derive(FromPyObject)]
pub enum Init {
    Named(String),
    Centers(Vec<f64>),
}

/// Extracted from the attributes of the Python VMD settings object.
#[derive(FromPyObject)]
pub struct PySettings {
    n_modes: usize,
    alpha: f64,
    tau: f64,
    init: Init,
    dc: bool,
    tol: f64,
    max_iter: usize,
}

impl From<PySettings> for Settings {
    fn from(PySettings { n_modes, alpha, tau, init, dc, tol, max_iter }: PySettings) -> Self {
        let init = match init {
            Init::Named(name) if name == "uniform" => Initialization::Uniform,
            Init::Named(_) => Initialization::Peaks,
            Init::Centers(centers) => Initialization::Centers(centers),
        };
        Self { n_modes, alpha, tau, init, dc, tolerance: tol, max_sweeps: max_iter }
    }
}

fn estimate_cost_ns(settings: &Settings, len: usize) -> f64 {
    let nodes = (len as f64).min(12.0 * settings.alpha.sqrt());
    settings.n_modes as f64 * (5.0 * len as f64 + 0.1 * nodes * settings.max_sweeps as f64)
}

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type ScoreTable<'py> = (Bound<'py, PyArray3<f64>>, Bound<'py, PyArray1<f64>>);
type Decomposition<'py> =
    (Matrix<'py>, Matrix<'py>, Matrix<'py>, Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<bool>>);

/// Returns the modes, residuals, center frequencies, sweep counts and convergence flags.
#[pyfunction]
pub fn decompose<'py>(
    py: Python<'py>,
    signals: PyReadonlyArray2<f64>,
    channels: usize,
    settings: PySettings,
) -> PyResult<Decomposition<'py>> {
    let signals = signals.as_array();
    let settings = Settings::from(settings);
    let (count, len) = signals.dim();
    let modes = allocate_zeros(py, (count * settings.n_modes, len))?;
    let residuals = allocate_zeros(py, (count, len))?;
    let mut modes_guard = modes.readwrite();
    let mut residuals_guard = residuals.readwrite();
    let modes_out = modes_guard.as_array_mut();
    let residuals_out = residuals_guard.as_array_mut();
    // For one short signal the sweeps dominate, and they are sequential.
    let is_sequential = count == channels
        && count * len < 50_000
        && settings.max_sweeps * settings.n_modes <= 10_000;
    let cost_ns = if is_sequential {
        SEQUENTIAL_COST_NS
    } else {
        count as f64 * estimate_cost_ns(&settings, len)
    };
    let summaries = run_kernel(py, cost_ns, |runner| {
        vmd::decompose(signals, channels, &settings, modes_out, residuals_out, runner)
    })?;
    let centers = Array2::from_shape_fn((summaries.len(), settings.n_modes), |(i, k)| {
        summaries[i].centers[k]
    });
    let sweeps = PyArray1::from_iter(py, summaries.iter().map(|summary| summary.sweeps as i64));
    let converged = PyArray1::from_iter(py, summaries.iter().map(|summary| summary.converged));
    Ok((modes, residuals, centers.into_pyarray(py), sweeps, converged))
}

/// Returns center frequency, correlated kurtosis, kurtosis and correlation with shape
/// `(4, candidate, mode)`, padded with NaN, and each candidate's energy loss.
#[pyfunction]
pub fn score_candidates<'py>(
    py: Python<'py>,
    signals: PyReadonlyArray2<f64>,
    candidates: Vec<PySettings>,
    period: Option<f64>,
    with_modes: bool,
) -> PyResult<ScoreTable<'py>> {
    let size = signals.len();
    let len = signals.shape()[1].max(1);
    let signals: Vec<&[f64]> = signals.as_slice()?.chunks_exact(len).collect();
    let candidates: Vec<Settings> = candidates.into_iter().map(Settings::from).collect();
    let cost_ns = candidates.iter().map(|settings| estimate_cost_ns(settings, size)).sum();
    let scores = run_kernel(py, cost_ns, |runner| {
        vmd::score_candidates(&signals, &candidates, period, with_modes, runner)
    })?;
    let max_modes = candidates.iter().map(|settings| settings.n_modes).max().unwrap_or(0);
    let table = Array3::from_shape_fn((4, scores.len(), max_modes), |(statistic, i, mode)| {
        let candidate = &scores[i];
        let values = [
            &candidate.centers,
            &candidate.correlated_kurtosis,
            &candidate.kurtosis,
            &candidate.correlation,
        ];
        values[statistic].get(mode).copied().unwrap_or(f64::NAN)
    });
    Ok((
        table.into_pyarray(py),
        PyArray1::from_iter(py, scores.iter().map(|candidate| candidate.energy_loss)),
    ))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(decompose, module)?)?;
    module.add_function(wrap_pyfunction!(score_candidates, module)?)?;
    Ok(())
}
