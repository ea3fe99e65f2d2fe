import numpy as np
import pytest
from scipy.io import wavfile

import judder
from tests.helpers import FS, simulate_signal


def simulate_channels(pump_label, n_samples, seed):
    """Return a healthy motor channel, and a pump channel in the condition ``pump_label``."""
    motor = simulate_signal("normal", n_samples, seed)
    pump = simulate_signal(pump_label, n_samples, seed + 500)
    return np.array([motor, pump])


@pytest.fixture
def monitor():
    X = judder.windows(simulate_channels("normal", 60 * 1024, 0), 1024).swapaxes(0, 1)
    return judder.HealthMonitor(FS).fit(X, channels=["motor", "pump"])


def test_monitor_reports_worst_channel(monitor, tmp_path):
    assert not any(health.exceeded for health in monitor.push(simulate_channels("normal", 5000, 1)))
    monitor.push(np.zeros((2, 1)))
    judder.save(monitor, tmp_path / "monitor")
    health = judder.load(tmp_path / "monitor").push(simulate_channels("outer", 5000, 2))[-1]
    assert (health.status, health.channel) == ("alarm", "pump")
    assert "channel pump" in health.reason
    swapped = judder.Recording(simulate_channels("outer", 3000, 3)[::-1], FS, ["pump", "motor"])
    assert monitor.update(swapped).channel == "pump"
    with pytest.raises(judder.InputError, match="2 channels") as error:
        monitor.update(simulate_signal("normal"))
    assert error.value.code == "channel_mismatch"


def test_invalid_channel_outranks_healthy_channel(monitor):
    health = monitor.update(simulate_channels("normal", 1024, 4) * [[np.nan], [1]])
    assert (health.status, health.channel) == ("bad_signal", "motor")


def test_faulty_channel_outranks_invalid_channel(monitor):
    health = monitor.update(simulate_channels("outer", 1024, 4) * [[np.nan], [1]])
    assert (health.exceeded, health.channel) == (True, "pump")
    (diagnostic,) = health.diagnostics
    assert (diagnostic.code, diagnostic.channel) == ("channel_not_scored", "motor")
    assert "channel motor" in health.reason


def test_monitor_folder_scores_all_channels(tmp_path):
    directory = tmp_path / "snapshots"
    directory.mkdir()
    for index in range(16):
        x = simulate_channels("outer" if index > 11 else "normal", 8192, index)
        wavfile.write(directory / f"{index}.wav", FS, x.T)
        if index in (11, 15):
            history = judder.monitor_folder(directory, 10, state=tmp_path / "state", channel="all")
            assert history.alarm == (index == 15)
    expected = judder.read(directory / "0.wav").channels[1]
    assert history.snapshots[-1].as_dict()["channel"] == expected
