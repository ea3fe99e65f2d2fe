use std::sync::OnceLock;

use bytemuck::cast_slice;
use judder_core::Error;
use judder_core::simd::Real;
use judder_core::sparse::{self, Codes, StopCriteria};
use numpy::{Element, IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arrays::allocate_zeros;
use crate::pool::{MIN_PARALLEL_COST_NS, SEQUENTIAL_COST_NS, run_kernel};

#[derive(FromPyObject)]
pub enum Matrix<'py> {
    F32(PyReadonlyArray2<'py, f32>),
    F64(PyReadonlyArray2<'py, f64>),
}

enum TypedDictionary {
    F32(sparse::Dictionary<'static, f32>),
    F64(sparse::Dictionary<'static, f64>),
}

/// Atoms packed for pursuit, reusable for any number of batches of the same dtype.
#[pyclass(frozen, module = "judder._core")]
pub struct Dictionary(TypedDictionary);

#[pymethods]
impl Dictionary {
    #[new]
    fn new(py: Python, atoms: Matrix, keep_gram: bool) -> PyResult<Self> {
        Ok(Self(match atoms {
            Matrix::F32(atoms) => TypedDictionary::F32(create_dictionary(py, atoms, keep_gram)?),
            Matrix::F64(atoms) => TypedDictionary::F64(create_dictionary(py, atoms, keep_gram)?),
        }))
    }

    /// Returns the indices, the coefficients and a column of residual norms.
    fn encode<'py>(
        &self,
        signals: &Bound<'py, PyAny>,
        n_nonzero: usize,
        max_residual: f64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let stop = StopCriteria { n_nonzero, max_residual };
        match &self.0 {
            TypedDictionary::F32(dictionary) => encode(dictionary, signals, stop),
            TypedDictionary::F64(dictionary) => encode(dictionary, signals, stop),
        }
    }
}

/// `Dictionary.encode` for atoms that are used once. Returns `None` if an atom is not finite.
#[pyfunction]
pub fn encode_once<'py>(
    atoms: &Bound<'py, PyAny>,
    signals: &Bound<'py, PyAny>,
    n_nonzero: usize,
    max_residual: f64,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    fn encode_typed<'py, T: Real + Element>(
        atoms: &Bound<PyArray2<T>>,
        signals: &Bound<'py, PyAny>,
        stop: StopCriteria,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let guard = atoms.try_readonly()?;
        let atoms = guard.as_array();
        let dictionary = signals.py().detach(|| sparse::Dictionary::new_quantized(atoms).ok());
        dictionary.map(|dictionary| encode(&dictionary, signals, stop)).transpose()
    }
    let stop = StopCriteria { n_nonzero, max_residual };
    match atoms.cast::<PyArray2<f64>>() {
        Ok(array) => encode_typed(array, signals, stop),
        Err(_) => encode_typed(atoms.cast::<PyArray2<f32>>()?, signals, stop),
    }
}

/// Whether two arrays have the same dtype and bytes. Several times faster than NumPy's comparison.
#[pyfunction]
pub fn is_bitwise_equal(a: &Bound<PyAny>, b: &Bound<PyAny>) -> PyResult<bool> {
    fn compare_bits<T: Element + bytemuck::Pod>(
        a: &Bound<PyAny>,
        b: &Bound<PyAny>,
    ) -> PyResult<bool> {
        let (Ok(a), Ok(b)) = (a.cast::<PyArray2<T>>(), b.cast::<PyArray2<T>>()) else {
            return Ok(false);
        };
        let (a, b) = (a.try_readonly()?, b.try_readonly()?);
        Ok(cast_slice::<T, u8>(a.as_slice()?) == cast_slice::<T, u8>(b.as_slice()?))
    }
    Ok(compare_bits::<f64>(a, b)? || compare_bits::<f32>(a, b)?)
}

fn estimate_coding_cost_ns(count: usize, len: usize, n_atoms: usize, n_nonzero: usize) -> f64 {
    let per_step = 40.0 + 0.03 * (n_nonzero * (n_atoms + len)) as f64;
    count as f64 * (0.015 * (len * n_atoms) as f64 + n_nonzero as f64 * per_step)
}

fn create_dictionary<T: Real + Element>(
    py: Python,
    atoms: PyReadonlyArray2<T>,
    keep_gram: bool,
) -> PyResult<sparse::Dictionary<'static, T>> {
    let atoms = atoms.as_array();
    let cost_ns = if keep_gram {
        estimate_coding_cost_ns(atoms.nrows(), atoms.ncols(), atoms.nrows(), 0)
    } else {
        SEQUENTIAL_COST_NS
    };
    run_kernel(py, cost_ns, |runner| {
        let mut dictionary = sparse::Dictionary::new(atoms)?;
        if keep_gram {
            dictionary.build_gram(runner)?;
        }
        Ok(dictionary)
    })
}

