"""Axes, lengths, names, speeds and start times in binary and instrument files."""

import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import h5py
import nptdms
import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.io import savemat

import judder
from tests.io.assertions import assert_read_error, get_codes

pytestmark = pytest.mark.filterwarnings("error")

SAMPLE_COUNT = 120
A, B = np.random.default_rng(5).uniform(-0.9, 0.9, (2, SAMPLE_COUNT)).round(4)
START = datetime(2024, 3, 4, 10, 20, 30)


def format_uff_dataset(values=A, step=0.002, unit="s", axis=17, direction=1, count=SAMPLE_COUNT):
    numbers = [f"{value:13.5E}" for value in values]
    lines = [
        *["    -1", "    58", "NONE", "NONE", "04-Mar-24 10:20:30", "NONE", "NONE"],
        f"{1:5}{0:10}{0:5}{0:10} {'Pump':10}{7:10}{direction:4} {'NONE':10}{0:10}{0:4}",
        f"{2:10}{count:10}{1:10}{0:13.5E}{step:13.5E}{0:13.5E}",
        *(
            f"{kind:10}{0:5}{0:5}{0:5} {'NONE':20} {label:20}"
            for kind, label in [(axis, unit), (12, "g"), (0, "NONE"), (0, "NONE")]
        ),
        *("".join(numbers[i : i + 6]) for i in range(0, len(numbers), 6)),
        "    -1\n",
    ]
    return "\n".join(lines)


def format_lvm_segment(
    columns=(A,), steps=(0.002,), unit="s", origin=0.0, time="10:20:30", has_times=True
):
    def format_row(key, values):
        return "\t".join([key, *map(str, values), ""])

    channel_count = len(columns)
    lines = [
        "\t",
        format_row("Channels", [channel_count, *[""] * (channel_count - 1)]),
        format_row("Samples", map(len, columns)),
        format_row("Date", ["2024/03/04"] * channel_count),
        format_row("Time", [time] * channel_count),
        format_row("X_Unit_Label", [unit] * channel_count),
        format_row("X0", [origin] * channel_count),
        format_row("Delta_X", [f"{step:.6f}" for step in steps]),
        "***End_of_Header***",
        "\t".join(["X_Value", *"ab"[:channel_count], "Comment"]),
    ]
    for i in range(len(columns[0])):
        cells = [str(column[i]) if i < len(column) else "" for column in columns]
        lines.append("\t".join([f"{origin + i * steps[0]:.6f}" if has_times else "", *cells]))
    return "\n".join(lines) + "\n"


def write_lvm(path, *segments):
    header = "LabVIEW Measurement\t\nSeparator\tTab\nX_Columns\tOne\n***End_of_Header***\t\n"
    path.write_text(header + "".join(segments))
    return path


def write_tdms(path, segments=1, **properties):
    with nptdms.TdmsWriter(path) as writer:
        for _ in range(segments):
            writer.write_segment([nptdms.ChannelObject("run", "a", A, properties)])
    return path


def write_with_axis(path, step, unit):
    if path.suffix == ".uff":
        path.write_text(format_uff_dataset(step=step, unit=unit, axis=0))
    elif path.suffix == ".lvm":
        write_lvm(path, format_lvm_segment(steps=[step], unit=unit))
    else:
        write_tdms(path, wf_increment=float(step), wf_xunit_string=unit)
    return path


@pytest.mark.parametrize("name", ["a.uff", "a.lvm", "a.tdms"])
def test_read_applies_axis_unit(tmp_path, name):
    for step, unit, fs in (0.002, "s", 500), (1, "ms", 1000), (62.5, "us", 16_000):
        recording = judder.read(write_with_axis(tmp_path / name, step, unit))
        assert (recording.fs, recording.data.tolist()) == (fs, [A.tolist()])
    for unit in "Hz", "deg", "Orders":
        with assert_read_error("not_time_domain", repr(unit)):
            judder.read(write_with_axis(tmp_path / name, 0.5, unit), fs=2)


