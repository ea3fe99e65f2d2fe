use judder_core::deconvolution::{self, Method, Settings};
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arrays::allocate_zeros;
use crate::pool::{SEQUENTIAL_COST_NS, run_kernel};

/// Extracted from the attributes of the Python deconvolution settings object.
#[derive(FromPyObject)]
pub struct PySettings {
    method: String,
    filter_length: usize,
    n_iter: usize,
    shifts: usize,
    tolerance: f64,
    jitter: f64,
}

type Matrix<'py> = Bound<'py, PyArray2<f64>>;
type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// Returns the filtered signals, the filters, the criterion values and the periods used.
#[pyfunction]
pub fn deconvolve<'py>(
    py: Python<'py>,
    signals: PyReadonlyArray2<f64>,
    periods: PyReadonlyArray1<f64>,
    settings: PySettings,
) -> PyResult<(Matrix<'py>, Matrix<'py>, Vector<'py>, Vector<'py>)> {
    let PySettings { method, filter_length: filter_len, n_iter, shifts, tolerance, jitter } =
        settings;
    let method = match method.as_str() {
        "med" => Method::Med,
        "mckd" => Method::Mckd,
        "momeda" => Method::Momeda,
        "cycbd" => Method::Cycbd,
        name => return Err(PyValueError::new_err(format!("unknown `method` {name:?}"))),
    };
    let settings =
        Settings { method, filter_len, iteration_count: n_iter, shifts, tolerance, jitter };
    let (signals, periods) = (signals.as_array(), periods.as_slice()?);
    let (count, len) = signals.dim();
    let outputs = allocate_zeros(py, (count, (len + 1).saturating_sub(filter_len)))?;
    let mut guard = outputs.readwrite();
    let outputs_out = guard.as_array_mut();
    let iteration_cost_ns = (8.0 + (shifts as f64).powi(2)) * len as f64;
    let row_cost_ns = (n_iter + 3) as f64 * iteration_cost_ns + 0.05 * (filter_len as f64).powi(3);
    let is_sequential = count == 1 && row_cost_ns < 2e7;
    let cost_ns = if is_sequential { SEQUENTIAL_COST_NS } else { count as f64 * row_cost_ns };
    let fits = run_kernel(py, cost_ns, |runner| {
        deconvolution::deconvolve(signals, periods, &settings, outputs_out, runner)
    })?;
    let filters = Array2::from_shape_fn((count, filter_len), |(row, tap)| fits[row].filter[tap]);
    let criteria = PyArray1::from_iter(py, fits.iter().map(|fit| fit.criterion));
    let periods = PyArray1::from_iter(py, fits.iter().map(|fit| fit.period));
    Ok((outputs, filters.into_pyarray(py), criteria, periods))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(deconvolve, module)?)
}
