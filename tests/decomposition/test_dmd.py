import os
import subprocess
import sys

import numpy as np
import pytest
from pydmd import DMD

import judder
from tests.helpers import make_tones
from tests.reference import decomposition as reference
from trials.agreement import compute_matched_distance, compute_relative_error
from trials.recordings import load_cwru

SOLVERS = ["exact", "banded"]


def test_exact_poles_match_reference_at_small_lengths(rng):
    for n in range(12, 60):
        x = rng.normal(size=n)
        for delays in (n // 2, 4, n - 5):
            actual = judder.tls_dmd(x, 1, rank=3, delays=delays).eigenvalues
            assert (
                compute_matched_distance(actual, reference.compute_dmd_eigenvalues(x, 3, delays))
                < 1e-8
            )


@pytest.mark.filterwarnings("ignore:Input data condition number")
def test_exact_poles_match_pydmd(vibration):
    x = vibration[:1024]
    actual = judder.tls_dmd(x, 12_000, solver="exact").eigenvalues
    peer = DMD(svd_rank=len(actual), tlsq_rank=len(actual), exact=True)
    assert (
        compute_matched_distance(
            actual, peer.fit(reference.build_hankel_matrix(x - x.mean(), 512)).eigs
        )
        < 1e-6
    )


# At 2048 samples the bands meet at odd multiples of 1/64 cycles per sample.
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("truncation", [{"rank": 8}, {"energy": 0.99}], ids=str)
@pytest.mark.parametrize(
    "frequencies",
    [
        (0.05, 0.11, 0.23, 0.41),
        (1 / 64, 13 / 64, 13 / 64 + 0.004, 31 / 64),
        (0.004, 0.1, 0.3, 0.497),
    ],
)
def test_tls_dmd_recovers_damped_sinusoids_from_noise(rng, solver, truncation, frequencies):
    rates = np.array([-1e-3, -2e-3, -5e-4, 3e-4])
    n = np.arange(2048)
    x = sum(
        np.exp(r * n) * np.cos(2 * np.pi * f * n + 1)
        for f, r in zip(frequencies, rates, strict=True)
    )
    result = judder.tls_dmd(x + rng.normal(0, 0.02, len(n)), 1000, solver=solver, **truncation)
    upper = result.frequencies > 0
    np.testing.assert_allclose(result.frequencies[upper], 1000 * np.array(frequencies), atol=0.02)
    np.testing.assert_allclose(result.growth_rates[upper], 1000 * rates, rtol=0.05)
    np.testing.assert_allclose(
        2 * abs(result.amplitudes[upper]), [1, 1, 1, np.exp(0.614)], rtol=0.05
    )


def test_banded_solver_does_not_duplicate_pole_at_band_edge(rng):
    for offset in np.linspace(-1.5, 1.5, 61):
        x = make_tones(2048, 13 / 64 + offset / 1023) + rng.normal(0, 0.1, 2048)
        assert len(judder.tls_dmd(x, 1, solver="banded", energy=0.9).eigenvalues) == 2


def test_tls_dmd_has_less_damping_bias_than_standard_dmd(rng):
    clean = np.exp(-0.002 * np.arange(600)) * make_tones(600, 0.1)
    noisy = clean + rng.normal(0, 0.15, (30, 600))
    total = [judder.tls_dmd(x, 1, rank=2, delays=6).growth_rates[0] for x in noisy]
    plain = [np.log(abs(reference.compute_dmd_eigenvalues(x, 2, 6, False)[0])) for x in noisy]
    assert abs(np.mean(total) + 0.002) < 0.2 * abs(np.mean(plain) + 0.002)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n", [257, 700, 1021])
def test_tls_dmd_amplitudes_match_least_squares_fit(rng, solver, n):
    x = np.convolve(rng.normal(size=n), np.hanning(9), "same") + 3
    result = judder.tls_dmd(x, 1, solver=solver)
    modes = reference.build_vandermonde_matrix(result.eigenvalues, n)
    np.testing.assert_allclose(result.reconstruct(), modes @ result.amplitudes, atol=1e-8)
    np.testing.assert_allclose(result.reconstruct() + result.residual, x, atol=1e-12)
    best = modes @ np.linalg.lstsq(modes, x - x.mean())[0]
    assert (
        compute_relative_error(result.reconstruct(), x - x.mean())
        < compute_relative_error(best, x - x.mean()) + 0.03
    )


@pytest.mark.parametrize("n", [2048, 4096])
@pytest.mark.parametrize("recording_id", [105, 211, 224, 236])
def test_banded_solver_approximates_exact_solver(data, recording_id, n):
    x = load_cwru(recording_id)[:n] - load_cwru(recording_id)[:n].mean()
    exact, banded = (judder.tls_dmd(x, 12_000, solver=solver) for solver in SOLVERS)
    assert len(banded.eigenvalues) == pytest.approx(len(exact.eigenvalues), rel=0.05)
    assert (
        compute_relative_error(banded.reconstruct(), x)
        < compute_relative_error(exact.reconstruct(), x) + 0.06
    )
    assert max(abs(exact.amplitudes).max(), abs(banded.amplitudes).max()) < 2 * abs(x).max()


@pytest.mark.parametrize("rank", [2, 40, 300])
def test_banded_solver_returns_approximately_requested_rank(rng, rank):
    actual = judder.tls_dmd(rng.normal(size=3000), 1, rank=rank).eigenvalues
    assert rank <= len(actual) <= rank + 4


def test_tls_dmd_rank_is_independent_of_offset():
    result = judder.tls_dmd(make_tones(600, 0.1, 0.3) + 1000, 1)
    assert len(result.eigenvalues) == 4
    np.testing.assert_allclose(result.residual, 1000, atol=1e-6)


def test_exact_solver_rejects_oversized_problem():
    with pytest.raises(judder.InputError, match=r"GB.*'banded'") as error:
        judder.tls_dmd(np.zeros(200_000), 1, solver="exact")
    assert error.value.code == "too_large"


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("solver", SOLVERS)
def test_mrdmd_sorts_modes_by_frequency(solver, refit):
    frequencies = np.linspace(0.03, 0.45, 8)
    batch = np.outer([1, 2], make_tones(1000, *frequencies))
    result = judder.mrdmd(batch, 1, solver=solver, refit=refit)
    np.testing.assert_allclose(result.modes.sum(axis=1) + result.residual, batch, atol=1e-12)
    np.testing.assert_allclose(result.frequencies[1], frequencies, atol=1e-3)
    np.testing.assert_allclose([p.frequencies[0] for p in result.poles[1]], frequencies, atol=1e-4)
    np.testing.assert_allclose(result.poles[1, 3].reconstruct(), result.modes[1, 3], atol=1e-12)


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("solver", SOLVERS)
def test_mrdmd_returns_empty_modes_for_single_tone(solver, refit):
    x = make_tones(800, 0.1)
    result = judder.mrdmd(x, 1, solver=solver, refit=refit)
    np.testing.assert_allclose(result.modes[0], x, atol=1e-3)
    assert not result.modes[1:].any()


@pytest.mark.parametrize("n", [2048, 6000, 20_480])
@pytest.mark.parametrize("recording_id", [211, 224, 236])
def test_mrdmd_has_small_residual_on_real_recording(data, recording_id, n):
    x = load_cwru(recording_id)[:n]
    assert np.linalg.norm(judder.mrdmd(x, 12_000).residual) <= 0.3 * np.linalg.norm(x)


def test_exact_solver_tolerates_sitecustomize_output_and_unguarded_main(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('welcome')")
    (tmp_path / "unguarded.py").write_text(
        "import pathlib, sys, numpy, judder\n"
        "sys.path.append(pathlib.Path('.'))\n"
        "x = numpy.sin(0.7 * numpy.arange(2400))\n"
        "actual = judder.tls_dmd(x, 2 * numpy.pi, solver='exact')\n"
        "print(actual.frequencies.round(6))"
    )
    python_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": python_path}
    printed = subprocess.check_output([sys.executable, tmp_path / "unguarded.py"], env=environment)
    assert printed.splitlines()[-1] == b"[ 0.7 -0.7]"


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX process groups")
def test_exact_solver_prints_nothing_when_interrupted_during_child_startup():
    # Like a terminal's Ctrl-C, the signal goes to the script's own process group.
    script = """
import os, signal, time, judder, numpy
from loky.backend import fork_exec

def interrupt_after_fork(*args, fork=fork_exec.fork_exec, **kwargs):
    pid = fork(*args, **kwargs)
    if "--pipe" in args[0]:
        time.sleep(0.05)
        os.killpg(0, signal.SIGINT)
        time.sleep(0.2)
    return pid

fork_exec.fork_exec = interrupt_after_fork
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    judder.tls_dmd(numpy.sin(numpy.arange(12_000)), 1, solver="exact")
except KeyboardInterrupt:
    print("interrupted")
"""
    result = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        start_new_session=True,
        timeout=60,
    )
    assert (result.stdout, result.stderr) == ("interrupted\n", "")
