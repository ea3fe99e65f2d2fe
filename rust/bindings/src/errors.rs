//! Conversion of kernel errors to Python exceptions.

use judder_core::Error;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

pub fn to_python_error(error: Error) -> PyErr {
    if error == Error::Cancelled {
        // The exception that caused a cancellation takes precedence, so this indicates a bug.
        return PyRuntimeError::new_err(error.to_string());
    }
    Python::attach(|py| create_input_error(py, &error.to_string(), &error))
}

/// Returns a `judder.errors.InputError` with `message`, and the code and values of `error`.
pub fn create_input_error(py: Python, message: &str, error: &Error) -> PyErr {
    let exception = build_keywords(py, error).and_then(|keywords| {
        py.import("judder.errors")?.getattr("InputError")?.call((message,), Some(&keywords))
    });
    exception.map_or_else(|failure| failure, PyErr::from_value)
}

fn build_keywords<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyDict>> {
    let keywords = PyDict::new(py);
    keywords.set_item("code", error.code())?;
    macro_rules! set_fields {
        ($($field:ident),+) => {{ $(keywords.set_item(stringify!($field), $field)?;)+ }};
    }
    match error {
        Error::OutOfRange { parameter, expected, actual } => {
            set_fields!(parameter, expected, actual)
        }
        Error::BelowMinimum { parameter, minimum, actual }
        | Error::TooShort { parameter, minimum, actual } => set_fields!(parameter, minimum, actual),
        Error::AboveMaximum { parameter, maximum, actual }
        | Error::TooLarge { parameter, maximum, actual } => set_fields!(parameter, maximum, actual),
        Error::NotDivisible { parameter, divisor, actual } => {
            set_fields!(parameter, divisor, actual)
        }
        Error::LengthMismatch { parameter, expected, actual } => {
            set_fields!(parameter, expected, actual)
        }
        Error::ShapeMismatch { parameter, expected, actual } => {
            set_fields!(parameter, expected, actual)
        }
        Error::InvalidLayout { shape } => set_fields!(shape),
        Error::NotFinite { parameter } => set_fields!(parameter),
        Error::UnsupportedSimdLevel { expected, actual } => set_fields!(expected, actual),
        Error::NoConvergence { solver } => set_fields!(solver),
        Error::Cancelled => {}
    }
    Ok(keywords)
}
