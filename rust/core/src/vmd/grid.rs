//! The frequency grid on which the ADMM sweeps evaluate the gains.
//!
//! The bins are partitioned into panels. A wide panel is represented by Chebyshev nodes, with its
//! power converted to one quadrature weight per node. A narrow panel uses its bins as nodes.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::chebyshev::{ChebyshevTable, NODE_COUNT, NodeValues};
use crate::simd::{AlignedVec, sum};

/// Narrower panels are not interpolated, because the saving is negligible.
const MIN_INTERPOLATED_BINS: usize = 2 * NODE_COUNT;
const PANELS_PER_SQRT_ALPHA: f64 = 0.5;
/// Maximum error estimates, relative to a mode's norm and energy. They keep the modes within 1e-5
/// of the iteration on all bins, allowing for error growth over the sweeps.
const GAIN_TOLERANCE: f64 = 1e-6;
const ENERGY_TOLERANCE: f64 = 1e-6;

struct Panel {
    bins: Range<usize>,
    first_node: usize,
    energy: f64,
}

impl Panel {
    fn is_interpolated(&self) -> bool {
        self.bins.len() >= MIN_INTERPOLATED_BINS
    }

    #[inline(always)]
    fn node_values<'a>(&self, values: &'a [f64]) -> &'a NodeValues {
        values[self.first_node..].first_chunk().expect("an interpolated panel has all its nodes")
    }
}

pub struct Grid {
    panels: Vec<Panel>,
    /// Padded to a multiple of the SIMD width with zero-weight nodes.
    pub frequency: AlignedVec<f64>,
    pub weight: AlignedVec<f64>,
}

fn split_range(bins: Range<usize>, part_count: usize) -> impl Iterator<Item = Range<usize>> {
    let edge = move |part: usize| bins.start + bins.len() * part / part_count;
    (0..part_count).map(move |part| edge(part)..edge(part + 1))
}

/// Returns panels about as wide as a mode's Wiener filter.
pub fn create_initial_panels(len: usize, alpha: f64) -> Vec<Range<usize>> {
    let requested = (PANELS_PER_SQRT_ALPHA * alpha.sqrt()) as usize;
    split_range(0..len, requested.max(8).min(len.div_ceil(NODE_COUNT))).collect()
}

impl Grid {
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        table: &ChebyshevTable,
        power: &[f64],
        bin_ranges: &[Range<usize>],
    ) -> Self {
        let bin_width = 0.5 / power.len() as f64;
        let create_buffer =
            || AlignedVec::with_capacity(64, (bin_ranges.len() + 1) * MIN_INTERPOLATED_BINS);
        let mut grid =
            Self { panels: Vec::new(), frequency: create_buffer(), weight: create_buffer() };
        for bins in bin_ranges {
            let density = &power[bins.clone()];
            let first_node = grid.weight.len();
            let panel = Panel { bins: bins.clone(), first_node, energy: sum(simd, density) };
            if panel.is_interpolated() {
                grid.frequency
                    .extend_from_slice(&table.compute_nodes(bins).map(|bin| bin * bin_width));
                grid.weight.extend_from_slice(&table.compute_quadrature_weights(simd, density));
            } else {
                bins.clone().for_each(|bin| grid.frequency.push(bin as f64 * bin_width));
                grid.weight.extend_from_slice(density);
            }
            grid.panels.push(panel);
        }
        let padded = grid.weight.len().next_multiple_of(NODE_COUNT);
        grid.frequency.resize(padded, 0.0);
        grid.weight.resize(padded, 0.0);
        grid
    }

    /// Returns narrower panels if a gain's interpolation error exceeds the tolerance, for example
    /// near a pure tone.
    #[inline(always)]
    pub fn refine_panels<S: Simd>(
        &self,
        simd: S,
        table: &ChebyshevTable,
        gains: &[f64],
        energies: &[f64],
    ) -> Option<Vec<Range<usize>>> {
        let mut bin_ranges = Vec::with_capacity(self.panels.len());
        let mut too_coarse = false;
        for panel in &self.panels {
            let mut error_ratio = 0.0f64;
            if panel.is_interpolated() && panel.energy > 0.0 {
                for (gain, energy) in gains.chunks_exact(self.weight.len()).zip(energies) {
                    let energy_fraction = panel.energy / energy.max(f64::MIN_POSITIVE);
                    let gain = panel.node_values(gain);
                    let mut squared = *gain;
                    squared.iter_mut().for_each(|value| *value *= *value);
                    error_ratio = error_ratio
                        .max(
                            table.estimate_error(simd, gain) * energy_fraction.sqrt()
                                / GAIN_TOLERANCE,
                        )
                        .max(
                            table.estimate_error(simd, &squared) * energy_fraction
                                / ENERGY_TOLERANCE,
                        );
                }
            }
            too_coarse |= error_ratio > 1.0;
            // Gains become narrower with each sweep, so panels near the tolerance are also split.
            let part_count =
                1 << (usize::from(error_ratio > 0.02) + usize::from(error_ratio > 100.0));
            bin_ranges.extend(split_range(panel.bins.clone(), part_count));
        }
        too_coarse.then_some(bin_ranges)
    }

    /// Interpolates `gain` from the nodes to every bin.
    #[inline(always)]
    pub fn interpolate_gain<S: Simd>(
        &self,
        simd: S,
        table: &ChebyshevTable,
        gain: &[f64],
        bin_gains: &mut [f64],
    ) {
        for panel in &self.panels {
            let target = &mut bin_gains[panel.bins.clone()];
            if panel.is_interpolated() {
                target.fill(0.0);
                table.add_interpolant(simd, panel.node_values(gain), target);
            } else {
                target.copy_from_slice(&gain[panel.first_node..][..target.len()]);
            }
        }
    }
}
