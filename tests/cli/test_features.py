import csv

import numpy as np
import pytest
from scipy.io import wavfile

import judder
from tests.cli.helpers import parse_json_lines, run_command

FS = 8000
SIGNALS = np.random.default_rng(0).normal(size=(2, FS)).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    wavfile.write(tmp_path / "pump.wav", FS, SIGNALS.T)
    return tmp_path / "pump.wav"


def test_csv_has_a_row_per_channel_and_window_and_can_be_replaced(path):
    output = path.with_name("features.csv")
    run_command("features", path, "--csv", output)
    run_command("features", path.parent, "--csv", output, "--window", 4000, "--rpm", 1500)
    rows = list(csv.DictReader(output.read_text("utf-8-sig").splitlines()))
    assert [float(row["start_seconds"]) for row in rows] == [0, 0.5, 0, 0.5]
    for name, expected in judder.extract_features(SIGNALS.reshape(4, -1), FS, rpm=1500).items():
        assert [float(row[name]) for row in rows] == pytest.approx(expected)


def test_unreadable_file_does_not_stop_the_others(path):
    path.with_name("broken.wav").write_bytes(b"RIFF")
    orders = "--bpfi", 5.415, "--bpfo", 3.585, "--bsf", 2.357, "--ftf", 0.398
    options = "--json", "--unit", "g", "--rpm", 1500, *orders
    rows = parse_json_lines(run_command("features", path.parent, *options, status=1))
    assert len(rows) == 2
    assert rows[0]["outer_amplitude_1"] > 0
    assert rows[0]["velocity_rms"] > 0


def test_summary_is_printed_and_an_input_is_never_overwritten(path):
    assert "kurtosis" in run_command("features", path).stdout
    assert "is an input" in run_command("features", path, "--csv", path, status=1).output
