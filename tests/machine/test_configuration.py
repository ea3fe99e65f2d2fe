import dataclasses
import json
import pickle
import re
import tomllib
from pathlib import Path
from types import MappingProxyType

import jsonschema
import numpy as np
import pytest

import judder
from judder.datasets import SKF_6205
from judder.machine.schema import SCHEMA_PATH, generate_schema
from judder.machine.zones import STANDARDS, find_standard, get_zone

CONFIGURATION = """
name = "Mixer"
rpm = 1200
mains = 60
standard = "ISO 20816-3 Group 2, rigid"
[shafts.motor]
[shafts.slow]
driven_by = "motor"
teeth = [20, 50]
[shafts.fan]
driven_by = "slow"
ratio = 2.0
vanes = 7
[bearings.inboard]
shaft = "slow"
channels = ["x", 1]
elements = 9
element_diameter = 7.94
pitch_diameter = 39.04
[recordings]
unit = "g"
"""


@pytest.fixture
def read(tmp_path):
    def read_modified(old="", new="", encoding="utf-8"):
        (tmp_path / "m.toml").write_text(CONFIGURATION.replace(old, new, 1), encoding)
        return judder.Machine.from_toml(tmp_path / "m.toml")

    return read_modified


def test_machine_lists_characteristic_frequencies(read):
    machine = read(encoding="utf-8-sig")
    actual = {(rate.part, rate.kind): rate.frequency for rate in machine.rates()}
    expected = {
        ("slow", "shaft"): 8,
        ("slow", "mesh"): 400,
        ("slow", "hunting_tooth"): 4,
        ("fan", "vane_pass"): 112,
        ("inboard", "outer"): 28.68,
        ("motor", "electrical"): 120,
    }
    assert {key: actual[key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert machine.zone_limits == (1.4, 2.8, 4.5)
    assert dataclasses.replace(machine, rpm=600).rates()[0].frequency == 10
    assert json.loads(json.dumps(machine.as_dict()))["shafts"]["fan"]["vanes"] == 7


@pytest.mark.parametrize(
    ("old", "new", "key", "expected_message"),
    [
        ('name = "Mixer"', "", "name", "is missing"),
        ('"Mixer"', '" "', "name", "cannot be ' '"),
        ("1200", '"fast"', "rpm", "cannot be 'fast'"),
        ("1200", "nan", "rpm", "cannot be nan"),
        ("1200", "true", "rpm", "cannot be True"),
        ("1200", "[1800, 600]", "rpm", r"must be \[low"),
        ("[20, 50]", "[20]", "shafts.slow.teeth", "length 2"),
        ("[20, 50]", "[20, 50.5]", "shafts.slow.teeth", "expected int"),
        ('driven_by = "motor"', 'driven_by = "fan"', "shafts.slow.driven_by", "cycle"),
        ('driven_by = "motor"', 'driven_by = "engine"', "shafts.slow.driven_by", "is 'engine'"),
        ('driven_by = "motor"', "", "shafts.slow.driven_by", "is missing"),
        ("ratio = 2.0", "ratio = 2.0\nteeth = [1, 2]", "shafts.fan", "both"),
        ("ratio = 2.0", "ratio = 1e9", "shafts.fan", "ratio must be"),
        ('shaft = "slow"', "", "bearings.inboard.shaft", "is missing"),
        ('["x", 1]', "[]", "bearings.inboard.channels", "length"),
        ("elements = 9", "", "bearings.inboard.elements", "is missing"),
        ("elements = 9", "orders = { bpfi = 5.4 }", "bearings.inboard.orders.bpfo", "is missing"),
        ("elements = 9", "bearing = 6205", "bearings.inboard", "in one way"),
        ("7.94", "79.4", "bearings.inboard", "element_diameter.* must be below"),
        ("Group 2", "Group 9", "standard", "not a known class"),
        ("mains = 60", "limits = [3, 2, 1]", "limits", "three increasing"),
        ("mains = 60", "limits = [1, 2, 3]", "standard", "both"),
        ('unit = "g"', 'unit = "furlong"', "recordings.unit", "must be one of"),
    ],
)
def test_from_toml_names_invalid_key(read, old, new, key, expected_message):
    with pytest.raises(judder.ReadError, match=rf"m\.toml: `{key}` .*{expected_message}") as error:
        read(old, new)
    assert (error.value.code, error.value.values["key"]) == ("invalid_configuration", key)


@pytest.mark.parametrize(
    ("old", "new", "key", "nearest"),
    [
        ("mains", "main", "main", "mains"),
        ("mains", "self", "self", "shafts"),
        ("vanes", "Vains", "shafts.fan.Vains", "vanes"),
    ],
)
def test_from_toml_suggests_nearest_key(read, old, new, key, nearest):
    with pytest.raises(judder.ReadError, match=f"'{key}'; the nearest is '{nearest}'") as error:
        read(old, new)
    assert (error.value.code, error.value.values["key"]) == ("unknown_key", key)


def test_from_toml_reports_line_of_syntax_error(read):
    with pytest.raises(judder.ReadError, match=r"m\.toml: .*not valid TOML.*line 3"):
        read("rpm =", "rpm")


def test_machine_accepts_python_and_numpy_values():
    machine = judder.Machine(
        np.str_("m"),
        (np.float32(600), np.array(1500)),
        MappingProxyType({"a": {}, 2: {"driven_by": "a", "teeth": (np.int8(20), 40)}}),
        bearings={"de": {"bearing": SKF_6205, "shaft": "2", "channels": 0, "limit": None}},
        mains=np.float64(50),
        standard=None,
    )
    assert (machine.rpm, machine.shafts["2"].teeth) == ((600, 1500), (20, 40))
    assert (machine.bearings["de"].bearing, machine.bearings["de"].channels) == (SKF_6205, (0,))
    assert dataclasses.replace(machine) == pickle.loads(pickle.dumps(machine)) == machine


def test_machine_raises_type_error_only_for_wrong_type():
    for rpm, is_type_error in ("fast", True), (-1, False):
        with pytest.raises(judder.InputError) as error:
            judder.Machine("m", rpm, {"motor": {}})
        assert isinstance(error.value, TypeError) == is_type_error


def test_as_dict_keeps_key_order(read):
    actual = read().as_dict()
    assert " ".join(actual).startswith("name rpm shafts bearings mains standard limits recordings")
    assert " ".join(actual["shafts"]["fan"]) == "driven_by teeth ratio vanes planetary belt"
    assert " ".join(actual["bearings"]["inboard"]).startswith("bearing shaft channels limit")


def test_schema_file_is_current():
    actual = json.loads(SCHEMA_PATH.read_text("utf-8"))
    assert actual == generate_schema(), "run: python -m judder.machine.schema"
    for table in actual, *actual["$defs"].values():
        assert all(key["description"] for key in table["properties"].values())


def test_schema_accepts_documented_example_and_rejects_misspelled_key():
    manual = (Path(__file__).parents[2] / "docs/machines.md").read_text("utf-8")
    (example,) = re.findall(r"```toml\n(.*?)```", manual, re.S)
    schema = json.loads(SCHEMA_PATH.read_text("utf-8"))
    jsonschema.validate(tomllib.loads(example), schema)
    for key in "mains", "vanes", "elements", "unit":
        with pytest.raises(jsonschema.ValidationError, match=f"{key}x"):
            jsonschema.validate(tomllib.loads(example.replace(f"{key} =", f"{key}x =")), schema)


def test_get_zone_puts_boundary_in_lower_zone():
    limits = STANDARDS[find_standard("ISO 10816-7 Category II pumps, up to 200 kW")]
    assert [get_zone(value, limits) for value in (3.2, 3.21, 5.1, 8.5, 8.51)] == list("ABBCD")


def test_machine_zone_is_worse_of_velocity_and_displacement(read):
    machine = read("Group 2", "Group 1")
    x = 2.2 * np.sqrt(2) * np.sin(2 * np.pi * 200 / 60 * np.arange(40_000) / 4000)
    levels = judder.indicators(x, 4000, unit="mm/s", rpm=200)
    assert machine.get_zone(levels.velocity_rms) == "A"
    assert machine.get_zone(levels.velocity_rms, levels.displacement_rms, 200) == "D"
    assert machine.get_zone(5, 10, 3000) == "C"


@pytest.mark.parametrize("rpm", [60, 40_000])
def test_standard_gives_no_zone_outside_its_speeds(read, rpm):
    assert read().get_zone(1, 1, rpm) is None
    assert read().check_zone_limits(rpm).code == "speed_outside_standard"
    assert (
        dataclasses.replace(read(), standard=None, limits=(1, 2, 3)).get_zone(2.5, 999, rpm) == "C"
    )


@pytest.mark.parametrize(("member", "rpm"), [("sun", 1140), ("carrier", 200)])
def test_planetary_frequencies(member, rpm):
    stage = {"sun": 20, "planet": 37, "ring": 94, "planets": 3, "input": member}
    machine = judder.Machine(
        "M", rpm, {"input": {}, "output": {"driven_by": "input", "planetary": stage}}
    )
    actual = {rate.kind: 60 * rate.frequency for rate in machine.rates() if rate.part == "output"}
    expected = {"mesh": 18_800, "sun": 3 * 940, "planet": 18_800 / 37, "ring": 3 * 200}
    assert actual == pytest.approx(expected | {"shaft": 1340 - rpm})


def test_belt_frequencies():
    belt = {"driver_diameter": 160, "driven_diameter": 250, "length": 1800}
    machine = judder.Machine("M", 1500, {"motor": {}, "fan": {"driven_by": "motor", "belt": belt}})
    assert [rate.frequency for rate in machine.rates()] == pytest.approx([25, 16, 6.9813], abs=1e-4)
