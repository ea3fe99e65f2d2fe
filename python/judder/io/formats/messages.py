"""JSON documents and JSON lines."""

import json
import re
from pathlib import Path
from typing import Any

import webencodings

from judder.diagnostics import Diagnostic
from judder.errors import ReadError, wrap_parse_errors
from judder.io.channels import MIN_CHANNEL_LENGTH, Channel, LayoutOverrides
from judder.io.formats.records import extract_record_signals

# Parsed JSON takes about ten times the memory of its text.
MAX_JSON_BYTES = 500_000_000
_SEPARATOR = re.compile(r"[\s,\x1a\x1e\ufeff]*")


def read_json(path: Path, overrides: LayoutOverrides) -> list[Channel]:
    if (size := path.stat().st_size) > MAX_JSON_BYTES:
        raise ReadError(
            f"the JSON file is over {MAX_JSON_BYTES / 1e6:g} MB; split it",
            code="too_large",
            actual=size,
            maximum=MAX_JSON_BYTES,
        )
    with wrap_parse_errors("the file is damaged, or is not JSON with one value per message"):
        documents, diagnostics = _parse_documents(
            webencodings.decode(path.read_bytes(), "utf-8")[0]
        )
    channels = extract_record_signals(documents[0] if len(documents) == 1 else documents, overrides)
    if all(len(channel.values) < MIN_CHANNEL_LENGTH for channel in channels):
        raise ReadError(
            f"the JSON holds no signal of {MIN_CHANNEL_LENGTH} or more samples; "
            "save the samples as a list of numbers, not as encoded text",
            code="invalid_layout",
        )
    return [channel.with_diagnostics(*diagnostics) for channel in channels]


def _parse_documents(text: str) -> tuple[list[Any], list[Diagnostic]]:
    decoder = json.JSONDecoder()
    documents: list[Any] = []
    offset = 0
    while (match := _SEPARATOR.match(text, offset)) and (offset := match.end()) < len(text):
        try:
            document, offset = decoder.raw_decode(text, offset)
        except json.JSONDecodeError:
            if not documents or "\n" in (rest := text[offset:].strip()) or rest.endswith("}"):
                raise
            message = "the file is truncated: its last line is incomplete, and was excluded"
            return documents, [Diagnostic("truncated_file", message)]
        if not isinstance(document, dict | list):
            raise json.JSONDecodeError("Expecting an object or a list", text, match.end())
        documents.append(document)
    return documents, []
