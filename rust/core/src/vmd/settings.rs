//! VMD parameters.

use crate::error::Result;
use crate::validation::{check_len, check_min, check_range};

/// The choice of initial center frequencies.
#[derive(Clone)]
pub enum Initialization {
    /// The highest peaks of the smoothed power spectrum.
    Peaks,
    /// Uniformly spaced from zero toward the Nyquist frequency.
    Uniform,
    /// One frequency per mode, in cycles per sample.
    Centers(Vec<f64>),
}

#[derive(Clone)]
pub struct Settings {
    pub n_modes: usize,
    /// Bandwidth penalty. A larger value gives narrower modes.
    pub alpha: f64,
    /// Step size of the dual ascent, in [0, 4). Zero does not enforce exact reconstruction.
    pub tau: f64,
    pub init: Initialization,
    /// Keep the mean, and fix the first mode's center frequency at zero.
    pub dc: bool,
    /// Convergence threshold on the sum of the modes' relative squared changes in one sweep.
    pub tolerance: f64,
    /// Maximum number of ADMM iterations. One sweep updates every mode once.
    pub max_sweeps: usize,
}

impl Settings {
    pub(super) fn validate(&self) -> Result<()> {
        check_min("n_modes", self.n_modes, 1)?;
        check_min("max_sweeps", self.max_sweeps, 1)?;
        let is_positive = self.alpha > 0.0 && self.alpha.is_finite();
        check_range("alpha", self.alpha, is_positive, "positive and finite")?;
        check_range("tau", self.tau, (0.0..4.0).contains(&self.tau), "in [0, 4)")?;
        if let Initialization::Centers(centers) = &self.init {
            check_len("init", centers.len(), self.n_modes)?;
        }
        Ok(())
    }
}
