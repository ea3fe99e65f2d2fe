"""The JSON Schema of machine configurations. Run this module to update machine.schema.json."""

import json
from pathlib import Path
from typing import Any

import msgspec

from judder.machine.parts import BearingTable, MachineTable

SCHEMA_PATH = Path(__file__).with_name("machine.schema.json")


def generate_schema() -> dict[str, Any]:
    definitions = msgspec.json.schema(MachineTable)["$defs"]
    for definition in definitions.values():
        definition["additionalProperties"] = False
    # A file cannot hold a `Bearing` object.
    del definitions[BearingTable.__name__]["properties"]["bearing"]
    root = definitions.pop(MachineTable.__name__)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **root,
        "title": "Machine configuration",
        "$defs": definitions,
    }


if __name__ == "__main__":
    SCHEMA_PATH.write_text(json.dumps(generate_schema(), indent=2) + "\n", "utf-8", newline="\n")