def test_uff_datasets_have_declared_length_and_direction(tmp_path):
    path = tmp_path / "a.uff"
    path.write_text(format_uff_dataset([*A, *np.zeros(50)]) + format_uff_dataset(B, direction=-3))
    recording = judder.read(path)
    np.testing.assert_array_equal(recording.data, [A, B])
    assert (recording.channels, recording.start) == (["Pump:7:+X", "Pump:7:-Z"], START)
    for text in (
        format_uff_dataset(count=SAMPLE_COUNT + 1),
        format_uff_dataset() + format_uff_dataset()[:-200],
    ):
        path.write_text(text)
        with assert_read_error("damaged_file", "truncated"):
            judder.read(path)


@pytest.mark.parametrize("fs", [2560, 5120, 12_000, 12_800, 25_600])
@pytest.mark.parametrize("has_times", [True, False])
def test_lvm_rounded_step_gives_true_sample_rate(tmp_path, fs, has_times):
    path = write_lvm(tmp_path / "a.lvm", format_lvm_segment(steps=[1 / fs], has_times=has_times))
    assert judder.read(path).fs == judder.read(path, fs=fs).fs == fs
    with assert_read_error("sample_rate_mismatch"):
        judder.read(path, fs=1.05 * fs)


def test_lvm_times_belong_to_first_channel(tmp_path):
    path = write_lvm(tmp_path / "a.lvm", format_lvm_segment([A, B[:30]], [0.001, 0.004]))
    recording = judder.read(path, channel="b")
    assert (recording.fs, recording.data.tolist()) == (250, [B[:30].tolist()])


@pytest.mark.parametrize("has_times", [True, False])
def test_lvm_segments_are_joined_only_if_contiguous(tmp_path, has_times):
    for second in {"origin": 0.24}, {"time": "10:20:30.24"}:
        path = write_lvm(
            tmp_path / "a.lvm",
            format_lvm_segment(has_times=has_times),
            format_lvm_segment([B], has_times=has_times, **second),
        )
        recording = judder.read(path)
        assert (recording.data.tolist(), recording.start) == ([[*A, *B]], START)
    write_lvm(
        path,
        format_lvm_segment(has_times=has_times),
        format_lvm_segment([B], has_times=has_times, origin=0.25),
    )
    assert judder.read(path).channels == ["segment 1, a", "segment 2, a"]


def test_tdms_properties_give_start_and_speed(tmp_path):
    properties = {"wf_start_time": np.datetime64(START, "us"), "wf_start_offset": 2.0, "RPM": 1480}
    recording = judder.read(write_tdms(tmp_path / "a.tdms", wf_increment=0.002, **properties))
    assert recording.start == START.replace(tzinfo=UTC) + timedelta(seconds=2)
    assert recording.rpm == 1480


def test_truncated_file_gives_diagnostic_without_logging(tmp_path, caplog):
    complete = [write_tdms(tmp_path / "a.tdms", 2, wf_increment=0.002), tmp_path / "a.wav"]
    soundfile.write(complete[1], [*A, *A], 500, "DOUBLE")
    truncated = [path.with_stem("truncated") for path in complete]
    for source, target in zip(complete, truncated, strict=True):
        target.write_bytes(source.read_bytes()[: -8 * 20])
    with ThreadPoolExecutor(4) as pool:
        recordings = list(pool.map(judder.read, (complete + truncated) * 10))
    for path, recording in zip((complete + truncated) * 10, recordings, strict=True):
        assert recording.data.tolist() == [[*A, *(A[:-20] if path in truncated else A)]]
        assert get_codes(recording) == (["truncated_file"] if path in truncated else [])
    assert not caplog.records


def write_mat73(path, fill):
    with h5py.File(path, "w", userblock_size=512) as file:
        fill(file)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def test_mat73_channels_are_sorted_by_name(tmp_path):
    path = write_mat73(tmp_path / "a.mat", lambda f: f.update(dict.fromkeys("dbfaec", A[None])))
    assert judder.read(path, fs=1).channels == list("abcdef")


POINTER = np.array([0xDD000000, 2, 1, 1, 1, 1], np.uint32)


