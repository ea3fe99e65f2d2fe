//! Initial center frequencies.

use super::settings::{Initialization, Settings};

/// Number of cells of the coarse spectrum per filter width, 1 / sqrt(alpha).
const CELLS_PER_WIDTH: f64 = 6.0;

pub fn compute_initial_centers(power: &[f64], settings: &Settings) -> Vec<f64> {
    let mode_count = settings.n_modes;
    let mut centers = match &settings.init {
        Initialization::Peaks => find_peaks(power, settings),
        Initialization::Uniform => {
            (0..mode_count).map(|mode| 0.5 * mode as f64 / mode_count as f64).collect()
        }
        Initialization::Centers(centers) => centers.clone(),
    };
    if settings.dc {
        centers[0] = 0.0;
    }
    centers
}

/// Returns the frequencies of the highest local maxima of the smoothed spectrum, then of its
/// highest remaining cells.
///
/// Local maxima take priority, so that a weak tone is preferred to the flank of a strong band. A
/// maximum of the noise yields to a tone that smoothing has merged with a stronger one.
fn find_peaks(power: &[f64], settings: &Settings) -> Vec<f64> {
    let bins_per_width = 2.0 * power.len() as f64 / settings.alpha.sqrt();
    let cell_bins = ((bins_per_width / CELLS_PER_WIDTH) as usize).clamp(1, power.len());
    let cells: Vec<f64> = power.chunks(cell_bins).map(|cell| cell.iter().sum()).collect();
    let half_width = ((bins_per_width / cell_bins as f64) as usize).clamp(1, cells.len());
    let neighborhood =
        |cell: usize| cell.saturating_sub(half_width)..cells.len().min(cell + half_width + 1);
    let window = |a: usize, b: usize| (half_width + 1 - a.abs_diff(b)) as f64;
    let mut smoothed: Vec<f64> = (0..cells.len())
        .map(|cell| neighborhood(cell).map(|other| cells[other] * window(cell, other)).sum())
        .collect();
    let mut is_local_maximum: Vec<bool> = (0..cells.len())
        .map(|cell| neighborhood(cell).all(|other| smoothed[other] <= smoothed[cell]))
        .collect();
    // Ignore maxima at rounding-error level, as beside a pure tone: they depend on the signal's
    // scale.
    let threshold = 1e-12 * smoothed.iter().copied().fold(0.0, f64::max);
    let unmasked = smoothed.clone();
    let mut selected = Vec::with_capacity(settings.n_modes);
    for mode in 0..settings.n_modes {
        let rank = |cell: usize| {
            let is_significant = smoothed[cell] > threshold;
            (
                is_significant && is_local_maximum[cell],
                if is_significant { smoothed[cell] as f32 } else { 0.0 },
            )
        };
        let mut best = 0;
        if !(settings.dc && mode == 0) {
            best = (0..cells.len()).fold(0, |a, b| if rank(b) > rank(a) { b } else { a });
        }
        for cell in neighborhood(best) {
            smoothed[cell] = 0.0;
            is_local_maximum[cell] = false;
        }
        selected.push(best);
    }
    // Fluctuations of the smoothed noise floor stay below this ratio.
    let min_prominence = 1.0 + 8.0 / bins_per_width.sqrt();
    for mode in usize::from(settings.dc)..settings.n_modes {
        let cell = selected[mode];
        if unmasked[cell] > min_prominence * find_base(&unmasked, cell, 16 * half_width) {
            continue;
        }
        let min_power = (unmasked[cell] / (half_width + 1) as f64).max(threshold);
        selected[mode] = find_unselected_tone(&cells, &selected, min_power).unwrap_or(cell);
    }
    let to_frequency = |cell: usize| {
        let middle = (cell * cell_bins) as f64 + 0.5 * (cell_bins - 1) as f64;
        0.5 * (middle / power.len() as f64).min(1.0)
    };
    selected.sort_unstable();
    selected.into_iter().map(to_frequency).collect()
}

/// Returns the higher of the two minima between `peak` and the nearest higher value on each side.
fn find_base(values: &[f64], peak: usize, max_distance: usize) -> f64 {
    let find_minimum = |side: &mut dyn Iterator<Item = &f64>| {
        let mut side = side.take(max_distance).copied().peekable();
        // A peak at the end of the spectrum has only one side.
        let initial = if side.peek().is_some() { values[peak] } else { 0.0 };
        side.take_while(|&value| value <= values[peak]).fold(initial, f64::min)
    };
    find_minimum(&mut values[..peak].iter().rev()).max(find_minimum(&mut values[peak + 1..].iter()))
}

/// Returns the strongest narrow peak of `cells` above `min_power` that no mode starts at.
fn find_unselected_tone(cells: &[f64], selected: &[usize], min_power: f64) -> Option<usize> {
    let is_tone = |&cell: &usize| {
        let exceeds = |other: usize| {
            let ratio = if cell.abs_diff(other) > 1 { 4.0 } else { 1.0 };
            cells[cell] >= ratio * cells[other]
        };
        cells[cell] > min_power
            && (cell.saturating_sub(3)..cells.len().min(cell + 4)).all(exceeds)
            && selected.iter().all(|other| cell.abs_diff(*other) > 2)
    };
    (0..cells.len()).filter(is_tone).max_by(|&a, &b| cells[a].total_cmp(&cells[b]))
}
