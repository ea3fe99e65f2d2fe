import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

import judder
from judder.datasets import simulate_bearing
from judder.io.file_changes import compute_digests
from judder.io.models import read_model, write_model
from tests.cli.helpers import parse_json_lines, read_checked_report, run_command
from tests.helpers import FS


def test_monitor_distinguishes_alarm_from_error(tmp_path):
    (snapshots := tmp_path / "snapshots").mkdir()

    def add(fault, numbers):
        for number in numbers:
            np.save(
                snapshots / f"run{number}.npy", simulate_bearing(fault, n_samples=4096, rng=number)
            )

    command = "monitor", snapshots, "--baseline", 8, "--fs", FS
    add("normal", range(12))
    assert "No alarm in 4 snapshots" in run_command(*command).stdout
    np.save(snapshots / "run12.npy", np.zeros(4096))
    assert parse_json_lines(run_command(*command, "--json", status=5))[-1]["score"] is None
    add("outer", range(13, 16))
    result = run_command(*command, "--json", "--report", tmp_path / "r.html", status=3)
    expected = ["ok"] * 4 + ["bad_signal", "ok", "ok", "alarm"]
    assert [line["status"] for line in parse_json_lines(result)] == expected
    assert "Alarm from run15.npy" in read_checked_report(tmp_path / "r.html")
    (snapshots / "run16.npy").write_text("damaged")
    run_command(*command, status=4)

    (healthy := tmp_path / "healthy").mkdir()
    np.save(healthy / "long.npy", simulate_bearing(n_samples=100_000, rng=77))
    command = "monitor", snapshots, "--baseline", healthy, "--fs", FS, "--json"
    assert len(parse_json_lines(run_command(*command, status=4))) == 17


class Logger:
    """Write numbered snapshots into a directory."""

    def __init__(self, directory):
        self.directory = directory
        self.count = 0
        directory.mkdir()

    def add(self, count, fault="normal", gain=1, name="run{}.npy"):
        for _ in range(count):
            x = gain * simulate_bearing(fault, n_samples=4096, rng=self.count)
            np.save(path := self.directory / name.format(self.count), x)
            self.count += 1
        return path

    def run_monitor(self, *options, status=0):
        return run_command(
            "monitor", self.directory, "--baseline", 10, "--fs", FS, *options, status=status
        )


@pytest.fixture
def logger(tmp_path):
    (logger := Logger(tmp_path / "snapshots")).add(12)
    return logger


def test_monitor_reports_exceedance_and_alarms_on_extreme(logger):
    logger.add(1, "outer")
    headline = logger.run_monitor().stdout.splitlines()[0]
    assert "over the threshold" in headline
    assert "run12.npy" in headline
    logger.add(1, "outer", gain=4)
    assert logger.run_monitor(status=3).stdout.startswith("Alarm from run13.npy")


def test_monitor_state_ingests_once_and_exits_with_current_status(logger, tmp_path):
    state = "--state", logger.directory / "state", "--json"
    assert len(parse_json_lines(logger.run_monitor(*state))) == 2
    before = (logger.directory / "state").read_bytes()
    assert parse_json_lines(logger.run_monitor(*state)) == []
    assert (logger.directory / "state").read_bytes() == before
    for path in logger.directory.glob("*.npy"):
        path.unlink()
    statuses = []
    for fault, status in (
        [("outer", 0)] * 2 + [("outer", 3)] + [("normal", 3)] * 2 + [("normal", 0)]
    ):
        logger.add(1, fault)
        statuses += [
            line["status"] for line in parse_json_lines(logger.run_monitor(*state, status=status))
        ]
    assert statuses == ["ok", "ok", "alarm", "alarm", "alarm", "ok"]
    printed = run_command("monitor", logger.directory, "--fs", FS, *state[:2]).stdout
    assert printed.startswith("No alarm now")
    assert "run14.npy" in printed.splitlines()[0]
    assert judder.describe_file(logger.directory / "state").snapshots == 18
    assert judder.load(logger.directory / "state").window_length_ == 1024


def test_monitor_state_handles_touched_grown_damaged_and_late_files(tmp_path):
    (logger := Logger(tmp_path / "snapshots")).add(12, name="2025-01-01 {:02}.00.npy")

    def run_monitor():
        return judder.monitor_folder(logger.directory, 10, state=tmp_path / "state", fs=FS)

    run_monitor()
    os.utime(next(logger.directory.iterdir()), (0, 0))
    assert run_monitor().new == []
    path = logger.add(1, "outer", gain=5, name="2025-01-02 {}.00.npy")
    samples = np.load(path)
    path.write_bytes(b"half a header")
    assert [snapshot.status for snapshot in run_monitor().new] == ["error"]
    np.save(path, samples[:2048])
    run_monitor()
    np.save(path, samples)
    assert len(run_monitor().monitored_snapshots) == 3
    logger.add(6, name="2025-01-01 {}.00.npy")
    history = run_monitor()
    assert (history.alarm, history.monitored_snapshots[-1].name) == (True, path.name)


