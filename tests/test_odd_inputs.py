"""Thousands of edge-case calls across the API: each returns finite values or an InputError."""

import dataclasses
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import judder
from trials.bearings import SKF_6205

MODELS = Path(__file__).parent / "models/format-1"
SEED_COUNT = 800
DRIVE = judder.Machine(
    name="drive",
    rpm=1700,
    shafts={"motor": {}, "wheel": {"driven_by": "motor", "teeth": [9, 14], "vanes": 5}},
    bearings={"one": {"bearing": SKF_6205, "shaft": "motor"}},
)
INVALID_OPTIONS = [
    0,
    -1,
    1,
    0.5,
    1e-300,
    1e300,
    np.nan,
    np.inf,
    None,
    "3",
    True,
    10**30,
    [],
    np.float32(2),
    1j,
]


def generate_edge_case_signal(rng, length):
    n = np.arange(length)
    x = [
        lambda: rng.normal(size=length),
        lambda: np.zeros(length),
        lambda: np.ones(length),
        lambda: n.astype(float),
        lambda: (-1.0) ** n,
        lambda: 1.0 * (n == rng.choice([0, length // 2, length - 1])),
        lambda: 1.0 * (n > length // 3),
        lambda: np.sin(n * rng.choice([np.pi / 2, 1e-3, 0.7])),
        lambda: rng.integers(0, 2, length) * 1.0,
        lambda: np.exp(rng.choice([-1, 1]) * np.linspace(0, 60, length)),
        lambda: rng.normal(size=length) * 10.0 ** rng.integers(-30, 30, length),
        lambda: 1e9 + 1e-6 * rng.normal(size=length),
    ][rng.integers(12)]()
    with np.errstate(all="ignore"):
        x = x * rng.choice([1, 1, 1, 1, -1, 1e-320, 1e-160, 1e-40, 1e18, 1e120, 1e150, 1e300])
        if length and rng.random() < 0.05:
            x[rng.integers(length)] = rng.choice([np.nan, np.inf])
        return x.astype(rng.choice(["f8", "f8", "f4", ">f8", "f2", "O", "i2", "?"]))


class ArgumentSampler:
    def __init__(self, rng):
        self.rng = rng

    def draw_signal(self, *lengths):
        return generate_edge_case_signal(
            self.rng, self.rng.choice(lengths or (0, 1, 2, 3, 5, 16, 17, 64, 127, 256, 300))
        )

    def draw_batch(self, count, length):
        """Return Gaussian rows, some of which are replaced by repeated edge-case signals."""
        batch = self.rng.normal(size=(count, length))
        for _ in range(min(count, 2)):
            batch[self.rng.integers(count, size=self.rng.integers(1, count + 1))] = (
                self.draw_signal(length)
            )
        return batch.astype(self.rng.choice(["f8", "f4"]))

    def draw_rotating_signal(self):
        """Return a signal, its sample rate and its speed as keyword arguments."""
        x = self.draw_signal(16, 257, 1001, 3000)
        ramp = np.linspace(self.rng.choice([0, 600, 2900]), 3000, len(x))
        return {"x": x, "fs": self(1000, 6000), "rpm": self(1700, 9000, ramp, ramp[::-1])}

    def __call__(self, *valid_values):
        candidates = INVALID_OPTIONS if self.rng.random() < 0.06 else valid_values
        return candidates[self.rng.integers(len(candidates))]


@cache
def load_model(kind):
    return judder.load(MODELS / f"{kind}.judder")


CALLS = {
    "vmd": lambda draw: judder.vmd(
        draw.draw_signal(),
        draw(1, 1e5),
        n_modes=draw(1, 2, 5, 16),
        alpha=draw(1e-9, 2000, 1e12),
        tau=draw(0, 0, 1, 3.99),
        init=draw("peaks", "uniform"),
        dc=draw(False, True),
        tol=draw(0, 1e-7),
        max_iter=draw(1, 60),
    ),
    "adaptive_vmd": lambda draw: judder.adaptive_vmd(
        draw.draw_signal(),
        draw(1),
        n_modes=draw(1, (2, 6)),
        alpha=draw(9, (1, 1e6)),
        objective=draw("resolved", "correlated_kurtosis", "kurtosis_correlation", "energy_loss"),
        period=draw(None, 3.5),
        n_wolves=draw(3),
        n_generations=draw(1),
    ),
    "emd": lambda draw: judder.emd(
        draw.draw_signal(), draw(1, 1e5), max_modes=draw(None, 1, 64), n_siftings=draw(1, 10)
    ),
    "ceemdan": lambda draw: judder.ceemdan(
        draw.draw_signal(), draw(1), n_trials=draw(1, 6), noise_ratio=draw(0.2, 10)
    ),
    "deconvolve": lambda draw: judder.deconvolve(
        draw.draw_signal(),
        draw(100),
        method=draw("med", "mckd", "momeda", "cycbd"),
        filter_length=draw(2, 8, 30),
        frequency=draw(3, 21.7, 50),
        shifts=draw(1, 3),
        tolerance=draw(0, 0.25),
        jitter=draw(0, 0.25),
    ),
    "mvmd": lambda draw: judder.mvmd(
        draw.draw_batch(3, 40), draw(1), n_modes=draw(1, 4), dc=draw(False, True)
    ).ranked(),
    "approximate_entropy": lambda draw: judder.approximate_entropy(
        draw.draw_signal(), m=draw(1, 2, 15), r=draw(0, 0.2, 1e9), tolerance=draw(None, None, 0, 1)
    ),
    "fuzzy_entropy": lambda draw: judder.fuzzy_entropy(
        draw.draw_signal(), m=draw(1, 2, 15), r=draw(1e-6, 0.2, 1e9)
    ),
    "permutation_entropy": lambda draw: judder.permutation_entropy(
        draw.draw_signal(), order=draw(2, 3, 20), delay=draw(1, 7)
    ),
    "dispersion_entropy": lambda draw: judder.dispersion_entropy(
        draw.draw_signal(), m=draw(1, 2, 40), n_classes=draw(2, 6, 256)
    ),
    "correlated_kurtosis": lambda draw: judder.correlated_kurtosis(
        draw.draw_signal(), draw(1, 2.5, 40), shifts=draw(1, 3, 100)
    ),
    "psd": lambda draw: judder.psd(draw.draw_signal(), draw(1, 1e5), segment_length=draw(5, 4096)),
    "spectrogram": lambda draw: judder.spectrogram(
        draw.draw_signal(), draw(1, 1e5), segment_length=draw(5, 64), hop=draw(None, 1, 999)
    ),
    "amplitude_spectrum": lambda draw: judder.amplitude_spectrum(
        draw.draw_signal(), draw(9, 1e5), unit=draw("g", "um"), output_unit=draw(None, "mm/s")
    ),
    "cepstrum": lambda draw: judder.cepstrum(draw.draw_signal(), draw(1, 1e5)),
    "integrate_signal": lambda draw: judder.integrate_signal(
        draw.draw_signal(),
        draw(4, 1e5),
        unit=draw("g", "mm/s"),
        output_unit=draw("um", "mm/s"),
        low_cutoff=draw(2, 0.1),
    ),
    "forecast": lambda draw: judder.tls_dmd(draw.draw_signal(5, 17, 64), 1).forecast(draw(1, 99)),
    "omp": lambda draw: judder.omp(
        draw.draw_batch(3, 9),
        draw.draw_batch(11, 9),
        n_nonzero=draw(1, 9, None),
        max_residual=draw(None, 0, 1),
    ),
    "ksvd": lambda draw: judder.ksvd(
        draw.draw_batch(9, 6),
        n_atoms=draw(4, 4, 20),
        n_nonzero=draw(1, 4),
        n_iter=draw(1, 3),
        init=draw(None, None, draw.draw_batch(4, 6)),
    ),
    "tls_dmd": lambda draw: judder.tls_dmd(
        draw.draw_signal(),
        draw(1),
        energy=draw(1e-9, 0.99, 1),
        rank=draw(None, None, 1, 7),
        delays=draw(None, None, 1, 4),
        solver=draw("exact", "banded"),
    ),
    "mrdmd": lambda draw: judder.mrdmd(
        draw.draw_signal(4, 17, 256, 301),
        draw(1),
        levels=draw(1, 3),
        energy=draw(0.5, 1),
        solver=draw("banded"),
        refit=draw(False, True),
    ),
    "windows": lambda draw: np.shape(
        judder.windows(draw.draw_signal(), draw(1, 16), hop=draw(None, 3))
    ),
    "indicators": lambda draw: judder.indicators(
        draw.draw_signal(), draw(1, 5000), unit=draw(None, "g", "mm/s")
    ),
    "envelope_spectrum": lambda draw: judder.envelope_spectrum(
        draw.draw_signal(255, 256, 1001), draw(1000), band=draw(None, (0, 500), (490, 500))
    ),
    "diagnose_bearing": lambda draw: judder.diagnose_bearing(
        draw.draw_signal(256, 1001, 3000, 6000),
        draw(1000, 6000),
        rpm=draw(1700, 9000),
        bearing=draw(SKF_6205),
    ),
    "tachometer_speed": lambda draw: judder.tachometer_speed(
        draw.draw_signal(16, 300, 2000)
        if draw.rng.random() < 0.7
        else np.sin(np.arange(999) ** 1.1 / 9),
        draw(1, 1e4),
        pulses_per_turn=draw(1, 0.5, 60),
    ),
    "resample_by_angle": lambda draw: judder.resample_by_angle(
        **draw.draw_rotating_signal(), samples_per_turn=draw(4, 64, 500)
    ),
    "synchronous_average": lambda draw: judder.synchronous_average(
        **draw.draw_rotating_signal(), samples_per_turn=draw(4, 64)
    ),
    "order_spectrum": lambda draw: judder.order_spectrum(
        **draw.draw_rotating_signal(), max_order=draw(None, 3)
    ),
    "order_map": lambda draw: judder.order_map(
        **draw.draw_rotating_signal(), resolution=draw(0.5, 0.1)
    ),
    "order_waveforms": lambda draw: judder.order_waveforms(
        **draw.draw_rotating_signal(), orders=draw([1], [1, 1.01, 2]), bandwidth=draw(1, 50)
    ),
    "estimate_speed": lambda draw: judder.estimate_speed(
        draw.draw_signal(256, 1001, 3000),
        draw(500),
        rpm=(draw(900, 1900), draw(2000)),
        orders=draw(None, [1, 2]),
    ),
    "spectral_coherence": lambda draw: judder.spectral_coherence(
        draw.draw_signal(256, 1001, 3000),
        draw(1000),
        max_rate=draw(10, 200),
        window_length=draw(16, 128),
    ),
    "kurtogram": lambda draw: judder.kurtogram(
        draw.draw_signal(255, 256, 1001), draw(1), levels=draw(1, 7)
    ),
    "gear_metrics": lambda draw: judder.gear_metrics(
        draw.draw_signal(64, 127, 300), teeth=draw(5, 23, [7, 9])
    ),
    "assess": lambda draw: (
        judder.assess(
            judder.Recording(
                (call := draw.draw_rotating_signal())["x"],
                call["fs"],
                units=[draw("g", "mm/s", None)],
            ),
            DRIVE,
            rpm=draw(None, call["rpm"], (1500, 2000)),
        ).findings
    ),
    "remaining_life": lambda draw: judder.remaining_life(
        draw.draw_signal(60)
        if draw.rng.random() < 0.3
        else np.arange(60) * draw.rng.choice([1, 1e-200, 1e100]),
        draw.draw_signal(60)
        if draw.rng.random() < 0.7
        else np.exp(draw.rng.normal(0.03, 0.03, 60).cumsum()),
        limit=draw(1e-9, 9, 1e30, 1e140),
    ),
    "omp of one": lambda draw: judder.omp(
        draw.draw_signal(17), draw.draw_batch(11, 17), n_nonzero=draw(1, 8)
    ).reconstruct(),
    "gear_frequencies": lambda draw: judder.gear_frequencies(
        rpm=draw(1, 1e6), driver_teeth=draw(1, 23), driven_teeth=draw(23, 61)
    ),
    "predict": lambda draw: load_model(
        str(draw.rng.choice(["fault", "sparse", "sparse-paper", "sparse-shared"]))
    ).predict_proba(draw.draw_batch(1, draw.rng.choice([64, 200, 1024, 1500]))),
    "diagnose": lambda draw: load_model(
        str(draw.rng.choice(["fault", "sparse", "dmd"]))
    ).diagnose_recording(draw.draw_signal(64, 1024, 2100), draw(12_000, 12_345)),
    "monitor": lambda draw: [
        health
        for health in load_model("monitor").push(draw.draw_signal(1, 600, 1024))
        if health.status in ("ok", "alarm")
    ],
}


def is_finite(value):
    if dataclasses.is_dataclass(value):
        return all(is_finite(getattr(value, field.name)) for field in dataclasses.fields(value))
    if isinstance(value, dict):
        return is_finite(list(value.values()))
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return all(map(is_finite, value))
    return value is None or isinstance(value, str) or bool(np.isfinite(value).all())


def test_internal_numpy_error_is_not_input_error():
    from judder.signal.windowing import split_into_frames

    with pytest.raises(ValueError, match="larger than") as caught:
        split_into_frames(np.zeros(3), 9)
    assert not isinstance(caught.value, judder.InputError)


@pytest.mark.filterwarnings("ignore:overflow encountered in cast:RuntimeWarning:tests")
@pytest.mark.parametrize("name", CALLS)
def test_call_returns_finite_values_or_input_error(name):
    success_count = 0
    for seed in range(SEED_COUNT):
        try:
            result = CALLS[name](ArgumentSampler(np.random.default_rng(seed)))
        except judder.InputError:
            continue
        except BaseException as error:
            pytest.fail(f"seed {seed}: {error!r}")
        else:
            assert is_finite(result), f"seed {seed}"
            success_count += 1
    assert success_count > SEED_COUNT / 10
