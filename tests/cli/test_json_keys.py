"""The JSON key lists in the manual equal the keys of each command's output."""

import re
import shutil
from pathlib import Path

import pytest

from tests.cli.helpers import parse_json_lines, run_command

DOCS = Path(__file__).parents[2] / "docs"
BEARING_ORDERS = "--bpfi 5.4152 --bpfo 3.5848 --bsf 2.3567 --ftf 0.3983"
# The arguments and the expected exit status, by row of the manual's table.
COMMANDS = {
    "`info`, of a recording": ("info pump.wav", 0),
    "`info`, of a model": ("info pump.judder", 0),
    "`assess`": ("assess pump.toml pump.wav", 3),
    "`bearing`": (f"bearing pump.wav --rpm 1797 {BEARING_ORDERS}", 3),
    "`orders`": ("orders pump.wav --rpm 1797", 0),
    "`monitor`": ("monitor snapshots --baseline 20", 0),
    "`train`": ("train manifest.csv -o new.judder", 0),
    "`evaluate`": ("evaluate manifest.csv", 0),
    "`diagnose`": ("diagnose pump.judder pump.wav", 0),
    "`decompose`": ("decompose pump.wav --method vmd --modes 2 --seconds 0.1", 0),
}


def parse_keys(text):
    """Return the backticked names outside parentheses, which hold explanations."""
    count = 1
    while count:
        text, count = re.subn(r"\([^()]*\)", "", text)
    return sorted(re.findall(r"`(\w+)`", text))


def read_documented_keys():
    page = (DOCS / "command-line.md").read_text("utf-8")
    section = page.split("\n## JSON\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.MULTILINE)
    return {command: parse_keys(keys) for command, keys in rows}


def test_json_table_lists_every_command():
    assert read_documented_keys().keys() == COMMANDS.keys()


@pytest.mark.parametrize("row", COMMANDS)
def test_json_keys_match_manual(row, example_files, tmp_path, monkeypatch):
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    arguments, status = COMMANDS[row]
    records = parse_json_lines(run_command(*arguments.split(), "--json", status=status))
    assert records
    for record in records:
        assert sorted(record) == read_documented_keys()[row]


@pytest.mark.parametrize(
    ("row", "arguments"),
    [
        ("`assess`", "assess pump.toml missing.wav"),
        ("`diagnose`", "diagnose pump.judder missing.wav"),
    ],
)
def test_json_keys_of_failed_file_match_manual(row, arguments, example_files, monkeypatch):
    monkeypatch.chdir(example_files)
    (record,) = parse_json_lines(run_command(*arguments.split(), "--json", status=1))
    assert sorted(record) == read_documented_keys()[row]


def test_survey_json_keys_match_manual(example_files, tmp_path):
    shutil.copytree(example_files / "snapshots", tmp_path / "pump")
    (tmp_path / "pump.toml").write_text(
        'name = "pump"\nrpm = 1797\n[shafts.motor]\n[recordings]\nfiles = "pump/1*.wav"\n'
    )
    page = (DOCS / "survey.md").read_text("utf-8")
    (sentence,) = re.findall(r"Each line of `--json` has(.*?)\.\s", page, re.DOTALL)
    (record,) = parse_json_lines(run_command("survey", tmp_path, "--json", status=5))
    assert sorted(record) == parse_keys(sentence)
