import os

import pytest

from judder.batch.executor import map_files
from judder.errors import ReadError
from judder.io.recordings import Reader


def get_file_size(path, source):
    size = source.get_path(path).stat().st_size
    if size == 2:
        raise ReadError(f"{path}: truncated")
    return size


@pytest.mark.parametrize("thread_count", [1, 2])
def test_map_files_returns_results_and_errors_in_order(tmp_path, threads, thread_count):
    threads(thread_count)
    for size in 1, 2, 3:
        (tmp_path / f"{size}.wav").write_text("x" * size)
    (tmp_path / "4.csv").write_text("1")
    streamed = []
    results = map_files(
        get_file_size,
        [tmp_path, tmp_path / "missing.wav"],
        Reader(),
        glob="*.wav",
        on_error=lambda path, message: f"{os.path.basename(path)}, {message[:9]}",
        postprocess=lambda result, index: (index, result),
        on_result=streamed.append,
    )
    assert results[:3] == [(0, 1), (1, "2.wav, truncated"), (2, 3)]
    assert results[3][1].startswith("missing.wav")
    assert streamed == results


def test_map_files_propagates_internal_errors():
    with pytest.raises(ZeroDivisionError):
        map_files(lambda *_: 1 / 0, ["a.wav"], Reader(), on_error=lambda *_: None)
