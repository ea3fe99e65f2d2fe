"""Parameter names in messages become the flags of the running command."""

import numpy as np
import pytest
from scipy.io import wavfile

import judder
from judder.cli.flags import replace_parameter_names
from tests.cli.helpers import parse_json_lines, run_command
from tests.helpers import FS, simulate_signal

MESSAGE = "`time_column='none'` `n_modes` `n_folds` `bearing` `rpm` `tol`"


@pytest.fixture
def recording_path(tmp_path):
    path = tmp_path / "`fs`.wav"
    wavfile.write(path, FS, simulate_signal("outer"))
    return path


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("decompose a", "--time-column 'none' --modes `n_folds` `bearing` `rpm` `tol`"),
        ("evaluate a", "--time-column 'none' `n_modes` --folds `bearing` `rpm` `tol`"),
        ("diagnose a b", "--time-column 'none' `n_modes` `n_folds` --machine --rpm `tol`"),
        ("assess a b", "--time-column 'none' `n_modes` `n_folds` `bearing` --rpm `tol`"),
    ],
)
def test_error_names_only_flags_of_running_command(monkeypatch, arguments, expected):
    def raise_error(*args, **kwargs):
        raise judder.InputError(MESSAGE)

    monkeypatch.setattr("judder.report.pages.check_page", raise_error)
    monkeypatch.setattr("judder.cli.decompose._prepare_jobs", raise_error)
    assert run_command(*arguments.split(), status=1).stderr == f"error: {expected}\n"
    assert replace_parameter_names(MESSAGE) == MESSAGE


def test_library_error_names_parameter_and_command_names_flag(recording_path):
    with pytest.raises(judder.InputError, match="`n_modes`") as caught:
        judder.decompose_file(recording_path, method="mrdmd", n_modes=3)
    assert caught.value.code == "conflicting_arguments"
    result = run_command("decompose", recording_path, "--method", "mrdmd", "--modes", 3, status=1)
    assert "--modes does not apply to --method" in result.stderr


def test_json_messages_name_flags(recording_path, tmp_path):
    (machine := tmp_path / "pump.toml").write_text('name = "a"\nrpm = 1797\n[shafts.motor]\n')
    command = "assess", machine, recording_path, "--rpm", -1
    (record,) = parse_json_lines(run_command(*command, "--json", status=1))
    assert record["file"] == str(recording_path)
    for message in record["error"], record["notes"][0], record["diagnostics"][0]["message"]:
        assert "--rpm" in message


def test_configuration_key_is_not_replaced_with_flag(tmp_path):
    (machine := tmp_path / "pump.toml").write_text('name = "a"\nrpm = -1\n[shafts.motor]\n')
    np.save(tmp_path / "x.npy", np.ones(9))
    message = run_command("assess", machine, tmp_path / "x.npy", status=1).stderr
    assert "rpm" in message
    assert "--rpm" not in message
