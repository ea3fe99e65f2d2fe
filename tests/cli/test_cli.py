import csv
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import savemat, wavfile
from scipy.signal import resample

import judder
from tests.cli.helpers import (
    get_diagnostic_codes,
    parse_json_lines,
    read_checked_report,
    run_command,
)
from tests.helpers import FS, simulate_signal
from trials.recordings import list_cwru_faults

UNSAFE_LABEL = "=1+1 <script>alert(1)</script> [red]$\\x{$ \x1b[2J 故障"
GEOMETRY = "--elements", 9, "--element-diameter", 0.3126, "--pitch-diameter", 1.537


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cli")
    with (directory / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["file", "label"])
        for seed, fault in enumerate(["normal", "outer"] * 2):
            wavfile.write(directory / f"{seed}.wav", FS, simulate_signal(fault, 8192, seed))
            table.writerow([f"{seed}.wav", UNSAFE_LABEL if fault == "outer" else fault])
    savemat(
        directory / "new.mat",
        {"X1_DE_time": simulate_signal("outer"), "X1_FE_time": simulate_signal("normal")},
    )
    run_command("train", directory / "manifest.csv", "-o", directory / "model")
    return directory


def test_diagnose_prints_record_per_file_and_continues_after_error(directory):
    files = (
        directory / "new.mat",
        directory / "missing.wav",
        directory / "manifest.csv",
        directory / "0.wav",
    )
    result = run_command(
        "diagnose", directory / "model", *files, "--fs", FS, "--channel", "DE", "--json", status=1
    )
    actual = [
        (record["file"], record["status"], record["label"]) for record in parse_json_lines(result)
    ]
    assert actual == list(
        zip(
            map(str, files),
            ["ok", "error", "error", "ok"],
            [UNSAFE_LABEL, None, None, "normal"],
            strict=True,
        )
    )
    assert 0.5 < parse_json_lines(result)[0]["confidence"] <= 1
    assert "missing.wav: No such file" in result.stderr


def test_diagnose_requests_channel_and_sample_rate(directory):
    command = "diagnose", directory / "model", directory / "new.mat"
    message = run_command(*command, status=1).stderr
    assert "1: 'X1_FE_time'" in message
    assert "--channel" in message
    assert "--fs" in run_command(*command, "--channel", 0, status=1).stderr


def test_labels_are_escaped_in_terminal_html_and_csv(directory, tmp_path):
    outputs = "--report", tmp_path / "r.html", "--csv", tmp_path / "t.csv"
    for command in (
        ("diagnose", directory / "model", directory / "1.wav"),
        ("evaluate", directory / "manifest.csv", "--method", "sparse"),
    ):
        output = run_command(*command, *outputs).stdout
        assert "[red]" in output
        assert "\x1b" not in output
        assert "&lt;script&gt;" in read_checked_report(tmp_path / "r.html")
        with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
            assert [cell[:5] for row in csv.reader(file) for cell in row if "故障" in cell] == [
                "'=1+1"
            ]


@pytest.mark.parametrize(
    ("method", "expected_type"),
    [("sparse", judder.SparseResidualClassifier), ("dmd-paper", judder.DMDEntropyClassifier)],
)
def test_train_accepts_method_and_window(directory, tmp_path, method, expected_type):
    (summary,) = parse_json_lines(
        run_command(
            "train",
            directory / "manifest.csv",
            "-o",
            tmp_path / "m",
            "--method",
            method,
            "--window",
            2000,
            "--json",
        )
    )
    model = judder.load(tmp_path / "m")
    assert (type(model), model.window_length_, summary["windows"]["normal"]) == (
        expected_type,
        2000,
        8,
    )


def test_train_resamples_files_and_skips_invalid_windows(directory, tmp_path):
    x = simulate_signal("outer", 30_000)
    x[:3000] = np.nan
    np.save(tmp_path / "fast.npy", x)
    (tmp_path / "m.csv").write_text(f"file,label,fs\n{directory}/0.wav,a,\nfast.npy,b,24000\n")
    output = run_command(
        "train", tmp_path / "m.csv", "-o", tmp_path / "m", "--method", "sparse"
    ).stdout
    assert "resampled from 24000 Hz to 12000 Hz" in output
    assert "2 of 14 windows" in output


