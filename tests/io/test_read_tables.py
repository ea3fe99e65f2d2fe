"""Text tables as people and instruments save them."""

import numpy as np
import pandas as pd
import pytest

import judder
from tests.io.assertions import assert_read_error, is_spacing_error

ROW_COUNT = 200
FS = 2000
TIMES = np.arange(ROW_COUNT) / FS
DATA = np.random.default_rng(0).normal(size=(2, ROW_COUNT)).round(4)


def format_rows(template="{t:.4f},{a},{b}"):
    return [
        template.format(i=i, t=t, ms=1000 * t, a=a, b=b)
        for i, (t, a, b) in enumerate(zip(TIMES, *DATA, strict=True))
    ]


def to_german_locale(lines):
    return [line.replace(",", ";").replace(".", ",") for line in lines]


@pytest.fixture
def read(tmp_path):
    def write_and_read(lines, name="table.csv", encoding="utf-8", newline="\n", **options):
        (tmp_path / name).write_bytes((newline.join(lines) + newline).encode(encoding))
        return judder.read(tmp_path / name, **options)

    return write_and_read


CLEAN = ["time,a,b", *format_rows()]
EQUIVALENT_TABLES = {
    "clean": CLEAN,
    "no header": format_rows(),
    "upper case": ["TIME,A,B", *format_rows()],
    "tabs": [line.replace(",", "\t") for line in CLEAN],
    "pipes": [line.replace(",", "|") for line in CLEAN],
    "semicolons": [line.replace(",", ";") for line in CLEAN],
    "decimal commas": to_german_locale(["Zeit [s],a,b", *format_rows()]),
    "decimal commas without header": to_german_locale(format_rows()),
    "quoted decimal commas": [
        "time,a,b",
        *('"' + line.replace(";", '","') + '"' for line in to_german_locale(format_rows())),
    ],
    "spaces": ["# Time (s)  a (g)  b (g)", *format_rows("  {t:.4f}  {a:8.4f} {b:8.4f}")],
    "spaces and decimal commas": [line.replace(";", " ") for line in to_german_locale(CLEAN)],
    "padding": [" time , a , b ", *format_rows(" {t:.4f} , {a} , {b} ")],
    "trailing delimiters": ["time,a,b", *format_rows("{t:.4f},{a},{b},")],
    "unit row": ["time,a,b", "s,g,m/s²", *format_rows()],
    "milliseconds": ["time,a,b", "[ms],[g],[g]", *format_rows("{ms:.1f},{a},{b}")],
    "unit in the name": ["time_ms,a,b", *format_rows("{ms:.1f},{a},{b}")],
    "preamble": ['Pump 7, 3" inlet', "Date,2024-03-04", "Points,200", "", *CLEAN],
    "plain preamble": ["Pump 7", "", "Points,200", *CLEAN],
    "open quote in the title": ['"Pump 7', *CLEAN],
    "empty rows": ["", *CLEAN[:50], "", ",,", *CLEAN[50:], ",,", ""],
    "footer": [*CLEAN, "End of data"],
    "time last": ["a,b,t", *format_rows("{a},{b},{t:.4f}")],
    "index and time": [",time,a,b", *format_rows("{i},{t:.4f},{a},{b}")],
    "label column": ["time,a,b,state", *format_rows("{t:.4f},{a},{b},running")],
    "unix time": [
        "timestamp,a,b",
        *(f"{1.7e9 + t:.4f},{a},{b}" for t, a, b in zip(TIMES, *DATA, strict=True)),
    ],
    "iso timestamps": ["when,a,b", *format_rows("2024-03-04T10:00:0{t:.4f},{a},{b}")],
    "local timestamps": ["when;a;b", *format_rows("04.03.2024 10:00:0{t:.4f};{a};{b}")],
    "stated rate": ["Sample rate: 2 kHz", "a,b", *format_rows("{a},{b}")],
    "typographic minus": [line.replace("-", "\u2212") for line in CLEAN],
}


@pytest.mark.parametrize("lines", EQUIVALENT_TABLES.values(), ids=EQUIVALENT_TABLES)
def test_table_variants_read_identically(read, lines):
    recording = read(lines)
    np.testing.assert_allclose(recording.data, DATA, rtol=1e-15)
    assert recording.fs == FS


