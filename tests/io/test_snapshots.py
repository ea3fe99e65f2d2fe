import os
from datetime import UTC, datetime, timedelta, timezone

import pytest

import judder
from judder.io.directories import scan_recordings
from judder.io.time.ordering import FileRecord, build_timeline, find_insertion_index, to_naive_utc

TIMES = [datetime(2024, 12, 20, 9) + n * timedelta(hours=17, minutes=13) for n in range(60)]
DAYS = [datetime(2024, 12, 20) + timedelta(n) for n in range(50)]


def order_spans(spans, strict=True):
    """Return each name's time, in order. ``spans`` has its start and duration, or None."""
    records = [
        FileRecord(name, "2026-01-01T00:00:00", None, 1, index)
        if span is None
        else FileRecord(name, "", to_naive_utc(span[0]).isoformat(), span[1], index)
        for index, (name, span) in enumerate(spans.items())
    ]
    return {
        records[index].name: datetime.fromisoformat(time) if is_dated else None
        for index, time, is_dated, _ in build_timeline(records, strict=strict)
    }


def order_names(names, strict=True):
    return order_spans(dict.fromkeys(sorted(names)), strict)


@pytest.mark.parametrize(
    ("template", "times"),
    [
        ("%d-%m-%y.wav", DAYS),
        ("%m-%d-%y.wav", DAYS),
        ("%y%m%d.wav", DAYS),
        ("%d%m%Y.wav", DAYS),
        ("pump7_%m%d%Y.wav", DAYS),
        ("p_%d-%b-%Y.csv", DAYS),
        ("%B %d, %Y.csv", DAYS),
        ("%Y-%m-%d %I.%M %p.wav", TIMES),
        ("%I.%M %p %d.%m.%Y.wav", TIMES),
        ("%Y.%m.%d.%H.%M.%S", TIMES),
        ("%d.%m.%Y %H.%M.csv", TIMES),
        ("%Y%m%dT%H%M%S.wav", TIMES),
        ("%d%m%Y%H%M%S.wav", TIMES),
        ("%d-%m-%y_%H-%M-%S.wav", TIMES),
    ],
)
@pytest.mark.parametrize("strict", [True, False])
def test_timeline_parses_dates_in_names(template, times, strict):
    expected = {time.strftime(template): time for time in times}
    assert list(order_names(expected, strict).items()) == list(expected.items())


@pytest.mark.parametrize(
    "names",
    [
        ["run2.csv", "Run9.csv", "run10.csv"],
        ["000009.wav", "010101.wav", "100000.wav"],
        ["1736600000.wav", "1736686400.wav"],
        ["10-01-59.wav", "10-02-00.wav", "11-00-00.wav"],
        ["01.01.2024.csv", "02.01.2024.csv", "12.01.2024.csv"],
        ["2025-01-12_9.wav", "2025-01-12_10.wav", "2025-01-12_2500.wav", "2025-01-13_1.wav"],
    ],
)
@pytest.mark.parametrize("strict", [True, False])
def test_timeline_sorts_undated_names_by_number(names, strict):
    assert list(order_names(names, strict)) == names


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (["01.02.2024.csv", "02.01.2024.csv"], "day-month or month-day"),
        (["12-01-25.wav", "01-02-25.wav"], "day-month or month-day"),
        (["2025-01-12.wav", "latest.wav"], "not dated in the same way"),
        (["2025-01-12.wav", "13.01.2025.wav"], "not dated in the same way"),
    ],
)
def test_timeline_rejects_ambiguous_order(names, expected_message):
    with pytest.raises(judder.ReadError, match=expected_message) as error:
        order_names(names)
    assert error.value.code == "ambiguous_order"


def test_timeline_uses_start_times_unless_they_overlap():
    noon = datetime(2025, 1, 12, 12, tzinfo=UTC)
    earlier = datetime(2025, 1, 12, 13, tzinfo=timezone(timedelta(hours=2)))
    assert list(order_spans({"a": (noon, 1), "b": (earlier, 1)})) == ["b", "a"]
    assert list(order_spans({"a": (noon + timedelta(0, 2), 10), "b": (noon, 10)})) == ["a", "b"]
    with pytest.raises(judder.ReadError, match="'c' has no start"):
        order_spans({"a": (noon, 1), "b": (earlier, 1), "c": None})


def test_scan_recordings_skips_other_files(tmp_path):
    (tmp_path / "old").mkdir()
    for name in "10.WAV", "9.wav", ".hidden", "report.html", "README.txt", "pump.toml", "old/1.wav":
        (tmp_path / name).touch()
    assert list(scan_recordings(tmp_path)) == ["9.wav", "10.WAV"]
    assert len(scan_recordings(tmp_path, "**/*.wav")) == 3


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_scan_recordings_ignores_link_cycle(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/1.wav").touch()
    (tmp_path / "a/b/up").symlink_to(tmp_path)
    for pattern in "**", "**/*.WAV", "*/**/b/*":
        assert "a/b/1.wav" in scan_recordings(tmp_path, pattern)
    assert list(scan_recordings(tmp_path, "**")) == ["a/b/1.wav"]


@pytest.mark.parametrize(
    ("name", "expected"), [("run9", 0), ("run6", 1), ("run1", 0), ("run5", 0), ("other6", 0)]
)
def test_insertion_index_of_numbered_file_fills_only_gaps(name, expected):
    newest_first = [("run7", None), ("run5", None), ("run4", None)]
    assert find_insertion_index(newest_first, name, None) == expected
