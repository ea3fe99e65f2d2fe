from contextlib import contextmanager

import pytest

from judder import ReadError


@contextmanager
def assert_read_error(code, match=None):
    with pytest.raises(ReadError, match=match) as error_info:
        yield
    assert error_info.value.code == code


def get_codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


def is_spacing_error(error):
    return error.code in ("dropped_samples", "irregular_times")
