"""Validation of the tags of a MAT 5 file. SciPy trusts them, and an invalid one can crash it."""

import struct
from typing import BinaryIO

from judder.errors import ReadError

HEADER_BYTES = 128
_MATRIX_TYPE = 14
_COMPRESSED_TYPE = 15
_PRIMITIVE_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
# Flags, dimensions and name, then one element for text or numbers, or three for a sparse array.
_ELEMENT_COUNT_BY_CLASS = {4: 4, 5: 6} | dict.fromkeys(range(6, 16), 4)
_COMPLEX_FLAG = 0x800


def check_tags(file: BinaryIO, byte_order: str) -> None:
    """Check the uncompressed variables; the others have a checksum. ``byte_order`` is < or >."""
    file_size = file.seek(0, 2)
    offset = HEADER_BYTES
    while offset + 8 <= file_size:
        data_type, size = _read_tag(file, byte_order, offset)
        if offset + 8 + size > file_size:
            raise ReadError(
                "the file is truncated or damaged: it ends inside a variable",
                code="damaged_file",
                offset=offset,
            )
        if data_type != _COMPRESSED_TYPE:
            _check_matrix(file, byte_order, offset + 8, size)
        offset += 8 + size


def _check_matrix(file: BinaryIO, byte_order: str, start: int, size: int) -> None:
    if not size:
        return
    flags = _read_tag(file, byte_order, start + 8)[0]
    offset = start
    data_types = []
    while offset + 8 <= start + size:
        data_type, length = _read_tag(file, byte_order, offset)
        if data_type >> 16:
            # The small element format packs up to four bytes of data into the tag.
            data_type &= 0xFFFF
            length = 0
        if data_type == _MATRIX_TYPE:
            _check_matrix(file, byte_order, offset + 8, length)
        data_types.append(data_type)
        offset += 8 + length + -length % 8
    if element_count := _ELEMENT_COUNT_BY_CLASS.get(flags & 0xFF):
        if flags & _COMPLEX_FLAG:
            element_count += 1
        is_valid = set(data_types) <= _PRIMITIVE_TYPES and len(data_types) >= element_count
    else:
        is_valid = set(data_types) <= _PRIMITIVE_TYPES | {_MATRIX_TYPE}
    if not is_valid:
        raise ReadError(
            f"the file is damaged: the variable at byte {start} is malformed",
            code="damaged_file",
            offset=start,
        )


def _read_tag(file: BinaryIO, byte_order: str, offset: int) -> tuple[int, int]:
    file.seek(offset)
    return struct.unpack(f"{byte_order}II", file.read(8))
