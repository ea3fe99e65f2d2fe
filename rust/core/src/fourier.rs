//! Fourier transforms with cached plans.

use std::cell::RefCell;
use std::sync::Arc;

use num_complex::Complex64;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftPlanner};

const MAX_CACHED_LENGTH: usize = 1 << 21;

pub struct RealFftPlan {
    forward: Arc<dyn RealToComplex<f64>>,
    inverse: Arc<dyn ComplexToReal<f64>>,
}

impl RealFftPlan {
    pub fn for_length(len: usize) -> Arc<Self> {
        thread_local!(static CACHE: PlanCache<RealFftPlan> = Default::default());
        CACHE.with_borrow_mut(|plans| get_or_insert_plan(plans, len, || Arc::new(Self::new(len))))
    }

    fn new(len: usize) -> Self {
        let mut planner = RealFftPlanner::new();
        Self { forward: planner.plan_fft_forward(len), inverse: planner.plan_fft_inverse(len) }
    }

    /// Returns bins 0 to N/2 of the DFT.
    pub fn dft(&self, mut signal: Vec<f64>) -> Vec<Complex64> {
        let mut spectrum = self.forward.make_output_vec();
        self.forward.process(&mut signal, &mut spectrum).expect("buffer lengths match the plan");
        spectrum
    }

    /// Writes N times the inverse of `dft` to `signal`. Overwrites `spectrum`.
    pub fn inverse_dft(&self, spectrum: &mut [Complex64], signal: &mut [f64]) {
        spectrum[0].im = 0.0;
        if signal.len().is_multiple_of(2) {
            spectrum[signal.len() / 2].im = 0.0;
        }
        self.inverse.process(spectrum, signal).expect("buffer lengths match the plan");
    }
}

/// Looks up the plan for `len` in a size-bounded LRU cache. RustFFT's planners never evict a plan.
pub fn get_or_insert_plan<P: ?Sized>(
    plans: &mut Vec<(usize, Arc<P>)>,
    len: usize,
    create_plan: impl FnOnce() -> Arc<P>,
) -> Arc<P> {
    let cached =
        plans.iter().position(|(plan_len, _)| *plan_len == len).map(|index| plans.remove(index).1);
    let plan = cached.unwrap_or_else(create_plan);
    if len <= MAX_CACHED_LENGTH {
        plans.insert(0, (len, Arc::clone(&plan)));
        let mut total = 0;
        plans.retain(|(len, _)| {
            total += len + 1024;
            total <= 2 * MAX_CACHED_LENGTH
        });
    }
    plan
}

// Caches are thread-local to avoid a lock, which a forked child could inherit in the locked state.
pub type PlanCache<P> = RefCell<Vec<(usize, Arc<P>)>>;

/// Returns the single-precision forward plan for complex input.
pub fn get_complex_plan_f32(len: usize) -> Arc<dyn Fft<f32>> {
    thread_local!(static CACHE: PlanCache<dyn Fft<f32>> = Default::default());
    CACHE.with_borrow_mut(|plans| {
        get_or_insert_plan(plans, len, || FftPlanner::new().plan_fft_forward(len))
    })
}

pub fn get_real_plan_f32(len: usize) -> Arc<dyn RealToComplex<f32>> {
    thread_local!(static CACHE: PlanCache<dyn RealToComplex<f32>> = Default::default());
    let create_plan = || RealFftPlanner::new().plan_fft_forward(len);
    CACHE.with_borrow_mut(|plans| get_or_insert_plan(plans, len, create_plan))
}

pub fn get_inverse_real_plan_f32(len: usize) -> Arc<dyn ComplexToReal<f32>> {
    thread_local!(static CACHE: PlanCache<dyn ComplexToReal<f32>> = Default::default());
    let create_plan = || RealFftPlanner::new().plan_fft_inverse(len);
    CACHE.with_borrow_mut(|plans| get_or_insert_plan(plans, len, create_plan))
}

pub fn get_complex_plan_f64(len: usize) -> Arc<dyn Fft<f64>> {
    thread_local!(static CACHE: PlanCache<dyn Fft<f64>> = Default::default());
    CACHE.with_borrow_mut(|plans| {
        get_or_insert_plan(plans, len, || FftPlanner::new().plan_fft_forward(len))
    })
}

pub fn get_real_plan_f64(len: usize) -> Arc<dyn RealToComplex<f64>> {
    Arc::clone(&RealFftPlan::for_length(len).forward)
}

/// Returns any `bin` of the DFT of a real signal of `len` samples, given bins 0 to `len / 2`.
pub fn get_periodic_bin(half_spectrum: &[Complex64], len: usize, bin: isize) -> Complex64 {
    let bin = bin.rem_euclid(len as isize) as usize;
    half_spectrum.get(bin).copied().unwrap_or_else(|| half_spectrum[len - bin].conj())
}
