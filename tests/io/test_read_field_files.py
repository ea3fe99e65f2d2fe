"""Files in the layouts of real loggers, compared with their expected contents."""

import io
import json

import numpy as np
import pytest

import judder
from judder.errors import ReadError


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "file_count"), [("field-files", 28), ("logger-files", 10)])
def test_read_matches_expected_contents(data, subtests, name, file_count):
    directory = data / name
    expected = json.loads((directory / "expected.json").read_text())
    assert len(expected) >= file_count
    for file_name, case in expected.items():
        with subtests.test(file_name):
            assert_matches_case(directory / file_name, case)


def assert_matches_case(path, case):
    if case.get("refused") or path.name == "interleaved-buffers.txt":
        with pytest.raises(ReadError, match=path.name):
            judder.read(path, **case["options"])
        return
    recording = judder.read(path, **case["options"])
    assert list(recording.data.shape) == case["shape"]
    assert recording.fs == pytest.approx(case["fs"], rel=1e-4)
    assert recording.data[:, 0] == pytest.approx(case["first"], rel=1e-3, abs=1e-4)
    if "last" in case:
        assert recording.data[:, -1] == pytest.approx(case["last"], rel=1e-3)
    if "units" in case:
        assert recording.units == case["units"]
    if "rpm" in case:
        assert np.mean(recording.rpm) == pytest.approx(case["rpm"], rel=0.01)
    from_stream = judder.read(io.BytesIO(path.read_bytes()), **case["options"])
    np.testing.assert_array_equal(from_stream.data, recording.data)
