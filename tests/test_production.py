"""Behaviour inside a service: threads, forks, signals and clusters."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy.io import wavfile

import judder
from judder.batch import cluster as cluster_jobs
from judder.batch.executor import map_jobs
from judder.errors import ClusterError
from tests.cli.helpers import parse_json_lines, run_command
from tests.helpers import FS, simulate_signal

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
MODEL = Path(__file__).parent / "models/format-1/sparse.judder"


def run_all_kernels(_=None):
    """The inputs are large enough that each kernel uses the thread pool."""
    batch = np.random.default_rng(0).normal(size=(8, 3000))
    frames = batch.reshape(-1, 24)
    long = np.resize(batch, 300_000)
    rpm = np.linspace(900, 3000, 300_000)
    return [
        judder.vmd(batch, 1, n_modes=3).modes,
        judder.adaptive_vmd(batch[0], 1, n_wolves=6, n_generations=2).history,
        judder.omp(frames, frames[:90], n_nonzero=5).coefficients,
        judder.ksvd(frames, n_atoms=40, n_nonzero=3, n_iter=2).dictionary,
        judder.approximate_entropy(batch),
        judder.approximate_entropy(batch.ravel()),
        judder.mrdmd(batch[:2], 1, solver="banded").modes,
        judder.tls_dmd(batch[0], 1).amplitudes,
        judder.resample_by_angle(long, FS, rpm=rpm, samples_per_turn=64),
        judder.order_map(long, FS, rpm=rpm).amplitudes,
        judder.order_waveforms(long, FS, rpm=rpm, orders=[1, 2], bandwidth=2),
        # Its last digits come from LAPACK, whose own threads joblib sets.
        judder.estimate_speed(long, FS, rpm=(900, 3000)).rpm.round(2),
        judder.spectral_coherence(long, FS, max_rate=300).coherence,
        judder.kurtogram(long, FS).map,
    ]


def assert_all_equal(runs, expected):
    for actual in runs:
        for actual_array, expected_array in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(actual_array, expected_array)


def test_results_are_independent_of_thread_count(threads):
    runs = []
    for count in 1, 2, 5:
        threads(count)
        runs.append(run_all_kernels())
    assert_all_equal(runs[1:], runs[0])


def test_kernels_are_thread_safe():
    with ThreadPoolExecutor(8) as pool:
        assert_all_equal(pool.map(run_all_kernels, range(8)), run_all_kernels())


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kernels_run_in_forked_child(threads):
    threads(2)
    expected = run_all_kernels()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_all_equal(pool.map_async(run_all_kernels, range(2)).get(timeout=120), expected)


def test_joblib_workers_respect_thread_limit():
    assert_all_equal(
        joblib.Parallel(2)(joblib.delayed(run_all_kernels)() for _ in range(2)), run_all_kernels()
    )
    environment = {**os.environ, "OMP_NUM_THREADS": "3", "RAYON_NUM_THREADS": ""}
    script = "import judder; print(judder.get_num_threads())"
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"3"


@posix_only
@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize(
    "call",
    [
        "judder.vmd(x[:2000], 1, n_modes=9, tol=0, max_iter=10**9)",
        "judder.emd(x, 1, n_siftings=10_000)",
        "judder.ceemdan(x[:2000], 1, n_trials=1000, n_siftings=10_000)",
        "judder.deconvolve(x, 1, method='med', n_iter=10**9)",
        "judder.ksvd(x.reshape(-1, 100), n_atoms=500, n_nonzero=9, n_iter=10**6)",
        "judder.approximate_entropy(x, r=9)",
        "judder.fuzzy_entropy(x[:1_000_000])",
        "judder.tls_dmd(x[:12_000], 1, solver='exact')",
    ],
)
def test_interrupt_stops_kernel_and_later_calls_work(call, n_threads):
    script = f"""
import os, signal, threading, judder, numpy
signal.signal(signal.SIGINT, signal.default_int_handler)
judder.set_num_threads({n_threads})
x = numpy.random.default_rng(0).normal(size=4_000_000)
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    print(judder.vmd(x[:9000].reshape(9, -1), 1, n_modes=2).modes.shape)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], timeout=60).strip()
        == b"(9, 2, 1000)"
    )


def test_kernel_call_imports_only_numpy():
    script = "import sys, judder; judder.vmd([1, 2, 4, 3], 1, n_modes=1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "sklearn", "pandas", "matplotlib"} & set(loaded)