def test_monitor_reports_repeated_file_as_sensor_fault(logger):
    spike = logger.add(1, "outer")
    for number in 13, 14:
        shutil.copy(spike, logger.directory / f"run{number}.npy")
    shutil.copy(logger.directory / "run0.npy", logger.directory / "run15.npy")
    actual = parse_json_lines(logger.run_monitor("--json", status=5))
    assert [line["status"] for line in actual[2:]] == ["ok"] + ["bad_signal"] * 3
    assert "repeats run12.npy" in actual[-2]["reason"]


def test_monitor_unwritable_output_keeps_alarm(logger, tmp_path):
    logger.add(3, "outer")
    for option in "--report", "--state":
        result = logger.run_monitor(option, tmp_path / "nowhere/out", status=4)
        assert result.stdout.startswith("Alarm from")
        assert "nowhere" in result.stderr


def test_monitor_ignores_its_own_outputs(logger):
    for _ in range(2):
        actual = parse_json_lines(
            logger.run_monitor(
                "--json",
                "--csv",
                logger.directory / "table.csv",
                "--report",
                logger.directory / "page",
            )
        )
    assert len(actual) == 2


def test_monitor_reads_units_and_speeds_from_files(tmp_path):
    def write(number, rpm, unit="g", scale=1):
        x = scale * (rpm / 1500) ** 2 * simulate_bearing(n_samples=4096, rpm=rpm, rng=number)
        table = np.column_stack([x, np.full(len(x), rpm)])
        np.savetxt(
            tmp_path / f"{number}.csv",
            table,
            "%.5f",
            ",",
            header=f"accel ({unit}),rpm",
            comments="",
        )

    for number in range(12):
        write(number, [1000, 2000][number % 2])
    write(12, 1400)
    write(13, 2000, "m/s2", 9.80665)
    write(14, 3500)
    actual = parse_json_lines(
        run_command("monitor", tmp_path, "--baseline", 12, "--fs", FS, "--json", status=5)
    )
    assert [(line["status"], line["exceeded"]) for line in actual] == [("ok", False)] * 2 + [
        ("unknown_speed", False)
    ]
    assert [diagnostic["code"] for diagnostic in actual[1]["diagnostics"]] == ["unit_converted"]


def test_monitor_prefers_start_time_to_name(tmp_path):
    for number in range(13):
        x = simulate_bearing(
            "outer" if number > 9 else "normal", n_samples=2048, fs=2000, rng=number
        )
        rows = (
            f"2025-01-12T{number:02}:00:{n / 2000:07.4f},{value:.4f}" for n, value in enumerate(x)
        )
        (tmp_path / f"{20 - number}.csv").write_text("\n".join(["time,accel", *rows]))
    actual = parse_json_lines(
        run_command("monitor", tmp_path, "--baseline", 10, "--json", status=3)
    )
    assert [line["time"] for line in actual] == [
        f"2025-01-12T{hour}:00:00" for hour in (10, 11, 12)
    ]


def test_monitor_state_recognizes_first_channel_digests(logger, tmp_path):
    state = tmp_path / "state"

    def run_monitor():
        return judder.monitor_folder(logger.directory, 10, state=state, fs=FS)

    growing = logger.add(1)
    samples = np.load(growing)
    np.save(growing, samples[:3000])
    run_monitor()
    stored = read_model(state).payload
    history = []
    for snapshot in stored.history:
        digests = compute_digests(judder.read(logger.directory / snapshot.file, fs=FS).data)
        history.append(replace(snapshot, digest=digests.first_channel))
    write_model(replace(stored, history=history), state)

    np.save(growing, samples)
    os.utime(logger.directory / "run10.npy", (0, 0))
    (logger.directory / "run11.npy").rename(logger.directory / "run11b.npy")
    shutil.copy(logger.directory / "run0.npy", logger.directory / "run13.npy")
    actual = run_monitor()
    statuses = {snapshot.name: snapshot.status for snapshot in actual.new}
    assert statuses == {"run12.npy": "ok", "run13.npy": "bad_signal"}
    assert len(actual.snapshots) == 14
