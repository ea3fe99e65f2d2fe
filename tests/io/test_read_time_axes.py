"""Time columns that are rounded, drifting, split, duplicated or in conflict with the header."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from scipy.io import savemat

import judder
from tests.io.assertions import assert_read_error, get_codes, is_spacing_error

pytestmark = pytest.mark.filterwarnings("error")

ROW_COUNT = 3000
ROWS = np.arange(ROW_COUNT)
A, B = np.random.default_rng(1).normal(size=(2, ROW_COUNT)).round(4)


@pytest.fixture
def read(tmp_path):
    def write_and_read(header_lines, template, *columns, **options):
        lines = [*header_lines, *(template.format(*row) for row in zip(*columns, strict=True))]
        (tmp_path / "log.csv").write_text("\n".join(lines) + "\n")
        return judder.read(tmp_path / "log.csv", **options)

    return write_and_read


@pytest.mark.parametrize("fs", [400, 1000, 1024, 3200, 4000, 10_000, 25_600])
@pytest.mark.parametrize("period", [3, 7, 10, 64, 500])
def test_periodic_drops_are_not_accepted_as_rounding(read, fs, period):
    mask = ROWS % period != period - 1
    for options in {}, {"fs": fs}:
        with pytest.raises(judder.ReadError, match=rf"line {period + 1}\b"):
            read(["time,a"], "{:.6f},{}", ROWS[mask] / fs, A[mask], **options)


def test_ambiguous_rounding_requires_fs(read):
    table = ["time,a"], "{:.3f},{}", ROWS / 833, A
    with assert_read_error("missing_sample_rate", r"rounded .* dropped"):
        read(*table)
    assert read(*table, fs=833).fs == 833
    recording = read(["time,a"], "{:.3f},{}", ROWS / 800, A)
    assert recording.fs == 800
    assert get_codes(recording) == ["possible_dropped_samples"]


DRIFT = 1 + np.repeat(np.random.default_rng(2).normal(0, 0.004, ROW_COUNT // 250), 250)
JITTER = np.random.default_rng(3).normal(0, 0.05, ROW_COUNT)
CLOCKS = {
    "reset for each block": (5000, "{:.6f},{}", np.cumsum(DRIFT)),
    "drifting": (100, "{:.6E},{}", np.cumsum(np.linspace(0.995, 1.003, ROW_COUNT))),
    "drifting with jitter": (500, "{:.9f},{}", np.cumsum(DRIFT) + JITTER),
    "drifting in whole milliseconds": (400, "{:.3f},{}", np.cumsum(DRIFT)),
    "drifting past its last digit": (1600, "{:.3f},{}", np.cumsum(DRIFT)),
}


@pytest.mark.parametrize(("fs", "template", "ticks"), CLOCKS.values(), ids=CLOCKS)
def test_drifting_clock_gives_mean_rate_and_detects_gap(read, fs, template, ticks):
    recording = read(["Time (s),a"], template, ticks / fs, A)
    assert recording.fs == pytest.approx(fs * (ROW_COUNT - 1) / np.ptp(ticks), rel=6e-4)
    assert get_codes(recording) == ["clock_drift"]
    assert read(["Time (s),a"], template, ticks / fs, A, fs=fs).fs == fs
    mask = (ROWS < 900) | (900 + fs // 1600 * 3 < ROWS)
    with pytest.raises(judder.ReadError, check=is_spacing_error):
        read(["Time (s),a"], template, ticks[mask] / fs, A[mask])


def test_sample_rate_change_is_not_drift(read):
    with assert_read_error("irregular_times"):
        read(["time,a"], "{:.6f},{}", np.cumsum(np.where(ROWS < 1500, 1e-3, 1.28e-3)), A)


def test_whole_second_timestamps_give_sample_rate(read):
    assert read(["when,a"], "10:00:{:02},{}", (ROWS + 77) // 400, A).fs == 400


MICROS = 59_950_000 + ROWS * 50
TIME_COMPONENTS = 9 + 0 * ROWS, 14 + MICROS // 60_000_000, MICROS // 10**6 % 60, MICROS % 10**6


@pytest.mark.parametrize(
    ("header_lines", "template"),
    [
        ([], "{0},{1},{2},{3},{4}"),
        ([], "{0};{1};{2};{3:.4e};{4}"),
        ([], "{0},{1},{2}.{3:06},{4}"),
        ([], "2024,3,4,{0},{1},{2},{3},{4}"),
        (["Hour,Minute,Second,Microsecond,a"], "{0},{1},{2},{3},{4}"),
        (["year,month,day,h,min,s,us,a"], "2024,3,4,{0},{1},{2},{3},{4}"),
    ],
)
def test_split_time_columns_are_merged(read, header_lines, template):
    recording = read(header_lines, template, *TIME_COMPONENTS, A)
    np.testing.assert_array_equal(recording.data, [A])
    assert recording.fs == 20_000
    expected_start = datetime(2024, 3, 4, 9, 14, 59, 950_000) if "2024" in template else None
    assert recording.start == expected_start


def test_signal_uses_its_own_time_column(read, tmp_path):
    for header_lines in ["t1,a,t2,b"], []:
        table = header_lines, "{},{},{},{}", ROWS / 1000, A, ROWS / 8000, B
        assert [read(*table, channel=row).fs for row in (0, 1)] == [1000, 8000]
    slow = [f"{i / 250},{A[i]}" if i < 100 else "," for i in ROWS]
    recording = read(["time,a,time,b"], "{},{},{}", slow, ROWS / 8000, B, channel="a")
    assert (recording.fs, recording.data.tolist()) == (250, [A[:100].tolist()])
    for variables in (
        {"t_fan": ROWS / 1000, "t_pump": ROWS / 8000, "fan": A, "pump": B},
        {"fan": {"t": ROWS / 1000, "x": A}, "pump": {"t": ROWS / 8000, "x": B}},
        {"t1": ROWS / 1000, "fan1": A, "t2": ROWS / 8000, "pump2": B},
        {"fan": np.c_[ROWS / 1000, A], "pump": np.c_[ROWS / 8000, B]},
        {"fan": {"t": ROWS / 1000, "x": A}, "pump": {"fs": 8000, "x": B}},
    ):
        savemat(tmp_path / "two.mat", variables)
        rates = [judder.read(tmp_path / "two.mat", channel=name).fs for name in ("fan", "pump")]
        assert rates == [1000, 8000]


def test_ambiguous_time_columns_require_time_column(tmp_path):
    savemat(tmp_path / "two.mat", {"t1": ROWS / 1000, "t2": ROWS / 8000, "x": A})
    with assert_read_error("ambiguous_layout", "`time_column`"):
        judder.read(tmp_path / "two.mat")
    recording = judder.read(tmp_path / "two.mat", time_column="t2")
    assert (recording.fs, recording.channels) == (8000, ["x"])


def test_header_rate_must_agree_with_time_column(read):
    table = ["Sample rate: 20000 Hz", "time,a"], "{:.9f},{}", ROWS / 20_480, A
    with assert_read_error("sample_rate_mismatch", "20000 Hz.* 20480 Hz"):
        read(*table)
    assert read(*table, time_column=0).fs == 20_480
    assert read(*table, time_column="none", channel="a").fs == 20_000
    assert read(["fs=400", "time,a"], "{:.6f},{}", ROWS / 398, A).fs == 398


@pytest.mark.parametrize("name", ["rpm", "Speed (rpm)", "n [1/min]"])
@pytest.mark.parametrize("rpm", [600 + ROWS / 250, 600.0 + ROWS])
def test_increasing_speed_is_a_channel(read, name, rpm):
    for recording in (
        read([f"{name},a"], "{},{}", rpm, A, fs=2000),
        read([f"time,{name},a"], "{},{},{}", ROWS / 2000, rpm, A),
    ):
        assert (recording.fs, recording.roles) == (2000, ["rpm", "vibration"])
        np.testing.assert_allclose(recording.rpm, rpm)


def test_temperature_is_not_a_time_column(read):
    recording = read(["time,a,T1,b"], "{},{},{:.1f},{}", ROWS / 2000, A, 20 + ROWS / 900, B)
    assert (recording.fs, recording.channels) == (2000, ["a", "T1", "b"])


START = datetime(2024, 3, 14, 15, 20, 30)


@pytest.mark.parametrize(
    ("header_lines", "template", "start"),
    [
        (["t,a"], "2024-03-14T15:20:{1:06.3f},{0}", START),
        (["t,a"], "2024-03-14 15:20:{1:06.3f}Z,{0}", START.replace(tzinfo=UTC)),
        (
            ["t,a"],
            "2024-03-14T15:20:{1:06.3f}-05:00,{0}",
            START.replace(tzinfo=timezone(timedelta(hours=-5))),
        ),
        (["t,a"], "3/14/2024 3:20:{1:06.3f} PM,{0}", START),
        (["t,a"], "03/04/2024 15:20:{1:06.3f},{0}", None),
        (["t,a"], "1970-01-01 00:00:{1:06.3f},{0}", None),
        (["date,t,a"], "14.03.2024,15:20:{1:06.3f},{0}", START),
        ([], "2024-03-14 15:20:{1:06.3f} {0}", START),
        (["timestamp,a"], "17104296{1:06.3f},{0}", START.replace(tzinfo=UTC)),
        (["timestamp,a"], "{3},{0}", START.replace(tzinfo=UTC)),
        (["Date: 14-Mar-2024", "Time: 15:20:30", "t,a"], "{2},{0}", START),
        (["Start time,2024/03/14 15:20:30", "End time,2024/03/14 15:20:36"], "{2},{0}", START),
        (["Calibration date: 2024-03-14 15:20:30", "t,a"], "{2},{0}", None),
        (["Start: 2024-03-14 15:20:30", "t,a"], "{1},{0}", None),
    ],
)
def test_start_is_set_only_if_unambiguous(read, header_lines, template, start):
    recording = read(
        header_lines, template, A, 30 + ROWS / 500, ROWS / 500, 1_710_429_630_000 + 2 * ROWS
    )
    assert (recording.fs, recording.start) == (500, start)
    np.testing.assert_array_equal(recording.data, [A])


def test_gap_in_second_time_column_is_reported(read):
    header_lines = ["time,elapsed (s),a"]
    with assert_read_error("dropped_samples", "line 902"):
        read(header_lines, "{},{},{}", ROWS / 1000, (ROWS + 5 * (ROWS >= 900)) / 1000, A)
    # Any other irregularity in a redundant column is harmless.
    backwards = (ROWS - 5 * (ROWS == 900)) / 1000
    assert read(header_lines, "{},{},{}", ROWS / 1000, backwards, A).fs == 1000