@pytest.mark.parametrize("name", ["table.TXT", "2004.02.12.10.32.39", "table"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("header", [[], ["time,a (m/s²),b"]])
def test_read_is_independent_of_name_encoding_and_newline(read, name, encoding, newline, header):
    np.testing.assert_allclose(
        read(header + format_rows(), name, encoding, newline).data, DATA, rtol=1e-15
    )


@pytest.mark.parametrize(
    "lines",
    [
        format_rows("{a}"),
        ["accel", *format_rows("{a}")],
        to_german_locale(format_rows("{a}")),
        ["index,accel", *format_rows("{i},{a}")],
        format_rows("{i},{a}"),
        ["time,accel", *format_rows("{i},{a}")],
        ["time,accel", *format_rows("{ms},{a}")],
        pd.DataFrame(DATA[0]).to_csv().splitlines(),
    ],
)
def test_missing_sample_rate_is_never_guessed(read, lines):
    with assert_read_error("missing_sample_rate"):
        read(lines)
    np.testing.assert_allclose(read(lines, fs=FS).data, DATA[:1], rtol=1e-15)


@pytest.mark.parametrize("fs", [12_000, 25_600, 44_100, 51_200])
@pytest.mark.parametrize("digits", [".9f", ".6f", ".5f", ".4f", ".3f", ".6g"])
def test_rounded_times_give_sample_rate(read, rng, fs, digits):
    lines = [
        "time,a",
        *(f"{i / fs:{digits}},{v:.3f}" for i, v in enumerate(rng.normal(size=20_000))),
    ]
    assert read(lines).fs == pytest.approx(fs, rel=1e-3 if digits == ".3f" else 1e-4)
    with pytest.raises(judder.ReadError, check=is_spacing_error):
        read(lines[:9000] + lines[9200:])


def replace_line(line, text):
    return [*CLEAN[: line - 1], *([] if text is None else [text]), *CLEAN[line:]]


@pytest.mark.parametrize(
    ("lines", "code", "expected_message"),
    [
        (replace_line(50, None), "dropped_samples", "gap at line 50"),
        (["", "title", *replace_line(50, None)], "dropped_samples", "gap at line 52"),
        (replace_line(50, "0.0242,1,1"), "irregular_times", "not uniform at line 50"),
        (replace_line(50, "0.001,1,1"), "irregular_times", "backwards at line 50"),
        (replace_line(50, ",1,1"), "irregular_times", "missing at line 50"),
        (replace_line(50, "0.0240,,1"), "invalid_cell", "line 50, column 'a': the cell is empty"),
        (replace_line(50, "0.0240,1"), "invalid_cell", "line 50, column 'b': the cell is empty"),
        (
            replace_line(50, "0.0240,oops,1"),
            "invalid_cell",
            "line 50, column 'a': 'oops' is not a number",
        ),
        (replace_line(2, "0.0000,n/a,1"), "invalid_cell", "line 2, column 'a'"),
        (replace_line(50, "0.0240,1,1,1"), "invalid_layout", "line 50"),
        (['"title"', *replace_line(50, "0.0240,1,1,1")], "invalid_layout", "line 51"),
        (["a", "about 0.5", *format_rows("{a}")], "invalid_cell", "line 2, column 'a'"),
        (
            ["t,a", "9:00:00,bad", *format_rows("9:00:0{t:.4f},{a}")[1:]],
            "invalid_cell",
            "line 2, column 'a'",
        ),
        (["a", "#DIV/0!", *format_rows("{a}")], "invalid_cell", "line 2, column 'a'"),
        (
            ["a", "1.5", '""', *format_rows("{a}")],
            "invalid_cell",
            "line 3, column 'a': the cell is empty",
        ),
        (["time,a", *format_rows("{t:.4f},{a} g")], "invalid_cell", "line 2, column 'a'"),
        (
            ["n,a", *format_rows("{i},{a}")[:70], *format_rows("{i},{a}")[75:]],
            "dropped_samples",
            "gap at line 72",
        ),
        (["Frequency (Hz),a", *format_rows("{i},{a}")], "not_time_domain", "spectrum"),
        (["12,5", "3,25", "7,1", "4,75"], "ambiguous_layout", "decimal comma or two columns"),
        (["a;b", *["1.234;987", "456;2.345"] * 9], "ambiguous_layout", "thousands"),
        (["time,a,b"], "invalid_layout", "no column of numbers"),
        (["time", *format_rows("{t:.4f}")], "invalid_layout", "no signal"),
        (["\0\1\2"], "unsupported_format", "not a text table"),
    ],
)
def test_invalid_table_error_has_code_and_location(read, lines, code, expected_message):
    with assert_read_error(code, rf"table\.csv: .*{expected_message}"):
        read(lines, fs=FS)


def test_invalid_cell_affects_only_its_channel(read):
    np.testing.assert_allclose(
        read(replace_line(50, f"0.0240,,{DATA[1, 48]}"), channel="b").data, DATA[1:]
    )


def test_literal_nan_is_preserved(read):
    assert np.isnan(read(["a", "1.5", "NaN", "2.5"], fs=1).data).tolist() == [[False, True, False]]


def test_channel_selects_by_name_substring_or_index(read):
    lines = ["time,X1_DE (g),X1_FE (V)", *format_rows()]
    for channel in "X1_FE (V)", "FE", "fe", 1, "1", np.int64(1):
        recording = read(lines, channel=channel)
        assert (recording.channels, recording.units) == (["X1_FE (V)"], ["V"])
    for channel, code in (
        ("X1", "ambiguous_channel"),
        ("BA", "unknown_channel"),
        (2, "unknown_channel"),
    ):
        with assert_read_error(code, "X1_DE"):
            read(lines, channel=channel)


def test_conflicting_fs_is_rejected(read):
    with assert_read_error("sample_rate_mismatch", "2000 Hz, but `fs` is 4000"):
        read(CLEAN, fs=4000)


def test_deferred_error_keeps_its_values(read):
    with pytest.raises(judder.ReadError) as error_info:
        read(replace_line(50, None))
    assert error_info.value.values == {
        "index": 48,
        "location": "line 50",
        "actual": pytest.approx(2 / FS),
        "expected": pytest.approx(1 / FS),
    }