def test_simd_level_accepts_lower_and_rejects_unknown():
    def run_with_simd_level(name):
        script = [sys.executable, "-c", "import judder; print(judder.SIMD_LEVEL)"]
        return subprocess.run(
            script, env={**os.environ, "JUDDER_SIMD": name}, capture_output=True, text=True
        )

    lowest = "neon" if judder.SIMD_LEVEL == "neon" else "baseline"
    assert run_with_simd_level(lowest).stdout.strip() == lowest
    assert "JUDDER_SIMD=quantum" in run_with_simd_level("quantum").stderr


@posix_only
def test_diagnose_files_returns_each_result_once_after_worker_kill(tmp_path):
    files = [tmp_path / f"{number}.wav" for number in range(80)]
    for number, path in enumerate(files[:-1]):
        wavfile.write(path, FS, simulate_signal(["normal", "outer"][number % 2], 60_000, number))
    expected = judder.diagnose_files(MODEL, files)
    streamed = []
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        worker_id = min(client.run(os.getpid).values())

        def count_finished():
            # The scheduler forgets a result once it has been collected.
            in_memory_count = sum(
                task.state == "memory" for task in list(cluster.scheduler.tasks.values())
            )
            return in_memory_count + len(streamed)

        with ThreadPoolExecutor(1) as background:
            options = {"scheduler": cluster.scheduler_address, "on_result": streamed.append}
            future = background.submit(judder.diagnose_files, MODEL, files, **options)
            while count_finished() < 10 and not future.done():
                time.sleep(0.002)
            os.kill(worker_id, signal.SIGKILL)
            finished_at_kill = count_finished()
            actual = future.result(timeout=120)
        records = parse_json_lines(
            run_command(
                "diagnose", MODEL, *files[:3], "--scheduler", cluster.scheduler_address, "--json"
            )
        )
    assert 0 < finished_at_kill < len(files)
    assert [(r.file, r.verdict) for r in actual] == [(r.file, r.verdict) for r in expected]
    assert streamed == actual
    assert "No such file" in actual[-1].error
    assert records == [result.as_dict() for result in expected[:3]]


def start_cluster(worker_count, processes=False):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=2,
        processes=processes,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
    )


def run_cluster_jobs(scheduler, job=pow, item_count=3):
    return list(map_jobs(job, range(item_count), 2, scheduler, lambda item, message: None))


@pytest.mark.slow
def test_cluster_isolates_item_that_kills_its_worker():
    def run_job(item, shared):
        # The other items are still running when the worker dies.
        time.sleep(0.05 if item == 1 else 0.3)
        return os._exit(1) if item == 1 else item * shared

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        start_cluster(1, processes=True) as cluster,
    ):
        assert run_cluster_jobs(cluster.scheduler_address, run_job, 4) == [0, None, 4, 6]


@pytest.mark.parametrize("setting", [None, "100ms"])
def test_cluster_without_workers_is_reported(tmp_path, monkeypatch, setting):
    monkeypatch.setattr(cluster_jobs, "NO_WORKERS_TIMEOUT_SECONDS", 0.1)
    with dask.config.set({cluster_jobs.NO_WORKERS_SETTING: setting}), start_cluster(0) as cluster:
        address = cluster.scheduler_address
        with pytest.raises(ClusterError) as caught:
            run_cluster_jobs(address)
        (tmp_path / "a.wav").touch()
        result = run_command(
            "diagnose", MODEL, tmp_path / "a.wav", "--scheduler", address, status=1
        )
    assert caught.value.code == "no_workers"
    assert "no workers" in result.stderr


def test_cluster_reports_lost_then_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(cluster_jobs, "CONNECT_TIMEOUT_SECONDS", 2)
    with start_cluster(0) as cluster, ThreadPoolExecutor(1) as background:
        address = cluster.scheduler_address
        future = background.submit(run_cluster_jobs, address)
        while not cluster.scheduler.tasks and not future.done():
            time.sleep(0.01)
        cluster.close()
        assert future.exception(timeout=120).code == "scheduler_lost"
    with pytest.raises(ClusterError) as caught:
        run_cluster_jobs(address)
    assert caught.value.code == "scheduler_unreachable"


def test_cluster_reports_worker_with_other_version_or_without_judder():
    def replace_judder(version):
        import sys
        import types

        sys.modules["judder"] = version and types.SimpleNamespace(__version__=version)

    with start_cluster(1, processes=True) as cluster, Client(cluster) as client:
        for version in "0.0.1", None:
            client.run(replace_judder, version)
            with pytest.raises(ClusterError) as caught:
                run_cluster_jobs(client)
            assert (caught.value.code, caught.value.values["actual"]) == (
                "worker_mismatch",
                version,
            )
