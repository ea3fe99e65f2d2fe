import dataclasses
import pickle

import pytest

import judder
from judder.datasets import SKF_6205
from judder.surveys.settings import compute_assessment_fingerprint

CATALOG = """Designation;BPFI;BPFO;BSF;FTF;elements;element_diameter;pitch_diameter
SKF 6205;5,415;3,585;2,357;0,398
NSK 6205;5,43;3,57;2,32;0,397
ER-16K;;;;;9;7.94;38.5
X1;5.4;oops;2.3;0.4
"""


def create_machine(**bearing):
    return judder.Machine("m", 1500, {"motor": {}}, bearings={"a": bearing})


@pytest.fixture
def read_with_catalog(tmp_path):
    def read(designation, catalog=CATALOG):
        (tmp_path / "bearings.csv").write_text(catalog, "utf-8-sig")
        (tmp_path / "m.toml").write_text(
            'name = "m"\nrpm = 1500\nbearing_catalog = "bearings.csv"\n[shafts.motor]\n'
            f'[bearings.a]\ndesignation = "{designation}"'
        )
        return judder.Machine.from_toml(tmp_path / "m.toml")

    return read


@pytest.mark.parametrize(
    ("designation", "geometry"),
    [
        *[(name, (9, 7.94, 39.04)) for name in ("6205", "SKF 6205-2RS", "fag62052rsr", "UCP205")],
        ("6203 ZZ", (8, 6.75, 28.5)),
        ("6203", (8, 6.75, 29.05)),
        ("6309/C3", (8, 17.46, 72.5)),
        ("NU 205 ECP", (13, 7.5, 39)),
    ],
)
@pytest.mark.parametrize("ring", ["inner", "outer"])
def test_order_ranges_contain_typical_geometry(designation, geometry, ring):
    ranges = create_machine(designation=designation, rotating_ring=ring).bearings["a"].order_ranges
    keys = ("n_elements", "element_diameter", "pitch_diameter")
    bearing = judder.Bearing(**dict(zip(keys, geometry, strict=True)), rotating_ring=ring)
    for fault, order in bearing.fault_frequencies(60).items():
        assert ranges[fault][0] <= order <= ranges[fault][1]


def test_race_ranges_of_6205_do_not_overlap():
    ranges = create_machine(designation="6205").bearings["a"].order_ranges
    assert ranges["outer"][1] < ranges["inner"][0]


@pytest.mark.parametrize(
    "table", [{}, {"type": "journal"}, {"designation": "ER-16K"}, {"designation": "6299"}]
)
def test_bearing_without_geometry_has_no_rates(table):
    machine = create_machine(**table)
    assert (machine.bearings["a"].bearing, machine.bearings["a"].order_ranges) == (None, None)
    assert ([rate.kind for rate in machine.rates()], machine.get_shaft_bearings("motor")) == (
        ["shaft"],
        {},
    )
    assert dataclasses.replace(machine) == machine


def test_each_bearing_key_changes_fingerprint():
    tables = [{}, {"type": "journal"}, {"designation": "6205"}, {"rotating_ring": "outer"}]
    assert len({compute_assessment_fingerprint(create_machine(**table)) for table in tables}) == 4


def test_rotating_outer_ring_changes_ftf_and_sidebands():
    orders = {name: getattr(SKF_6205, name) + 0 for name in ("bpfi", "bpfo", "bsf", "ftf")}
    for table in {"bearing": SKF_6205}, {"orders": orders}:
        machine = dataclasses.replace(create_machine(**table, rotating_ring="outer"))
        bearing = machine.bearings["a"].bearing
        assert (bearing.bpfo, bearing.ftf) == pytest.approx((SKF_6205.bpfo, 1 - SKF_6205.ftf))
        assert bearing.sideband_orders == {"inner": 0, "outer": 1, "ball": bearing.ftf, "cage": 0}


@pytest.mark.parametrize(
    ("designation", "bpfo"), [("skf 6205-2RS", 3.585), ("6205 NSK", 3.57), ("ER16K", 3.572)]
)
def test_catalog_gives_exact_orders(read_with_catalog, designation, bpfo):
    mounted = read_with_catalog(designation).bearings["a"]
    assert (mounted.bearing.bpfo, mounted.order_ranges) == (pytest.approx(bpfo, abs=1e-3), None)


def test_designation_missing_from_catalog_uses_ranges(read_with_catalog):
    assert read_with_catalog("6309").bearings["a"].order_ranges


@pytest.mark.parametrize(
    ("designation", "catalog", "expected_message"),
    [
        ("6205", CATALOG, "entries that differ"),
        ("X1", CATALOG, "line 5: bpfo"),
        ("ZZ9", CATALOG, "not in `bearing_catalog`"),
        ("6205", "name,bpfo\n", "must have the columns"),
    ],
)
def test_catalog_errors_name_the_cause(read_with_catalog, designation, catalog, expected_message):
    with pytest.raises(judder.ReadError, match=expected_message) as error:
        read_with_catalog(designation, catalog)
    assert error.value.code == "invalid_configuration"


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"bearings": {"a": {"type": "journal", "bearing": SKF_6205}}}, "bearings.a"),
        (
            {"bearings": {"a": {"designation": "6205"}}, "bearing_catalog": "absent.csv"},
            "bearing_catalog",
        ),
        ({"criticality": "urgent"}, "criticality"),
        ({"points": {"p": {"bearing": "a"}}}, "points.p.bearing"),
        ({"points": {"p": {"direction": "up"}}}, "points.p.direction"),
        ({"points": {"p": {"unit": "furlong"}}}, "points.p.unit"),
    ],
)
def test_machine_names_invalid_key(keys, key):
    with pytest.raises(judder.InputError) as error:
        judder.Machine("m", 1500, {"motor": {}}, **keys)
    assert error.value.values["key"] == key


@pytest.mark.parametrize("recordings", [{}, {"baseline": 20}])
def test_default_baseline_is_distinguishable(recordings):
    machine = judder.Machine("m", 1500, {"motor": {}}, recordings=recordings)
    settings = dataclasses.replace(pickle.loads(pickle.dumps(machine))).recordings
    assert (settings.baseline, settings.is_baseline_set) == (20, bool(recordings))
