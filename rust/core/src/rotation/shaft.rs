//! Shaft angle as a function of the sample index.

use std::ops::Range;

use crate::error::Result;
use crate::validation::{check_len, check_min_len};

/// Number of samples between two precomputed values of the speed integral.
pub const CHECKPOINT_SPACING: usize = 64;

/// Shaft angle at every sample, as the trapezoidal integral of the speed.
///
/// Angles are computed on demand from checkpoints, so they need no storage and chunks are
/// independent.
#[derive(Clone, Copy)]
pub struct Shaft<'a> {
    /// One speed per sample, or a single constant speed.
    speeds: &'a [f64],
    /// The integral of `speeds` at every `CHECKPOINT_SPACING`-th sample.
    checkpoints: &'a [f64],
    /// Angle increment per sample at unit speed.
    scale: f64,
    pub(super) len: usize,
}

impl<'a> Shaft<'a> {
    pub fn new(speeds: &'a [f64], checkpoints: &'a [f64], scale: f64, len: usize) -> Result<Self> {
        check_min_len("signal", len, 2)?;
        if speeds.len() != 1 {
            check_len("speeds", speeds.len(), len)?;
        }
        check_len("checkpoints", checkpoints.len(), len.div_ceil(CHECKPOINT_SPACING))?;
        Ok(Self { speeds, checkpoints, scale, len })
    }

    /// Returns the shaft with all angles multiplied by `factor`.
    pub(super) fn scaled(self, factor: f64) -> Self {
        Self { scale: self.scale * factor, ..self }
    }

    /// Returns a sample range that includes every sample whose angle is in `angles`.
    pub(super) fn find_covering_samples(self, angles: Range<f64>) -> Range<usize> {
        let count_before = |angle: f64| {
            self.checkpoints.partition_point(|checkpoint| checkpoint * self.scale < angle)
        };
        let start = count_before(angles.start).saturating_sub(1) * CHECKPOINT_SPACING;
        start..(count_before(angles.end) * CHECKPOINT_SPACING + 1).min(self.len)
    }

    /// Overwrites `angles` with the angles of `samples`.
    #[inline(always)]
    pub(super) fn write_angles(self, samples: Range<usize>, angles: &mut Vec<f64>) {
        angles.clear();
        if let [speed] = self.speeds {
            let first = samples.start as f64;
            let step = speed * self.scale;
            angles.extend((0..samples.len() as i32).map(|n| (first + f64::from(n)) * step));
            return;
        }
        let skipped = samples.start % CHECKPOINT_SPACING;
        let speeds = &self.speeds[samples.start - skipped..samples.end];
        angles.resize(speeds.len(), 0.0);
        let blocks = angles.chunks_mut(CHECKPOINT_SPACING).zip(speeds.chunks(CHECKPOINT_SPACING));
        for ((angles, speeds), checkpoint) in
            blocks.zip(&self.checkpoints[samples.start / CHECKPOINT_SPACING..])
        {
            let mut total = checkpoint - speeds[0] / 2.0;
            for (angle, speed) in angles.iter_mut().zip(speeds) {
                *angle = (total + speed / 2.0) * self.scale;
                total += speed;
            }
        }
        angles.drain(..skipped);
    }

    /// The angle increment at `sample`.
    #[inline(always)]
    pub(super) fn step(self, sample: usize) -> f64 {
        self.speeds[sample.min(self.speeds.len() - 1)] * self.scale
    }

    /// Multiplies `values` by the angle increments at `samples`.
    #[inline(always)]
    pub(super) fn multiply_by_steps(self, samples: Range<usize>, values: &mut [f64]) {
        if let [speed] = self.speeds {
            values.iter_mut().for_each(|value| *value *= speed * self.scale);
        } else {
            let speeds = &self.speeds[samples];
            values.iter_mut().zip(speeds).for_each(|(value, speed)| *value *= speed * self.scale);
        }
    }

    /// Returns the minimum and maximum angle increments over `samples`.
    #[inline(always)]
    pub(super) fn compute_step_range(self, samples: Range<usize>) -> [f64; 2] {
        // Non-negative floats have the same order as their bit patterns, whose comparison
        // vectorizes.
        let speeds = self.speeds.get(samples).filter(|_| self.speeds.len() > 1);
        let bits = speeds.unwrap_or(self.speeds).iter().map(|speed| speed.abs().to_bits());
        let (low, high) = bits.fold((u64::MAX, 0), |(low, high), b| (low.min(b), high.max(b)));
        [low, high].map(|bits| f64::from_bits(bits) * self.scale)
    }
}

#[cfg(test)]
pub(super) fn compute_checkpoints(speeds: &[f64]) -> Vec<f64> {
    let integrate_to = |n: usize| speeds[..=n].iter().sum::<f64>() - (speeds[0] + speeds[n]) / 2.0;
    (0..speeds.len()).step_by(CHECKPOINT_SPACING).map(integrate_to).collect()
}
