use judder_core::dmd::{self, Truncation};
use numpy::{Complex64, IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::arrays::allocate_zeros;
use crate::pool::run_kernel;

type ComplexArray<'py> = Bound<'py, PyArray1<Complex64>>;

fn as_slices<'a>(arrays: &'a [PyReadonlyArray1<Complex64>]) -> PyResult<Vec<&'a [Complex64]>> {
    arrays.iter().map(|array| Ok(array.as_slice()?)).collect()
}

#[pyfunction]
pub fn banded_dmd<'py>(
    py: Python<'py>,
    signals: PyReadonlyArray2<f64>,
    energy: f64,
    rank: Option<usize>,
) -> PyResult<Vec<(ComplexArray<'py>, ComplexArray<'py>)>> {
    let signals = signals.as_array();
    let truncation = rank.map_or(Truncation::Energy(energy), Truncation::Rank);
    let fits = run_kernel(py, 4000.0 * signals.len() as f64, |runner| {
        dmd::decompose_banded(signals, truncation, runner)
    })?;
    Ok(fits.into_iter().map(|fit| (fit.0.into_pyarray(py), fit.1.into_pyarray(py))).collect())
}

#[pyfunction]
pub fn fit_amplitudes<'py>(
    py: Python<'py>,
    signal: PyReadonlyArray1<f64>,
    poles: PyReadonlyArray1<Complex64>,
) -> PyResult<ComplexArray<'py>> {
    let signal = signal.as_slice()?;
    let poles = poles.as_slice()?;
    let cost_ns = 2.0 * (signal.len() * poles.len()) as f64;
    Ok(run_kernel(py, cost_ns, |runner| dmd::fit_amplitudes(signal, poles, runner))?
        .into_pyarray(py))
}

#[pyfunction]
pub fn synthesize<'py>(
    py: Python<'py>,
    poles: Vec<PyReadonlyArray1<Complex64>>,
    amplitudes: Vec<PyReadonlyArray1<Complex64>>,
    length: usize,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let expansions: Vec<_> = as_slices(&poles)?.into_iter().zip(as_slices(&amplitudes)?).collect();
    let signals = allocate_zeros(py, (expansions.len(), length))?;
    let mut guard = signals.readwrite();
    let output = guard.as_array_mut();
    run_kernel(py, 30.0 * output.len() as f64, |runner| {
        dmd::synthesize(&expansions, output, runner)
    })?;
    Ok(signals)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(banded_dmd, module)?)?;
    module.add_function(wrap_pyfunction!(fit_amplitudes, module)?)?;
    module.add_function(wrap_pyfunction!(synthesize, module)?)?;
    Ok(())
}
