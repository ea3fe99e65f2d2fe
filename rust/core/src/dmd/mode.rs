//! One damped exponential, with closed forms for its DFT and inner products.

use std::f64::consts::TAU;

use num_complex::Complex64;

use crate::error::Result;
use crate::validation::check_range;

#[derive(Clone, Copy)]
pub struct Mode {
    pub pole: Complex64,
    pub grows: bool,
    /// Decay factor per sample, starting from the end where the mode is largest. `log_ratio` is its
    /// logarithm, and `last_power` its Nth power.
    pub ratio: Complex64,
    log_ratio: Complex64,
    last_power: Complex64,
    /// The DFT is `numerator / (1 - pole * exp(-i angle))`.
    numerator: Complex64,
    /// The pole's frequency, in DFT bins. `damping_bins` is its distance from the unit circle.
    pub bin: f64,
    pub damping_bins: f64,
    len: f64,
}

/// `exp(z) - 1` without cancellation.
fn exp_m1(z: Complex64) -> Complex64 {
    let half_sine = (0.5 * z.im).sin();
    let real = z.re.exp_m1() * z.im.cos() - 2.0 * half_sine * half_sine;
    Complex64::new(real, z.re.exp() * z.im.sin())
}

/// The sum of `exp(z n)` over `len` samples.
fn geometric_sum(z: Complex64, len: f64) -> Complex64 {
    let z = Complex64::new(z.re, z.im - TAU * (z.im / TAU).round());
    if z.norm_sqr() < 1e-200 { len.into() } else { exp_m1(z * len) / exp_m1(z) }
}

/// Evaluation points `exp(-i angle)`, stored as separate real and imaginary parts for
/// vectorization.
pub struct Points {
    re: Vec<f64>,
    im: Vec<f64>,
    /// Set if the points are consecutive DFT bins.
    first_bin: Option<isize>,
}

impl Points {
    pub fn from_bins(bins: &[f64], len: usize) -> Self {
        let (im, re) = bins.iter().map(|bin| (-TAU * bin / len as f64).sin_cos()).unzip();
        Self { re, im, first_bin: None }
    }

    pub fn consecutive(first_bin: isize, count: usize, len: usize) -> Self {
        let point = |bin: isize| Complex64::cis(-TAU * bin as f64 / len as f64);
        let step = point(1);
        let points = std::iter::successors(Some(point(first_bin)), |point| Some(point * step));
        let (re, im) = points.take(count).map(|point| (point.re, point.im)).unzip();
        Self { re, im, first_bin: Some(first_bin) }
    }
}

/// Returns `modes` followed by their conjugates.
pub fn with_conjugates(modes: &[Mode]) -> Vec<Mode> {
    modes.iter().copied().chain(modes.iter().filter_map(Mode::conjugate)).collect()
}

impl Mode {
    pub fn from_poles(poles: &[Complex64], len: usize) -> Result<Vec<Self>> {
        for pole in poles {
            check_range("poles", pole.im, pole.im >= 0.0, "non-negative in imaginary part")?;
            let is_in_range = (1e-100..1e100).contains(&pole.norm_sqr());
            check_range("poles", pole.norm(), is_in_range, "from 1e-50 to 1e50 in magnitude")?;
        }
        Ok(poles.iter().map(|&pole| Self::new(pole, len as f64)).collect())
    }

    fn new(pole: Complex64, len: f64) -> Self {
        let log = pole.ln();
        let grows = log.re > 0.0;
        let (ratio, log_ratio) = if grows { (pole.inv(), -log) } else { (pole, log) };
        let last_power_m1 = exp_m1(log_ratio * len);
        Self {
            pole,
            grows,
            ratio,
            log_ratio,
            last_power: last_power_m1 + 1.0,
            numerator: if grows { pole * last_power_m1 } else { -last_power_m1 },
            bin: log.im * len / TAU,
            damping_bins: log.re.abs() * len / TAU,
            len,
        }
    }

    /// Returns the complex conjugate mode, or `None` if the pole is real.
    pub fn conjugate(&self) -> Option<Self> {
        (self.pole.im != 0.0).then(|| Self {
            pole: self.pole.conj(),
            ratio: self.ratio.conj(),
            log_ratio: self.log_ratio.conj(),
            last_power: self.last_power.conj(),
            numerator: self.numerator.conj(),
            bin: -self.bin,
            ..*self
        })
    }

    /// Discards the imaginary part of an amplitude or step if the pole is real.
    pub fn constrain(&self, value: Complex64) -> Complex64 {
        if self.pole.im == 0.0 { value.re.into() } else { value }
    }

    /// Returns the mode with `step`, in bins, added to the logarithm of its pole.
    pub fn shifted(&self, step: Complex64) -> Self {
        Self::new(self.pole * (step * TAU / self.len).exp(), self.len)
    }

    /// Signed circular distance from `bin` to the pole, in bins.
    #[inline(always)]
    pub fn offset_from(&self, bin: f64) -> f64 {
        let offset = self.bin - bin;
        offset - self.len * (offset / self.len).round_ties_even()
    }

    /// The sum over all samples of `conj(self) * other`.
    pub fn inner_product(&self, other: &Self) -> Complex64 {
        let ratio = self.ratio.conj();
        let log_ratio = self.log_ratio.conj();
        let is_well_conditioned =
            |denominator: Complex64| denominator.norm_sqr() * self.len * self.len > 1.0;
        if self.grows == other.grows {
            let denominator = 1.0 - ratio * other.ratio;
            if is_well_conditioned(denominator) {
                return (1.0 - self.last_power.conj() * other.last_power) / denominator;
            }
            return geometric_sum(log_ratio + other.log_ratio, self.len);
        }
        let denominator = ratio - other.ratio;
        if is_well_conditioned(denominator) {
            return (self.last_power.conj() - other.last_power) / denominator;
        }
        // Factor out the more slowly decaying mode, so that the sum cannot overflow.
        let (mut fast, mut slow) = (log_ratio, other.log_ratio);
        if fast.re > slow.re {
            (fast, slow) = (slow, fast);
        }
        (slow * (self.len - 1.0)).exp() * geometric_sum(fast - slow, self.len)
    }

    /// Adds `amplitude` times the mode's DFT at `points`.
    #[inline(always)]
    pub fn add_spectrum(
        &self,
        amplitude: Complex64,
        points: &Points,
        re: &mut [f64],
        im: &mut [f64],
    ) {
        // The closed form is 0 / 0 at a bin that coincides with the pole.
        let singular = points.first_bin.filter(|_| self.damping_bins < 0.01).and_then(|first| {
            let index = (self.bin - first as f64).round().rem_euclid(self.len) as usize;
            let angle = TAU * (first + index as isize) as f64 / self.len;
            let phase = Complex64::new(0.0, angle);
            let exact = if self.grows {
                phase.exp() * geometric_sum(self.log_ratio + phase, self.len)
            } else {
                geometric_sum(self.log_ratio - phase, self.len)
            };
            Some((index, Complex64::new(*re.get(index)?, im[index]) + amplitude * exact))
        });
        let numerator = amplitude * self.numerator;
        let targets = re.iter_mut().zip(im.iter_mut());
        for ((re, im), (&point_re, &point_im)) in targets.zip(points.re.iter().zip(&points.im)) {
            let denominator = 1.0 - self.pole * Complex64::new(point_re, point_im);
            let value = numerator * denominator.conj() * denominator.norm_sqr().recip();
            *re += value.re;
            *im += value.im;
        }
        if let Some((index, value)) = singular {
            (re[index], im[index]) = (value.re, value.im);
        }
    }
}