def pack_mat5_object(name):
    def pack_element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def pack_flags(kind):
        return pack_element(6, struct.pack("<II", kind, 0))

    pointer = pack_flags(13) + pack_element(5, struct.pack("<ii", 6, 1)) + pack_element(1, b"")
    texts = b"".join(pack_element(1, text) for text in (name, b"MCOS", b"timetable"))
    return pack_element(
        14, pack_flags(17) + texts + pack_element(14, pointer + pack_element(6, POINTER.tobytes()))
    )


def test_mat_object_error_suggests_export(tmp_path):
    def fill(file):
        file["log"] = POINTER[None]
        file["log"].attrs.update(MATLAB_class=np.bytes_("timetable"), MATLAB_object_decode=3)

    header = b"MATLAB 5.0 MAT-file".ljust(116) + struct.pack("<Q", 512) + b"\0\1IM"
    (tmp_path / "5.mat").write_bytes(header + pack_mat5_object(b"log") + pack_mat5_object(b"other"))
    for path in tmp_path / "5.mat", write_mat73(tmp_path / "7.mat", fill):
        with assert_read_error("unsupported_format", r"'(log|other)'.*writetimetable"):
            judder.read(path, fs=1)


def test_mat_invalid_tag_is_rejected(tmp_path):
    savemat(tmp_path / "a.mat", {"a": A})
    content = (tmp_path / "a.mat").read_bytes()
    doubles, unknown = (struct.pack("<II", kind, 8 * SAMPLE_COUNT) for kind in (9, 200))
    (tmp_path / "a.mat").write_bytes(content.replace(doubles, unknown))
    with assert_read_error("damaged_file"):
        judder.read(tmp_path / "a.mat", fs=1)


def test_mat_struct_fields_name_channels(tmp_path):
    sensors = [{"name": "de", "unit": "g", "data": A}, {"name": "nde", "unit": "V", "data": B}]
    savemat(tmp_path / "a.mat", {"sensors": sensors, "fs": 500})
    recording = judder.read(tmp_path / "a.mat")
    assert (recording.channels, recording.units) == (["de", "nde"], ["g", "V"])
    assert judder.read(tmp_path / "a.mat", channel="sensors[1].data").channels == ["nde"]


def test_scalar_speed_applies_to_channels_with_its_prefix(tmp_path):
    np.savez(tmp_path / "a.npz", X1_DE=A, X2_DE=B, X2RPM=1750, max_rpm=3000)
    speeds = [judder.read(tmp_path / "a.npz", fs=1, channel=row).rpm for row in (0, 1)]
    assert speeds == [None, 1750]


TIMESTAMPS = pd.date_range(START, periods=SAMPLE_COUNT, freq="2ms")


@pytest.mark.parametrize(
    ("times", "start"),
    [
        (TIMESTAMPS, START),
        (TIMESTAMPS.tz_localize("Etc/GMT-1"), START.replace(hour=9, tzinfo=UTC)),
        (TIMESTAMPS.astype(str), START),
        (TIMESTAMPS.time, None),
        (TIMESTAMPS - START, None),
        ([Decimal(i) / 500 for i in range(SAMPLE_COUNT)], None),
    ],
)
def test_parquet_accepts_all_time_and_decimal_types(tmp_path, times, start):
    pd.DataFrame({"at": times, "a": [Decimal(str(a)) for a in A]}).to_parquet(tmp_path / "a.pq")
    recording = judder.read(tmp_path / "a.pq")
    assert (recording.fs, recording.start, recording.data.tolist()) == (500, start, [A.tolist()])


def test_array_and_audio_readers_do_not_import_pandas(tmp_path):
    savemat(tmp_path / "a.mat", {"a": A})
    np.save(tmp_path / "a.npy", A)
    soundfile.write(tmp_path / "a.wav", A, 500)
    program = (
        "import sys, judder; [judder.read(path, fs=500) for path in sys.argv[1:]];"
        "print('pandas' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, *tmp_path.iterdir()])
    assert output.strip() == b"False"
