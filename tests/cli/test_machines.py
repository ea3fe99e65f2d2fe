import csv

import numpy as np
import pytest
from scipy.io import wavfile

import judder
from judder.datasets import simulate_bearing, simulate_pump
from tests.cli.helpers import (
    get_diagnostic_codes,
    parse_json_lines,
    read_checked_report,
    run_command,
)
from tests.helpers import FS, write_example_files

CONFIGURATION = """
name = "<b>Pump 7"
rpm = 1480
standard = "20816-3 group 2 rigid"
[shafts.motor]
vanes = 5
[bearings.drive_end]
channels = [0]
orders = { bpfi = 5.4152, bpfo = 3.5848, bsf = 2.3567, ftf = 0.3983 }
[recordings]
unit = "g"
"""
ORDERS = "--bpfi", 5.4152, "--bpfo", 3.5848, "--bsf", 2.3567, "--ftf", 0.3983


def test_assess_reports_each_file_and_exits_with_worst_status(tmp_path):
    (machine := tmp_path / "pump.toml").write_text(CONFIGURATION)
    healthy, faulty, short = (tmp_path / f"{number}.wav" for number in range(3))
    wavfile.write(healthy, FS, simulate_pump().data.T)
    wavfile.write(faulty, FS, simulate_pump(outer=1).data.T)
    wavfile.write(short, FS, simulate_pump(seconds=0.25).data.T)
    assert "no fault found; zone A" in run_command("assess", machine, healthy).stdout
    output = run_command("assess", machine, short, status=5).stdout
    assert "inconclusive" in output
    assert "--rpm" in output
    outputs = "--report", tmp_path / "r.html", "--csv", tmp_path / "t.csv"
    run_command("assess", machine, faulty, *outputs, status=3)
    assert "&lt;b&gt;Pump 7: outer race fault at drive_end" in read_checked_report(
        tmp_path / "r.html"
    )
    records = parse_json_lines(
        run_command(
            "assess", machine, tmp_path, tmp_path / "missing.wav", "--json", *outputs, status=4
        )
    )
    assert [len(record["findings"]) for record in records] == [0, 1, 0, 0]
    assert records[1]["findings"][0].keys() >= {"part", "fault", "amplitude", "unit", "reason"}
    assert all(
        record.keys() >= {"file", "rpm", "zone", "velocity_rms", "notes"} for record in records
    )


def test_assess_compares_with_baseline_and_pools(tmp_path):
    (machine := tmp_path / "pump.toml").write_text(CONFIGURATION)
    healthy, faint, grown = (tmp_path / f"{number}.wav" for number in range(3))
    for path, unbalance in (healthy, 0.15), (faint, 0.45), (grown, 2):
        wavfile.write(path, FS, simulate_pump(unbalance=unbalance).data.T)
    assert "watch unbalance" in run_command("assess", machine, faint, "--baseline", healthy).stdout
    # The header of version 0.1.0, whose tables may be overwritten too.
    (table := tmp_path / "t.csv").write_bytes(
        b"\xef\xbb\xbffile,zone,velocity (mm/s),rpm,part,fault,amplitude,unit,reason\r\n"
    )
    arguments = "assess", machine, healthy, faint, grown, "--baseline", healthy
    run_command(*arguments, "--csv", table, status=3)
    rows = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    expected = [("ok", False), ("watch", True), ("alert", True)]
    assert [(row["severity"], bool(row["action"])) for row in rows] == expected
    (record,) = parse_json_lines(run_command(*arguments, "--pool", "--json", status=3))
    assert record["findings"][0]["amplitude"] == pytest.approx(1.19, rel=0.03)
    missing = run_command("assess", machine, healthy, "--baseline", tmp_path / "none.wav", status=1)
    assert "none.wav" in missing.stderr
    missing = run_command("assess", machine, healthy, tmp_path / "none.wav", "--pool", status=1)
    assert "none.wav" in missing.stderr


@pytest.mark.parametrize("speed", [("--tachometer", 1), ("--rpm", "900:2400"), ()])
def test_orders_and_bearing_track_run_up(tmp_path, speed):
    ramp = np.linspace(1200, 1800, 4 * FS)
    wavfile.write(
        path := tmp_path / "run.wav",
        FS,
        simulate_bearing("outer", n_samples=4 * FS, rpm=ramp, tachometer=True).T,
    )
    outputs = "--report", tmp_path / "r.html", "--csv", tmp_path / "t.csv"
    (summary,) = parse_json_lines(run_command("orders", path, *speed, "--json", *outputs))
    assert summary["rpm"] == pytest.approx([1200, 1800], rel=0.01)
    low_orders = [(peak["order"], peak["amplitude"]) for peak in summary["orders"][:3]]
    np.testing.assert_allclose(low_orders, [(1, 0.2), (2, 0.1), (3, 0.067)], rtol=0.1)
    assert read_checked_report(tmp_path / "r.html").count("<img") == 3
    result = run_command("bearing", path, *speed, *ORDERS, "--json", status=3)
    assert parse_json_lines(result)[0]["faults"] == ["outer"]


def test_orders_reports_unconfirmed_speed(tmp_path, rng):
    wavfile.write(tmp_path / "noise.wav", FS, rng.normal(size=4 * FS))
    result = run_command("orders", tmp_path / "noise.wav", "--rpm", "900:2400", "--json", status=5)
    assert get_diagnostic_codes(parse_json_lines(result)[0]) == ["speed_unconfirmed"]
    assert "--tachometer" in run_command("orders", tmp_path / "noise.wav", status=1).stderr
    run_command("orders", tmp_path / "noise.wav", "--rpm", "fast", status=2)


def test_write_report_accepts_each_batch_result(tmp_path):
    write_example_files(tmp_path)
    pump = tmp_path / "pump.wav"
    for result, expected in (
        (judder.file_orders(pump, rpm=1797), "Order 1.00"),
        (
            judder.diagnose_bearing_file(pump, bearing=judder.datasets.SKF_6205, rpm=1797),
            "Outer race",
        ),
        (judder.assess_files(tmp_path / "pump.toml", pump), "outer race fault at drive_end"),
    ):
        judder.write_report(result, tmp_path / "page.html")
        assert expected in read_checked_report(tmp_path / "page.html")
