use numpy::{Element, PyArray2};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// Allocates zeros with NumPy's allocator, which uses huge pages and raises `MemoryError`.
pub fn allocate_zeros<'py, T: Element>(
    py: Python<'py>,
    shape: (usize, usize),
) -> PyResult<Bound<'py, PyArray2<T>>> {
    static ZEROS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(ZEROS.import(py, "numpy", "zeros")?.call1((shape, T::get_dtype(py)))?.cast_into()?)
}
