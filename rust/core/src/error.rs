//! The error type of all kernels.

/// The cause of a kernel's failure, with the values involved.
///
/// ```
/// use judder_core::Error;
/// use judder_core::spectrogram::compute_output_shape;
///
/// let error = compute_output_shape(100, 256).unwrap_err();
/// assert_eq!(error, Error::TooShort { parameter: "signals", minimum: 256, actual: 100 });
/// assert_eq!(error.code(), "too_short");
/// ```
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("`{parameter}` must be {expected}, not {actual}")]
    OutOfRange { parameter: &'static str, expected: &'static str, actual: f64 },
    #[error("`{parameter}` must be at least {minimum}, not {actual}")]
    BelowMinimum { parameter: &'static str, minimum: usize, actual: usize },
    #[error("`{parameter}` must be at most {maximum}, not {actual}")]
    AboveMaximum { parameter: &'static str, maximum: usize, actual: usize },
    #[error("the length of `{parameter}` must be a multiple of {divisor}, not {actual}")]
    NotDivisible { parameter: &'static str, divisor: usize, actual: usize },
    #[error("`{parameter}` must have length {expected}, not {actual}")]
    LengthMismatch { parameter: &'static str, expected: usize, actual: usize },
    #[error("`{parameter}` must have shape {expected:?}, not {actual:?}")]
    ShapeMismatch { parameter: &'static str, expected: (usize, usize), actual: (usize, usize) },
    #[error("an array of shape {shape:?} is empty or not C-contiguous")]
    InvalidLayout { shape: (usize, usize) },
    #[error("`{parameter}` must have a length of at least {minimum}, not {actual}")]
    TooShort { parameter: &'static str, minimum: usize, actual: usize },
    #[error("`{parameter}` must have a length of at most {maximum}, not {actual}")]
    TooLarge { parameter: &'static str, maximum: usize, actual: usize },
    #[error("`{parameter}` contains NaN or infinity")]
    NotFinite { parameter: &'static str },
    #[error("this CPU supports the instruction sets {}, not {actual}", expected.join(", "))]
    UnsupportedSimdLevel { expected: Vec<&'static str>, actual: String },
    #[error("the {solver} did not converge")]
    NoConvergence { solver: &'static str },
    #[error("the computation was cancelled")]
    Cancelled,
}

impl Error {
    /// The stable error code. docs/diagnostics.md lists all except `cancelled`, which is internal.
    pub fn code(&self) -> &'static str {
        match self {
            Self::OutOfRange { .. } | Self::BelowMinimum { .. } | Self::AboveMaximum { .. } => {
                "out_of_range"
            }
            Self::NotDivisible { .. }
            | Self::LengthMismatch { .. }
            | Self::ShapeMismatch { .. }
            | Self::InvalidLayout { .. } => "invalid_shape",
            Self::TooShort { .. } => "too_short",
            Self::TooLarge { .. } => "too_large",
            Self::NotFinite { .. } => "not_finite",
            Self::UnsupportedSimdLevel { .. } => "invalid_value",
            Self::NoConvergence { .. } => "no_convergence",
            Self::Cancelled => "cancelled",
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
