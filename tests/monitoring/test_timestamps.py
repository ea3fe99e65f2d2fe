"""`HealthMonitor.push` with ``time``, on streams with lost, late and repeated packets."""

import copy
import io

import numpy as np
import pytest

import judder
from judder.datasets import simulate_bearing
from tests.helpers import FS
from trials.recordings import load_cwru

WINDOW_LENGTH = 1024
START_TIME = 1.8e9
SIGNAL = simulate_bearing(n_samples=40 * WINDOW_LENGTH, rng=1)


@pytest.fixture(scope="module")
def fitted_monitor():
    baseline = simulate_bearing(n_samples=60 * WINDOW_LENGTH)
    return judder.HealthMonitor(FS).fit(judder.windows(baseline, WINDOW_LENGTH))


@pytest.fixture
def monitor(fitted_monitor):
    return copy.deepcopy(fitted_monitor)


def create_packets(length=256, signal=SIGNAL, fs=FS):
    starts = range(0, len(signal), length)
    return [(signal[start : start + length], START_TIME + start / fs) for start in starts]


def push_packets(monitor, packets):
    return [health for samples, time in packets for health in monitor.push(samples, time=time)]


def assert_scores_match(results, monitor, *segments):
    expected = [health.score for segment in segments for health in monitor.reset().push(segment)]
    assert [health.score for health in results] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("jitter", [0, 0.001, 0.005])
@pytest.mark.parametrize("drift", [0, -2e-3, 2e-3])
def test_push_tolerates_jitter_and_drift(monitor, rng, jitter, drift):
    packets = [
        (samples, time + drift * (time - START_TIME) + rng.uniform(-jitter, jitter))
        for samples, time in create_packets()
    ]
    results = push_packets(monitor, packets)
    assert not any(health.diagnostics for health in results)
    assert_scores_match(results, monitor, SIGNAL)


def test_push_adapts_to_jitter_longer_than_packet(monitor, rng):
    packets = [(samples, time + rng.normal(0, 0.003)) for samples, time in create_packets(16)]
    assert len(push_packets(monitor, packets)) >= 30


def test_push_tolerates_timestamps_in_whole_seconds(monitor):
    packets = [(samples, time // 1) for samples, time in create_packets()]
    assert len(push_packets(monitor, packets)) >= 35


@pytest.mark.parametrize("arrives_late", [False, True])
def test_window_never_spans_gap(monitor, arrives_late):
    packets = create_packets()
    lost = packets.pop(22)
    if arrives_late:
        packets.insert(24, lost)
    results = push_packets(monitor, packets)
    assert [index for index, health in enumerate(results) if health.diagnostics] == [5]
    assert results[5].diagnostics[0].code == "stream_gap"
    assert_scores_match(results, monitor, SIGNAL[: 22 * 256], SIGNAL[23 * 256 :])


def test_precise_timestamps_reveal_gap_shorter_than_packet(monitor):
    packets = create_packets(1500)
    samples, time = packets[12]
    packets[12] = samples[100:], time + 100 / FS
    assert_scores_match(push_packets(monitor, packets), monitor, SIGNAL[:18000], SIGNAL[18100:])


def test_push_skips_repeated_packets(monitor):
    packets = create_packets()
    repeated = [*packets[:10], packets[9], *packets[10:50], *packets[30:]]
    assert_scores_match(push_packets(monitor, repeated), monitor, SIGNAL)


@pytest.mark.parametrize(("step", "min_count"), [(-1e9, 39), (-5, 37), (3600, 39)])
def test_push_resumes_after_clock_step(monitor, step, min_count):
    packets = create_packets()
    packets[50:] = [(samples, time + step) for samples, time in packets[50:]]
    assert len(push_packets(monitor, packets)) >= min_count


def test_stream_without_complete_window_is_bad_signal(monitor):
    packets = [(samples, 1000 * time) for samples, time in create_packets()]
    results = push_packets(monitor, packets)
    assert {health.status for health in results} == {"bad_signal"}
    assert "`time`" in results[0].reason


def test_clock_survives_save_and_load(monitor):
    packets = create_packets()
    push_packets(monitor, packets[:22])
    judder.save(monitor, file := io.BytesIO())
    loaded = judder.load(io.BytesIO(file.getvalue()))
    remaining = [packets[21], *packets[23:]]
    results = push_packets(loaded, remaining)
    assert results == push_packets(monitor, remaining)
    assert_scores_match(results, monitor, SIGNAL[23 * 256 :])


@pytest.mark.parametrize("time", [np.nan, "noon", [0, 1]])
def test_push_rejects_invalid_time(monitor, time):
    with pytest.raises((judder.InputError, TypeError), match="`time`"):
        monitor.push(SIGNAL[:256], time=time)


def test_packet_loss_raises_no_alarm_on_cwru(data, rng):
    signal = load_cwru(97)
    monitor = judder.HealthMonitor(48_000).fit(judder.windows(signal[:120_000], 2048))
    packets = create_packets(256, signal[120_000:], 48_000)
    for _ in range(10):
        received = [packet for packet in packets if rng.random() > 0.05]
        results = push_packets(monitor.reset(), received)
        assert len(results) > 35
        assert {health.status for health in results} == {"ok"}
