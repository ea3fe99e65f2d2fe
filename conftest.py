"""Fixtures that run each doctest in a directory with the files that it uses."""

import shutil
from pathlib import Path

import pytest

import judder
from tests.helpers import write_example_files


@pytest.fixture(scope="session")
def example_files(tmp_path_factory: pytest.TempPathFactory) -> Path:
    write_example_files(directory := tmp_path_factory.mktemp("examples"))
    judder.train_manifest(directory / "manifest.csv", directory / "pump.judder")
    return directory


@pytest.fixture(scope="session")
def demo_plant(tmp_path_factory: pytest.TempPathFactory) -> Path:
    judder.write_plant(directory := tmp_path_factory.mktemp("demo") / "plant")
    judder.survey(directory)
    return directory


@pytest.fixture(autouse=True)
def _enter_example_directory(request: pytest.FixtureRequest) -> None:
    if isinstance(request.node, pytest.DoctestItem):
        directory = request.getfixturevalue("tmp_path")
        code = str(request.node.dtest.docstring)
        shutil.copytree(request.getfixturevalue("example_files"), directory, dirs_exist_ok=True)
        if '"plant"' in code:
            shutil.copytree(request.getfixturevalue("demo_plant"), directory / "plant")
        request.getfixturevalue("monkeypatch").chdir(directory)