def test_evaluate_groups_folds_by_recording(directory):
    (summary,) = parse_json_lines(
        run_command("evaluate", directory / "manifest.csv", "--method", "sparse", "--json")
    )
    assert (summary["split"], summary["confusion"]) == ("group", [[16, 0], [0, 16]])


@pytest.mark.parametrize(
    "arguments",
    [
        "train manifest.csv -o manifest.csv",
        "train manifest.csv -o ./2.wav",
        "diagnose model 0.wav --report model",
        "diagnose model --report 0.wav 1.wav",
        "evaluate manifest.csv --csv manifest.csv",
        "decompose manifest.csv -o manifest",
        "train manifest.csv -o nowhere/model",
        "train 0.wav -o m",
        "train manifest.csv -o m --window 999999",
        "diagnose manifest.csv 0.wav",
        "diagnose model 0.wav --fs -1",
        "decompose 0.wav --method vmd",
        "decompose 0.wav --start 99",
        "bearing 0.wav --rpm 1797",
        "monitor . --baseline 99",
        "monitor nowhere --baseline 1",
        "info . --glob *.none",
        "info 0.wav --fs 48000",
        "diagnose model 0.wav 1.wav --fs 48000 --json",
        "train manifest.csv -o m --fs 48000",
        "diagnose model --csv manifest.csv 0.wav",
        "diagnose model 0.wav --report nowhere/r.html",
        "train manifest.csv -o new.mat",
        "decompose 0.wav -o manifest.csv",
    ],
)
def test_user_error_prints_message_and_modifies_no_file(directory, monkeypatch, arguments):
    monkeypatch.chdir(directory)
    before = {path: path.read_bytes() for path in directory.iterdir()}
    assert run_command(*arguments.split(), status=1).stderr.startswith("error: ")
    assert {path: path.read_bytes() for path in directory.iterdir()} == before


def test_bearing_reports_fault_and_exits_with_alarm(directory, tmp_path):
    result = run_command(
        "bearing",
        directory / "1.wav",
        "--rpm",
        1797,
        *GEOMETRY,
        "--unit",
        "g",
        "--json",
        "--report",
        tmp_path / "r.html",
        status=3,
    )
    (summary,) = parse_json_lines(result)
    assert summary["fault"] == "outer"
    assert summary["indicators"]["velocity_rms"] > 0
    assert "Outer race fault" in read_checked_report(tmp_path / "r.html")
    orders = "--bpfi", 5.4152, "--bpfo", 3.5848, "--bsf", 2.3567, "--ftf", 0.3983
    assert (
        "No bearing fault"
        in run_command("bearing", directory / "0.wav", "--rpm", 1797, *orders).stdout
    )


def test_info_requires_no_sample_rate(directory):
    (summary,) = parse_json_lines(run_command("info", directory / "new.mat", "--json"))
    assert [(c["channel"], c["fs"], c["samples"], c["quality"]) for c in summary["channels"]] == [
        ("X1_DE_time", None, 6000, "good"),
        ("X1_FE_time", None, 6000, "good"),
    ]
    assert "12000" in run_command("info", directory / "0.wav").stdout


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--method", "vmd", "--modes", 3],
        ["--method", "mrdmd", "--levels", 2],
        ["--method", "emd"],
        ["--method", "ceemdan", "--modes", 3],
    ],
)
def test_decompose_writes_figure_and_modes_that_sum_to_signal(directory, tmp_path, options):
    run_command(
        "decompose",
        directory / "1.wav",
        "--start",
        0.1,
        "--seconds",
        0.2,
        "-o",
        tmp_path / "out",
        *options,
    )
    modes = judder.read(tmp_path / "out.csv")
    np.testing.assert_allclose(
        modes.data.sum(axis=0), judder.read(directory / "1.wav").data[0, 1200:3600], atol=1e-9
    )
    assert modes.fs == FS
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_demo_classifies_all_seven_conditions(tmp_path):
    output = " ".join(run_command("demo", "--report", tmp_path / "demo.html").stdout.split())
    assert "7 of 7 simulated" in output
    assert "outer race fault at drive_end, unbalance at motor; zone D" in output
    read_checked_report(tmp_path / "demo.html")