fn encode<'py, T: Real + Element>(
    dictionary: &sparse::Dictionary<T>,
    signals: &Bound<'py, PyAny>,
    stop: StopCriteria,
) -> PyResult<Bound<'py, PyAny>> {
    let py = signals.py();
    let signals: PyReadonlyArray2<T> = signals.extract()?;
    let signals = signals.as_array();
    let (count, len) = signals.dim();
    let shape = (count, stop.n_nonzero);
    let arrays = (
        allocate_zeros::<i64>(py, shape)?,
        allocate_zeros::<T>(py, shape)?,
        allocate_zeros::<T>(py, (count, 1))?,
    );
    let mut guards = (arrays.0.readwrite(), arrays.1.readwrite(), arrays.2.readwrite());
    let codes = Codes {
        indices: guards.0.as_array_mut(),
        coefficients: guards.1.as_array_mut(),
        residual_norms: guards.2.as_slice_mut()?,
    };
    let cost_ns = estimate_coding_cost_ns(count, len, dictionary.n_atoms(), stop.n_nonzero);
    run_kernel(py, cost_ns, |runner| sparse::encode(dictionary, signals, stop, codes, runner))?;
    arrays.into_bound_py_any(py)
}

/// Returns the learned atoms and the error after each pass.
#[pyfunction]
pub fn ksvd<'py>(
    signals: Matrix<'py>,
    start: &Bound<'py, PyAny>,
    n_nonzero: usize,
    passes: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    match signals {
        Matrix::F32(signals) => learn_dictionary(signals, start, n_nonzero, passes, progress),
        Matrix::F64(signals) => learn_dictionary(signals, start, n_nonzero, passes, progress),
    }
}

fn learn_dictionary<'py, T: Real + Element>(
    signals: PyReadonlyArray2<T>,
    start: &Bound<'py, PyAny>,
    n_nonzero: usize,
    passes: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = start.py();
    let start: PyReadonlyArray2<T> = start.extract()?;
    let signals = signals.as_array();
    let start = start.as_array();
    let rows = (passes + 1) * (signals.nrows() + start.nrows());
    let cost_ns = 2.0 * estimate_coding_cost_ns(rows, signals.ncols(), start.nrows(), n_nonzero);
    let is_parallel = cost_ns / (passes + 1) as f64 > MIN_PARALLEL_COST_NS;
    let callback_error = OnceLock::new();
    let report_progress = |completed: usize| match &progress {
        Some(callback) => Python::attach(|py| callback.call1(py, (completed, passes)).map(drop))
            .map_err(|error| {
                callback_error.get_or_init(|| error);
                Error::Cancelled
            }),
        None => Ok(()),
    };
    let result = run_kernel(py, cost_ns, |runner| {
        sparse::learn_dictionary(
            signals,
            start,
            n_nonzero,
            passes,
            report_progress,
            runner.parallel_if(is_parallel),
        )
    });
    let (atoms, errors) = callback_error.into_inner().map_or(result, Err)?;
    (atoms.into_pyarray(py), errors.into_pyarray(py)).into_bound_py_any(py)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Dictionary>()?;
    module.add_function(wrap_pyfunction!(encode_once, module)?)?;
    module.add_function(wrap_pyfunction!(ksvd, module)?)?;
    module.add_function(wrap_pyfunction!(is_bitwise_equal, module)?)?;
    Ok(())
}
