use judder_core::simd::Real;
use judder_core::{distance, kurtosis, quality, simd};
use numpy::ndarray::ArrayView2;
use numpy::{
    Element, PyArray1, PyArray2, PyArrayDyn, PyArrayMethods, PyReadonlyArray2, PyReadonlyArrayDyn,
    PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arrays::allocate_zeros;
use crate::errors::to_python_error;
use crate::pool::run_kernel;

#[pyfunction]
pub fn all_finite(values: &Bound<PyAny>) -> PyResult<bool> {
    Ok(match values.cast::<PyArrayDyn<f64>>() {
        Ok(array) => simd::all_finite(array.try_readonly()?.as_slice()?),
        Err(_) => simd::all_finite(values.cast::<PyArrayDyn<f32>>()?.try_readonly()?.as_slice()?),
    })
}

#[pyfunction]
pub fn find_suspect_signals(
    signals: &Bound<PyAny>,
    min_extreme_count: usize,
    min_repeat_count: usize,
) -> PyResult<Vec<bool>> {
    fn run<T: Real + Element>(
        signals: &Bound<PyArray2<T>>,
        counts: [usize; 2],
    ) -> PyResult<Vec<bool>> {
        let guard = signals.try_readonly()?;
        let view = guard.as_array();
        run_kernel(signals.py(), 0.5 * view.len() as f64, |runner| {
            quality::find_suspect_signals(view, counts[0], counts[1], runner)
        })
    }
    let counts = [min_extreme_count, min_repeat_count];
    match signals.cast::<PyArray2<f64>>() {
        Ok(signals) => run(signals, counts),
        Err(_) => run(signals.cast::<PyArray2<f32>>()?, counts),
    }
}

/// Returns a float for a 1-D input, where allocating an array would take as long as the kernel, and
/// a flat array otherwise.
#[pyfunction]
pub fn correlated_kurtosis<'py>(
    signals: &Bound<'py, PyUntypedArray>,
    period: f64,
    shifts: usize,
) -> PyResult<Bound<'py, PyAny>> {
    match signals.cast::<PyArrayDyn<f64>>() {
        Ok(array) => compute_kurtosis(array.try_readonly()?, period, shifts),
        Err(_) => {
            compute_kurtosis(signals.cast::<PyArrayDyn<f32>>()?.try_readonly()?, period, shifts)
        }
    }
}

fn compute_kurtosis<'py, T: Real + Element>(
    signals: PyReadonlyArrayDyn<'py, T>,
    period: f64,
    shifts: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let py = signals.py();
    let values = signals.as_slice()?;
    let len = signals.shape().last().map_or(1, |&len| len.max(1));
    let rows = ArrayView2::from_shape((values.len() / len, len), values)
        .expect("the last axis divides the array size");
    let cost_ns = 0.05 * (values.len() * (shifts + 1)) as f64;
    let scores = run_kernel(py, cost_ns, |runner| {
        kurtosis::correlated_kurtosis(rows, period, shifts, runner)
    })?;
    if signals.ndim() == 1 {
        scores[0].into_bound_py_any(py)
    } else {
        Ok(PyArray1::from_vec(py, scores).into_any())
    }
}

#[pyfunction]
pub fn spectrogram<'py>(
    py: Python<'py>,
    signals: PyReadonlyArray2<f32>,
    segment: usize,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    use judder_core::spectrogram::{compute_output_shape, spectrogram};
    let signals = signals.as_array();
    let (frame_count, bin_count) =
        compute_output_shape(signals.ncols(), segment).map_err(to_python_error)?;
    let power = allocate_zeros(py, (signals.nrows(), frame_count * bin_count))?;
    let mut guard = power.readwrite();
    let output = guard.as_array_mut();
    run_kernel(py, 2.0 * signals.len() as f64, |runner| {
        spectrogram(signals, segment, output, runner)
    })?;
    Ok(power)
}

#[pyfunction]
pub fn compute_mean_distances<'py>(
    py: Python<'py>,
    points: PyReadonlyArray2<f64>,
    others: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let points = points.as_array();
    let others = others.as_array();
    let distances = allocate_zeros(py, (points.nrows(), others.nrows()))?;
    let mut guard = distances.readwrite();
    let output = guard.as_array_mut();
    let cost_ns = 0.1 * (points.len() * others.nrows()) as f64;
    run_kernel(py, cost_ns, |runner| {
        distance::compute_mean_distances(points, others, output, runner)
    })?;
    Ok(distances)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(all_finite, module)?)?;
    module.add_function(wrap_pyfunction!(correlated_kurtosis, module)?)?;
    module.add_function(wrap_pyfunction!(compute_mean_distances, module)?)?;
    module.add_function(wrap_pyfunction!(find_suspect_signals, module)?)?;
    module.add_function(wrap_pyfunction!(spectrogram, module)?)?;
    Ok(())
}
