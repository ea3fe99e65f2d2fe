"""The rotation of a simulated shaft."""

import numpy as np

from judder.validation import FloatArray, as_speed, validate_float

# One speed in rpm, or one per sample.
type SpeedProfile = float | FloatArray

PULSE_VOLTS = 5.0
PULSE_DUTY_CYCLE = 0.1
PULSE_EDGE_SAMPLES = 2


class ShaftMotion:
    """The shaft frequency in Hz, and the revolutions completed at each sample."""

    def __init__(
        self,
        rpm: SpeedProfile,
        fs: float,
        length: int,
        *,
        min_rpm: float = 1,
        max_rpm: float = 100_000,
        speed_factor: float = 1,
    ) -> None:
        speeds = np.atleast_1d(as_speed(rpm, length))
        for extreme in speeds.min(), speeds.max():
            validate_float(extreme, "rpm", min_rpm, max_rpm)
        self.fs = fs
        self.frequency = frequency = speeds / 60 * speed_factor
        self.revolutions: FloatArray
        if len(speeds) == 1:
            self.revolutions = frequency * np.arange(length) / fs
        else:
            self.revolutions = (np.cumsum(frequency) - (frequency + frequency[0]) / 2) / fs
        self.total_revolutions = float(self.revolutions[-1] + frequency[-1] / fs)

    def compute_times(self, revolutions: FloatArray) -> FloatArray:
        """Convert angles to seconds. Outside the signal, the first or last speed is assumed."""
        times = np.interp(revolutions, self.revolutions, np.arange(len(self.revolutions)) / self.fs)
        before = revolutions.clip(max=0)
        after = (revolutions - self.revolutions[-1]).clip(0)
        return times + before / self.frequency[0] + after / self.frequency[-1]

    def add_tachometer(self, signal: FloatArray) -> FloatArray:
        """Stack ``signal`` with a channel of one trapezoidal pulse per revolution."""
        distance_from_center = np.abs(self.revolutions % 1 - 0.5)
        edge_width = PULSE_EDGE_SAMPLES * self.frequency / self.fs
        heights = ((PULSE_DUTY_CYCLE / 2 - distance_from_center) / edge_width + 0.5).clip(0, 1)
        return np.stack([signal, PULSE_VOLTS * heights])