def test_help_imports_no_numerical_library():
    output = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "judder", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "diagnose" in output.stdout
    assert "numpy" not in output.stderr


def test_trained_model_generalizes_across_cwru_loads(data, tmp_path):
    training_rows = [
        f"{data}/cwru/{file.number}.mat,{file.label}"
        for file in list_cwru_faults()
        if file.load == 0
    ]
    (tmp_path / "m.csv").write_text("\n".join(["file,label", *training_rows]))
    test_files = [file for file in list_cwru_faults() if file.load]
    options = "--fs", 12_000, "--channel", "DE"
    run_command("train", tmp_path / "m.csv", "-o", tmp_path / "m", *options)
    result = run_command(
        "diagnose",
        tmp_path / "m",
        *(data / f"cwru/{file.number}.mat" for file in test_files),
        *options,
        "--json",
    )
    pairs = zip(parse_json_lines(result), test_files, strict=True)
    assert sum(record["label"] == file.label for record, file in pairs) >= 25


def test_diagnose_shows_ok_as_matched_and_exits_5_on_bad_signal(directory, tmp_path):
    outputs = "--report", tmp_path / "r.html", "--csv", tmp_path / "t.csv"
    for _ in range(2):
        output = run_command("diagnose", directory / "model", directory / "1.wav", *outputs).stdout
    for text in (
        output,
        (tmp_path / "r.html").read_text("utf-8"),
        (tmp_path / "t.csv").read_text("utf-8"),
    ):
        assert "matched" in text
        assert not re.search(r"\bok\b", re.sub(r"base64,\S+", "", text))
    wavfile.write(tmp_path / "flat.wav", FS, np.zeros(9000))
    run_command(
        "diagnose", directory / "model", directory / "1.wav", tmp_path / "flat.wav", status=5
    )


def test_diagnose_headline_reports_partly_faulty_recording(directory, tmp_path):
    mixed = np.append(simulate_signal("normal", 6 * 1024), simulate_signal("outer", 4 * 1024))
    wavfile.write(tmp_path / "mixed.wav", FS, mixed)
    headline = run_command(
        "diagnose", directory / "model", tmp_path / "mixed.wav"
    ).stdout.splitlines()[0]
    assert re.search(r"normal .*but 40% of it is =1\+1", headline)


def test_read_only_output_is_not_replaced(directory, tmp_path):
    run_command("diagnose", directory / "model", directory / "1.wav", "--csv", tmp_path / "t.csv")
    (tmp_path / "t.csv").chmod(0o444)
    result = run_command(
        "diagnose", directory / "model", directory / "0.wav", "--csv", tmp_path / "t.csv", status=1
    )
    assert "read-only" in result.stderr
    assert "1.wav" in (tmp_path / "t.csv").read_text("utf-8")


@pytest.mark.parametrize("name", ["out.npz", "out.svg", "out.pdf", "out"])
def test_decompose_replaces_own_outputs(directory, tmp_path, name):
    for _ in range(2):
        run_command(
            "decompose", directory / "0.wav", "--method", "vmd", "--modes", 2, "-o", tmp_path / name
        )
    assert len(list(tmp_path.iterdir())) == 2


def test_diagnose_reports_unused_sample_rate_as_diagnostic(directory, tmp_path):
    wavfile.write(tmp_path / "fast.wav", 2 * FS, resample(simulate_signal("normal"), 12_000))
    files = tmp_path / "fast.wav", directory / "new.mat"
    first, second = parse_json_lines(
        run_command("diagnose", directory / "model", *files, "--fs", FS, "--channel", 0, "--json")
    )
    assert "sample_rate_overridden" in get_diagnostic_codes(first)
    assert any("24000 Hz was used, not 12000 Hz" in remark for remark in first["remarks"])
    assert second["remarks"] == []


