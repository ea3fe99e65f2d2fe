"""Tables with tags, labels, preambles and footers, and the layout overrides."""

import numpy as np
import pandas as pd
import pytest

import judder
from tests.io.assertions import assert_read_error, get_codes

pytestmark = pytest.mark.filterwarnings("error")

ROW_COUNT = 800
FS = 500
DATA = np.random.default_rng(4).normal(size=(2, ROW_COUNT)).round(3)


def format_rows(template):
    return [template.format(i=i, t=i / FS, a=a, b=b) for i, (a, b) in enumerate(DATA.T)]


@pytest.fixture
def read(tmp_path):
    def write_and_read(lines, **options):
        (tmp_path / "log.txt").write_text("\n".join(lines) + "\n")
        return judder.read(tmp_path / "log.txt", **options)

    return write_and_read


ROWS_WITH_TIME = format_rows("{t},{a},{b}")
ROWS_WITHOUT_TIME = format_rows("{a},{b}")
LAYOUTS = {
    "tag in a cell of its own": ["#Columns,t,a,b", *ROWS_WITH_TIME],
    "tag in the first cell": ["# Fields: t,a,b", *ROWS_WITH_TIME],
    "unknown tag": ["$DATA,time,a,b", *ROWS_WITH_TIME],
    "statistics in the footer": [
        "t,a,b",
        *ROWS_WITH_TIME,
        "",
        "Mean,0.01,0.02",
        "Count,800,800,0,0",
    ],
    "count in the footer": ["t,a,b", *ROWS_WITH_TIME, "800 samples written"],
    "header without cells": ["n,t,a,b,comment", *format_rows("{i},{t},{a},{b}")],
    "totals under timestamps": ["t,a,b", *format_rows("09:00:{t:06.3f},{a},{b}"), "Total,1.5,2.5"],
    "rate in the footer": ["a,b", *ROWS_WITHOUT_TIME, "# 800 samples, sample rate 500 Hz"],
    "terminal's timestamps": ["09:00:00.000 -> a,b", *format_rows("09:00:{t:06.3f} -> {a},{b}")],
    "bracketed timestamps": ["t;a;b", *format_rows("[09:00:{t:06.3f}] {a};{b}")],
    "timestamp and a space": ["t,a,b", *format_rows("2024-01-02 09:00:{t:06.3f} {a},{b}")],
    "timestamps and labels": format_rows("09:00:{t:06.3f} -> a: {a}\tb: {b}"),
    "labels": format_rows("t={t} a={a} b={b}"),
    "colon before milliseconds": [
        "t,a,b",
        *(f"9:5:{i // FS}:{2 * i % 1000},{row}" for i, row in enumerate(ROWS_WITHOUT_TIME)),
    ],
    "settings by channel": [
        *["Block,1,1", "Channel Name,a,b", "Size,800,800", "Sample Rate,500,500", "Offset,0,0"],
        *format_rows(",{a},{b}"),
    ],
    "step in a line": ["Sampling interval: 2 ms", "a,b", *ROWS_WITHOUT_TIME],
    "step with its unit apart": ["X unit,ms", "Delta X,2.000", "a,b", *ROWS_WITHOUT_TIME],
    "step under its header": ["n,a,b,Time step", ",V,V,2.0e-03", *format_rows("{i},{a},{b}")],
    "full scale beside the rate": ["FS: 16 g, ODR: 500 Hz", "a,b", *ROWS_WITHOUT_TIME],
    "settings beside the data": [
        f"{setting},,{row}"
        for setting, row in zip(
            ["Length,800", "Scale,2", *[","] * ROW_COUNT], ROWS_WITH_TIME, strict=False
        )
    ],
    "signals in rows": [
        "fs=500",
        *(",".join([n, *map(str, row)]) for n, row in zip("ab", DATA, strict=True)),
    ],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_read_detects_layout(read, name):
    recording = read(LAYOUTS[name])
    np.testing.assert_array_equal(recording.data, DATA)
    assert recording.fs == FS
    assert recording.channels == (["0", "1"] if "beside the data" in name else ["a", "b"])


def test_merged_labeled_rows_are_rejected_with_line(read):
    with pytest.raises(judder.ReadError, match="line 3"):
        read(["X:-0.2,Y:0.9,Z:0.5X:-0.2,Y:0.9,Z:0.5", "X:-1.1,Y:-0.3,Z:1", "X:0.2éY"], fs=FS)


def test_infinite_column_is_not_tachometer(read):
    assert read(["a,b", *format_rows("{a},inf")], fs=FS).rpm is None


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
def test_long_row_is_one_signal(read, delimiter):
    signal = np.tile(DATA[0], 100)
    np.testing.assert_array_equal(read([delimiter.join(map(str, signal))], fs=FS).data, [signal])


@pytest.mark.parametrize("padding", ["", ",,"])
@pytest.mark.parametrize("first", [0, 30])
def test_sparse_column_is_excluded_unless_speed(read, padding, first):
    lines = [
        row + (",21.5,1480" if i % 100 == first else padding)
        for i, row in enumerate(ROWS_WITH_TIME)
    ]
    recording = read(["t,a,b,temp,rpm", *lines])
    assert recording.channels == ["a", "b", "rpm"]
    assert set(recording.rpm) == {1480}
    assert get_codes(recording) == ["sparse_column_excluded"]
    assert "'temp'" in recording.remarks[0]


@pytest.mark.parametrize(
    ("line", "rpm"),
    [("RPM: 1480", 1480), ("Shaft speed,1480.5,rpm", 1480.5), ("Max RPM: 3000", None)],
)
def test_header_speed_is_parsed(read, line, rpm):
    assert read([line, "t,a,b", *ROWS_WITH_TIME]).rpm == rpm


@pytest.mark.parametrize("header", ["freq", "Frequency", "f", "x [Hz]", "freq_hz", "Order"])
@pytest.mark.parametrize("axis", ["{i}", "{t}"])
def test_spectrum_is_rejected(read, header, axis):
    with assert_read_error("not_time_domain"):
        read([f"{header},a", *format_rows(axis + ",{a}")], fs=FS)


def test_delimiter_resolves_ambiguous_comma(read):
    lines = ["12,5", "3,25", "7,1", "4,75"]
    with assert_read_error("ambiguous_layout", r"line 2: '3,25' .* `delimiter`"):
        read(lines, fs=FS)
    assert read(lines, fs=FS, delimiter="tab").data.tolist() == [[12.5, 3.25, 7.1, 4.75]]
    assert read(lines, fs=FS, delimiter=",").data.tolist() == [[12, 3, 7, 4], [5, 25, 1, 75]]


@pytest.mark.parametrize(("name", "separator"), [("space", "  "), ("~", "~"), ("¦", "¦")])
def test_delimiter_accepts_any_symbol(read, name, separator):
    np.testing.assert_array_equal(
        read([r.replace(",", separator) for r in ROWS_WITH_TIME], delimiter=name).data, DATA
    )


def test_skipped_rows_count_in_line_numbers(read):
    lines = ["t,a,b", "Gain,1.5,2.5", *ROWS_WITH_TIME]
    with assert_read_error("invalid_cell", r"line 2, column 't': 'Gain' .* `skip_rows`"):
        read(lines)
    np.testing.assert_array_equal(read(lines, skip_rows=2).data, DATA)
    with assert_read_error("dropped_samples", "line 51"):
        read(lines[:50] + lines[51:], skip_rows=2)


def test_time_column_none_keeps_ramp_as_signal(read):
    with assert_read_error("sample_rate_mismatch", "`time_column` to 'none'"):
        read(ROWS_WITH_TIME, fs=4000)
    assert read(ROWS_WITH_TIME, fs=4000, time_column="none").data.shape == (3, ROW_COUNT)


def test_inapplicable_override_gives_diagnostic(tmp_path):
    pd.DataFrame({"a": DATA[0]}).to_parquet(tmp_path / "a.parquet")
    recording = judder.read(tmp_path / "a.parquet", fs=FS, delimiter=";")
    assert get_codes(recording) == ["option_ignored"]
    assert "`delimiter`" in recording.remarks[0]
    info = judder.describe_file(tmp_path / "a.parquet", delimiter=";")
    assert info.diagnostics == recording.diagnostics
    assert info.as_dict()["remarks"] == list(recording.remarks)
