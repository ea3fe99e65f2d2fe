"""The order-tracking kernels in plain NumPy, straight from their definitions."""

import numpy as np


def compute_revolutions(rpm, fs):
    return np.append(0, np.cumsum(rpm[1:] + rpm[:-1])) / (120 * fs)


def compute_pulse_speeds(pulses, fs):
    """Return the center and mean speed of each interval between rising half-height crossings."""
    above = pulses - (pulses.min() + pulses.max()) / 2
    before = np.flatnonzero((above[:-1] < 0) & (above[1:] >= 0))
    times = before + above[before] / (above[before] - above[before + 1])
    return (times[1:] + times[:-1]) / 2, 60 * fs / np.diff(times)


def resample(x, fs, rpm, samples_per_revolution):
    """A Kaiser-windowed sinc, 40 steps of the sparser grid wide, on the mirrored signal."""

    def evaluate_kernel(distance):
        taper = np.i0(6 * np.sqrt((1 - (distance / 20) ** 2).clip(0))) / np.i0(6)
        return 0.898 * np.sinc(0.898 * distance) * taper * (np.abs(distance) < 20)

    n = len(x)
    angles = samples_per_revolution * compute_revolutions(rpm, fs)
    positions = np.arange(1 - n, 2 * n - 1)
    values, steps = (
        np.pad(v, n - 1, "reflect") for v in (x - x.mean(), samples_per_revolution * rpm / 60 / fs)
    )
    mirrored = np.pad(angles, n - 1, "reflect", reflect_type="odd")
    output = []
    for angle in range(int(angles[-1] + 1e-6) + 1):
        position = np.interp(angle, angles, np.arange(n))
        is_dense = steps[int(position) + n - 1] > 1
        output.append(
            values
            @ (
                evaluate_kernel(position - positions)
                if is_dense
                else steps * evaluate_kernel(angle - mirrored)
            )
        )
    return np.array(output) + x.mean()


def compute_hann_amplitudes(frame):
    taper = np.sin(np.pi * np.arange(len(frame)) / len(frame)) ** 2
    return 4 * np.abs(np.fft.rfft((frame - frame.mean()) * taper)) / len(frame)


def solve_vold_kalman(x, fs, rpm, order, bandwidth):
    """The second-order filter, solved on every sample."""
    carrier = np.exp(2j * np.pi * order * compute_revolutions(rpm, fs))
    curvature = np.diff(np.eye(len(x)), 2, axis=0)
    stiffness = (np.sqrt(2) - 1) / (np.pi * bandwidth / fs) ** 4
    normal = np.eye(len(x)) + stiffness * curvature.T @ curvature
    return (np.linalg.solve(normal, 2 * (x - x.mean()) / carrier) * carrier).real


def solve_joint_vold_kalman(x, fs, rpm, orders, bandwidth):
    """All orders' in-phase and quadrature envelopes, as one real least-squares problem."""
    angles = 2 * np.pi * np.outer(orders, compute_revolutions(rpm, fs))
    carriers = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    design = np.hstack([np.diag(carrier) for carrier in carriers.reshape(-1, len(x))])
    curvature = np.diff(np.eye(len(x)), 2, axis=0)
    stiffness = (np.sqrt(2) - 1) / (np.pi * bandwidth / fs) ** 4
    penalty = np.kron(np.eye(2 * len(orders)), stiffness / 2 * curvature.T @ curvature)
    envelopes = np.linalg.solve(design.T @ design + penalty, design.T @ (x - x.mean()))
    return (envelopes.reshape(carriers.shape) * carriers).sum(axis=1)


def compute_best_path_score(scores, costs):
    """Return the total score of the Viterbi path."""
    distances = np.abs(np.subtract.outer(*[np.arange(scores.shape[1])] * 2))
    transition_costs = np.where(
        distances < len(costs), costs[distances.clip(0, len(costs) - 1)], np.inf
    )
    totals = scores[0]
    for row in scores[1:]:
        totals = row + (totals - transition_costs).max(axis=1)
    return totals.max()