def test_commands_accept_directory(directory, tmp_path):
    wav_paths = [str(directory / f"{number}.wav") for number in range(4)]
    options = "--glob", "*.WAV", "--json"
    for arguments, status in (
        (("diagnose", directory / "model", directory), 0),
        (("info", directory), 0),
        (("bearing", directory, "--rpm", 1797, *GEOMETRY, "--report", tmp_path / "r.html"), 3),
        (("decompose", directory, "--method", "vmd", "--modes", 2, "-o", tmp_path), 0),
    ):
        assert [
            record["file"]
            for record in parse_json_lines(run_command(*arguments, *options, status=status))
        ] == wav_paths
    assert " in 2 of 4" in read_checked_report(tmp_path / "r.html")


def test_info_describes_model(directory):
    (record,) = parse_json_lines(run_command("info", directory / "model", "--json"))
    assert (record["kind"], record["format"], record["fs"]) == ("FaultClassifier", 3, FS)
    assert record["labels"] == [UNSAFE_LABEL, "normal"]
    assert "1024 samples at 12000 Hz" in run_command("info", directory / "model").stdout


def test_tachometer_channel_gives_speed_and_is_not_scored(directory, tmp_path):
    pulses = 0.9 * (np.arange(24_000) * 1797 / 60 / FS % 1 < 0.2)
    wavfile.write(
        tmp_path / "both.wav", FS, np.column_stack([pulses, simulate_signal("outer", 24_000)])
    )
    (record,) = parse_json_lines(run_command("info", tmp_path / "both.wav", "--json"))
    assert [(c["role"], c["quality"]) for c in record["channels"]] == [
        ("tachometer", "not judged"),
        ("vibration", "good"),
    ]
    (record,) = parse_json_lines(
        run_command("bearing", tmp_path / "both.wav", *GEOMETRY, "--json", status=3)
    )
    assert (record["fault"], record["rpm"]) == ("outer", pytest.approx(1797, rel=0.003))
    result = run_command("diagnose", directory / "model", tmp_path / "both.wav", "--json")
    assert parse_json_lines(result)[0]["label"] == UNSAFE_LABEL


def test_evaluate_excludes_duplicates_and_rejects_conflicting_labels(directory, tmp_path):
    np.savetxt(tmp_path / "copy.csv", 1000 * judder.read(directory / "1.wav").data[0], "%.1f")
    rows = "".join(f"{directory}/{n}.wav,{n % 2}\n" for n in range(4))
    command = "evaluate", tmp_path / "m.csv", "--method", "sparse", "--fs", FS, "--json"
    (tmp_path / "m.csv").write_text(f"file,label\n{rows}copy.csv,1")
    (record,) = parse_json_lines(run_command(*command))
    assert record["support"] == [16, 16]
    assert "duplicate_windows_excluded" in get_diagnostic_codes(record)
    assert any(re.fullmatch(r"copy.csv: 8 windows .* of 1.wav", note) for note in record["notes"])
    (tmp_path / "m.csv").write_text(f"file,label\n{rows}copy.csv,0")
    assert "hold the same samples" in run_command(*command, status=1).stderr


def test_internal_error_prints_traceback_and_exits_70(directory, monkeypatch):
    def raise_value_error(*args, **kwargs):
        return np.ones(3) + np.ones(7)

    monkeypatch.setattr(
        "judder.classification.classifier.Classifier.diagnose_recording", raise_value_error
    )
    output = run_command("diagnose", directory / "model", directory / "0.wav", status=70).stderr
    assert "Traceback" in output
    assert "a bug in judder" in output


def test_diagnose_does_not_import_scikit_learn(directory):
    command = [sys.executable, "-X", "importtime", "-m", "judder", "diagnose"]
    process = subprocess.run(
        [*command, directory / "model", directory / "0.wav"], capture_output=True, text=True
    )
    assert "normal" in process.stdout
    assert "sklearn" not in process.stderr
