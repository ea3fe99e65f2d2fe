//! Argument checks, which report the parameter and its expected and actual values.

use crate::error::{Error, Result};

/// `expected` describes the range that `is_valid` tests, for example "positive".
pub fn check_range(
    parameter: &'static str,
    actual: f64,
    is_valid: bool,
    expected: &'static str,
) -> Result<()> {
    if !is_valid {
        return Err(Error::OutOfRange { parameter, expected, actual });
    }
    Ok(())
}

pub fn check_min(parameter: &'static str, actual: usize, minimum: usize) -> Result<()> {
    if actual < minimum {
        return Err(Error::BelowMinimum { parameter, minimum, actual });
    }
    Ok(())
}

pub fn check_max(parameter: &'static str, actual: usize, maximum: usize) -> Result<()> {
    if actual > maximum {
        return Err(Error::AboveMaximum { parameter, maximum, actual });
    }
    Ok(())
}

pub fn check_divisible(parameter: &'static str, actual: usize, divisor: usize) -> Result<()> {
    if !actual.is_multiple_of(divisor) {
        return Err(Error::NotDivisible { parameter, divisor, actual });
    }
    Ok(())
}

pub fn check_len(parameter: &'static str, actual: usize, expected: usize) -> Result<()> {
    if actual != expected {
        return Err(Error::LengthMismatch { parameter, expected, actual });
    }
    Ok(())
}

pub fn check_min_len(parameter: &'static str, actual: usize, minimum: usize) -> Result<()> {
    if actual < minimum {
        return Err(Error::TooShort { parameter, minimum, actual });
    }
    Ok(())
}

pub fn check_max_len(parameter: &'static str, actual: usize, maximum: usize) -> Result<()> {
    if actual > maximum {
        return Err(Error::TooLarge { parameter, maximum, actual });
    }
    Ok(())
}

pub fn check_shape(
    parameter: &'static str,
    actual: (usize, usize),
    expected: (usize, usize),
) -> Result<()> {
    if actual != expected {
        return Err(Error::ShapeMismatch { parameter, expected, actual });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_accept_boundary_values() {
        assert_eq!(check_min("m", 1, 1), Ok(()));
        assert_eq!(check_max("m", 1, 1), Ok(()));
        assert_eq!(check_min_len("signal", 2, 2), Ok(()));
        assert_eq!(check_max_len("signal", 2, 2), Ok(()));
    }

    #[test]
    fn check_shape_reports_expected_and_actual_shapes() {
        let error = check_shape("modes", (1, 8), (2, 8)).unwrap_err();
        assert_eq!(error.code(), "invalid_shape");
        assert_eq!(error.to_string(), "`modes` must have shape (2, 8), not (1, 8)");
    }
}
