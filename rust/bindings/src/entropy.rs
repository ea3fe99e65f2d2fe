use judder_core::entropy::{self, Tolerance};
use judder_core::{Result, Runner};
use numpy::ndarray::ArrayView2;
use numpy::{PyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::pool::run_kernel;

type Entropies<'py> = PyResult<Bound<'py, PyArray1<f64>>>;

fn run_entropy_kernel<'py>(
    signals: &PyReadonlyArray2<'py, f64>,
    cost_ns_per_sample: f64,
    kernel: impl FnOnce(ArrayView2<f64>, Runner) -> Result<Vec<f64>> + Send,
) -> Entropies<'py> {
    let (py, view) = (signals.py(), signals.as_array());
    let cost_ns = cost_ns_per_sample * view.len() as f64;
    Ok(PyArray1::from_vec(py, run_kernel(py, cost_ns, |runner| kernel(view, runner))?))
}

fn create_tolerance(radius: f64, relative: bool) -> Tolerance {
    if relative { Tolerance::StandardDeviations(radius) } else { Tolerance::Absolute(radius) }
}

fn estimate_matching_cost(len: usize, m: usize) -> f64 {
    m as f64 * (10.0 + len as f64 / 1000.0)
}

#[pyfunction]
pub fn approximate_entropy(
    signals: PyReadonlyArray2<'_, f64>,
    m: usize,
    radius: f64,
    relative: bool,
) -> Entropies<'_> {
    run_entropy_kernel(&signals, estimate_matching_cost(signals.shape()[1], m), |rows, runner| {
        entropy::approximate_entropy(rows, m, create_tolerance(radius, relative), runner)
    })
}

#[pyfunction]
pub fn multiscale_entropy(
    signals: PyReadonlyArray2<'_, f64>,
    scale_count: usize,
    m: usize,
    radius: f64,
    relative: bool,
) -> Entropies<'_> {
    let count = scale_count as f64;
    let cost = estimate_matching_cost(signals.shape()[1], m) * (1.0 + count.ln()) + 0.5 * count;
    let tolerance = create_tolerance(radius, relative);
    run_entropy_kernel(&signals, cost, |rows, runner| {
        entropy::multiscale_entropy(rows, scale_count, m, tolerance, runner)
    })
}

#[pyfunction]
pub fn fuzzy_entropy(signals: PyReadonlyArray2<'_, f64>, m: usize, r: f64) -> Entropies<'_> {
    let cost = (0.3 + 0.1 * m as f64) * signals.shape()[1] as f64;
    run_entropy_kernel(&signals, cost, |rows, runner| entropy::fuzzy_entropy(rows, m, r, runner))
}

#[pyfunction]
pub fn permutation_entropy(
    signals: PyReadonlyArray2<'_, f64>,
    order: usize,
    delay: usize,
) -> Entropies<'_> {
    run_entropy_kernel(&signals, 0.2 * (order as f64).powi(2), |rows, runner| {
        entropy::permutation_entropy(rows, order, delay, runner)
    })
}

#[pyfunction]
pub fn dispersion_entropy(
    signals: PyReadonlyArray2<'_, f64>,
    m: usize,
    thresholds: Vec<f64>,
) -> Entropies<'_> {
    run_entropy_kernel(&signals, m as f64 + 0.2 * thresholds.len() as f64, |rows, runner| {
        entropy::dispersion_entropy(rows, m, &thresholds, runner)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(approximate_entropy, module)?)?;
    module.add_function(wrap_pyfunction!(dispersion_entropy, module)?)?;
    module.add_function(wrap_pyfunction!(fuzzy_entropy, module)?)?;
    module.add_function(wrap_pyfunction!(multiscale_entropy, module)?)?;
    module.add_function(wrap_pyfunction!(permutation_entropy, module)?)?;
    Ok(())
}
