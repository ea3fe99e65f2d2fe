use judder_core::crank_angle;
use numpy::{PyReadonlyArray1, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::pool::run_kernel;

#[pyfunction]
pub fn compute_frame_power(
    py: Python,
    signal: PyReadonlyArray1<f32>,
    centers: PyReadonlyArray1<f64>,
    mut power: PyReadwriteArray2<f32>,
) -> PyResult<()> {
    let frame_len = 2 * power.shape()[1];
    let (signal, centers, power) = (signal.as_slice()?, centers.as_slice()?, power.as_slice_mut()?);
    run_kernel(py, 3.0 * power.len() as f64, |runner| {
        crank_angle::compute_frame_power(signal, centers, frame_len, power, runner)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(compute_frame_power, module)?)
}
